"""The searches' contract."""

import json
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle, islice

import duckdb
import httpx
import pytest

from tests.calls import book, call, rows, text
from travel_mcp.folder import CATALOGUE, LEDGER
from wirelab import answer, open_session, start_server, stateless
from wirelab.exercises.own_requests import shipped_rows
from wirelab.wire.client import rpc

ROMA_PARIGI = [
    {"id": "FL-101", "origin": "Roma", "destination": "Parigi", "class": "Economy", "seats": 12, "price": 120.0},
    {"id": "FL-102", "origin": "Roma", "destination": "Parigi", "class": "Business", "seats": 4, "price": 250.0},
]


def on_sale(origin, destination):
    route = [f for f in shipped_rows("flights") if (f["origin"], f["destination"]) == (origin, destination)]
    return sorted((f for f in route if f["seats"]), key=lambda f: (f["price"], f["id"]))


def test_one_text_block_and_the_same_rows_structured(http, flights):
    result = call(http, flights, "cerca_voli", origine="Roma", destinazione="Parigi")
    assert result["content"] == [{"type": "text", "text": json.dumps(ROMA_PARIGI, separators=(",", ":"))}]
    assert result["structuredContent"] == {"result": ROMA_PARIGI}


@pytest.mark.parametrize(
    ("typed", "city"),
    [
        *[(typed, "Roma") for typed in ("ROMA", " roma\t", "Rome", "Rôma", "\u00a0Roma")],
        *[(typed, "Forlì") for typed in ("Forli", "FORLÍ", "Forli\u0300")],
        *[(typed, "Łódź") for typed in ("lodz", "ŁÓDŹ")],
        *[(typed, "Monaco di Baviera") for typed in ("munchen", "monaco  di baviera")],
    ],
)
def test_cities_match_however_they_are_typed(http, hotels, typed, city):
    assert {row["city"] for row in rows(call(http, hotels, "cerca_hotel", citta=typed))} == {city}


def test_every_shipped_row_names_a_known_city():
    used = {f[end] for f in shipped_rows("flights") for end in ("origin", "destination")}
    assert used | {h["city"] for h in shipped_rows("hotels")} == {c["name"] for c in shipped_rows("cities")}


def test_no_route_is_empty_and_sold_out_is_left_out(http, flights):
    assert rows(call(http, flights, "cerca_voli", origine="Forlì", destinazione="Atene")) == []
    found = rows(call(http, flights, "cerca_voli", origine="Roma", destinazione="Londra"))
    assert [row["id"] for row in found] == ["FL-107", "FL-108"]


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"destinazione": "Parigii"}, "destinazione: unknown city 'Parigii'. Nearest known cities: Parigi"),
        ({"origine": "Roma' OR '1'='1"}, "origine: unknown city"),
        ({"origine": "   "}, "origine: unknown city"),
        ({"origine": "Ro\0ma!!!!"}, "origine: unknown city"),
        ({"origine": ""}, "origine: String should have at least"),
        ({"origine": 7}, "origine: Input should be a valid string"),
        ({"origine": None}, "origine: Input should be a valid string"),
        ({"origine": ["Roma"]}, "origine: Input should be a valid string"),
        ({"destinazione": ...}, "destinazione: Field required"),
        ({"salta": -1}, "salta: "),
        ({"salta": True}, "salta: "),
        ({"salta": 10**30}, "salta: "),
        ({"max_price": 100}, "unknown argument 'max_price'"),
    ],
)
def test_a_bad_argument_is_named_and_the_service_goes_on(http, flights, change, says):
    good = {"origine": "Roma", "destinazione": "Parigi"}
    result = call(http, flights, "cerca_voli", **{k: v for k, v in (good | change).items() if v is not ...})
    assert result["isError"] and says in text(result)
    assert rows(call(http, flights, "cerca_voli", **good)) == ROMA_PARIGI


def test_800_concurrent_searches_each_get_their_own_rows(serve, data_dir):
    server = serve("flights", data_dir)  # a fresh one, so that nothing is cached
    cities = [city["name"] for city in shipped_rows("cities")]
    routes = list(islice(cycle((a, b) for a in cities for b in cities), 800))
    # With no limits: past one, httpx may close a connection that it has just handed to another thread.
    http = httpx.Client(trust_env=False, timeout=60, limits=httpx.Limits())
    session = open_session(http, server.url)

    def search(number):
        params = {
            "name": "cerca_voli",
            "arguments": dict(zip(("origine", "destinazione"), routes[number], strict=True)),
        }
        old = {"headers": session, "json": rpc("tools/call", params, id=number + 2)}
        return rows(answer(http.post(server.url, **(old if number % 2 else stateless("tools/call", params))))["result"])

    with closing(http), ThreadPoolExecutor(40) as pool:
        assert list(pool.map(search, range(800))) == [on_sale(*route) for route in routes]


def test_20000_matches_come_in_pages_that_skip_nothing(http, serve, data_dir):
    with duckdb.connect(data_dir / CATALOGUE) as db:
        db.execute("""INSERT INTO flights SELECT 'X-' || i, 'Forlì', 'Atene', 'Economy', 1, 10 + i
                      FROM range(20000) t(i)""")
    server = serve("flights", data_dir)
    with sqlite3.connect(data_dir / LEDGER) as ledger:
        ledger.executemany("INSERT INTO taken VALUES ('flights', ?, 1)", [(f"X-{i}",) for i in range(20, 400)])
    ledger.close()

    def page(skip):
        result = call(http, server, "cerca_voli", origine="Forlì", destinazione="Atene", salta=skip)
        more = re.search(r"salta=(\d+)", result["content"][-1]["text"])
        return [int(row["id"][2:]) for row in rows(result)], more and int(more[1])

    first, skip = page(0)
    assert first == [*range(20), *range(400, 430)]
    assert not book(http, server, "prenota_volo", id_volo="X-0", passeggero="Ada", posti=1, chiave="k")["isError"]
    assert page(skip)[0] == list(range(430, 480))
    assert page(19950) == (list(range(19950, 20000)), None)


def test_a_tool_that_raises_is_explained_in_the_log(http, tmp_path):
    file = tmp_path / "crashes.py"
    file.write_text("from mcp.server import MCPServer\ns = MCPServer('S')\ns.add_tool(lambda: 1 / 0, name='divide')")
    server = start_server(file)
    try:
        assert text(call(http, server, "divide")) == "Error executing tool divide"
        assert "ZeroDivisionError" in server.log_text()
    finally:
        server.stop()
