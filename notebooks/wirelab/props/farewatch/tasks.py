"""The Tasks extension, for an `MCPServer`: a call whose tool raises `Later` becomes a task."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

import anyio
from mcp import MCPError, Method
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import principal_components
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.extension import Extension, MethodBinding
from mcp.server.mcpserver import require_client_extension
from mcp.types import INVALID_PARAMS, CallToolRequestParams, ElicitResult, RequestParams
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import RootModel, ValidationError

from wirelab.props.farewatch.later import Later
from wirelab.props.farewatch.store import Store, Task
from wirelab.props.farewatch.worker import tool_error, work

MOST_UNFINISHED = 100  # for one owner
Request = ServerRequestContext[Any, Any]
Reply = RootModel[dict[str, Any]]


class TaskParams(RequestParams):
    task_id: str


class UpdateParams(TaskParams):
    input_responses: dict[str, Any]


def caller() -> str:
    """Who the token stands for. On a server that takes no tokens, whoever has a task's id owns it."""
    token = get_access_token()
    return repr(token and principal_components(token))


def can_ask(ctx: Request) -> bool:
    capabilities = ctx.session.client_capabilities
    modes = capabilities.elicitation if capabilities else None
    return modes is not None and (modes.form is not None or modes.url is None)  # {} means form


class Tasks(Extension):
    """Pass it in the server's `extensions`, and then set its `server`."""

    identifier = "io.modelcontextprotocol/tasks"
    server: MCPServer

    def __init__(self, file: Path, ttl_ms: int = 86_400_000, poll_ms: int = 5000) -> None:
        self.file, self.ttl_ms, self.poll_ms = file, ttl_ms, poll_ms

    async def intercept_tool_call(
        self,
        params: CallToolRequestParams,
        ctx: Request,
        call_next: CallNext,
    ) -> HandlerResult:
        try:
            return await call_next(ctx)  # validates the arguments, then runs the tool
        except Later as later:
            if ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS:
                return tool_error(f"{later.message} Waiting needs Tasks, in MCP 2026-07-28.")
            require_client_extension(ctx, self.identifier)
            store = ctx.extension_state(self)
            if store.count_unfinished(caller()) >= MOST_UNFINISHED:
                return tool_error(f"You have {MOST_UNFINISHED} unfinished tasks. Cancel one.")
            task = Task(
                owner=caller(),
                call=params.model_copy(update={"request_state": later.state}),
                can_ask=can_ask(ctx),
                ttl_ms=self.ttl_ms,
                details={"statusMessage": later.message},
            )
            store.add(task)  # on disk before the client hears of it
            return {"resultType": "task"} | self.describe(task)

    def describe(self, task: Task) -> dict[str, Any]:
        times = {"createdAt": task.created, "lastUpdatedAt": task.updated}
        pace = {"ttlMs": task.ttl_ms, "pollIntervalMs": self.poll_ms}
        return {"taskId": task.id, "status": task.status} | task.details | times | pace

    def methods(self) -> list[MethodBinding]:
        def bind(name: str, params: type[TaskParams], handler: Any) -> MethodBinding:
            method = Method(name, params, Reply, name_param="taskId")  # so the SDK checks Mcp-Name
            return method.server_binding(handler, protocol_versions=frozenset(MODERN_PROTOCOL_VERSIONS))

        return [
            bind("tasks/get", TaskParams, self.get),
            bind("tasks/update", UpdateParams, self.update),
            bind("tasks/cancel", TaskParams, self.cancel),
        ]

    def own_task(self, ctx: Request, params: TaskParams) -> Task:
        require_client_extension(ctx, self.identifier)
        return ctx.extension_state(self).find(params.task_id, caller())

    async def get(self, ctx: Request, params: TaskParams) -> Reply:
        return Reply(self.describe(self.own_task(ctx, params)))

    async def update(self, ctx: Request, params: UpdateParams) -> Reply:
        task, responses = self.own_task(ctx, params), params.input_responses
        questions = task.details.get("inputRequests", {})
        try:  # a response to anything but an open question is ignored
            answers = {key: ElicitResult.model_validate(responses[key]) for key in questions if key in responses}
        except ValidationError as error:
            raise MCPError(INVALID_PARAMS, f"That is no response to an elicitation: {error}") from error
        if answers:
            task.call.input_responses = {**(task.call.input_responses or {}), **answers}
            if left := {key: question for key, question in questions.items() if key not in answers}:
                ctx.extension_state(self).change(task, "input_required", inputRequests=left)
            else:
                ctx.extension_state(self).change(task, "working")
        return Reply({})

    async def cancel(self, ctx: Request, params: TaskParams) -> Reply:
        ctx.extension_state(self).change(self.own_task(ctx, params), "cancelled")
        return Reply({})

    @asynccontextmanager
    async def extension_lifespan(self) -> AsyncIterator[Store]:
        with closing(Store(self.file)) as store:
            async with anyio.create_task_group() as background:
                background.start_soon(work, self.server, store, self.poll_ms / 1000)
                yield store
                background.cancel_scope.cancel()
