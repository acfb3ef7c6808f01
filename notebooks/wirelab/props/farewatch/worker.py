"""What moves tasks on: it calls each one's tool again, and notes what came of it."""

import logging
from typing import Any

import anyio
from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError, UnexpectedToolError
from mcp.types import INTERNAL_ERROR, CallToolRequestParams, CallToolResult, TextContent
from mcp_types import MISSING_REQUIRED_CLIENT_CAPABILITY
from pydantic import BaseModel

from wirelab.props.farewatch.later import Later
from wirelab.props.farewatch.store import Store, Task

logger = logging.getLogger(__name__)


async def work(server: MCPServer, store: Store, pause: float) -> None:
    while True:
        store.delete_expired()
        async with anyio.create_task_group() as calls:  # a round lasts as long as its slowest
            for task in store.working():
                calls.start_soon(advance, server, store, task)
        await anyio.sleep(pause)


async def advance(server: MCPServer, store: Store, task: Task) -> None:
    try:
        try:
            store.change(task, "completed", result=as_json(await call_again(server, task.call)))
        except Later as later:
            postpone(store, task, later)
    except MCPError as failure:
        store.change(task, "failed", statusMessage=failure.message, error=as_json(failure.error))
    except Exception:  # it would stop the server, and then each successor
        logger.exception("A task of %r failed", task.call.name)
        store.change(task, "failed", error={"code": INTERNAL_ERROR, "message": "Internal error"})


async def call_again(server: MCPServer, call: CallToolRequestParams) -> CallToolResult:
    try:
        result = await server.call_tool(call.name, call.arguments or {}, Context(mcp_server=server, input_params=call))
    except ToolError as error:
        if isinstance(error, UnexpectedToolError):
            logger.exception("Tool %r crashed in a task", call.name)
        return tool_error(str(error))
    if not isinstance(result, CallToolResult):
        raise TypeError("In a task, a tool must put its questions with `ask` or `Later`.")
    return result


def postpone(store: Store, task: Task, later: Later) -> None:
    before = task.details.get("statusMessage"), task.call.request_state
    task.call.request_state = later.state or task.call.request_state
    if later.questions:
        if not task.can_ask:
            needs: dict[str, Any] = {"requiredCapabilities": {"elicitation": {"form": {}}}}
            raise MCPError(MISSING_REQUIRED_CLIENT_CAPABILITY, "The task has a question, and cannot ask it.", needs)
        questions = {key: as_json(question) for key, question in later.questions.items()}
        store.change(task, "input_required", inputRequests=questions)
    elif (later.message, task.call.request_state) != before:
        store.change(task, "working", statusMessage=later.message)


def as_json(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def tool_error(text: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=text)], is_error=True)
