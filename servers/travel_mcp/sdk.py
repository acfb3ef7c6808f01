"""What the SDK lacks: tools that refuse unknown arguments, plain errors, and a cache hint for each resource."""

from typing import Any

from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError, UnexpectedToolError
from mcp.types import INVALID_PARAMS, MISSING_REQUIRED_CLIENT_CAPABILITY, CallToolResult, InputRequiredResult, Tool
from pydantic import ValidationError

CANNOT_ASK = (
    "This tool must ask the user to confirm, and the client did not declare the elicitation capability. "
    "Nothing was stored."
)


class StrictServer(MCPServer[Any]):
    """The SDK drops an argument that it does not know, so a model never learns of its mistake.

    Its tools report failure with ToolError, never MCPError.
    """

    _arguments: dict[str, list[str]] | None = None

    async def list_tools(self) -> list[Tool]:
        tools = await super().list_tools()
        for tool in tools:
            tool.input_schema["additionalProperties"] = False
        return tools

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        if self._arguments is None or name not in self._arguments:
            self._arguments = {t.name: list(t.input_schema["properties"]) for t in await self.list_tools()}
        known = self._arguments.get(name)
        if known is not None and (unknown := [key[:50] for key in arguments if key not in known]):
            raise ToolError(
                f"Error executing tool {name}: unknown argument {', '.join(map(repr, unknown[:5]))}. "
                f"It takes {', '.join(known)}."
            )
        try:
            return await super().call_tool(name, arguments, context)
        except ToolError as error:
            if isinstance(error, UnexpectedToolError) or not isinstance(error.__cause__, ValidationError):
                raise
            faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.__cause__.errors())
            raise ToolError(f"Error executing tool {name}: {faults}.") from error.__cause__
        except MCPError as error:
            if error.code == MISSING_REQUIRED_CLIENT_CAPABILITY:
                raise MCPError(error.code, CANNOT_ASK, error.data) from error
            # Our tools raise none, so this is the client's reply to a question, which the SDK would echo as our own.
            raise ToolError(
                f"Error executing tool {name}: The client could not ask the user ({error.message[:200]}). "
                "Nothing was stored."
            ) from error


async def never_cache_bookings(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
    """The SDK takes one cache hint for all of resources/read, and bookings are personal and change."""
    result = await call_next(ctx)
    if ctx.method == "resources/read" and isinstance(result, dict) and "ttlMs" in result:
        uri = (ctx.params or {})["uri"]
        if "://bookings" in uri:
            return result | {"ttlMs": 0, "cacheScope": "private"}
    return result


async def name_bad_prompt_arguments(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
    """The SDK answers an empty, over-long or unknown argument to a prompt with "Internal server error"."""
    try:
        return await call_next(ctx)
    except ValueError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if ctx.method != "prompts/get" or cause is error or not isinstance(cause, ValidationError):
            raise
        faults = "; ".join(f"{fault['loc'][0]!s:.50}: {fault['msg']}" for fault in cause.errors()[:5])
        raise MCPError(INVALID_PARAMS, f"{faults}.") from error
