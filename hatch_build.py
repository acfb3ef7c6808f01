"""What Hatch's own settings cannot do: put the lessons in the wheel, and find a checkout of any name on Windows."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Hook(BuildHookInterface):
    def initialize(self, version, build_data):
        if version != "editable":  # a checkout has the lessons beside the package
            for lesson in Path(self.root, "notebooks").glob("[0-9][0-9]_*.ipynb"):
                build_data["force_include"][str(lesson)] = f"wirelab/_lessons/{lesson.name}"
        elif sys.platform == "win32" and sys.version_info < (3, 13) and not self.root.isascii():
            self.name_the_folders_in_ascii(build_data)

    def name_the_folders_in_ascii(self, build_data):
        """Hatch writes its .pth file in UTF-8, and this Python would read it in Windows' code page."""
        folders = [str(Path(self.root, folder)) for folder in self.build_config.dev_mode_dirs]
        self.build_config.dev_mode_dirs = [os.path.abspath(os.devnull)]  # noqa: PTH100 - with none, Hatch finds its own
        self.scratch = TemporaryDirectory()
        file = Path(self.scratch.name, "_mcp_wire_lab_checkout.pth")
        file.write_text(f"import sys; sys.path += {folders!a}\n", encoding="ascii")
        build_data["force_include_editable"][str(file)] = file.name
