"""The learner's TrainService, running: on their timetable, and on one that they cannot have typed in."""

import csv
import random
import re
import shutil
from collections.abc import Iterator
from datetime import time
from functools import cache
from pathlib import Path
from typing import Any

import httpx

from wirelab.course.evidence import last_exception
from wirelab.course.trial import code
from wirelab.course.verdicts import CannotCheck, NotAttempted, NotYet
from wirelab.exercises.cursors import require_duckdb_with_cursors
from wirelab.exercises.own_requests import ask
from wirelab.processes.background import StartError, launch_server, start_server
from wirelab.processes.scratch import new_folder
from wirelab.wire import Exchange, Message
from wirelab.wire.quoting import brief

COLUMNS = ["id", "origin", "destination", "departs", "minutes", "seats", "price"]
ELSEWHERE = " This was a copy of your server, beside a different `trains.csv`."


def project_folder(project: object) -> Path:
    if not isinstance(project, Path | str) or not Path(project).is_dir():
        raise CannotCheck("the check needs your project's folder, which `open_project()` returns.")
    for name in ("trains.py", "trains.csv"):
        if not Path(project, name).is_file():
            raise CannotCheck(f"the project has no `{name}`. Run `open_project()` again to get the starter's.")
    return Path(project)


def on_two_timetables(project: object) -> Iterator["Service"]:
    folder = project_folder(project)
    copy = _copy_of(tuple((file.name, file.read_bytes()) for file in sorted(folder.glob("*.py"))))
    if not launch_server(folder / "trains.py").running:
        launch_server(copy)  # the two then start side by side
    yield Service(folder / "trains.py")
    yield Service(copy, is_made_up=True)
    require_duckdb_with_cursors(folder)


@cache
def _copy_of(sources: tuple[tuple[str, bytes], ...]) -> Path:
    """The server file in a new folder, which holds these Python files and a made-up timetable."""
    folder = new_folder("timetables")
    for name, source in sources:
        (folder / name).write_bytes(source)
    (folder / "trains.csv").write_text(_made_up_timetable(), encoding="utf-8")
    # Under another name, or it would take the place of the learner's own server.
    return Path(shutil.copyfile(folder / "trains.py", folder / "trains_copy.py"))


def _made_up_timetable() -> str:
    """It has a long route, fares that sort wrongly as text, a last seat, and cities that are only left or reached."""
    seats = {
        ("Bologna", "Trieste"): [1, 0, *random.sample(range(2, 99), 22)],
        ("Sant'Agata", "Cefalù"): [5, 9],
        ("La Spezia", "Reggio nell'Emilia"): [7],
        ("Trieste", "Bologna"): [3],
        ("Trieste", "Aosta"): [0],
        ("Bologna", "Trieste Airport"): [8],
    }
    trains = [(*route, free) for route, counts in seats.items() for free in counts]
    # Coprime steps, so that no column follows the order of the file or of another.
    rows = (
        f"TR-{n * 13 % 37 + 10}{random.randint(10, 99)},{origin},{destination},{5 + n * 11 % 17:02}:{n * 7 % 60:02},"
        f"{60 + n * 5 % 31},{free},{3 + n * 19 % 41 * 4 + random.randint(0, 3)}.{random.choice([25, 90])}"
        for n, (origin, destination, free) in enumerate(trains)
    )
    return "\n".join([",".join(COLUMNS), *rows, ""])


def _rows_in(file: Path) -> list[Message]:
    try:
        with file.open(encoding="utf-8-sig", newline="") as table:
            if rows := [_plain(row) for row in csv.DictReader(table)]:
                return rows
        why = "it has no trains"
    except (KeyError, TypeError, ValueError, csv.Error) as error:
        why = f"reading it gave `{brief(repr(error))}`"
    raise CannotCheck(f"`trains.csv` needs the columns {', '.join(COLUMNS)}, with a value in each, and {why}.")


def _plain(train: Message) -> Message:
    """The same train is equal whether its time is 7:05 or 07:05:00, and its price a number or text."""
    hour, minute, *_ = map(int, str(train["departs"]).split(":"))
    numbers = {column: float(train[column]) for column in ("minutes", "seats", "price")}
    return {column: str(train[column]) for column in COLUMNS} | numbers | {"departs": f"{time(hour, minute):%H:%M}"}


class Service:
    """A running server file, and the rows that its answers should agree with."""

    def __init__(self, file: Path, is_made_up: bool = False) -> None:
        self.is_made_up, self._timetable = is_made_up, file.with_name("trains.csv")
        self._last: Exchange | None = None
        self.rows = _rows_in(self._timetable)
        self.cities = sorted({row[end] for row in self.rows for end in ("origin", "destination")})
        try:
            self._server = start_server(file, quiet=True)
        except StartError as error:
            line = re.findall(rf'{re.escape(file.name)}", (line \d+)', str(error))
            cause = last_exception(str(error)) or brief(str(error).splitlines()[-1], 300)
            relative = re.search(r'(?:match the pattern|No such file or directory:) ["\'](.*?\.csv)', cause)
            advice = relative and not Path(relative[1]).is_absolute()
            raise self.wrong(
                f"{', '.join(['trains.py', *line[-1:]])}: it did not start. `{cause}`"
                + (" Find the CSV from `__file__`, not the working folder." if advice else "")
            ) from error

    def wrong(self, reason: str) -> NotYet:
        """A refusal, which shows the last exchange."""
        return NotYet(reason + ELSEWHERE * self.is_made_up, self._last)

    def routes(self) -> list[tuple[str, str]]:
        """Routes that have trains and then, on the made-up timetable, the same ones backwards."""
        routes = [(row["origin"], row["destination"]) for row in self.rows]
        return list(dict.fromkeys(routes + [route[::-1] for route in routes if self.is_made_up]))[:25]

    def cities_in(self, text: str) -> list[str]:
        longest_first = sorted(self.cities, key=len, reverse=True)
        return re.findall(rf"\b(?:{'|'.join(map(re.escape, longest_first))})\b", text.replace("\\'", "'"))

    def ask(self, method: str, params: Message | None = None) -> Exchange:
        try:
            self._last = exchange = ask(self._server, method, params)
        except httpx.TransportError as error:
            self._server.stop()
            self._last = None
            what = "in the time allowed" if isinstance(error, httpx.TimeoutException) else "before the connection broke"
            raise self.wrong(f"`{method}` with {code(params or {})} got no answer {what}.") from error
        if params is None and not exchange.result:
            raise self.wrong(f"`{method}` gave {self.error_in(exchange)}.")
        return exchange

    def error_in(self, exchange: Exchange) -> str:
        """The SDK keeps the cause of a crash from the client, and writes it to the log."""
        number = exchange.error.get("code")
        logged = number not in (-32601, -32602) and last_exception(self._server.log_text())
        return f"error {number}, {code(exchange.error.get('message'))}" + (
            f". The log has `{logged}`" if logged else ""
        )

    def tool(self, name: str) -> Message:
        tools: list[Message] = self.ask("tools/list").result["tools"]
        if found := next((tool for tool in tools if tool["name"] == name), None):
            return found
        if strays := [tool["name"] for tool in tools if tool["name"] not in ("elenca_citta", "cerca_treni")]:
            raise NotYet(f"your server offers `{strays[0]}`, and the check looks for `{name}`.")
        if re.search(rf"def {name}\b", self._timetable.with_name("trains.py").read_text("utf-8", "replace")):
            raise self.wrong(f"your file has a function `{name}`, but the server does not list it as a tool.")
        raise NotAttempted

    @staticmethod
    def text(result: Message) -> str:
        return " ".join(block.get("text", "") for block in result["content"])

    def call(self, tool: str, **arguments: str) -> Message:
        exchange = self.ask("tools/call", {"name": tool, "arguments": arguments})
        if not (result := exchange.result):
            raise self.wrong(f"`{_spelt(tool, arguments)}` gave no result, but the JSON-RPC {self.error_in(exchange)}.")
        if result.get("isError") and self.text(result) == f"Error executing tool {tool}":
            raise self.wrong(
                f"`{_spelt(tool, arguments)}` crashed, and the log has `{last_exception(self._server.log_text())}`. "
                "A client is told nothing of why: only a `ToolError`'s message is sent."
            )
        return result

    def items(self, tool: str, due: str = "", /, **arguments: str) -> list[Any]:
        """The list that a tool returns. `due` says what that should be."""
        result, call = self.call(tool, **arguments), _spelt(tool, arguments)
        if result.get("isError"):
            raise self.wrong(f"`{call}` failed with {code(self.text(result))}. {due}".rstrip())
        if not isinstance(items := result.get("structuredContent", {}).get("result"), list):
            raise self.wrong(
                f"`{call}` sent {code(self.text(result), 80)}, with no list in `structuredContent`. "
                "Return a list, and annotate the function with what is in it, as in `-> list[str]` or `-> list[dict]`."
            )
        return items

    def require_loaded_at_start(self) -> None:
        """The check's own copy of the CSV can be taken away, to see whether the server goes back to it."""
        if self.is_made_up:
            aside = self._timetable.rename(self._timetable.with_suffix(".aside"))
            try:
                result = self.ask("tools/call", {"name": "elenca_citta", "arguments": {}}).result
            finally:
                aside.rename(self._timetable)
            if not result.get("structuredContent", {}).get("result"):
                raise NotYet(
                    "the cities are right, but when the check took the CSV away from a running copy of your server, "
                    "`elenca_citta` stopped working. Load the rows into a table once, at the start, and query that."
                )

    def compare(self, asked: str, found: list[Any], expected: list[Message], order: str) -> None:
        """`found` must be the expected rows, sorted by the column `order`."""
        trains = []
        for train in found:
            try:
                trains.append(_plain(train))
            except (LookupError, TypeError, ValueError):
                due = f"a dict with the keys {', '.join(COLUMNS)}, and the timetable's values"
                raise self.wrong(f"{asked} gives {code(train)} as a train. Each should be {due}.") from None
        due = f"It should give {brief(', '.join(row['id'] for row in sorted(expected, key=lambda row: row[order])))}."
        due = due if expected else "It should give an empty list."
        for train, given in zip(trains, found, strict=True):
            if train in expected:
                continue
            if not (row := next((row for row in self.rows if row["id"] == train["id"]), None)):
                why = "is not in the timetable"
            elif column := next((column for column in COLUMNS if train[column] != row[column]), None):
                why = f"has {code(given[column])} for `{column}`, where the timetable has {_shown(row[column])}"
            else:
                sold_out = order == "price" and not row["seats"]
                why = "is sold out" if sold_out else f"goes from {row['origin']} to {row['destination']}"
            raise self.wrong(f"{asked} includes {train['id']}, which {why}. {due}")
        if absent := next((row for row in expected if row not in trains), None):
            facts = f"{absent['departs']}, seats: {absent['seats']:g}"
            raise self.wrong(
                f"{asked} gives {len(trains)} of {len(expected)}, and leaves out {absent['id']} ({facts}). {due}"
            )
        if len(trains) != len(expected):
            raise self.wrong(f"{asked} gives {len(trains)} rows, since it repeats a train. {due}")
        if (keys := [train[order] for train in trains]) != sorted(keys):
            goes = brief(", ".join(map(_shown, keys)))
            raise self.wrong(f"{asked} is not in order of `{order}`, from the least up: it goes {goes}.")


def _spelt(tool: str, arguments: dict[str, str]) -> str:
    return f"{tool}({', '.join(map(repr, arguments.values()))})"


def _shown(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:g}"
