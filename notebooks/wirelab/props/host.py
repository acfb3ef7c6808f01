"""Lesson 18's stand-in for a desktop host.

Its MCP client is the SDK's own, and it launches a server from a configuration entry as a host does. The choice of
tool, which a model would make, is given to it. Like many hosts, it tells its user little when something fails.
"""

import asyncio
import logging
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.types import Implementation, TextContent

from wirelab.display.markup import AMBER, GREEN, Note
from wirelab.processes.scratch import scratch_folder

START_SECONDS, CALL_SECONDS = 10, 1
LEAD = "The host says:"

logging.getLogger("mcp.client.stdio").disabled = True  # a host keeps its log to itself


async def _use(entry: Mapping[str, Any], tool: str, arguments: dict[str, Any]) -> Note:
    launch = None if "url" in entry else StdioServerParameters(**{"cwd": scratch_folder("elsewhere"), **entry})
    me, trouble = Implementation(name="desktop-host", version="1.0"), "Could not connect to the server."
    try:
        with open(os.devnull, "w") as log:  # noqa: PTH123
            server = stdio_client(launch, log) if launch else entry["url"]
            async with Client(server, client_info=me, read_timeout_seconds=START_SECONDS) as client:
                await client.list_tools()
                trouble = "The tool call failed."
                result = await client.call_tool(tool, arguments, read_timeout_seconds=CALL_SECONDS)
    except Exception:
        return Note(LEAD, trouble, AMBER)
    if result.is_error:
        return Note(LEAD, trouble, AMBER)
    return Note(LEAD, " ".join(block.text for block in result.content if isinstance(block, TextContent)), GREEN)


def host(entry: Mapping[str, Any], tool: str, **arguments: Any) -> Note:
    """Launch or connect to the server that this entry describes, call one tool, hang up, and say how it went."""
    with ThreadPoolExecutor(1) as thread:  # a kernel's own event loop is busy running the cell
        return thread.submit(asyncio.run, _use(entry, tool, arguments)).result()
