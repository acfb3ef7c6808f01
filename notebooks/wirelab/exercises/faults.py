"""Bugs to plant in a copy of the learner's TrainService, to see whether their tests notice."""

from pathlib import Path
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent
from pydantic_core import ValidationError, to_json

call_tool = MCPServer.call_tool  # the sound one, so that each bug takes the place of the last


def plant(fault: str, witness: str) -> None:
    """Spoil `cerca_treni` on every server in this process, however it was written. A call creates `witness`."""

    async def spoiled(server: MCPServer[Any], name: str, *rest: Any, **options: Any) -> Any:
        if name != "cerca_treni":
            return await call_tool(server, name, *rest, **options)
        Path(witness).touch()
        nothing = CallToolResult(content=[], structured_content={"result": []})
        try:
            result: Any = await call_tool(server, name, *rest, **options)
        except ToolError as error:
            # Arguments that do not fit the schema are no unknown city.
            if fault == "silent" and not isinstance(error.__cause__, ValidationError):
                return nothing
            raise
        if result.is_error:
            return nothing if fault == "silent" else result
        if fault not in ("order", "missing"):
            return result
        rows = result.structured_content["result"]
        kept = slice(None, None, -1) if fault == "order" else slice(-1)
        block_a_row = len(result.content) == len(rows)
        content = result.content[kept] if block_a_row else [TextContent(text=to_json(rows[kept]).decode())]
        return CallToolResult(content=content, structured_content={"result": rows[kept]})

    MCPServer.call_tool = spoiled  # type: ignore[method-assign, assignment]
