"""Bugs to plant in a copy of the learner's TrainService, to see whether their tests notice."""

from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent
from pydantic_core import to_json

FAULTS = {
    "order": "lists the dearest train first",
    "missing": "leaves out the last train",
    "silent": "answers an unknown city with an empty list",
}


def plant(fault: str) -> None:
    """Spoil `cerca_treni` on every server in this process, however the tool was written."""
    call_tool = MCPServer.call_tool

    async def spoiled(server: MCPServer[Any], name: str, *rest: Any, **options: Any) -> Any:
        try:
            result: Any = await call_tool(server, name, *rest, **options)
        except ToolError:
            if name == "cerca_treni" and fault == "silent":
                return CallToolResult(content=[], structured_content={"result": []})
            raise
        if name != "cerca_treni":
            return result
        if result.is_error:
            return CallToolResult(content=[], structured_content={"result": []}) if fault == "silent" else result
        if fault == "silent":
            return result
        rows = result.structured_content["result"]
        kept = slice(None, None, -1) if fault == "order" else slice(-1)
        block_a_row = len(result.content) == len(rows)
        content = result.content[kept] if block_a_row else [TextContent(text=to_json(rows[kept]).decode())]
        return CallToolResult(content=content, structured_content={"result": rows[kept]})

    MCPServer.call_tool = spoiled  # type: ignore[method-assign, assignment]
