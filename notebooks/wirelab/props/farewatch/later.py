"""How a tool says that it has no answer yet. It is then called again and again, until it has one.

Those later calls belong to no request. Of their `Context`, only `request_state` and `input_responses` are of use,
and there is no access token.
"""

from typing import TypeVar

from mcp import MCPError
from mcp.server.elicitation import render_elicitation_schema
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import INTERNAL_ERROR, ElicitRequest, ElicitRequestFormParams, ElicitResult
from pydantic import BaseModel, ValidationError

Form = TypeVar("Form", bound=BaseModel)


class Later(MCPError):  # the one kind of exception that the SDK lets out of a tool as it is
    """`state`, such as the number of a job that the tool has started, comes back as `ctx.request_state`."""

    def __init__(
        self, message: str, *, state: str | None = None, questions: dict[str, ElicitRequest] | None = None
    ) -> None:
        super().__init__(INTERNAL_ERROR, message)
        self.state, self.questions = state, questions or {}


def question(message: str, form: type[BaseModel]) -> ElicitRequest:
    schema = render_elicitation_schema(form)
    return ElicitRequest(params=ElicitRequestFormParams(message=message, requested_schema=schema))


def ask(ctx: Context, key: str, message: str, form: type[Form]) -> Form:
    """The user's answer, once there is one. Give each of a tool's questions a key of its own."""
    response = (ctx.input_responses or {}).get(key)
    if not isinstance(response, ElicitResult):
        raise Later("Waiting for an answer.", questions={key: question(message, form)})
    if response.action != "accept":
        raise ToolError(f"The user chose to {response.action}, when asked: {message}")
    try:
        return form.model_validate(response.content)
    except ValidationError as error:
        raise ToolError(f"The user's answer does not fit the form: {error}") from error
