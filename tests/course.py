"""The lessons, as tests see them: their cells, their notes in tests/lessons/, and a kernel to run them in."""

import os
import re
import secrets
import socket
import tempfile
import tomllib
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import nbformat
from jupyter_client import KernelManager
from jupyter_client.connect import port_names

from wirelab.course.checking import find

CHECK = re.compile(r'\bcheck\(\s*"(\d\d\.\d+)"')
COLOUR = re.compile(r"\x1b\[[\d;]*m")
ROOT = Path(__file__).resolve().parents[1]
LESSONS = sorted((ROOT / "notebooks").glob("[0-9][0-9]_*.ipynb"))
FIRST_RELEASE = "ebb2bb7"


def lesson(number):
    return next(path for path in LESSONS if path.name.startswith(number))


def notes(name):
    path = ROOT / "tests" / "lessons" / f"{name}.toml"
    return tomllib.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def masks(path):
    """Pattern -> replacement, for what differs from one run of this lesson to the next."""
    return notes(path.name[:2]).get("masks", {}) | notes("all")["masks"]


def code_cells(path):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


@dataclass
class Exercise:
    number: str
    index: int  # of its cell, among the lesson's code cells
    starter: str
    following: list[str]  # the cells after it, up to its check

    @property
    def solution(self):
        return find(self.number).solution


def exercises(path):
    """Number -> exercise, for each cell tagged `exercise`."""
    cells, found = code_cells(path), {}
    for start, cell in enumerate(cells):
        if "exercise" in cell.metadata.get("tags", []):
            end = next(index for index in range(start, len(cells)) if CHECK.search(cells[index].source))
            number = CHECK.search(cells[end].source)[1]
            found[number] = Exercise(number, start, cell.source, [cell.source for cell in cells[start + 1 : end + 1]])
    return found


def solved_cells(path):
    """The lesson's code, with each solution in its starter's place."""
    solutions = {exercise.index: exercise.solution for exercise in exercises(path).values()}
    return [solutions.get(index, cell.source) for index, cell in enumerate(code_cells(path))]


def forget_model_settings():
    """Stored outputs come from the stand-in, and a test run must not spend anybody's credit."""
    for name in [name for name in os.environ if name.startswith("WIRELAB_MODEL")]:
        del os.environ[name]


def _ports_of_this_worker():
    """Free ones, below those that the system hands out."""
    first = 20_000 + 500 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    for port in secrets.SystemRandom().sample(range(first, first + 500), 500):
        with suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            yield port


def _on_sockets(kind, **options):
    """On Unix sockets where there are any: two kernels that start at once can pick the same TCP port."""
    if os.name == "posix":
        file = Path(tempfile.gettempdir(), f"kernel-{secrets.token_hex(6)}.json")
        options |= {"transport": "ipc", "connection_file": str(file)}
    else:
        options |= dict(zip(port_names, _ports_of_this_worker(), strict=False), cache_ports=False)
    return kind(**options)


class _InNewFolder(KernelManager):
    def start_kernel(self, *, cwd, **options):
        # Named after the checkout, so that an awkward name is still put to the test.
        self.folder = tempfile.TemporaryDirectory(prefix=Path(cwd).parent.name, ignore_cleanup_errors=True)
        super().start_kernel(cwd=self.folder.name, **options)


def kernel_manager(**options):
    """For nbval. A lesson runs in a new folder, as it did for its stored outputs, and finds no other's project."""
    return _on_sockets(_InNewFolder, **options)


@dataclass
class Ran:
    """What a cell showed, as plain text, and how it ended: "ok", "error" or "hung"."""

    outputs: list[str]
    ended: str

    @property
    def shown(self):
        return "".join(self.outputs)


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def execute(self, source, seconds=300, silent=False):
        """Run a cell, and interrupt it if it takes too long. IPython does not count a silent one as a cell."""
        outputs = []

        def collect(message):
            content = message["content"]
            text = content.get("text") or content.get("data", {}).get("text/plain", "")
            outputs.append(text or COLOUR.sub("", "\n".join(content.get("traceback", []))))

        options = {"output_hook": collect, "allow_stdin": False, "stop_on_error": False, "silent": silent}
        try:
            reply = self.client.execute_interactive(source, timeout=seconds, **options)
        except TimeoutError:
            self.manager.interrupt_kernel()
            return Ran(outputs, "hung")
        return Ran(outputs, reply["content"]["status"])

    def run(self, source, may_raise=False):
        """Run a cell, and return what it showed as plain text."""
        ran = self.execute(source)
        assert ran.ended == "ok" or (may_raise and ran.ended == "error"), f"{ran.ended}:\n{source}\n{ran.shown}"
        return ran.shown


@contextmanager
def kernel(folder, **options):
    manager = _on_sockets(KernelManager)
    manager.start_kernel(cwd=folder, **options)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        yield Kernel(manager, client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def lesson_kernel(path, folder):
    """It knows its notebook, as in JupyterLab. An answer that forgets its data folder is not given the user's own."""
    return kernel(folder, env=os.environ | {"JPY_SESSION_NAME": str(path), "XDG_DATA_HOME": str(folder)})
