"""Lesson 23's extension, under the tools that the conformance suite asks for by name, and a few for our own tests."""

import time

import anyio
from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import INTERNAL_ERROR, InputRequiredResult
from pydantic import BaseModel

from wirelab.props.farewatch.airline import folder
from wirelab.props.farewatch.later import Later, ask, question
from wirelab.props.farewatch.tasks import Tasks

tasks = Tasks(folder() / "tasks.sqlite", poll_ms=50)
tasks.server = server = MCPServer("Fixtures", extensions=[tasks])


class Confirmation(BaseModel):
    confirm: bool


class Name(BaseModel):
    name: str


def wait(ctx, seconds):
    """With no seconds to wait it still comes back once, and so makes a task."""
    if ctx.request_state is None or time.time() < float(ctx.request_state):
        raise Later("Waiting.", state=ctx.request_state or str(time.time() + seconds))


@server.tool()
def greet(name: str) -> str:
    return f"Hello, {name}!"


@server.tool()
def slow_compute(seconds: float, ctx: Context, label: str = "") -> str:
    if seconds:
        wait(ctx, seconds)
    return f"Computed {label}"


@server.tool()
def failing_job(ctx: Context) -> str:
    wait(ctx, 0)
    raise ToolError("It did not work.")


@server.tool()
def protocol_error_job(ctx: Context) -> str:
    wait(ctx, 0)
    raise MCPError(INTERNAL_ERROR, "It broke.")


@server.tool()
def confirm_delete(filename: str, ctx: Context) -> str:
    return f"Confirmed: {ask(ctx, 'sure', f'Delete {filename}?', Confirmation).confirm}"


@server.tool()
def multi_input(ctx: Context) -> str:
    if not ctx.input_responses:
        raise Later("Two questions.", questions={key: question(f"Your {key} name?", Name) for key in ("first", "last")})
    return " ".join(ask(ctx, key, "", Name).name for key in ("first", "last"))


@server.tool()
def test_tool_with_task(ctx: Context) -> str | InputRequiredResult:
    if not ctx.input_responses:
        return InputRequiredResult(input_requests={"user_name": question("Your name?", Name)})
    wait(ctx, 0)
    return f"Hello, {ask(ctx, 'user_name', '', Name).name}!"


@server.tool()
def crash(ctx: Context) -> str:
    wait(ctx, 0)
    raise KeyError("for the log only")


@server.tool()
async def finish_on_cue(ctx: Context) -> str:
    wait(ctx, 0)
    (folder() / "begun").touch()
    while not (folder() / "cue").exists():
        await anyio.sleep(0.01)
    return "Finished."


@server.tool()
def ask_wrongly(ctx: Context) -> InputRequiredResult:
    wait(ctx, 0)
    return InputRequiredResult(input_requests={"name": question("Your name?", Name)})
