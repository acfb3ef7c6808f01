"""The lessons, as tests see them: their cells, their notes in tests/lessons/, and a kernel to run them in."""

import os
import re
import secrets
import tempfile
import tomllib
from contextlib import contextmanager
from pathlib import Path

import nbformat
from jupyter_client import KernelManager

CHECK = re.compile(r'\bcheck\(\s*"(\d\d\.\d+)"')
ROOT = Path(__file__).resolve().parents[1]
LESSONS = sorted((ROOT / "notebooks").glob("[0-9][0-9]_*.ipynb"))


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


def forget_model_settings():
    """Stored outputs come from the stand-in, and a test run must not spend anybody's credit."""
    for name in [name for name in os.environ if name.startswith("WIRELAB_MODEL")]:
        del os.environ[name]


def kernel_manager(**options):
    """On Unix sockets where there are any: two kernels that start at once can pick the same TCP port."""
    if os.name == "posix":
        file = Path(tempfile.gettempdir(), f"kernel-{secrets.token_hex(6)}.json")
        options |= {"transport": "ipc", "connection_file": str(file)}
    return KernelManager(**options)


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def run(self, source, may_raise=False):
        """Run a cell, and return what it showed as plain text."""
        shown = []

        def collect(message):
            content = message["content"]
            shown.append(content.get("text") or content.get("data", {}).get("text/plain", ""))
            shown.extend(content.get("traceback", []))

        reply = self.client.execute_interactive(source, output_hook=collect, timeout=300, allow_stdin=False)
        assert may_raise or reply["content"]["status"] == "ok", f"{source}\n{''.join(shown)}"
        return "".join(shown)


@contextmanager
def kernel(folder, **options):
    manager = kernel_manager()
    manager.start_kernel(cwd=folder, **options)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        yield Kernel(manager, client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
