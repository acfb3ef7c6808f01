"""A Jupyter server extension, for what no setting can do. It leaves alone whatever the user has configured."""

from pathlib import Path
from typing import Any

from jupyter_server.base.handlers import JupyterHandler
from jupyter_server.utils import url_path_join
from tornado.web import authenticated

from wirelab.course.copies import left_off
from wirelab.course.lab import HERE
from wirelab.display.widgets import drop_views

ABANDONED_SECONDS = 3600


class Resume(JupyterHandler):
    """A Hub's servers run for days, so the lesson to open is chosen at each visit."""

    @authenticated
    def get(self) -> None:
        lesson = left_off(Path(self.settings["server_root_dir"]).expanduser())
        self.redirect(url_path_join(self.base_url, "lab/tree", lesson.file))


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _link_jupyter_server_extension(server: Any) -> None:
    for app in server.extension_manager.extension_apps.get("jupyterlab", ()):
        if not app.custom_css:
            app.custom_css = True
            server.tornado_settings["static_custom_path"] = [str(HERE / "custom")]


def _before_saving(model: dict[str, Any], **details: object) -> None:
    if model.get("type") == "notebook" and isinstance(notebook := model.get("content"), dict):
        drop_views(notebook)


def _load_jupyter_server_extension(server: Any) -> None:
    server.web_app.add_handlers(".*$", [(url_path_join(server.base_url, "resume"), Resume)])
    server.contents_manager.register_pre_save_hook(_before_saving)

    # Closing the whole browser tells the server nothing. A kernel that is busy or on a screen is never culled.
    kernels = server.kernel_manager
    kernels.cull_idle_timeout = kernels.cull_idle_timeout or ABANDONED_SECONDS

    if terminals := server.web_app.settings.get("terminal_manager"):
        terminals.term_settings.setdefault("cwd", server.root_dir)
        if "shell_command" not in server.terminado_settings:
            del terminals.shell_command[1:]  # Jupyter may ask for a login shell, whose /etc/profile replaces PATH
