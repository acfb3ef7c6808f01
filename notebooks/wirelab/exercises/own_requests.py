"""A judge's own requests to the lesson's servers, and the data to hold their answers to."""

import json
from functools import cache
from typing import Any

import duckdb
import httpx

from travel_mcp.folder import SHIPPED
from wirelab.course.kernel import RUN_ABOVE
from wirelab.course.verdicts import CannotCheck
from wirelab.processes.background import Server, running_servers
from wirelab.wire import Exchange, Message, record
from wirelab.wire.client import stateless

OWN = "wirelab-check"  # how the id begins, for a request that a judge sends in the middle of a trial


def running(server: Server | str) -> Server:
    """This server, or the one that the lesson started under this name, unless it has been stopped."""
    name = server if isinstance(server, str) else server.name
    if found := next((server for server in running_servers() if server.name == name), None):
        return found
    raise CannotCheck(f"{name} is not running: to start it, {RUN_ABOVE}.")


@cache
def own_client() -> httpx.Client:
    # No connection is kept, since the learner's servers come and go.
    return httpx.Client(trust_env=False, timeout=20, limits=httpx.Limits(max_keepalive_connections=0))


def ask(
    server: Server | str, method: str, params: Message | None = None, headers: Message | None = None, **options: Any
) -> Exchange:
    """Put a 2026-07-28 request to a server, with these headers beside the usual ones."""
    request = stateless(method, params, **options)
    request["headers"] |= headers or {}
    return record(own_client().post(running(server).url, **request))


def is_own(exchange: Exchange) -> bool:
    return str(exchange.request.get("id")).startswith(OWN)


def rows_of(result: Message) -> list[Message]:
    """The rows in the result of a search."""
    rows: list[Message] = json.loads(result["content"][0]["text"])
    return rows


@cache
def shipped_rows(table: str) -> list[Message]:
    with duckdb.connect() as db:
        rows = db.read_csv(str(SHIPPED / f"{table}.csv"))
        return [dict(zip(rows.columns, row, strict=True)) for row in rows.fetchall()]
