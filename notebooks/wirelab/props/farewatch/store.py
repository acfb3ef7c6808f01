"""Tasks in SQLite, so that they outlive the process. One process at a time serves a file."""

import secrets
import sqlite3
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mcp import MCPError
from mcp.types import INVALID_PARAMS, CallToolRequestParams
from pydantic import BaseModel, Field

UNFINISHED = "status IN ('working', 'input_required')"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Task(BaseModel):
    """All that another process needs to carry on."""

    id: str = Field(default_factory=lambda: secrets.token_hex(16))  # it must not be guessable
    owner: str
    call: CallToolRequestParams  # with the tool's state, and the user's answers so far
    can_ask: bool
    ttl_ms: int
    created: str = Field(default_factory=now)
    updated: str = Field(default_factory=now)
    status: str = "working"
    details: dict[str, Any]  # what goes with that status: a message, questions, a result or an error


class Store:
    def __init__(self, file: Path) -> None:
        self.db = sqlite3.connect(file, isolation_level=None)  # each statement is committed at once
        self.db.execute("CREATE TABLE IF NOT EXISTS tasks (id TEXT PRIMARY KEY, owner, expires, status, json)")

    def close(self) -> None:
        self.db.close()

    def add(self, task: Task) -> None:
        expires = datetime.fromisoformat(task.created).timestamp() + task.ttl_ms / 1000
        row = task.id, task.owner, expires, task.status, task.model_dump_json()
        self.db.execute("INSERT INTO tasks VALUES (?, ?, ?, ?, ?)", row)

    def find(self, task_id: str, owner: str) -> Task:
        sql = "SELECT json FROM tasks WHERE id = ? AND owner = ? AND expires > ?"
        if row := self.db.execute(sql, (task_id, owner, time.time())).fetchone():
            return Task.model_validate_json(row[0])
        raise MCPError(INVALID_PARAMS, "No such task. It may have expired.")

    def change(self, task: Task, status: str, **details: Any) -> None:
        """A task that has ended stays as it is: of a cancellation and a result, the first wins."""
        task.status, task.details, task.updated = status, details, now()
        sql = f"UPDATE tasks SET status = ?, json = ? WHERE id = ? AND {UNFINISHED}"
        self.db.execute(sql, (status, task.model_dump_json(), task.id))

    def working(self) -> list[Task]:
        rows = self.db.execute("SELECT json FROM tasks WHERE status = 'working'")
        return [Task.model_validate_json(text) for (text,) in rows]

    def count_unfinished(self, owner: str) -> int:
        return int(
            self.db.execute(f"SELECT count(*) FROM tasks WHERE owner = ? AND {UNFINISHED}", [owner]).fetchone()[0]
        )

    def delete_expired(self) -> None:
        self.db.execute("DELETE FROM tasks WHERE expires <= ?", [time.time()])
