"""A service on stdin and stdout. The SDK's own reader takes a line of any length, and is deaf to Ctrl+C."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from anyio import to_thread
from mcp.server import MCPServer
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp.types import INVALID_REQUEST, ErrorData, JSONRPCError
from pydantic_core import from_json

from travel_mcp.limits import LINE_BYTES

TOO_LONG = ErrorData(code=INVALID_REQUEST, message=f"A line may have {LINE_BYTES:,} bytes. This one was skipped.")

logger = logging.getLogger(__name__)


def request_id(start: bytes) -> int | str | None:
    """The id of the request that begins so, if it can be told."""
    with suppress(ValueError):
        match from_json(start, allow_partial=True):
            case {"id": int(found) | str(found), "method": _}:
                return found
    return None


async def serve(server: MCPServer[Any]) -> None:
    # Not sys.stdin, which Python could not close at exit while a thread still waits on it.
    stdin = open(os.dup(0), "rb", closefd=False)  # noqa: SIM115
    # On Windows, a library that so much as looks at stdin as it loads would wait for the host's next line.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    async def read() -> bytes:
        return await to_thread.run_sync(stdin.readline, LINE_BYTES + 1, abandon_on_cancel=True)

    async def lines() -> AsyncIterator[str]:
        while line := await read():
            if len(line) <= LINE_BYTES:
                yield line.decode(errors="replace")
                continue
            logger.warning(TOO_LONG.message)
            await replies.send(SessionMessage(JSONRPCError(jsonrpc="2.0", id=request_id(line), error=TOO_LONG)))
            while line and not line.endswith(b"\n"):
                line = await read()

    core = server._lowlevel_server  # MCPServer has no public way to run on streams of ours
    async with stdio_server(lines()) as (requests, replies):  # type: ignore[arg-type]
        await core.run(requests, replies, core.create_initialization_options())
