"""A background server's process: it takes a port, reports it once it answers, and ends with its parent.

python -m wirelab.processes.child PORT RECORDING FILE.py
python -m wirelab.processes.child PORT RECORDING flights|hotels [options of travel-mcp serve]
"""

import gc
import os
import runpy
import sys
import threading
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from travel_mcp.limits import IDLE_SECONDS
from travel_mcp.serving.addresses import LOOPBACK
from wirelab.recorder.asgi import recording_app
from wirelab.recorder.journal import Journal

if TYPE_CHECKING:
    from starlette.types import ASGIApp

TOOLKIT = Path(__file__).resolve().parents[1]


def take_over_pipes() -> int:
    """Keep the parent's two pipes from the server's own code, and return the one to report on."""
    lifeline, report = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def end_with_parent() -> None:
        os.read(lifeline, 1)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    return report


def file_app(path: Path, url: str) -> "ASGIApp":
    """The file's `create_app(url)` if it has one, otherwise its MCP server."""
    if not path.is_relative_to(TOOLKIT):  # the toolkit's own apps never call `run`, and some need no SDK
        import_module("mcp.server").MCPServer.run = lambda *args, **kwargs: None  # we serve it, on our port
    sys.path.insert(0, str(path.parent))
    names = runpy.run_path(str(path), run_name="served")
    if "create_app" in names:
        app: ASGIApp = names["create_app"](url)
        return app
    from mcp.server import MCPServer, Server

    for value in names.values():
        if isinstance(value, MCPServer | Server):
            return value.streamable_http_app(session_idle_timeout=IDLE_SECONDS)
    sys.exit(f'{path.name} creates no server. It needs a line like: server = MCPServer("MyService")')


def service_app(arguments: list[str], port: int) -> "ASGIApp":
    from travel_mcp import cli, folder
    from travel_mcp.serving import serve
    from travel_mcp.storage.store import Store

    options = cli.parse(["serve", *arguments])
    try:
        store = Store(options.data_dir)
    except (folder.DataError, OSError) as error:
        sys.exit(str(error))
    return serve.http_app(options.service, options, port, store)


def main() -> None:
    report = take_over_pipes()
    gc.disable()  # until it serves: imports make many objects and no garbage
    from travel_mcp.serving import listening

    listening.log_to_stderr()
    wanted, recording, *target = sys.argv[1:]
    try:
        listener = listening.listen(LOOPBACK, int(wanted))
    except OSError:
        listener = listening.listen(LOOPBACK, 0)
    port = listener.getsockname()[1]
    if target[0].endswith(".py"):
        app = file_app(Path(target[0]), f"http://{LOOPBACK}:{port}")
    else:
        app = service_app(target, port)

    def ready() -> None:
        os.write(report, b"%d\n" % port)

    listening.serve({listener: recording_app(app, Journal(Path(recording)))}, ready)


if __name__ == "__main__":
    main()
