"""Servers in the background: started from a cell, and gone when the kernel is."""

import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from travel_mcp.kinds import KINDS
from wirelab.display.markup import PlainError
from wirelab.processes.scratch import DETACHED, new_folder, scratch_folder
from wirelab.recorder.recording import Recording
from wirelab.wire import Exchange
from wirelab.wire.secrets import hide

START_SECONDS = 90
SERVICES = {table: (kind.service, kind.port) for table, kind in KINDS.items()}
_servers: dict[str, "Server"] = {}


class StartError(PlainError):
    """A server did not start. The message holds the end of its log."""


class Server:
    """One background process."""

    def __init__(self, name: str, port: int) -> None:
        self.name = name
        self.port = port
        self.data_dir: Path | None = None
        self._target: list[str] = []
        self._source: object = None
        self._process: subprocess.Popen[bytes] | None = None
        self._is_ready = False
        self._log_file = new_folder("logs") / "server.log"
        self._recording = Recording(self._log_file.with_name("traffic.jsonl"))

    def __repr__(self) -> str:
        return f"{self.name:<14} {self.url if self.running else 'stopped'}"

    @property
    def origin(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def url(self) -> str:
        return f"{self.origin}/mcp"

    @property
    def running(self) -> bool:
        return self._is_ready and self._is_alive()

    def _is_alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def log_text(self) -> str:
        return self._log_file.read_text(encoding="utf-8", errors="replace")

    def log(self, last: int = 40) -> None:
        """Print the last lines that the server has logged since it started."""
        print(hide("\n".join(self.log_text().splitlines()[-last:])))

    def traffic(self) -> list[Exchange]:
        """Every exchange that has reached it, from any client, before and since any restart."""
        return self._recording.read()

    def stop(self) -> None:
        if self._process is not None:
            had_the_port = self.running
            self._process.kill()
            self._process.communicate()
            self._process = None
            if had_the_port:
                _wait_until_free(self.port)

    def restart(self) -> None:
        """A new process on the same port and data, which remembers nothing else."""
        self.stop()
        _start([self])

    def _aim(self, target: list[str], source: object = None) -> None:
        if (target, source) != (self._target, self._source):
            self.stop()
        self._target, self._source = target, source

    def _spawn(self) -> None:
        if self._is_alive():
            return
        self.stop()
        self._is_ready = False
        python, env = _this_python()
        command = [python, "-P", "-u", "-X", "utf8", "-m", "wirelab.processes.child"]
        command += [str(self.port), str(self._recording.path), *self._target]
        # A file, because a pipe that nobody reads fills up and hangs the server.
        with self._log_file.open("wb") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=env, **DETACHED
            )

    def _wait_until_ready(self) -> None:
        assert self._process and self._process.stdout
        deadline = threading.Timer(START_SECONDS, self._process.kill)
        deadline.start()
        try:
            # The child reports its own port: polling one could find somebody else's server.
            reported = self._process.stdout.readline()
        finally:
            deadline.cancel()
        if not reported:
            self._process.wait()
            lines = [line for line in self.log_text().splitlines() if "<frozen runpy>" not in line]
            first = next((n for n, line in enumerate(lines) if f'"{self._target[0]}"' in line), 0)
            cause = "\n".join(lines[first:][-30:]) or f"It said nothing, and was given {START_SECONDS} seconds."
            raise StartError(f"{self.name} did not start.\n{cause}")
        self.port, self._is_ready = int(reported), True


def _this_python() -> tuple[str, dict[str, str] | None]:
    """The program, and its environment.

    On Windows, a venv's python.exe only launches the real one, which would outlast `stop` and keep its port and its
    files. So go round it, as multiprocessing does.
    """
    if sys.platform == "win32" and sys.prefix != sys.base_prefix:
        return sys._base_executable, os.environ | {"__PYVENV_LAUNCHER__": sys.executable}
    return sys.executable, None


def _wait_until_free(port: int) -> None:
    """A process can be reported dead a moment before its sockets close. If that takes long, the port is another's."""
    for _ in range(200):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return
        time.sleep(0.01)


def _start(servers: Sequence[Server], quiet: bool = False) -> None:
    starting = [server for server in servers if not server.running]
    try:
        for server in starting:
            server._spawn()
        for server in starting:
            server._wait_until_ready()
    except BaseException:
        for server in starting:
            server.stop()
        raise
    if not quiet:
        print(*servers, sep="\n")


def _named(name: str, port: int) -> Server:
    if not _servers:
        _keep_proxies_away()
    if name not in _servers:
        _servers[name] = Server(name, port)
    return _servers[name]


def _keep_proxies_away() -> None:
    """A proxy named in the environment would otherwise be sent the requests meant for this machine."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if exempt != "*":
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = f"127.0.0.1,localhost,{exempt}".rstrip(",")


def _service(service: str, name: str | None, data_dir: Path | str | None, options: Sequence[str]) -> Server:
    if service not in SERVICES:
        raise ValueError(f"There is no service {service!r}: choose 'flights' or 'hotels'.")
    server = _named(name, 0) if name else _named(*SERVICES[service])
    server.data_dir = scratch_folder("data") if data_dir is None else Path(data_dir).expanduser().resolve()
    server._aim([service, "--data-dir", str(server.data_dir), *options])
    return server


def start_services(data_dir: Path | str | None = None) -> tuple[Server, Server]:
    """Start FlightService and HotelService, on this kernel's own copy of the data unless given a folder."""
    flights, hotels = (_service(service, None, data_dir, ()) for service in SERVICES)
    _start([flights, hotels])
    return flights, hotels


def start_service(
    service: str,
    data_dir: Path | str | None = None,
    *,
    name: str | None = None,
    options: Sequence[str] = (),
    quiet: bool = False,
) -> Server:
    """Start "flights" or "hotels" alone. With a `name` it is an extra copy, on a port of its own."""
    server = _service(service, name, data_dir, options)
    _start([server], quiet)
    return server


def start_server(file: Path | str, *, name: str | None = None, quiet: bool = False) -> Server:
    """Serve the MCP server in a Python file: afresh, if that or a Python, HTML or CSV file beside it has changed."""
    server = launch_server(file, name=name)
    _start([server], quiet)
    return server


def launch_server(file: Path | str, *, name: str | None = None) -> Server:
    """Give a later `start_server` a head start. This does not wait, and only that call makes the server `running`."""
    path = Path(file).resolve()
    if path.suffix != ".py" or not path.is_file():
        raise StartError(f"{path} is not a Python file. Has the cell that writes it been run?")
    server = _named(name or path.name, 0)
    tables = {table: (table.stat().st_size, table.stat().st_mtime_ns) for table in path.parent.glob("*.csv")}
    texts = {text: text.read_bytes() for kind in ("*.py", "*.html") for text in path.parent.glob(kind)}
    server._aim([str(path)], (tables, texts))
    server._spawn()
    return server


def known_servers() -> list[Server]:
    """Every server that this kernel has started, running or not."""
    return list(_servers.values())


def running_servers() -> list[Server]:
    return [server for server in _servers.values() if server.running]


def stop_all() -> None:
    """Stop every server that this kernel started, and discard its own copy of the data."""
    for server in _servers.values():
        server.stop()
    shutil.rmtree(scratch_folder("data"), ignore_errors=True)
    print("Stopped. To go back to a cell, select it and choose Run > Run All Above Selected Cell.")
