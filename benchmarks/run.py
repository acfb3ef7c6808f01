"""Measure the services beside their peers, and print Markdown tables. Linux and macOS.

python benchmarks/run.py [SECTION ...] [--rows N ...]
"""

import argparse
import asyncio
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field
from functools import cache
from itertools import count, cycle, product
from pathlib import Path
from statistics import median, quantiles

import psutil
import uvloop
from clients import TRANSPORTS
from field import BUSY_ROUTE, FLOOR, Table, ours, rows_in, running, search_call

from travel_mcp.folder import LEDGER

sys.path.append(str(Path(__file__).resolve().parents[1]))
from tests import course  # noqa: E402

ROUNDS, TURN_SECONDS = 10, 0.12


def table(title, *columns):
    print(f"\n## {title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def row(*cells):
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


@dataclass
class Score:
    latencies: list = field(default_factory=list)
    seconds: float = 0
    cpu: float = 0
    wrong: int = 0

    def cpu_ms(self):
        return 1000 * self.cpu / len(self.latencies)

    def percentile_ms(self, percent):
        return 1000 * quantiles(self.latencies, n=100, method="inclusive")[percent - 1]


async def turn(clients, send, score, seconds=TURN_SECONDS):
    """Every client sends one request after another, for a while."""

    async def keep_sending(client):
        while (sent := time.perf_counter()) < started + seconds:
            right = await send(client)
            score.latencies.append(time.perf_counter() - sent)
            score.wrong += not right

    started = time.perf_counter()
    await asyncio.gather(*map(keep_sending, clients))
    score.seconds += time.perf_counter() - started


async def interleaved(entries, clients):
    """Scores for (server, send) pairs, which take short turns so that noise falls on all alike."""
    for server, send in entries:
        await turn(server.clients[:clients], send, Score())  # warm up
    scores = [Score(cpu=-server.cpu()) for server, _ in entries]
    for _ in range(ROUNDS):
        for (server, send), score in zip(entries, scores, strict=True):
            await turn(server.clients[:clients], send, score)
    for (server, _), score in zip(entries, scores, strict=True):
        score.cpu += server.cpu()
    return scores


def searcher(contestant, routes):
    async def send(client):
        route = next(routes)
        found = rows_in(await client.request("tools/call", contestant.call(*route)))
        return found is not None and all(tuple(flight[1:3]) == route for flight in found)

    return send


async def searches(tables):
    """Every contestant, transport, kind of route and number of clients."""
    columns = "Server", "CPU ms", "× ours", "p50 ms", "p99 ms", "Calls/s", "Wrong"
    for flights in tables():
        generated = flights.name != "shipped"
        contestants = [ours(flights.data_dir), *flights.peers("sorted"), *(flights.peers("plain") if generated else [])]
        table(f"Searches: {flights.name}", "Transport", "Routes", "Clients", *columns)
        for transport in TRANSPORTS:
            async with AsyncExitStack() as stack:
                servers = [await stack.enter_async_context(running(c, transport)) for c in [*contestants, FLOOR]]
                for route in flights.routes[:10]:
                    replies = [
                        await s.clients[0].request("tools/call", s.contestant.call(*route)) for s in servers[:-1]
                    ]
                    assert all(rows_in(reply) == rows_in(replies[0]) is not None for reply in replies), replies
                patterns = {"repeat": [cycle(flights.routes[:10]) for _ in servers]}
                if generated:  # the shipped table has too few routes to go on finding new ones
                    patterns["never repeat"] = [iter(flights.routes[10:]) for _ in servers]
                for pattern, routes in patterns.items():
                    entries = [(s, searcher(s.contestant, r)) for s, r in zip(servers, routes, strict=True)]
                    for clients in (1, 32):
                        scores = await interleaved(entries, clients)
                        for server, score in zip(servers, scores, strict=True):
                            row(
                                *(transport, pattern, clients, server.contestant.name),
                                *(score.cpu_ms(), score.cpu_ms() / scores[0].cpu_ms()),
                                *(score.percentile_ms(50), score.percentile_ms(99)),
                                *(round(len(score.latencies) / score.seconds), score.wrong),
                            )


async def book(client, flight, keys=count()):  # noqa: B008  one supply of keys, for every call
    arguments = {"id_volo": flight, "passeggero": "Ada", "posti": 1, "chiave": f"key-{next(keys)}"}
    params = {"name": "prenota_volo", "arguments": arguments}
    asked = await client.request("tools/call", params)
    yes = dict.fromkeys(asked["inputRequests"], {"action": "accept", "content": {"confirm": True}})
    booked = await client.request("tools/call", params | {"requestState": asked["requestState"], "inputResponses": yes})
    cancel = {"name": "annulla_volo", "arguments": {"id_prenotazione": booked["structuredContent"]["id"]}}
    return not (await client.request("tools/call", cancel))["isError"]


async def neighbours(tables):
    """One client's cheap searches, while eight others do something else."""
    table(
        "A cheap search among 8 other clients",
        "Table",
        "Its routes",
        "The others",
        "p50 ms",
        "p99 ms",
        "× p99 among cheap",
    )
    for flights, pattern in product(tables()[1:], ("repeat", "never repeat")):
        async with running(ours(flights.data_dir), TRANSPORTS[0], clients=9) as server:
            cheap = searcher(
                server.contestant, cycle(flights.routes[:10]) if pattern == "repeat" else iter(flights.routes)
            )
            found = rows_in(await server.clients[0].request("tools/call", search_call(*flights.routes[0])))
            roomiest, skips = max(found, key=lambda flight: flight[4])[0], count()

            async def large(client, skips=skips):
                return rows_in(await client.request("tools/call", search_call(*BUSY_ROUTE, salta=next(skips))))

            others = {
                "search cheaply": cheap,
                "book and cancel": lambda client, flight=roomiest: book(client, flight),
                "search a huge route": large,
            }
            scores = {name: Score() for name in others}
            for _ in range(ROUNDS):
                for name, send in others.items():
                    await asyncio.gather(
                        turn(server.clients[:1], cheap, scores[name], 0.4), turn(server.clients[1:], send, Score(), 0.4)
                    )
            for name, score in scores.items():
                p99 = score.percentile_ms(99)
                row(
                    flights.name,
                    pattern,
                    name,
                    score.percentile_ms(50),
                    p99,
                    p99 / scores["search cheaply"].percentile_ms(99),
                )


async def methods(tables):
    """The other methods, beside a search."""
    reference = {"type": "ref/resource", "uri": "flights://departures/{origine}"}
    table("Other methods: CPU ms a call", "Table", "Request", *TRANSPORTS)
    for flights in tables():
        origin, destination = flights.routes[0]
        requests = {
            "a search": ("tools/call", search_call(origin, destination)),
            "an unknown city": ("tools/call", search_call(origin, "Atlantide")),
            "tools/list": ("tools/list", {}),
            "resources/list": ("resources/list", {}),
            "the cities": ("resources/read", {"uri": "flights://cities"}),
            "departures": ("resources/read", {"uri": f"flights://departures/{origin.replace(' ', '%20')}"}),
            "my bookings": ("resources/read", {"uri": "flights://bookings"}),
            "prompts/get": ("prompts/get", search_call(origin, destination) | {"name": "andata_e_ritorno"}),
            "completion": ("completion/complete", {"ref": reference, "argument": {"name": "origine", "value": "C"}}),
        }
        async with AsyncExitStack() as stack:
            servers = [await stack.enter_async_context(running(ours(flights.data_dir), t, 1)) for t in TRANSPORTS]
            for name, request in requests.items():
                scores = [Score(cpu=-server.cpu()) for server in servers]
                for server, score in zip(servers, scores, strict=True):
                    await turn(server.clients, lambda client, request=request: client.request(*request), score, 0.6)
                    score.cpu += server.cpu()
                row(flights.name, name, *(score.cpu_ms() for score in scores))


async def ledger(tables):
    """A search with 100,000 bookings in the ledger, and memory over 100,000 searches."""
    flights = tables()[0]
    full = flights.folder / "full"
    async with running(ours(flights.data_dir), TRANSPORTS[0]) as empty, running(ours(full), TRANSPORTS[0]) as busy:
        with closing(sqlite3.connect(full / LEDGER)) as db, db:
            db.executemany(
                """INSERT INTO bookings (kind, owner, key, item, description, name, quantity, cents)
                   VALUES ('flights', 'local', ?, ?, '', 'Ada', 1, 100)""",
                # One seat on each real flight and the rest on others, so that both return as many rows.
                ((n, f"FL-{n}") for n in range(100_000)),
            )
        entries = [(server, searcher(server.contestant, cycle(flights.routes))) for server in (empty, busy)]
        none, many = await interleaved(entries, 1)
        table("A full ledger", "CPU ms, no bookings", "CPU ms, 100,000 bookings", "Ratio")
        row(none.cpu_ms(), many.cpu_ms(), many.cpu_ms() / none.cpu_ms())

        table("Memory, shipped catalogue", "Calls", "Resident MB")
        score = Score()
        for calls in (1000, 25_000, 50_000, 100_000):
            while len(score.latencies) < calls:
                await turn(empty.clients, entries[0][1], score)
            row(f"{calls:,}", round(empty.process.memory_info().rss / 1e6))


async def starts(tables):
    """Seconds until ready, or until done."""
    data_dir = tables()[0].data_dir

    async def floor():
        async with running(FLOOR, TRANSPORTS[1], clients=1):
            return time.perf_counter()

    def first_line(*arguments):
        async def run():
            command = [sys.executable, "-u", *arguments]
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
                assert process.stdout.readline(), f"{arguments} failed"
                ready = time.perf_counter()
                process.kill()
            return ready

        return run

    commands = {
        "the floor": floor,
        "`travel-mcp serve`, both": first_line("-m", "travel_mcp", "serve", "--data-dir", data_dir),
        "`start_services()`, new data": first_line("-c", "import wirelab; wirelab.start_services()"),
        "`wirelab --help`": first_line("-m", "wirelab", "--help"),
        "`travel-mcp --help`": first_line("-m", "travel_mcp", "--help"),
    }
    seconds = {name: [] for name in commands}
    for _ in range(7):
        for name, run in commands.items():
            started = time.perf_counter()
            seconds[name].append(await run() - started)
    table("Starting", "What", "Seconds", "× floor")
    for name, times in seconds.items():
        row(name, median(times), median(times) / median(seconds["the floor"]))


@dataclass
class Timed:
    seconds: float
    idle: float  # those seconds, less the CPU time of the whole machine: other work can only make it too small
    shown: str


def timed_cells(lesson, cells):
    """Each cell's seconds, and what it showed, in a kernel that has just started, as JupyterLab's has."""

    def busy():
        times = psutil.cpu_times()
        return times.user + times.nice + times.system

    course.forget_model_settings()
    with tempfile.TemporaryDirectory() as folder, course.lesson_kernel(lesson, folder) as kernel:
        for cell in cells:
            began, was_busy = time.perf_counter(), busy()
            shown = kernel.run(cell)
            seconds = time.perf_counter() - began
            yield Timed(seconds, max(0, seconds - (busy() - was_busy)), shown)


async def run_all(tables):
    """Each lesson from first cell to last, and how much of that was a pause, in which nothing was computed."""
    table("Run All", "Lesson", "Seconds", "Pauses", "The rest")
    for lesson in course.LESSONS:
        cells = list(timed_cells(lesson, [cell.source for cell in course.code_cells(lesson)]))
        seconds, pauses = sum(cell.seconds for cell in cells), sum(cell.idle for cell in cells if cell.idle > 0.2)
        row(lesson.stem, *(f"{figure:.1f}" for figure in (seconds, pauses, seconds - pauses)))


async def checks(tables):
    """The cell that checks each solution, the first time that it is run."""
    table("A check of a right answer", "Lesson", "Slowest", "Seconds, by exercise")
    for lesson in course.LESSONS:
        cells = list(timed_cells(lesson, course.solved_cells(lesson)))
        checked = {name: cells[its.index + len(its.following)] for name, its in course.exercises(lesson).items()}
        assert all("Correct." in cell.shown for cell in checked.values()), checked
        each = ", ".join(f"{name}: {cell.seconds:.1f}" for name, cell in checked.items())
        row(lesson.stem, max((cell.seconds for cell in checked.values()), default=0), each)


async def first_use(tables):
    """The SDK's client in a new kernel, with and without the extension that every lesson's has."""
    start = "from wirelab import start_service; flights = start_service('flights')"
    call = """async with Client(flights.url) as client:
    assert (await client.call_tool("cerca_voli", {"origine": "Roma", "destinazione": "Parigi"})).structured_content"""
    kernels = {"a lesson's": "%load_ext wirelab.course.kernel", "plain": "pass"}
    runs = {name: [] for name in kernels}
    for _, (name, extension) in product(range(5), kernels.items()):
        cells = timed_cells(course.LESSONS[0], [start, extension, "from mcp import Client", call, call])
        runs[name].append([cell.seconds for cell in cells][1:])
    table("The SDK's client: seconds", "Kernel", "The extension", "Importing `Client`", "First call", "Second call")
    for name, times in runs.items():
        row(name, *map(median, zip(*times, strict=True)))


async def main():
    measures = searches, neighbours, methods, ledger, starts, run_all, checks, first_use
    sections = {section.__name__: section for section in measures}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(sections)} (default: all)")
    parser.add_argument("--rows", type=int, nargs="*", default=[1_000_000, 10_000_000], help="generated tables' sizes")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(sections):
        parser.error(f"there is no section {min(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        tables = cache(lambda: [Table(Path(folder), rows) for rows in (0, *options.rows)])
        for name in options.sections or sections:
            await sections[name](tables)


if __name__ == "__main__":
    uvloop.run(main())
