"""pytest in several folders, one after another in one process, which then imports the SDK only once.

python -m wirelab.exercises.pytest_runs FOLDER...

Each folder whose tests pass gets a file called .passed. If the first one's fail, the others are not tried.
"""

import gc
import sys
from contextlib import chdir
from pathlib import Path

import pytest

from wirelab.processes.imports import import_jsonschema


def run(folder: Path) -> bool:
    path = sys.path[:]
    sys.path.insert(0, str(folder))  # as `python -m pytest` does
    with chdir(folder):
        passed = pytest.main(["-qx", "--tb=short", "-rfE", "--color=no", "-pno:nbval"]) == pytest.ExitCode.OK
    if passed:
        (folder / ".passed").touch()
    sys.path[:] = path
    for name, module in list(sys.modules.items()):
        if folder.name in repr(getattr(module, "__spec__", None)):
            del sys.modules[name]
    gc.freeze()  # pytest ends each run with a collection, which would visit the whole SDK again
    return passed


if __name__ == "__main__":
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    import_jsonschema()
    first, *others = map(Path, sys.argv[1:])
    for folder in others if run(first) else []:
        run(folder)
