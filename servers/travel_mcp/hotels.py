"""HotelService."""

from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver import Elicit, ElicitationResult, Resolve
from mcp.types import CallToolResult
from pydantic import Field
from typing_extensions import TypedDict

from travel_mcp import bookings
from travel_mcp.arguments import BookingId, Key, Quantity, Skip, Text
from travel_mcp.bookings import Booking, Confirmation, Order, Quote
from travel_mcp.kinds import HOTELS
from travel_mcp.resources import JSON, about_city
from travel_mcp.search import search
from travel_mcp.service import BOOKS, CANCELS, SEARCHES, new_service

NAME = "HotelService"
City = Annotated[Text, Field(description="The city to stay in")]


class Hotel(TypedDict):
    id: str
    name: str
    city: str
    stars: int
    rooms: int
    price: float


async def cerca_hotel(citta: City, salta: Skip = 0) -> Annotated[CallToolResult, list[Hotel]]:
    """Find available hotels in a city, cheapest first. Prices are euros a room, for one night."""
    return await search(HOTELS, salta, citta=citta)


def quote(id_hotel: str, ospite: str, camere: int, chiave: str) -> Quote:
    return bookings.quote(Order(HOTELS, id_hotel, ospite, camere, chiave))


async def confirm(quoted: Annotated[Quote, Resolve(quote)]) -> Elicit[Confirmation] | Confirmation:
    return bookings.ask(quoted)


def prenota_hotel(
    id_hotel: Annotated[Text, Field(description="The id of a hotel, from cerca_hotel")],
    ospite: Annotated[Text, Field(description="The guest's name")],
    camere: Annotated[Quantity, Field(description="How many rooms")],
    chiave: Key,
    # The SDK fills in these two, so they are not in the schema and a model cannot supply them.
    quoted: Annotated[Quote, Resolve(quote)],
    answer: Annotated[ElicitationResult[Confirmation], Resolve(confirm)],
) -> Booking:
    """Book rooms in a hotel for one night. The user is asked to confirm the price first."""
    return bookings.book(quoted, answer)


def annulla_hotel(id_prenotazione: BookingId) -> Booking:
    """Cancel one of your hotel bookings, and put its rooms back on sale."""
    return bookings.cancel(HOTELS, id_prenotazione)


async def rates(citta: str) -> str:
    """What a night costs in a city: the number of hotels and their listed prices, by stars."""
    sql = """SELECT stars, count(*) AS hotels, min(price)::DOUBLE AS lowest, max(price)::DOUBLE AS highest
             FROM catalogue.hotels WHERE city = ? AND rooms > 0 GROUP BY ALL ORDER BY stars"""
    return await about_city(sql, citta=citta)


def scegli_hotel(citta: City, budget: Annotated[Text, Field(description="Euros a night, at most")]) -> str:
    """Choose the best hotel that a budget allows."""
    return (
        f"I need a room in {citta} for at most {budget} euros a night. Search with cerca_hotel. "
        "Recommend the hotel with the most stars that fits, and one cheaper alternative. Book nothing yet."
    )


def create(**auth: Any) -> MCPServer[Any]:
    server = new_service(NAME, HOTELS, **auth)
    server.add_tool(cerca_hotel, annotations=SEARCHES)
    server.add_tool(prenota_hotel, annotations=BOOKS)
    server.add_tool(annulla_hotel, annotations=CANCELS)
    server.resource("hotels://rates/{citta}", mime_type=JSON)(rates)
    server.prompt(title="Choose a hotel")(scegli_hotel)
    return server
