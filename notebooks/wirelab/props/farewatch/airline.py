"""A simulated airline: a fare is whatever `set_fare` last made it, in any process."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from mcp.server.mcpserver.exceptions import ToolError


def folder() -> Path:
    """Where the fares and the tasks are kept."""
    return Path(os.environ.get("FAREWATCH_DIR", "."))


def _query(sql: str, *values: object) -> list[tuple[int | None]]:
    with closing(sqlite3.connect(folder() / "fares.sqlite", isolation_level=None)) as db:
        db.execute("CREATE TABLE IF NOT EXISTS fares (flight TEXT PRIMARY KEY, euro INTEGER)")
        return db.execute(sql, values).fetchall()


def set_fare(flight: str, euro: int | None) -> None:
    """With `None`, the flight is sold out."""
    _query("REPLACE INTO fares VALUES (?, ?)", flight, euro)


def fare(flight: str) -> int | None:
    if not (rows := _query("SELECT euro FROM fares WHERE flight = ?", flight)):
        raise ToolError(f"There is no flight {flight!r}.")
    return rows[0][0]
