"""What the doctor asks of a server: which revisions it speaks, and what it offers. The rulebook judges the answers."""

import json
import time
from itertools import count
from typing import Any
from uuid import uuid4

from wirelab.doctor.errand import Errand
from wirelab.doctor.line import Line
from wirelab.doctor.report import Wrong
from wirelab.rules.breach import Section
from wirelab.rules.case import entries
from wirelab.rules.extensions.task_replies import wrong_code
from wirelab.wire import Exchange, Message
from wirelab.wire.client import META, STATELESS, WITH_SESSION, initialize, rpc, stateless
from wirelab.wire.extensions import APP_TYPE, APPS, TASKS, app_of, app_page, extensions, has_task_calls, ui
from wirelab.wire.frames import fields

REQUEST_SECONDS, TOTAL_SECONDS, CALL_SECONDS = 10, 30, 60
PAGES, MOST_APPS = 20, 50
# What is listed: its capability, its method, its key in the result, and the field that names one.
LISTS = {
    "tools": ("tools", "tools/list", "tools", "name"),
    "resources": ("resources", "resources/list", "resources", "uri"),
    "templates": ("resources", "resources/templates/list", "resourceTemplates", "uriTemplate"),
    "prompts": ("prompts", "prompts/list", "prompts", "name"),
}
NEWER_CODES = (-32020, -32021, -32022)  # only a server of 2026-07-28 knows these
Offers = dict[str, Message]  # by revision: its instructions, each list by name, and its extensions and apps


class Examination:
    def __init__(self, line: Line, call: tuple[str, Message] | None = None, shows_apps: bool = True) -> None:
        if call and not isinstance(call[1], dict):
            raise Wrong('the arguments of a call must be a JSON object, such as {"origine": "Roma"}.')
        self.line, self.report, self.call = line, line.report, call
        # Some servers name their apps only to a client that can show them.
        self.declared: Message = {APPS: {"mimeTypes": [APP_TYPE]}} if shows_apps else {}
        self.listing_seconds = 0.0
        self.ids = count(2)
        self.stakes: dict[Exchange, str] = {}  # how grave it is if each of these failed
        self.offers: Offers = {}
        self.identity: Message = {}
        self.unspoken: list[str] = []
        self.errand: Errand | None = None
        self.samples: set[Exchange] = set()
        self.app_reads: set[Exchange] = set()
        self.is_whole = True

    def converse(self) -> None:
        first_seconds = REQUEST_SECONDS + self.line.start_seconds
        opened = self.open(first_seconds)
        if opened in self.line.silences:
            return
        if isinstance(agreed := opened.result.get("protocolVersion"), str):
            self.in_a_session(agreed, opened.result)
        if agreed != WITH_SESSION:
            self.unspoken.append(WITH_SESSION)
        # A server that has not heard of 2025-11-25 is older still, and a method that it does not know may end it.
        if isinstance(agreed, str) and agreed < WITH_SESSION:
            self.report.left_out.append(f"{STATELESS} (it offers only an older revision)")
            self.make_the_call(agreed)
            self.line.try_transport(opened)
        else:
            self.without_a_session(opened, first_seconds)
            if isinstance(agreed, str) and self.tool_to_call(agreed):
                self.return_to_the_session(agreed, first_seconds)
            if agreed or not self.offers:
                self.line.try_transport(opened)

    def open(self, seconds: float) -> Exchange:
        opened = self.line.send(initialize({"extensions": self.declared} if self.declared else None), seconds)
        self.stakes[opened] = "fault"
        if isinstance(opened.result.get("protocolVersion"), str):
            self.stakes[self.line.send(rpc("notifications/initialized", id=None), REQUEST_SECONDS)] = "fault"
        return opened

    def return_to_the_session(self, revision: str, seconds: float) -> None:
        """The call has waited for the newer revision, where alone the Tasks extension is, and that has no such tool."""
        if self.line.section is Section.STDIO:
            self.line.begin_again()
            if not self.open(seconds).result:
                return
            self.list_all("tools", revision)  # a connection is judged by what was seen on it
        self.make_the_call(revision)

    def in_a_session(self, revision: str, welcome: Message) -> None:
        self.identity = fields(welcome.get("serverInfo"))
        self.survey(revision, welcome)
        if not self.ping(revision):
            return
        offered = fields(welcome.get("capabilities"))
        if "logging" in offered and self.line.section is Section.STDIO:  # over HTTP the level may be everyone's
            self.ask("logging/setLevel", revision, {"level": "error"}, stake="warning")
        self.look_for_undeclared(revision, offered)
        self.sample(revision)

    def ping(self, revision: str) -> bool:
        """Whether the server still answers."""
        self.report.examined.append("ping")
        plain = self.ask("ping", revision, stake="warning")
        for odd in (0, "a-string") if "result" in fields(plain.answer) else ():
            again = self.line.send(rpc("ping", id=odd), self.line.patience)
            is_refused = "result" not in fields(again.answer) and not (again.http and again.http.status == 429)
            if is_refused and "result" in fields(self.ask("ping", revision, stake="warning").answer):
                text = f"the server answers `ping`, but not when its `id` is `{json.dumps(odd)}`, as some hosts' are."
                self.report.add("fault", f"{text} Take any string or integer for an id.", Section.REQUESTS.link())
                self.line.ignored.add(again)
        return plain not in self.line.silences

    def without_a_session(self, opened: Exchange, seconds: float) -> None:
        self.line.begin_again()
        request = self.alone("server/discover", None)
        found = self.line.send(request["json"], seconds if not self.offers else seconds / 2, request["headers"])
        if "supportedVersions" in found.result or "resultType" in found.result:
            promised = found.result.get("supportedVersions")
            is_owed = isinstance(promised, list) and WITH_SESSION in promised
            if not (self.offers or is_owed or (opened.http and opened.http.status >= 500)):
                self.line.ignored.add(opened)
            self.identity = self.identity or fields(fields(found.result.get("_meta")).get(f"{META}serverInfo"))
            self.survey(STATELESS, found.result)
            self.look_for_undeclared(STATELESS, fields(found.result.get("capabilities")))
            self.sample(STATELESS)
            self.make_the_call(STATELESS)
            return
        self.unspoken.append(STATELESS)
        if found.error.get("code") in NEWER_CODES and not self.offers:
            self.stakes[found] = "fault"
            self.line.ignored.add(opened)
        elif self.offers and (found in self.line.silences or (found.http and found.http.status >= 500)):
            self.stakes[found] = "warning"  # newer hosts begin with it, and need a refusal to fall back on
        else:
            self.line.ignored.add(found)
        if self.offers and self.line.section is Section.STDIO and found not in self.line.silences:
            self.line.try_unknown_revision()  # on the same connection, as a host falls back

    def survey(self, revision: str, welcome: Message) -> None:
        offered = fields(welcome.get("capabilities"))
        own_tasks = {"tasks": offered["tasks"]} if "tasks" in offered and revision != STATELESS else {}
        self.offers[revision] = {
            "instructions": welcome.get("instructions"),
            "extensions": extensions(offered) | own_tasks,
        }
        for label, (capability, *_) in LISTS.items():
            if capability in offered:
                self.list_all(label, revision)
        self.read_apps(revision)
        if self.has_tasks(revision):
            self.try_unknown_task(revision)

    def has_tasks(self, revision: str) -> bool:
        offered = self.offers[revision]["extensions"]
        return TASKS in offered if revision == STATELESS else has_task_calls(offered)

    def read_apps(self, revision: str) -> None:
        named = map(app_of, self.offers[revision].get("tools", {}).values())
        uris = sorted({uri for uri in named if uri and uri.startswith("ui://")})
        if len(uris) > MOST_APPS:
            self.report.left_out.append(f"the rest of its apps (stopped after {MOST_APPS})")
        for uri in uris[:MOST_APPS]:
            self.app_reads.add(read := self.ask("resources/read", revision, {"uri": uri}))
            page = app_page(read.result)
            kept = {"mimeType": page.get("mimeType"), "ui": ui(page)} if page else None
            self.offers[revision].setdefault("apps", {})[uri] = kept
            if read in self.line.silences:
                return

    def try_unknown_task(self, revision: str) -> None:
        asked = self.ask("tasks/get", revision, {"taskId": str(uuid4())}, stake="warning")
        self.report.examined.append("an unknown task")
        is_turned_away = asked.http and asked.http.status in (401, 403, 429)
        if asked.answer or is_turned_away:
            del self.stakes[asked]  # a refusal is what is wanted
        link, code = Section.TASKS.link(revision == STATELESS), asked.error.get("code")
        if "result" in fields(asked.answer):
            self.line.ignored.add(asked)
            self.report.add("fault", "`tasks/get` gives a result for a task that does not exist. Answer -32602.", link)
        elif type(code) is int and code not in (-32601, -32602) and not is_turned_away:
            self.report.add("fault", wrong_code(code), link, asked.method)

    def tool_to_call(self, revision: str) -> Message | None:
        return self.offers[revision].get("tools", {}).get(self.call[0]) if self.call and not self.errand else None

    def make_the_call(self, revision: str) -> None:
        if not self.call or not (tool := self.tool_to_call(revision)):
            return
        params: Message = {"name": self.call[0], "arguments": self.call[1]}
        may_be_task = fields(tool.get("execution")).get("taskSupport") in ("optional", "required")
        if revision != STATELESS and may_be_task and self.has_tasks(revision):
            params["task"] = {"ttl": 2000 * CALL_SECONDS}
        deadline = time.monotonic() + CALL_SECONDS
        self.errand = Errand(self.ask("tools/call", revision, params, tool=tool), self.report)

        def ask_about(method: str, named: Message) -> Exchange:
            exchange = self.ask(method, revision, named)
            # A task may finish just before it is cancelled. And in a session, `tasks/result` tells why one failed.
            if method == "tasks/cancel" or (method == "tasks/get" and exchange.result and revision != STATELESS):
                del self.stakes[exchange]
            return exchange

        self.errand.see_through(ask_about, revision == STATELESS, deadline)
        if revision == STATELESS and isinstance(task_id := self.errand.task.get("taskId"), str):
            self.poll_undeclared(task_id)

    def poll_undeclared(self, task_id: str) -> None:
        """Ask as a client without Tasks. To call as one would run the tool twice."""
        request = stateless("tasks/get", {"taskId": task_id}, id=next(self.ids))
        asked = self.line.send(request["json"], self.line.patience, request["headers"])
        if not asked.result:
            self.line.ignored.add(asked)
        self.report.left_out.append("the same call from a client without Tasks")

    def sample(self, revision: str) -> None:
        """Read the first resource, and get the first prompt that needs no argument. Neither may change anything."""
        offer = self.offers[revision]
        uris = [uri for uri in offer.get("resources", {}) if "{" not in uri and not uri.startswith("http")]
        uris = [uri for uri in uris if uri not in offer.get("apps", {})]
        prompts = offer.get("prompts", {}).items()
        names = [name for name, its in prompts if not any(a.get("required") for a in entries(its.get("arguments")))]
        for method, key, choices in ("resources/read", "uri", uris), ("prompts/get", "name", names):
            if choices:
                self.samples.add(self.ask(method, revision, {key: choices[0]}, stake="warning"))

    def list_all(self, label: str, revision: str, stake: str = "fault") -> Exchange:
        _, method, key, named_by = LISTS[label]
        cursors: list[str] = []
        for _ in range(PAGES):
            page = self.ask(method, revision, {"cursor": cursors[-1]} if cursors else None, stake)
            if not isinstance(items := page.result.get(key), list):
                # A server with resources need have no templates.
                if stake == "fault" and not (label == "templates" and page.error.get("code") == -32601):
                    self.is_whole = False
                return page
            named = {item[named_by]: item for item in entries(items) if isinstance(item.get(named_by), str)}
            if named or stake == "fault":
                self.offers[revision].setdefault(label, {}).update(named)
            if not isinstance(cursor := page.result.get("nextCursor"), str) or cursor in cursors:
                return page
            cursors.append(cursor)
        self.is_whole = False
        self.report.left_out.append(f"the rest of its {label} (stopped after {PAGES} pages)")
        return page

    def look_for_undeclared(self, revision: str, offered: Message) -> None:
        for label in ("tools", "resources", "prompts"):
            if label not in offered:
                page = self.list_all(label, revision, stake="warning")
                if page in self.line.silences:
                    return
                is_refused = page.error or (page.http and page.http.status < 500)
                if label not in self.offers[revision] and (is_refused or page.answer):
                    del self.stakes[page]  # it owed only an answer of some kind
                    if page.result:
                        self.line.ignored.add(page)

    def alone(self, method: str, params: Message | None, tool: Message | None = None) -> dict[str, Any]:
        capabilities: Message | None = (
            {"extensions": self.declared | {TASKS: {}}} if self.declared or tool or "tasks/" in method else None
        )
        return stateless(method, params, id=next(self.ids), capabilities=capabilities, tool=tool)

    def ask(
        self,
        method: str,
        revision: str,
        params: Message | None = None,
        stake: str = "fault",
        tool: Message | None = None,
    ) -> Exchange:
        is_listing = stake == "fault" and not tool and not method.startswith("tasks/")
        if is_listing and self.listing_seconds >= TOTAL_SECONDS:
            self.is_whole = False
            raise Wrong(f"the server is too slow: listing what it offers took over {TOTAL_SECONDS} seconds.")
        seconds = CALL_SECONDS if tool else REQUEST_SECONDS if stake == "fault" else self.line.patience
        began = time.monotonic()
        if revision == STATELESS:
            request = self.alone(method, params, tool)
            exchange = self.line.send(request["json"], seconds, request["headers"])
        else:
            exchange = self.line.send(rpc(method, params, next(self.ids)), seconds)
        self.stakes[exchange] = stake
        if is_listing:
            self.listing_seconds += (took := time.monotonic() - began)
            self.line.patience = min(max(self.line.patience, 3 * took), REQUEST_SECONDS)
        return exchange
