"""No booking is lost: however a service ends, and whatever happens to its folder."""

import gc
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import duckdb
import psutil
import pytest

from tests import calls
from tests.calls import text
from tests.test_ledger import FORMAT_1, order, seats, sql
from travel_mcp import admin, cli
from travel_mcp.folder import CATALOGUE, LEDGER, DataError
from travel_mcp.kinds import FLIGHTS
from travel_mcp.storage.ledger import Ledger
from travel_mcp.storage.store import Store
from wirelab.wire.client import stateless


def write_booking(data_dir, key, owner="local", name="Ada"):
    with Ledger(data_dir / LEDGER).writing() as db:
        db.execute(
            """INSERT INTO bookings (kind, owner, key, item, description, name, quantity, cents)
               VALUES ('flights', ?, ?, 'FL-101', 'Roma to Parigi, Economy', ?, 2, 24000)""",
            (owner, key, name),
        )


def in_the_main_file(data_dir):
    """The bookings that a copy of that one file holds."""
    copy = data_dir / "copy"
    copy.mkdir(exist_ok=True)
    shutil.copy(data_dir / LEDGER, copy)
    return sql(copy, "SELECT id, status FROM bookings")


def as_version_0_1_0_left_it(data_dir):
    """Three bookings, all still in the log."""
    script = "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.executescript(sys.argv[2]); os._exit(0)"
    dump = (FORMAT_1 / "bookings.sql").read_text(encoding="utf-8")
    subprocess.run([sys.executable, "-c", script, data_dir / LEDGER, dump], check=True)
    (data_dir / "bookings.lock").touch()
    assert (data_dir / f"{LEDGER}-wal").stat().st_size > (data_dir / LEDGER).stat().st_size


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.glob(f"{LEDGER}*") if not file.name.endswith("-shm")}


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "travel_mcp", *arguments], capture_output=True, text=True, timeout=90)


def test_the_main_file_holds_each_write_by_the_time_it_is_confirmed(http, serve, data_dir):
    server = serve("flights", data_dir)
    for key in "ab":
        calls.book(http, server, "prenota_volo", **order(key))
    assert in_the_main_file(data_dir) == [("BK-1", "confirmed"), ("BK-2", "confirmed")]
    calls.call(http, server, "annulla_volo", id_prenotazione="BK-1")
    psutil.Process(server.pid).send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
    assert in_the_main_file(data_dir) == [("BK-1", "cancelled"), ("BK-2", "confirmed")]


def test_a_released_ledger_that_is_all_in_its_log_opens_whole(data_dir):
    as_version_0_1_0_left_it(data_dir)
    store = Store(data_dir)
    assert store.ledger.taken(FLIGHTS, ["FL-101"]) == {"FL-101": 2}
    assert len(in_the_main_file(data_dir)) == 3


@pytest.mark.slow
def test_a_reader_that_holds_up_the_checkpoint_costs_no_booking(data_dir, caplog):
    write_booking(data_dir, "a")
    with closing(sqlite3.connect(data_dir / LEDGER)) as reader:
        reader.executescript("BEGIN; SELECT * FROM bookings")
        write_booking(data_dir, "b")
        assert "not whole without its -wal" in caplog.text
        reader.rollback()
        write_booking(data_dir, "c")
        assert len(in_the_main_file(data_dir)) == 3


def delete(data_dir, pattern):
    for file in data_dir.glob(pattern):
        file.unlink()


def spoil_page(file, offset):
    with file.open("r+b") as opened:
        opened.seek(offset)
        opened.write(b"damage" * 20)


LOSSES = {
    "deleted": lambda folder: delete(folder, LEDGER),
    "deleted with its log": lambda folder: delete(folder, f"{LEDGER}*"),
    "cut to nothing": lambda folder: (folder / LEDGER).write_bytes(b""),
    "rows deleted": lambda folder: sql(folder, "DELETE FROM bookings"),
}


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_ledger_is_refused_until_the_owner_starts_afresh(data_dir, loss, released):
    as_version_0_1_0_left_it(data_dir) if released else write_booking(data_dir, "a")
    gc.collect()  # or the writer's connection may close, and remove its empty log, at any later moment
    LOSSES[loss](data_dir)
    before = contents(data_dir)
    for _ in range(2):
        with pytest.raises(DataError, match="to start afresh") as caught:
            Store(data_dir)
    assert str(data_dir / LEDGER) in str(caught.value)
    assert contents(data_dir).items() >= before.items()

    advised = str(caught.value).rpartition(": ")[2].removesuffix(".").split(", ")
    for name in advised:
        (data_dir / name).unlink(missing_ok=True)
    assert Store(data_dir).ledger.query("SELECT * FROM bookings") == []


def test_a_released_ledger_copied_without_its_log_is_refused(data_dir):
    as_version_0_1_0_left_it(data_dir)
    delete(data_dir, f"{LEDGER}-*")
    with pytest.raises(DataError, match="without its -wal"):
        Store(data_dir)


def test_damage_inside_the_ledger_stops_the_start(data_dir):
    write_booking(data_dir, "a")
    spoil_page(data_dir / LEDGER, 2 * 4096)  # an index, which opening does not read
    with pytest.raises(DataError, match=LEDGER):
        Store(data_dir)


@pytest.mark.slow
def test_every_command_stops_at_a_deleted_ledger(data_dir, tmp_path):
    write_booking(data_dir, "a")
    delete(data_dir, "bookings*")
    (tmp_path / "new.csv").write_text("id,origin,destination,class,seats,price\nX,Roma,Bari,Economy,1,1\n")
    for arguments in (["serve", "flights", "--port", "0"], ["load", "flights", tmp_path / "new.csv"], ["bookings"]):
        done = command(*arguments, "--data-dir", data_dir)
        assert done.returncode == 1 and f"{LEDGER} is missing" in done.stderr and "Traceback" not in done.stderr


def swap_for_a_copy(folder):
    shutil.copytree(folder.rename(folder.with_name("old")), folder)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows will not remove a file that is open")
@pytest.mark.parametrize("harm", [swap_for_a_copy, shutil.rmtree, LOSSES["deleted"], LOSSES["cut to nothing"]])
def test_nothing_is_confirmed_into_a_file_that_left_the_folder(http, serve, data_dir, harm):
    server = serve("flights", data_dir)
    calls.book(http, server, "prenota_volo", **order("first"))
    asked = calls.call(http, server, "prenota_volo", **order("second"))
    harm(data_dir)
    for result in (
        calls.send(http, server, calls.retry_params("prenota_volo", order("second"), asked))["result"],
        calls.call(http, server, "prenota_volo", **order("first")),
        calls.call(http, server, "annulla_volo", id_prenotazione="BK-1"),
    ):
        assert result["isError"] and f"{data_dir / LEDGER} was deleted, emptied or replaced" in text(result)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows will not remove a file that is open")
def test_a_folder_replaced_in_the_middle_of_a_write_is_noticed(data_dir):
    with pytest.raises(DataError, match="replaced"), Ledger(data_dir / LEDGER).writing():
        swap_for_a_copy(data_dir)


def test_a_backup_copied_over_a_running_ledger_is_what_the_next_booking_joins(http, serve, data_dir):
    server = serve("flights", data_dir)
    calls.book(http, server, "prenota_volo", **order("first"))
    backup = (data_dir / LEDGER).read_bytes()
    calls.book(http, server, "prenota_volo", **order("undone", 5))
    (data_dir / LEDGER).write_bytes(backup)
    last = calls.book(http, server, "prenota_volo", **order("last"))["structuredContent"]
    assert sql(data_dir, "SELECT key, id FROM bookings") == [("first", "BK-1"), ("last", last["id"])]
    assert seats(http, server)["FL-101"] == 10


def test_a_catalogue_that_fails_while_it_is_served_is_named(http, serve, data_dir):
    with closing(duckdb.connect(data_dir / CATALOGUE)) as db:
        db.execute("INSERT INTO flights SELECT n, 'Roma', 'Parigi', md5(n::TEXT), 1, 1 FROM range(30000) t(n)")
        db.execute("CHECKPOINT")
        storage = "SELECT max(block_id) FROM pragma_storage_info('flights') WHERE column_name = 'class'"
        [(block,)] = db.execute(storage).fetchall()
    spoil_page(data_dir / CATALOGUE, 3 * 4096 + block * 256 * 1024 + 100)
    server = serve("flights", data_dir)
    for _ in range(2):
        result = calls.call(http, server, "cerca_voli", origine="Roma", destinazione="Parigi")
        assert result["isError"] and f"{data_dir / CATALOGUE} is damaged" in text(result)

    (data_dir / CATALOGUE).rename(data_dir / "moved away")
    reference = {"type": "ref/prompt", "name": "andata_e_ritorno"}
    for method, params in (
        ("resources/read", {"uri": "flights://cities"}),
        ("resources/read", {"uri": "flights://departures/Roma"}),
        ("completion/complete", {"ref": reference, "argument": {"name": "origine", "value": "R"}}),
    ):
        error = http.post(server.url, **stateless(method, params)).json()["error"]
        assert error["code"] == -32603 and CATALOGUE in error["message"]


def test_listed_prices_follow_bookings_from_any_process(http, serve, data_dir):
    flights, hotels = serve("flights", data_dir), serve("hotels", data_dir)

    def to_paris():
        listed = calls.read(http, flights, "flights://departures/Roma")
        return [(row["flights"], row["lowest_fare"]) for row in listed if row["destination"] == "Parigi"]

    calls.book(http, flights, "prenota_volo", **order("most", 11))
    assert to_paris() == [(2, 120)]
    calls.book(http, flights, "prenota_volo", **order("last"))
    assert to_paris() == [(1, 250)]
    calls.book(http, flights, "prenota_volo", **order("business", 4, "FL-102"))
    assert to_paris() == []
    assert command("bookings", "--cancel", "BK-2", "--data-dir", data_dir).returncode == 0
    assert to_paris() == [(1, 120)]

    def lowest_rate():
        return min(row["lowest"] for row in calls.read(http, hotels, "hotels://rates/Parigi"))

    first, second, *_ = calls.rows(calls.call(http, hotels, "cerca_hotel", citta="Parigi"))
    assert lowest_rate() == first["price"] < second["price"]
    calls.book(http, hotels, "prenota_hotel", id_hotel=first["id"], ospite="Ada", camere=first["rooms"], chiave="k")
    assert lowest_rate() == second["price"]


def test_the_owner_lists_and_cancels_anybodys_bookings(data_dir, capsys):
    def bookings(*options, folder=data_dir):
        admin.run(cli.parse(["bookings", *options, "--data-dir", str(folder)]))
        return capsys.readouterr().out.splitlines()

    assert bookings() == [f"There are no bookings in {data_dir}."]
    write_booking(data_dir, "a")
    write_booking(data_dir, "a", owner="https://issuer.example \x1b[2J\nbruno", name="Niccolò")
    _, ada, bruno = bookings()
    assert ada.split()[:7] == ["BK-1", "confirmed", "FL-101", "2", "240.00", "Ada", "local"]
    assert r"Niccolò  https://issuer.example \x1b[2J\nbruno" in bruno

    for _ in range(2):
        assert bookings("--cancel", "BK-2")[1].split()[:2] == ["BK-2", "cancelled"]
    for unknown in ("BK-3", "1", "", "BK-\udcff"):
        with pytest.raises(DataError, match="There is no booking"):
            bookings("--cancel", unknown)
    assert sql(data_dir, "SELECT quantity FROM taken") == [(2,)]
    with pytest.raises(DataError, match="is not a data folder"):
        bookings(folder=data_dir / "typo")
    assert not (data_dir / "typo").exists()
