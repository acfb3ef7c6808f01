"""What the checks of lessons 19 to 21 share: the learner's project, served with a key and a fleet of its own."""

import secrets
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import httpx

from wirelab.course.evidence import last_exception
from wirelab.course.verdicts import CannotCheck, NotAttempted, NotYet
from wirelab.exercises.own_requests import ask, own_client, running
from wirelab.exercises.their_server import Call, did_not_start, observe
from wirelab.processes.background import StartError
from wirelab.props.cars import partner, project
from wirelab.props.cars.fleet import make_fleet
from wirelab.props.cars.signing import stand_in_issuer
from wirelab.windows import now
from wirelab.wire import Exchange, Message
from wirelab.wire.quoting import brief

FLEET = 19, 8  # its seed, and its cars a branch
PAGE_SIZE = 3
REHEARSE = """\
# Copy what you need into my-cars/{name}.
# Run as a cell, this checks a throwaway copy, and leaves your files alone.
from wirelab.props.cars.project import rehearsal

source = '''
{text}'''
check("{number}", rehearsal("{name}", source))"""


def in_file(number: str, module: str, what: str) -> dict[str, str]:
    """The task and the solution of an exercise that is done in one module of the project."""
    name = f"carhire/{module}.py"
    return {
        "task": f"Finish {what} in `my-cars/{name}`, save the file, and run this cell again.",
        "solution": REHEARSE.format(number=number, name=name, text=project.finished_text(name)),
    }


class Rig:
    """Their project, with our answer to any other exercise that they have not begun."""

    def __init__(self, folder: object, lesson: int, module: str, **env: str) -> None:
        if not isinstance(folder, Path | str) or not Path(folder, f"carhire/{module}.py").is_file():
            raise CannotCheck(f"there is no `carhire/{module}.py` in `project`. Run the cell with `open_project`.")
        if project.untouched(Path(folder), f"carhire/{module}.py"):
            raise NotAttempted
        self.partner, self.key, self.fleet = running(partner.NAME), secrets.token_hex(12), make_fleet(*FLEET)
        self.direct("PUT", "/simulate/account", json={"key": self.key, "fleet": FLEET, "page_size": PAGE_SIZE})
        self.folder, self.lesson = project.filled_in(Path(folder), lesson), lesson
        self.server = project.start_reloader("The check's copy")
        self.upstream: list[Exchange] = []  # what the latest call sent to the partner
        self.load(**env)

    def load(self, **env: str) -> None:
        self.env = {"CARHIRE_API_URL": self.partner.origin, "CARHIRE_API_KEY": self.key} | env
        if self.lesson > 19:
            self.env["CARHIRE_ISSUER"] = stand_in_issuer().url
        try:
            project.load(self.server, self.folder, self.lesson, self.env)
        except StartError as error:
            raise did_not_start(error) from error

    def direct(self, verb: str, path: str, **options: Any) -> httpx.Response:
        """The check's own request to the partner."""
        url, headers = self.partner.origin + path, {"X-Api-Key": self.key}
        return own_client().request(verb, url, headers=headers, **options).raise_for_status()

    def simulate(self, **trouble: object) -> AbstractContextManager[None]:
        return partner.simulate(self.partner, self.key, **trouble)

    def token(self, user: str = "ada", **changes: Any) -> str:
        return stand_in_issuer().token(user, self.env.get("CARHIRE_URL", self.server.url), **changes)

    def signed_in(self, user: str = "ada") -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token(user)}"} if self.lesson > 19 else {}

    def send(self, what: str, request: Callable[[], Exchange]) -> tuple[Exchange, str]:
        """The exchange, and a sentence with any exception that the server logged meanwhile."""
        logged = len(self.server.log_text())
        try:
            exchange = request()
        except httpx.TransportError as error:
            self.server.stop()  # it may be stuck for good
            raise NotYet(f"{what} got no answer from your server (`{type(error).__name__}`).") from error
        deadline = time.monotonic() + 2 * (status_of(exchange) == 500)  # which is logged after it is sent
        while not (crash := last_exception(self.server.log_text()[logged:])) and time.monotonic() < deadline:
            time.sleep(0.02)
        return exchange, f" The server's log has `{crash}`." if crash else ""

    def tool(self, name: str) -> Message:
        listed, logged = self.send("`tools/list`", lambda: ask(self.server, "tools/list", None, self.signed_in()))
        if not listed.result:
            hint = " Does exercise 20.1 pass?" if self.lesson > 19 else ""
            raise NotYet(f"your server answered `tools/list` with {status_of(listed)}.{logged}{hint}", listed)
        tools: dict[str, Message] = {tool["name"]: tool for tool in listed.result["tools"]}
        if name not in tools:
            raise NotYet(f"your server has no tool called `{name}`.", listed)
        return tools[name]

    def call(self, tool: str, arguments: Message, user: str = "ada", more: Message | None = None, **how: Any) -> Call:
        params = {"name": tool, "arguments": arguments} | (more or {})
        return self.observe(params, user, lambda headers: ask(self.server, "tools/call", params, headers, **how))

    def observe(self, params: Message, user: str, send: Callable[[dict[str, str]], Exchange]) -> Call:
        """A call as this user, whose token must not reach the partner."""
        began, headers = now(), self.signed_in(user)
        call = observe(self.server, params, lambda: send(headers))
        if call.crash and "validation error" in call.crash:  # Pydantic says which field on the lines after
            detail = self.server.log_text().rpartition(call.crash)[2].partition(" [type=")[0]
            call.crash = brief(f"{call.crash.rpartition('.')[2]}: {detail}", 300)
        self.upstream = [exchange for exchange in self.partner.traffic()[-200:] if (exchange.started or 0) >= began]
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        for exchange in self.upstream if token else []:
            assert exchange.http
            if token in f"{exchange.http.url} {exchange.http.request_headers.raw} {exchange.sent!r}":
                raise NotYet(f"`{params['name']}` sent the caller's token to the partner. It must never go upstream.")
        return call


def status_of(exchange: Exchange) -> int:
    assert exchange.http
    return exchange.http.status
