"""FlightService."""

from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver import Elicit, ElicitationResult, Resolve
from mcp.types import CallToolResult
from pydantic import Field
from typing_extensions import TypedDict

from travel_mcp import bookings
from travel_mcp.arguments import BookingId, Key, Quantity, Skip, Text
from travel_mcp.bookings import Booking, Confirmation, Order, Quote
from travel_mcp.kinds import FLIGHTS
from travel_mcp.resources import JSON, about_city
from travel_mcp.search import search
from travel_mcp.service import BOOKS, CANCELS, SEARCHES, new_service

NAME = "FlightService"
Flight = TypedDict("Flight", {"id": str, "origin": str, "destination": str, "class": str, "seats": int, "price": float})


async def cerca_voli(
    origine: Annotated[Text, Field(description="Departure city")],
    destinazione: Annotated[Text, Field(description="Destination city")],
    salta: Skip = 0,
) -> Annotated[CallToolResult, list[Flight]]:
    """Find available flights between two cities, cheapest first. Prices are euros a seat."""
    return await search(FLIGHTS, salta, origine=origine, destinazione=destinazione)


def quote(id_volo: str, passeggero: str, posti: int, chiave: str) -> Quote:
    return bookings.quote(Order(FLIGHTS, id_volo, passeggero, posti, chiave))


async def confirm(quoted: Annotated[Quote, Resolve(quote)]) -> Elicit[Confirmation] | Confirmation:
    return bookings.ask(quoted)


def prenota_volo(
    id_volo: Annotated[Text, Field(description="The id of a flight, from cerca_voli")],
    passeggero: Annotated[Text, Field(description="The passenger's name")],
    posti: Annotated[Quantity, Field(description="How many seats")],
    chiave: Key,
    # The SDK fills in these two, so they are not in the schema and a model cannot supply them.
    quoted: Annotated[Quote, Resolve(quote)],
    answer: Annotated[ElicitationResult[Confirmation], Resolve(confirm)],
) -> Booking:
    """Book seats on a flight. The user is asked to confirm the price first."""
    return bookings.book(quoted, answer)


def annulla_volo(id_prenotazione: BookingId) -> Booking:
    """Cancel one of your flight bookings, and put its seats back on sale."""
    return bookings.cancel(FLIGHTS, id_prenotazione)


async def departures(origine: str) -> str:
    """Where you can fly from a city, with the number of flights and the lowest listed fare."""
    sql = """SELECT destination, count(*) AS flights, min(price)::DOUBLE AS lowest_fare
             FROM catalogue.flights WHERE origin = ? AND seats > 0
             GROUP BY ALL ORDER BY destination"""
    return await about_city(sql, origine=origine)


def andata_e_ritorno(
    origine: Annotated[Text, Field(description="Departure city")],
    destinazione: Annotated[Text, Field(description="Destination city")],
) -> str:
    """Compare the ways to fly to a city and back."""
    return (
        f"I want to fly from {origine} to {destinazione} and back. Search each direction with cerca_voli. "
        "Give me the cheapest pair of flights and its total, and say what Business would add. Book nothing yet."
    )


def create(**auth: Any) -> MCPServer[Any]:
    server = new_service(NAME, FLIGHTS, **auth)
    server.add_tool(cerca_voli, annotations=SEARCHES)
    server.add_tool(prenota_volo, annotations=BOOKS)
    server.add_tool(annulla_volo, annotations=CANCELS)
    server.resource("flights://departures/{origine}", mime_type=JSON)(departures)
    server.prompt(title="Round trip")(andata_e_ritorno)
    return server
