"""One made-up cabin, which every flight shares. It knows one traveller, and no money changes hands."""

from random import Random
from typing import Any

from mcp.server.mcpserver.exceptions import ToolError

ROUTES = {"FL-101": ["Roma", "Parigi"], "FL-103": ["Parigi", "Roma"]}
ZONES = [("Front", 18, range(1, 5)), ("Middle", 9, range(5, 10)), ("Exit", 24, range(10, 12))]
ZONES += [("Back", 4, range(12, 21))]
held: dict[str, str] = {}  # by flight


def zones(flight: str) -> list[dict[str, Any]]:
    if flight not in ROUTES:
        raise ToolError(f"There is no seat map for {flight}. Try {' or '.join(ROUTES)}.")
    chance = Random(flight)

    def free(rows: range) -> str:
        return " ".join(f"{row}{letter}" for row in rows for letter in "ABCDEF" if chance.random() < 0.5)

    return [{"name": name, "price": price, "lastRow": rows[-1], "free": free(rows)} for name, price, rows in ZONES]


def seat_map(flight: str) -> dict[str, Any]:
    return {"flight": flight, "zones": zones(flight), "route": ROUTES[flight], "held": held.get(flight)}


def price(flight: str, seat: str) -> int:
    for zone in zones(flight):
        if seat in zone["free"].split():
            return int(zone["price"])
    raise ToolError(f"{seat} is not a free seat on {flight}.")


def summary(flight: str) -> str:
    prices = [zone["price"] for zone in zones(flight) for _ in zone["free"].split()]
    return f"{flight} has {len(prices)} free seats, at {min(prices)} to {max(prices)} euros."


def listing(flight: str) -> str:
    return "\n".join(f"{zone['name']}, {zone['price']} euros: {zone['free']}" for zone in zones(flight))
