"""An IPython extension. It notes when each cell begins, and answers a skipped cell with a sentence, not a traceback."""

import ast
import json
import os
import re
import symtable
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from wirelab.processes.background import known_servers
from wirelab.processes.imports import import_jsonschema
from wirelab.windows import now

RUN_ABOVE = "choose Run > Run All Above Selected Cell"
# When each cell, and each check, began. What was sent between two of them is one attempt.
moments: list[float] = []
_cell_id: str | None = None


def mark(cell: Any = None) -> None:
    global _cell_id
    moments.append(now())
    _cell_id = getattr(cell, "cell_id", _cell_id)


def _names_made_above() -> Iterator[str]:
    """The names that the cells above this one bind, in the notebook as it was last saved."""
    with suppress(OSError, ValueError, KeyError):
        cells = json.loads(Path(os.environ["JPY_SESSION_NAME"]).read_bytes())["cells"]
        ids = [cell.get("id") for cell in cells]
        for cell in cells[: ids.index(_cell_id) if _cell_id in ids else None]:
            with suppress(SyntaxError):
                # Inside a coroutine, since a cell may await.
                body = ast.parse("".join(cell["source"]) if cell["cell_type"] == "code" else "").body
                source = ast.unparse(ast.Module(body, [])).replace("\n", "\n ")
                [table] = symtable.symtable(f"async def cell():\n {source}\n pass", "cell", "exec").get_children()
                yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_local())


def what_to_run_first(error: BaseException) -> str | None:
    """One sentence, if this error only means that a cell has not been run, or a server has been stopped."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(what_to_run_first, error.exceptions)), None)
    missing = None
    if isinstance(error, NameError):
        missing = error.name
    elif isinstance(error, FileNotFoundError) and (unfilled := re.match(r"\{(\w+)\}", str(error.filename))):
        missing = unfilled[1]  # as in %%writefile "{folder}/tiny.py"
    if missing and missing in _names_made_above():
        return f"`{missing}` comes from a cell above, which has not been run: {RUN_ABOVE}."
    if type(error).__name__ == "ConnectError":  # httpx's, or that of the SDK's httpx2
        with suppress(AttributeError, RuntimeError):
            port = error.request.url.port  # type: ignore[attr-defined]
            for server in known_servers():
                if server.port == port and not server.running:
                    return f"{server.name} has been stopped: to start it again, {RUN_ABOVE}."
    return None


def _show(shell: Any, kind: type, error: BaseException, traceback: Any, tb_offset: int | None = None) -> None:
    if sentence := what_to_run_first(error):
        shell._showtraceback(kind, error, [sentence])
    else:
        shell.showtraceback((kind, error, traceback), tb_offset=tb_offset, running_compiled_code=True)


def load_ipython_extension(shell: Any) -> None:
    if mark not in shell.events.callbacks["pre_run_cell"]:
        shell.events.register("pre_run_cell", mark)
        shell.set_custom_exc((Exception,), _show)
        import_jsonschema()


def attach() -> None:
    """For a kernel that `wirelab start` did not set up."""
    if (ipython := sys.modules.get("IPython")) and (shell := ipython.get_ipython()):
        load_ipython_extension(shell)
