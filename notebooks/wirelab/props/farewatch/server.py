"""FareWatch, which waits for a fare to drop. Its fares are simulated, and its two tokens are no secret."""

from typing import Any

from mcp.server import MCPServer
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field, PositiveInt
from starlette.applications import Starlette

from wirelab.props.farewatch.airline import fare, folder
from wirelab.props.farewatch.later import Later, ask
from wirelab.props.farewatch.tasks import Tasks

USERS = {"made-up-for-ada": "ada", "made-up-for-bruno": "bruno"}
READ_ONLY = ToolAnnotations(read_only_hint=True)


class Choice(BaseModel):
    id_volo: str = Field(title="Flight")


def avvisami(id_volo: str, limite: PositiveInt, ctx: Context) -> str:
    """Wait until a flight's fare is `limite` EUR or less (simulated)."""
    if fare(id_volo) is None or "instead" in (ctx.input_responses or {}):  # a choice stands
        question = f"{id_volo} has sold out. Which flight shall I watch instead?"
        id_volo = ask(ctx, "instead", question, Choice).id_volo
    if (euro := fare(id_volo)) is None:
        raise ToolError(f"{id_volo} has sold out.")
    if euro > limite:
        raise Later(f"{id_volo} is at {euro} EUR.")
    return f"{id_volo} is down to {euro} EUR."


def create_server(**settings: Any) -> MCPServer:
    tasks = Tasks(folder() / "tasks.sqlite", poll_ms=200)  # a pace to suit a lesson
    server = MCPServer("FareWatch", version="1.0", extensions=[tasks], **settings)
    tasks.server = server  # whose tools it will call again
    server.add_tool(avvisami, annotations=READ_ONLY, structured_output=False)
    return server


class MadeUpTokens:
    """FOR TEACHING ONLY. Lesson 20 has a real verifier."""

    async def verify_token(self, token: str) -> AccessToken | None:
        if token not in USERS:
            return None
        return AccessToken(token=token, client_id="notebook", subject=USERS[token], scopes=[])


def create_app(url: str) -> Starlette:
    auth = AuthSettings.model_validate({"issuer_url": url, "resource_server_url": None})
    return create_server(auth=auth, token_verifier=MadeUpTokens()).streamable_http_app()
