"""`travel-mcp load`: what it reads, what it refuses, and what it leaves alone."""

import argparse
import csv
import io
import re
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.calls import book, call, retry_params, rows, send, text
from travel_mcp import folder, limits
from travel_mcp.folder import CATALOGUE, LEDGER, DataError
from travel_mcp.kinds import FLIGHTS, HOTELS
from travel_mcp.loading import load, sheet
from travel_mcp.storage.ledger import Ledger
from travel_mcp.storage.store import Store

HEAD = "id,origin,destination,class,seats,price\n"
GOOD = "X-1,Cefalù,Roma,Economy,9,49.90\n"
PLAIN = HEAD + GOOD + "X-2,Roma,Cefalù,Business,2,1100.00\n"
STORED = [
    ("X-1", "Cefalù", "Roma", "Economy", 9, Decimal("49.90")),
    ("X-2", "Roma", "Cefalù", "Business", 2, Decimal("1100.00")),
]
ITALIAN = PLAIN.replace(",", ";").replace("49.90", "49,90 €").replace("1100.00", "1.100,00 €") + ";;;;;\n"
replaces_an_open_file = pytest.mark.skipif(
    sys.platform == "win32", reason="Windows will not replace a file that is open"
)


def query(data_dir, sql):
    with duckdb.connect(data_dir / CATALOGUE, read_only=True) as db:
        return db.execute(sql).fetchall()


def filler(count):
    return "".join(f"G-{n},Roma,Milano,Economy,5,{n % 900}.50\n" for n in range(count))


def command(file, data_dir, table="flights"):
    return [sys.executable, "-m", "travel_mcp", "load", table, str(file), "--data-dir", str(data_dir)]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="rows.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.fixture
def loaded(saved, data_dir):
    return lambda content, kind=FLIGHTS: load.load(kind, saved(content), data_dir)[:2]


@pytest.fixture
def refusal(loaded, data_dir):
    """The message that refuses this content, once it is clear that the catalogue is as it was."""

    def refuse(content):
        before = (data_dir / CATALOGUE).read_bytes()
        with pytest.raises(DataError) as caught:
            loaded(content)
        assert (data_dir / CATALOGUE).read_bytes() == before
        assert not list(data_dir.glob("*.draft"))
        return str(caught.value)

    return refuse


SAME = {
    "Excel, UTF-8": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel, Italian": ("sep=;\n" + ITALIAN).encode("cp1252"),
    "Excel, Unicode": PLAIN.replace(",", "\t").encode("utf-16"),
    "titles and mixed line ends": 'Fares, by price\r"June\n2027"\r\n\n' + PLAIN.rstrip().replace("90\n", "90\r"),
    "typed": "Prezzo (€), ID , Origine, Destinazione, Classe, Posti, Note\n"
    '€ 49.9,  X-1, Cefalù , \t"Rome", Economy, 9, "one,\ntwo"\n   \n'
    "1100,    X-2, ROMA, CEFALU, Business, 2\n",
    "separators at the ends of rows": HEAD + PLAIN.removeprefix(HEAD).replace("\n", ",,,\n"),
}


@pytest.mark.parametrize("form", SAME)
def test_a_table_is_the_same_however_it_is_saved(loaded, data_dir, form):
    assert loaded(SAME[form]) == (2, ["Cefalù"])
    assert query(data_dir, "FROM flights") == STORED


REFUSED = {
    "line 3, column price: '1.100' could be 1.1 or 1100": PLAIN.replace("1100.00", "1.100"),
    "line 2, column origin: the cell is empty": HEAD + "Total,,,,11,1149.90\n",
    "line 3, column price: the cell is empty": HEAD + GOOD + "#X-2,Roma,Milano,Economy,1\n",
    "column id: X-1 is on lines 2 and 5": PLAIN + "\n " + GOOD,
    "line 2: there are more cells": PLAIN.replace("49.90", "49,90"),
    "line 3: there are more cells": HEAD.replace("\n", ",notes\n") + "\n" + GOOD.replace(".90", ",90,"),
    "line 5: there are more cells": HEAD + '\n"X\n0"' + GOOD[3:] + GOOD.replace("\n", ",a,b,c\n"),
    "line 4: a quotation mark is never closed": PLAIN + 'X-3,"Roma,Milano,Economy,1,5\n' + GOOD,
    "line 2: a quotation mark is never closed": PLAIN.replace("price", "price,notes").replace(".90", '.90,"oops'),
    "line 2, column class: .* several rows": PLAIN.replace("Economy", '"').replace("Business", '"'),
    "line 2, column origin: .* garbled": PLAIN.encode() + GOOD.encode("cp1252"),
    "line 2: there is no price column": "Fares\n" + PLAIN.replace("price", "cost"),
    "more than one column is called price": PLAIN.replace("price", "price,Prezzo"),
    "no rows below": HEAD + ",,,,,\n",
    "is empty": "",
    "1,006 columns, and the limit is 1,000": PLAIN.replace("price", "price" + "," * limits.COLUMNS),
    "line 4: the row is longer than": PLAIN + "x" * 3 * (limits.ROW_BYTES // 2) + "\n",
    "line 40002: the row is longer than": HEAD + filler(40_000) + "x" * 20 * limits.ROW_BYTES,
    "more than 20,000 cities": HEAD + "".join(f"{n},Roma,C{n},Economy,1,1\n" for n in range(limits.CITIES)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_the_place_and_the_cause(refusal, message):
    assert re.search(message, refusal(REFUSED[message]))


def test_a_file_past_the_limit_is_not_read(saved, data_dir, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 50)
    with pytest.raises(DataError, match="the limit is 50"):
        load.load(FLIGHTS, saved(PLAIN), data_dir)


@pytest.mark.slow
@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.none() | st.text('a,;"\n ', max_size=6), max_size=12),
    st.sampled_from(sheet.SEPARATORS),
    st.sampled_from(["\n", "\r\n"]),
)
def test_a_line_number_is_the_files_own(refusal, notes, separator, end):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, lineterminator=end)
    writer.writerows([["Two\nlines"], [], ["notes", *FLIGHTS.columns]])
    writer.writerows([] if note is None else [note, n, *STORED[0][1:]] for n, note in enumerate(notes))
    line = out.getvalue().count("\n") + 1
    writer.writerow(["", *STORED[0][:-1], "free"])
    assert f"line {line}, column price" in refusal(out.getvalue())


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("word", ["€", "ì", "Zürich", "d’Or"])
def test_one_word_is_enough_to_tell_the_encoding(saved, encoding, word):
    content = f"{HEAD}A-0,{word},Roma,Economy,1,2\n"
    file = saved(content.encode(encoding))
    assert file.read_text(sheet.examine(file, FLIGHTS).encoding) == content


@pytest.mark.slow
def test_an_accent_deep_in_a_file_is_read_and_a_bad_byte_is_refused(loaded, refusal):
    deep = filler(70_000)
    assert len(deep) > 2 * sheet.BLOCK
    assert loaded((HEAD + deep + GOOD).encode("cp1252")) == (70_001, ["Cefalù"])
    mixed = (PLAIN + deep).encode() + GOOD.encode("cp1252")
    assert "line 70004, column origin: 'Cefal\ufffd' has garbled letters" in refusal(mixed)


def test_only_that_table_changes_and_it_is_sorted_with_its_key(loaded, data_dir):
    with duckdb.connect(data_dir / CATALOGUE) as db:
        db.execute("CREATE TABLE mine AS SELECT 42")
    kept = "SELECT * FROM flights, mine"
    rules = "SELECT table_name, constraint_text, constraint_column_names FROM duckdb_constraints() ORDER BY ALL"
    before = query(data_dir, kept), query(data_dir, rules)
    loaded("id,name,city,stars,rooms,price\n1,Uno,rome,1,1,1\n2,Due,LODZ,2,2,2\n3,Tre,Łódź.,3,3,3\n", HOTELS)
    assert query(data_dir, "SELECT city FROM hotels") == [("Roma",), ("Łódź",), ("Łódź",)]
    assert (query(data_dir, kept), query(data_dir, rules)) == before


def test_a_load_makes_small_row_groups_and_keeps_another_tables_large_ones(loaded, data_dir):
    with duckdb.connect(data_dir / CATALOGUE) as db:
        db.execute("INSERT INTO hotels SELECT 'G-' || n, 'Uno', 'Roma', 3, n % 9, n % 700 FROM range(300000) AS t(n)")
    largest = "SELECT max(count) FROM pragma_storage_info('{}') WHERE column_name = 'price'".format
    hotels = "SELECT count(*), bit_xor(hash(hotels)) FROM hotels"
    before = query(data_dir, hotels)
    assert query(data_dir, largest("hotels")) > [(load.ROW_GROUP,)]
    loaded(HEAD + filler(100_000))
    assert query(data_dir, largest("flights")) == [(load.ROW_GROUP,)]
    assert query(data_dir, hotels) == before
    assert query(data_dir, "SELECT price FROM hotels WHERE id = 'G-299999'") == [(299_999 % 700,)]


@replaces_an_open_file
def test_a_replaced_catalogue_is_let_go_by_every_thread_that_searched_it(loaded, data_dir):
    store, find = Store(data_dir), "FROM catalogue.flights WHERE id = 'FL-101'"
    with ThreadPoolExecutor(1) as thread:
        thread.submit(lambda: store.catalogue().query(find)).result()
        cursor = thread.submit(lambda: weakref.ref(store.catalogue()._thread.cursor)).result()
        assert cursor() is not None
        loaded(PLAIN)
        assert store.catalogue().query(find) == []
        assert cursor() is None


def test_a_city_leaves_with_the_last_row_that_names_it(loaded, data_dir):
    shipped = set(query(data_dir, "SELECT name FROM cities"))
    loaded("id,name,city,stars,rooms,price\n1,Uno,Erice,1,1,1\n", HOTELS)
    assert loaded(PLAIN.replace("Cefalù", "CEFALU").replace("Roma", "Rmoa")) == (2, ["CEFALU", "Rmoa"])
    loaded(PLAIN)
    assert set(query(data_dir, "SELECT name FROM cities")) == shipped | {("Erice",), ("Cefalù",)}


def test_the_command_counts_its_rows_and_is_not_misled_by_the_working_directory(saved, tmp_path):
    saved("nonsense", "hotels.csv")
    file = saved(PLAIN, "flights.csv")
    done = subprocess.run(command(file, "l'été [1], a=b"), cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.startswith(b"Loaded 2 flights.")


def test_the_command_takes_an_encoding_and_says_how_it_read_the_file(saved, data_dir):
    file = saved(PLAIN.replace("Roma", "Vienne").encode("mac-roman"))
    done = subprocess.run([*command(file, data_dir), "--encoding", "MacRoman"], capture_output=True, text=True)
    count, _, encoding, city = done.stdout.splitlines()
    assert (count, city) == ("Loaded 2 flights.", "Vienne was read as Vienna.")
    assert encoding.startswith("The file was read as mac-roman: Cefal")
    assert query(data_dir, "SELECT origin, destination FROM flights WHERE id = 'X-1'") == [("Cefalù", "Vienna")]


def test_the_report_shows_accented_names_and_every_city_read_as_another(saved, data_dir):
    others = [
        "Rome",
        "Milan",
        "Naples",
        "Venice",
        "Florence",
        "Turin",
        "Paris",
        "London",
        "Berlin",
        "Lisbon",
        "Vienne",
        "Prague",
        "Forli",
    ]
    rows = [f"{n},Hôtel {n},{city},3,1,9" for n, city in enumerate([*others, "ROME", "MADRID", "Málaga"])]
    content = "\n".join([",".join(HOTELS.columns), *rows])
    encoding, *cities = load.load(HOTELS, saved(content.encode("cp1252")), data_dir).remarks
    assert encoding.startswith("The file was read as Windows-1252: Hôtel 0, Málaga. ")
    assert [line.split(" was read as ")[0] for line in cities] == sorted(others)
    assert load.load(HOTELS, saved(content), data_dir).remarks == cities


def test_a_long_load_shows_progress(saved, data_dir, monkeypatch, capsys):
    monkeypatch.setattr(load, "PROGRESS_SECONDS", 0.002)
    load.run(argparse.Namespace(table="flights", file=saved(PLAIN), data_dir=data_dir, encoding=None))
    out, err = capsys.readouterr()
    assert out == "Loaded 2 flights.\nNew city: Cefalù.\n"
    assert " s  Step " in err


@replaces_an_open_file
def test_a_running_service_follows_the_loads_and_keeps_its_bookings(http, serve, data_dir, loaded, refusal):
    service = serve("flights", data_dir)
    route = {"origine": "cefalu", "destinazione": "Rome"}
    assert call(http, service, "cerca_voli", **route)["isError"]
    order = {"id_volo": "FL-101", "passeggero": "Ada", "posti": 3, "chiave": "k"}
    asked = call(http, service, "prenota_volo", **order)
    loaded(PLAIN)
    late = send(http, service, retry_params("prenota_volo", order, asked))["result"]
    assert "There is no flight 'FL-101'" in text(late)

    book(http, service, "prenota_volo", **{**order, "id_volo": "X-1"})
    booking = "BK-1: X-1 (Cefalù to Roma, Economy)"
    message = refusal(PLAIN.replace("X-1", "X-3"))
    assert f"{booking} is not in the file" in message and "travel-mcp bookings --cancel ID" in message
    assert f"{booking} would have fewer seats (2) than are booked (3)" in refusal(PLAIN.replace(",9,", ",2,"))
    assert f"{booking} would become Cefalù to Bari" in refusal(PLAIN.replace("Cefalù,Roma", "Cefalù,Bari"))
    loaded(PLAIN.replace("Economy,9,49.90", "ECONOMY,4,60"))
    assert [(row["seats"], row["price"]) for row in rows(call(http, service, "cerca_voli", **route))] == [(1, 60)]

    call(http, service, "annulla_volo", id_prenotazione="BK-1")
    assert loaded(PLAIN.replace("X-1", "X-3")) == (2, [])


def test_nobody_can_book_during_the_swap(loaded, data_dir, monkeypatch):
    def try_to_book(draft, path):
        with closing(sqlite3.connect(data_dir / LEDGER, timeout=0)) as other:
            other.execute("BEGIN IMMEDIATE")

    monkeypatch.setattr(folder, "publish", try_to_book)
    with pytest.raises(DataError, match="database is locked"):
        loaded(PLAIN)


def test_a_system_that_will_not_replace_an_open_file(refusal, loaded, data_dir, monkeypatch):
    def in_use(*paths):
        raise PermissionError(13, "Access is denied")

    store = Store(data_dir)
    with monkeypatch.context() as patch:
        if sys.platform != "win32":
            patch.setattr(Path, "replace", in_use)
        assert "Stop the services" in refusal(PLAIN)
    assert store.catalogue().query("FROM catalogue.flights WHERE id = 'FL-101'")
    store.catalogue().close()
    assert loaded(PLAIN) == (2, ["Cefalù"])


def spoil_rows(path):
    """Damage that opening the file does not show."""
    with duckdb.connect(path) as db:
        db.execute(
            "INSERT INTO flights SELECT n, 'Roma', 'Bari', md5(n::TEXT), 1, 1 FROM range(30000) t(n); CHECKPOINT"
        )
        [(block,)] = db.execute(
            "SELECT max(block_id) FROM pragma_storage_info('flights') WHERE column_name = 'class'"
        ).fetchall()
    with path.open("r+b") as file:
        file.seek(3 * 4096 + block * 256 * 1024 + 100)
        file.write(b"damage")


def newer_ledger(path):
    with closing(Ledger(path).db) as db:
        db.execute("PRAGMA user_version = 2")


HARM = {
    "not a catalogue": (CATALOGUE, lambda path: path.write_text("my notes"), "cannot be read"),
    "cut short": (CATALOGUE, lambda path: path.write_bytes(path.read_bytes()[:20_000]), "cannot be read"),
    "bad block": (CATALOGUE, spoil_rows, "is damaged"),
    "newer": (
        CATALOGUE,
        lambda path: duckdb.connect(path).execute("UPDATE format SET version = 2").close(),
        "format 2",
    ),
    "unsaved changes": (f"{CATALOGUE}.wal", Path.touch, "unsaved changes"),
    "not a ledger": (LEDGER, lambda path: path.write_text("my notes " * 99), "cannot be read"),
    "newer ledger": (LEDGER, newer_ledger, "format 2"),
}


@pytest.mark.parametrize("harm", HARM)
def test_a_damaged_or_newer_folder_is_named_and_left_alone(refusal, data_dir, harm):
    name, spoil, cause = HARM[harm]
    spoil(data_dir / name)
    before = (data_dir / name).read_bytes()
    message = refusal(PLAIN)
    assert name in message and str(data_dir) in message and cause in message
    assert (data_dir / name).read_bytes() == before


@pytest.mark.slow
def test_a_killed_load_leaves_a_whole_catalogue(saved, data_dir, loaded):
    file = saved(HEAD + filler(100_000), "big.csv")
    start = time.monotonic()
    subprocess.run(command(file, data_dir), check=True)
    duration, interrupted = time.monotonic() - start, 0
    for step in range(6):
        loaded(PLAIN)
        with subprocess.Popen(command(file, data_dir)) as process:
            while process.poll() is None and not list(data_dir.glob("*.draft")):
                time.sleep(0.005)
            time.sleep(duration * step / 8)
            process.kill()
        interrupted += len(list(data_dir.glob("*.draft")))
        assert query(data_dir, "SELECT count(DISTINCT id) FROM flights") in ([(2,)], [(100_000,)])
    assert interrupted
    loaded(PLAIN)
    assert not list(data_dir.glob("*.draft"))


@pytest.mark.slow
def test_ctrl_c_in_a_query_is_no_traceback(saved, data_dir, monkeypatch):
    def store(rows):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        rows.db.execute("SELECT sum(hash(n)) FROM range(200_000_000) t(n)")

    monkeypatch.setattr(load.Rows, "store", store)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        with pytest.raises(KeyboardInterrupt):
            load.run(argparse.Namespace(table="flights", file=saved(PLAIN), data_dir=data_dir, encoding=None))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not list(data_dir.glob("*.draft"))


@pytest.mark.slow
@pytest.mark.parametrize("megabytes", [1, 4, 8, 10])
def test_a_disk_that_fills_at_any_step_leaves_the_old_catalogue(saved, data_dir, megabytes):
    resource = pytest.importorskip("resource")
    before = (data_dir / CATALOGUE).read_bytes()
    done = subprocess.run(
        command(saved(HEAD + filler(200_000)), data_dir),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (megabytes * 2**20,) * 2),
        capture_output=True,
        text=True,
    )
    assert f"Nothing was loaded. The new catalogue could not be built in {data_dir}" in done.stderr
    assert "File too large" in done.stderr and "Traceback" not in done.stderr
    assert (data_dir / CATALOGUE).read_bytes() == before
    assert not list(data_dir.glob("*.draft"))


@pytest.mark.slow
def test_loads_at_once_into_a_new_folder_all_count(saved, tmp_path):
    hotels = saved("id,name,city,stars,rooms,price\n1,Uno,Erice,1,1,1\n", "hotels.csv")
    files = [(saved(HEAD + filler(count), f"{count}.csv"), "flights") for count in (50_000, 60_000)]
    loads = [subprocess.Popen(command(file, tmp_path / "new", table)) for file, table in [*files, (hotels, "hotels")]]
    assert [process.wait(120) for process in loads] == [0, 0, 0]
    counts = query(tmp_path / "new", "SELECT count(*), (SELECT count(*) FROM hotels) FROM flights")
    assert counts in ([(50_000, 1)], [(60_000, 1)])
