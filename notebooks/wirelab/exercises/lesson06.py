import copy
import random
import re
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import httpx
from mcp_types.version import KNOWN_PROTOCOL_VERSIONS

from travel_mcp.folder import CATALOGUE, prepare
from wirelab.course.checking import exercise
from wirelab.course.evidence import (
    arrived,
    failure,
    named,
    require_rules,
    require_success,
    same_session,
    server_of,
    session_of,
    watch,
)
from wirelab.course.trial import code, trial
from wirelab.course.verdicts import CannotCheck, NotYet
from wirelab.exercises.own_requests import rows_of, running, shipped_rows
from wirelab.processes.background import Server, start_service
from wirelab.processes.scratch import new_folder
from wirelab.wire import Exchange, Message
from wirelab.wire.client import CLIENT
from wirelab.wire.quoting import brief

HANDSHAKE = ["initialize", "notifications/initialized"]
REQUESTS: list[tuple[str, str, Message]] = [
    ("HotelService", "tools/list", {}),
    ("HotelService", "tools/call", {"name": "cerca_hotel", "arguments": {"citta": "Forlì"}}),
    ("FlightService", "ping", {}),
    ("HotelService", "tools/call", {"name": "cerca_hotel", "arguments": {"citta": 7}}),
]
TAMPERING = {
    "costs a cent more": "UPDATE hotels SET price = price + 0.01 WHERE id = ?",
    "has a room more": "UPDATE hotels SET rooms = rooms + 1 WHERE id = ?",
    "has other stars": "UPDATE hotels SET stars = stars % 5 + 1 WHERE id = ?",
    "has another name": "UPDATE hotels SET name = name || ' II' WHERE id = ?",
    "is in another city": "UPDATE hotels SET city = if(city = 'Roma', 'Atene', 'Roma') WHERE id = ?",
    "is missing": "DELETE FROM hotels WHERE id = ?",
}
CURL_SECONDS = 10


def _require_revision(opened: Exchange) -> None:
    if (asked := opened.params["protocolVersion"]) not in KNOWN_PROTOCOL_VERSIONS:
        raise NotYet(
            f"`initialize` asked for {code(asked)}, which is no revision of MCP. Ask for `2025-11-25`.", opened
        )


@cache
def _tampered() -> tuple[Path, dict[str, str]]:
    """A data folder, and what was done to each of its hotels that differs."""
    prepare(data_dir := new_folder("tampered"))
    victims = random.sample([hotel["id"] for hotel in shipped_rows("hotels")], len(TAMPERING))
    with duckdb.connect(data_dir / CATALOGUE) as db:
        for victim, sql in zip(victims, TAMPERING.values(), strict=True):
            db.execute(sql, [victim])
        db.execute("INSERT INTO hotels VALUES ('HT-999', 'Hotel Fantasma', 'Atene', 3, 9, 90)")
    return data_dir, dict(zip(victims, TAMPERING, strict=True)) | {"HT-999": "is on offer, and is not in `db`"}


@exercise(
    "06.1",
    task="Make `ask` do the handshake, send the request, and return its response.",
    hint="Three POSTs. All need `Accept` with both media types; the last two also need `Mcp-Session-Id` and "
    "`MCP-Protocol-Version`. `initialize` takes `protocolVersion`, `capabilities` and `clientInfo`.",
    solution="""
        def ask(url, method, params):
            accept = "application/json, text/event-stream"
            headers = {"Content-Type": "application/json", "Accept": accept}

            def post(**message):
                return http.post(url, headers=headers, json={"jsonrpc": "2.0", **message})

            me = {"name": "me", "version": "1.0"}
            hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": me}
            opened = post(id=1, method="initialize", params=hello)
            headers["Mcp-Session-Id"] = opened.headers["mcp-session-id"]
            headers["MCP-Protocol-Version"] = "2025-11-25"
            post(method="notifications/initialized")
            return post(id=2, method=method, params=params)


        check("06.1", ask)
    """,
)
def is_a_client(ask: Callable[[str, str, Message], object]) -> str:
    for service, method, params in REQUESTS:
        tried = trial(ask, running(service).url, method, copy.deepcopy(params), rules=False)
        should = f"It should return the response to its `{method}`."
        response = tried.returned(should)
        posts = [exchange for exchange in tried.exchanges if exchange.http and exchange.http.verb == "POST"]
        if strays := [exchange for exchange in posts if server_of(exchange) is not running(service)]:
            raise tried.wrong(f"It sent {named(strays[0])}, and `url` is {service}'s.")
        if (methods := [exchange.method for exchange in posts]) != [*HANDSHAKE, method]:
            raise tried.wrong(f"It sent {code(methods)}, and should have sent `{[*HANDSHAKE, method]}`.")
        opened, ready, request = posts
        if opened.params.get("clientInfo") == CLIENT:
            raise tried.wrong("But that was `open_session`'s handshake. Write the messages out yourself.")
        require_success([opened, ready])
        require_rules(tried.exchanges)
        _require_revision(opened)
        if same_session(request)[:3] != posts:
            raise tried.wrong("The last two should both go in the session that the first one opened.")
        if "id" not in request.request:
            raise tried.wrong(f"Its `{method}` had no `id`, which makes it a notification, and those get no answer.")
        if request.params != params:
            raise tried.wrong(f"Its `params` were {code(request.request.get('params'))}, and not those it was given.")
        if not isinstance(response, httpx.Response) or arrived(response) is not request or request.error:
            raise tried.wrong(should)
    return "That function is an MCP client, and it works on both servers."


@exercise(
    "06.2",
    task="Make `wrong_hotels` return a set of ids.",
    hint="Build two dicts of id to row, one from the replies and one from `db`, with the price as a float. "
    "Then go through the ids of both.",
    solution="""
        def wrong_hotels(url):
            served = {}
            for city in cities:
                response = ask(url, "tools/call", {"name": "cerca_hotel", "arguments": {"citta": city}})
                for hotel in answer(response)["result"]["structuredContent"]["result"]:
                    served[hotel["id"]] = tuple(hotel.values())
            rows = db.sql("SELECT id, name, city, stars, rooms, price::DOUBLE FROM hotels").fetchall()
            stored = {row[0]: row for row in rows}
            return {id for id in served | stored if served.get(id) != stored.get(id)}


        check("06.2", wrong_hotels)
    """,
)
def catches_a_server_out(wrong_hotels: Callable[[str], Any]) -> str:
    def require(server: Server, changes: dict[str, str]) -> None:
        tried = trial(wrong_hotels, server.url, seconds=30)
        should = "It should return a set of ids, which is empty when all is well."
        if not isinstance(found := tried.returned(should), set | frozenset):
            raise tried.wrong(should)
        searches = [search for search in tried.sent("tools/call") if server_of(search) is server and search.result]
        seen = {row["city"] for search in searches if not search.result["isError"] for row in rows_of(search.result)}
        if unseen := {hotel["city"] for hotel in shipped_rows("hotels")} - seen:
            raise tried.wrong(f"It should search every city on that server, and did not search {min(unseen)} there.")
        if innocent := sorted(found - changes.keys(), key=str):
            raise tried.wrong(f"It names {code(innocent[0])}, and no hotel with that id differs from `db`.")
        if missed := sorted(changes.keys() - found):
            raise tried.wrong(f"It should include {missed[0]}, which on that server {changes[missed[0]]}.")

    require(running("HotelService"), {})
    data_dir, changes = _tampered()
    require(start_service("hotels", data_dir, name="Tampered copy", quiet=True), changes)
    return f"It passed the honest server, and caught all {len(changes)} changes on the other. You can sign this off."


@exercise(
    "06.3",
    task='Put the command in `command`, as a list that starts with `"curl"`.',
    hint="It needs the URL, two `-H` headers, and the `initialize` message as JSON text after `-d`. "
    "The session id is a header of the reply.",
    solution="""
        import json

        me = {"name": "curl", "version": "1.0"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": me}
        command = [
            "curl", "-i", "--noproxy", "127.0.0.1", hotels.url,
            "-H", "Content-Type: application/json",
            "-H", "Accept: application/json, text/event-stream",
            "-d", json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        ]

        check("06.3", command)
    """,
)
def opens_a_session_with_curl(command: object) -> str:
    if not isinstance(command, list) or command[:1] != ["curl"] or not all(isinstance(w, str) for w in command):
        raise NotYet(f'it is {code(command)}. Give a list of strings, one for each argument: `["curl", "-i", ...]`.')
    running("HotelService")
    since = watch()
    printed = _printed_by(command)
    if not (exchanges := since()):
        raise NotYet(f"no request reached HotelService. {_quoted(printed)}{_oddities(command)}")
    opened = exchanges[0]
    if server_of(opened) is not running("HotelService"):
        raise NotYet(f"curl sent {named(opened)}. Send it to `hotels.url`.", opened)
    if failure(opened) and _oddities(command):
        raise NotYet(f"HotelService refused what curl sent.{_oddities(command)}", opened)
    require_success(exchanges)
    require_rules(exchanges)
    if opened.method != "initialize" or not (session := session_of(opened)):
        raise NotYet(f"curl sent {named(opened)}, and only `initialize` opens a session.", opened)
    _require_revision(opened)
    if session not in printed:
        raise NotYet(f"a session was opened, but curl did not print its id, which is in a header. {_quoted(printed)}")
    return "One command, no Python and no SDK, and HotelService is waiting for your next request."


def _printed_by(command: list[str]) -> str:
    """All that a terminal would show."""
    try:
        pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        run = subprocess.run(["curl", "--no-progress-meter", *command[1:]], timeout=CURL_SECONDS, **pipes)
    except subprocess.TimeoutExpired:
        raise NotYet(f"curl was still running after {CURL_SECONDS} seconds.") from None
    except FileNotFoundError:
        raise CannotCheck("curl is not on the PATH. Install it, then start JupyterLab again.") from None
    printed: str = run.stdout.decode(errors="replace")
    return printed


def _quoted(printed: str) -> str:
    printed = re.sub("(?m)^Warning: ", "", printed)  # curl starts each line of one sentence with it
    return f"curl printed `{brief(printed, 250)}`." if printed.strip() else "curl printed nothing."


def _oddities(command: list[str]) -> str:
    """What would be right in a shell, and is not in a list."""
    for word in command:
        if re.match(r"--?[\w-]+ ", word):
            return f" The item {code(word, 40)} holds an option and its value, which should be two items."
        if word.startswith(("'", '"')):
            return f" The item {code(word, 40)} starts with a quote, and no shell is there to take it off."
    return ""
