"""The data folder: the files in it, and how an empty one is filled."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
from filelock import FileLock

CATALOGUE = "catalogue.duckdb"
LEDGER = "bookings.sqlite"
KEY = "request-state.key"

_PACKAGE = Path(__file__).resolve().parent
# The shipped SQL and CSV files: inside an installed package, or at the top of a checkout.
SHIPPED = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parents[1] / "data"


class DataError(Exception):
    """A file cannot be used. The message names it and says why."""


def require_format(path: Path, found: int, known: int) -> None:
    if found != known:
        raise DataError(
            f"{path} has format {found}, and this release reads format {known}. "
            "Upgrade mcp-wire-lab, or use another data folder."
        )


def writer_lock(folder: Path) -> FileLock:
    """Held by whichever process is creating or replacing a file in the folder."""
    return FileLock(folder / "writer.lock")


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A place to build `path`'s replacement, cleared before and after. Hold the writer lock."""
    draft = path.with_name(f"draft-{path.name}")

    def clear() -> None:
        draft.unlink(missing_ok=True)
        draft.with_name(f"{draft.name}.wal").unlink(missing_ok=True)

    clear()
    try:
        yield draft
    finally:
        clear()


def build_catalogue(path: Path) -> None:
    """Create a catalogue from the shipped SQL and CSV files."""
    with duckdb.connect(path) as db:
        db.execute("SET file_search_path = ?", [str(SHIPPED)])
        for script in ("schema.sql", "fill.sql"):
            db.execute((SHIPPED / script).read_text(encoding="utf-8"))


def prepare(folder: Path) -> None:
    """Create what is missing from a data folder, and leave the rest alone."""
    if (folder / CATALOGUE).exists() and (folder / KEY).exists():
        return  # without the lock, so that a service can start during a long load
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with writer_lock(folder):
        if not (folder / CATALOGUE).exists():
            if (folder / LEDGER).exists():
                raise DataError(
                    f"{folder} has {LEDGER} but no {CATALOGUE}. "
                    "Put the catalogue back, or move the bookings away to start afresh."
                )
            with draft_of(folder / CATALOGUE) as draft:
                build_catalogue(draft)
                draft.replace(folder / CATALOGUE)
        if not (folder / KEY).exists():
            with draft_of(folder / KEY) as draft:
                draft.touch(mode=0o600)
                draft.write_text(secrets.token_hex(32), encoding="ascii")
                draft.replace(folder / KEY)
