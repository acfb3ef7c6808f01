"""The ledger under strain: races, killed processes, failed writes, and files from an earlier release."""

import gzip
import random
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import duckdb
import httpx
import psutil
import pytest
from mcp.server.mcpserver import AcceptedElicitation

from tests import calls
from tests.calls import text
from travel_mcp import bookings, folder
from travel_mcp.folder import DataError
from travel_mcp.kinds import FLIGHTS
from travel_mcp.storage.ledger import Ledger
from travel_mcp.storage.store import Store

FORMAT_1 = Path(__file__).with_name("format1")


def order(key, posti=1, id_volo="FL-101"):
    return {"id_volo": id_volo, "passeggero": "Ada", "posti": posti, "chiave": key}


def seats(http, server):
    found = calls.rows(calls.call(http, server, "cerca_voli", origine="Roma", destinazione="Parigi"))
    return {row["id"]: row["seats"] for row in found}


def sql(data_dir, statement):
    with closing(sqlite3.connect(data_dir / folder.LEDGER, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def all_say_yes_at_once(http, servers, orders):
    """Every buyer is asked first, by one process, and then answers to the other."""
    asked = [calls.call(http, servers[n % 2], "prenota_volo", **order) for n, order in enumerate(orders)]
    gate = threading.Barrier(len(orders))

    def say_yes(n):
        gate.wait(60)
        return calls.send(http, servers[(n + 1) % 2], calls.retry_params("prenota_volo", orders[n], asked[n]))["result"]

    with ThreadPoolExecutor(len(orders)) as pool:
        return list(pool.map(say_yes, range(len(orders))))


@pytest.fixture
def many():
    """A client for many threads, with a fresh connection for each request."""
    with httpx.Client(trust_env=False, timeout=60, limits=httpx.Limits(max_keepalive_connections=0)) as client:
        yield client


def test_races_through_two_processes(many, serve, data_dir):
    servers = [serve("flights", data_dir) for _ in range(2)]
    assert [seats(many, server) for server in servers] == [{"FL-101": 12, "FL-102": 4}] * 2

    results = all_say_yes_at_once(many, servers, [order(f"buyer-{n}") for n in range(40)])
    won = [result["structuredContent"]["id"] for result in results if not result["isError"]]
    assert sorted(won) == sorted(row[0] for row in sql(data_dir, "SELECT id FROM bookings"))
    assert len(won) == 12
    assert sum("has 0 seats left" in text(result) for result in results) == 28
    assert [seats(many, server) for server in servers] == [{"FL-102": 4}] * 2

    results = all_say_yes_at_once(many, servers, [order("one-key", 4, "FL-102")] * 20)
    assert [result.get("structuredContent", {}).get("id") for result in results] == ["BK-13"] * 20


def test_a_retry_that_overlaps_its_first_try_never_hears_sold_out(data_dir, monkeypatch):
    store = Store(data_dir)
    last_seats = bookings.Order(store, FLIGHTS, "FL-102", "Ada", 4, "key")
    first_try = bookings.quote(last_seats)

    def first_try_lands_now(*arguments):
        monkeypatch.undo()
        bookings.book(first_try, AcceptedElicitation(data=bookings.Confirmation(confirm=True)))
        return store.ledger.taken(*arguments)

    monkeypatch.setattr(store.ledger, "taken", first_try_lands_now)
    assert bookings.quote(last_seats).earlier.id == "BK-1"


@pytest.mark.slow
def test_every_confirmed_booking_survives_kill_9(many, serve, data_dir):
    plenty = 1_000_000
    with duckdb.connect(data_dir / folder.CATALOGUE) as db:
        db.execute("UPDATE flights SET seats = ? WHERE id = 'FL-101'", [plenty])
    server, keys, told, moments = serve("flights", data_dir), count(), {}, random.Random(13)

    def book(key):
        told[key] = calls.book(many, server, "prenota_volo", **order(key))["structuredContent"]["id"]

    def book_until_cut_off(under_way):
        while True:
            key = f"key-{next(keys)}"
            try:
                book(key)
            except httpx.TransportError:
                return key
            under_way.set()

    for _ in range(10):
        with ThreadPoolExecutor(6) as pool:
            under_way = threading.Event()
            buyers = [pool.submit(book_until_cut_off, under_way) for _ in range(6)]
            under_way.wait(60)
            time.sleep(moments.uniform(0, 0.3))
            server.stop()  # SIGKILL
        server.restart()
        assert told.items() <= dict(sql(data_dir, "SELECT key, id FROM bookings")).items()
        for buyer in buyers:
            book(buyer.result())  # stored or not, the retry leaves exactly one
        assert dict(sql(data_dir, "SELECT key, id FROM bookings")) == told
        assert seats(many, server)["FL-101"] == plenty - len(told)
    assert sql(data_dir, "PRAGMA integrity_check") == [("ok",)]


@pytest.fixture
def bare_server(data_dir):
    """FlightService without the toolkit around it, so that it writes no file outside its data folder."""
    command = [sys.executable, "-m", "travel_mcp", "serve", "flights", "--port", "0", "--data-dir", data_dir]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        yield SimpleNamespace(pid=process.pid, url=process.stdout.readline().split()[1])
        process.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="Windows and macOS cannot limit another process's files")
def test_a_failed_write_is_never_reported_as_done(http, bare_server, data_dir):
    server = bare_server
    first = calls.book(http, server, "prenota_volo", **order("first"))["structuredContent"]
    process = psutil.Process(server.pid)
    usual = process.rlimit(psutil.RLIMIT_FSIZE)
    # The write-ahead log cannot grow, as on a full disk, so it is the commit that fails.
    process.rlimit(psutil.RLIMIT_FSIZE, ((data_dir / f"{folder.LEDGER}-wal").stat().st_size, usual[1]))
    for result in (
        calls.book(http, server, "prenota_volo", **order("second")),
        calls.call(http, server, "annulla_volo", id_prenotazione=first["id"]),
    ):
        assert result["isError"] and f"{folder.LEDGER} could not be written" in text(result)
    assert calls.read(http, server, "flights://bookings") == {"bookings": [first]}
    assert seats(http, server)["FL-101"] == 11

    process.rlimit(psutil.RLIMIT_FSIZE, usual)
    assert calls.book(http, server, "prenota_volo", **order("second"))["structuredContent"]["id"] == "BK-2"
    assert seats(http, server)["FL-101"] == 10


def test_a_damaged_or_newer_ledger_is_named_and_left_alone(tmp_path):
    damaged, newer = tmp_path / "damaged.sqlite", tmp_path / "newer.sqlite"
    damaged.write_bytes(b"not a database" * 100)
    with closing(sqlite3.connect(newer)) as db:
        db.executescript("CREATE TABLE orders (id); PRAGMA user_version = 2")
    for path, says in ((damaged, "cannot be read as a ledger"), (newer, "has format 2")):
        before = path.read_bytes()
        with pytest.raises(DataError, match=f"{path.name} {says}"):
            Ledger(path)
        assert path.read_bytes() == before


def test_a_format_1_data_folder_still_works(http, serve, tmp_path):
    """People keep such folders. If this fails, migrate their files: never regenerate tests/format1/."""
    (tmp_path / folder.CATALOGUE).write_bytes(gzip.decompress((FORMAT_1 / "catalogue.duckdb.gz").read_bytes()))
    with closing(sqlite3.connect(tmp_path / folder.LEDGER)) as db:
        db.executescript((FORMAT_1 / "bookings.sql").read_text(encoding="utf-8"))
    flights, hotels = serve("flights", tmp_path), serve("hotels", tmp_path)

    kept = calls.read(http, flights, "flights://bookings")["bookings"]
    assert [(b["id"], b["status"], b["total"]) for b in kept] == [
        ("BK-2", "cancelled", 250),
        ("BK-1", "confirmed", 240),
    ]
    assert seats(http, flights) == {"FL-101": 10, "FL-102": 4}
    assert [row["rooms"] for row in calls.rows(calls.call(http, hotels, "cerca_hotel", citta="Paris"))] == [7]
    assert calls.call(http, flights, "prenota_volo", **order("kept", 2))["structuredContent"] == kept[1]
    assert calls.book(http, flights, "prenota_volo", **order("new"))["structuredContent"]["id"] == "BK-4"
    assert not calls.call(http, flights, "annulla_volo", id_prenotazione="BK-1")["isError"]
    assert seats(http, flights)["FL-101"] == 11
