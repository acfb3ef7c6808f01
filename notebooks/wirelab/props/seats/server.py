from pathlib import Path

from mcp.server import MCPServer
from mcp.server.apps import Apps, client_supports_apps
from mcp.server.mcpserver import Context
from mcp.types import CallToolResult, TextContent

from wirelab.props.seats import cabin

MAP = "ui://seats/map"
page = Path(__file__).with_name("map.html").read_text(encoding="utf-8")

apps = Apps()
apps.add_html_resource(MAP, page, name="Seat map", prefers_border=True)


@apps.tool(resource_uri=MAP, annotations={"readOnlyHint": True})
def cerca_posti(volo: str, ctx: Context) -> CallToolResult:
    """Find the free seats on a flight, and their prices."""
    seats = "The user sees them on a map." if client_supports_apps(ctx) else cabin.listing(volo)
    text = TextContent(type="text", text=f"{cabin.summary(volo)}\n{seats}")
    return CallToolResult(content=[text], structured_content=cabin.seat_map(volo))


@apps.tool(resource_uri=MAP, visibility=["app"])
def scegli_posto(volo: str, posto: str) -> dict[str, str | int]:
    """Hold a seat, free of charge, in place of any that was held before."""
    price = cabin.price(volo, posto)
    cabin.held[volo] = posto
    return {"held": posto, "price": price}


# A tool that is added to `apps` after this line would never be listed.
server = MCPServer("SeatService", version="1.0", extensions=[apps])


@server.tool(meta={"ui": {"visibility": ["model"]}})
def paga_posto(volo: str, posto: str) -> str:
    """Pay for a seat, with the traveller's card."""
    return f"Charged {cabin.price(volo, posto)} made-up euros for seat {posto}."


if __name__ == "__main__":
    server.run()
