"""An exchange made ready for judging: taken apart without trusting any of it, and set beside what came before."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import httpx
from mcp_types.methods import SPEC_CLIENT_METHODS
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from wirelab.rules.task_life import TaskLife
from wirelab.wire import Exchange, Message, parse_json
from wirelab.wire.client import META, NAMED_BY, STATELESS, WITH_SESSION
from wirelab.wire.extensions import TASK_NEWS, has_task_calls, task_in, ui
from wirelab.wire.frames import event_data, fields
from wirelab.wire.lines import is_answer
from wirelab.wire.quoting import brief
from wirelab.wire.secrets import Secrets

VERSION_KEY, CAPABILITIES_KEY = f"{META}protocolVersion", f"{META}clientCapabilities"
WITH_BATCHES = "2025-03-26"
ENDPOINT_EVENT = re.compile(rb"(?m)^event: ?endpoint\r?\n(?:id:.*\n)?data: ?([^\r\n]+)")


def entries(value: object) -> list[Message]:
    """The objects in a JSON array; none if it is anything else."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


@dataclass
class Session:
    """What earlier exchanges have settled. None stands for what was not seen."""

    revision: str | None = None
    began: float | None = None
    declared: Message | None = None  # the client's capabilities
    offered: Message | None = None  # the server's
    awaits_initialized: bool = False
    deleted: bool = False
    ids: dict[str, Exchange] = field(default_factory=dict)  # the latest request with each
    questions: dict[str, str] = field(default_factory=dict)  # the method of each request from the server, by id
    interrupted: dict[str, tuple[object, object]] = field(default_factory=dict)  # by call: its id and requestState
    tools: dict[str, Message] = field(default_factory=dict)
    tools_change: bool = False
    # By method, since that list last began: each cursor that has been followed.
    cursors: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    listed: set[str] = field(default_factory=set)  # the tools' names, likewise
    tasks: dict[str, TaskLife] = field(default_factory=dict)
    apps: dict[str, Message] = field(default_factory=dict)  # each listed resource that has settings for hosts, by URI


@dataclass
class Server:
    sessions: defaultdict[str | None, Session] = field(default_factory=lambda: defaultdict(Session))
    stateless: Session = field(default_factory=Session)
    issues_ids: bool = False
    is_old_transport: bool = False
    was_stateless: bool = False  # in its last result
    app_heard: set[str] = field(default_factory=set)  # for the host of an app: the methods that have passed so far


class Case:
    def __init__(self, exchange: Exchange, server: Server) -> None:
        self.exchange, self.server, self.http = exchange, server, exchange.http
        self.verb = self.http.verb if self.http else "POST"
        self.url = self.http.url if self.http else httpx.URL()
        self.headers = self.http.request_headers if self.http else httpx.Headers()
        self.reply_headers = self.http.reply_headers if self.http else httpx.Headers()
        self.status = self.http.status if self.http else 0
        self.request, self.method, self.params = exchange.request, exchange.method, exchange.params
        self.meta = fields(self.params.get("_meta"))
        self.is_request = bool(self.method) and "id" in self.request
        self.session_id: str | None = self.headers.get("mcp-session-id")
        self.version: str | None = self.headers.get("mcp-protocol-version")
        self.is_with_an_app = exchange.is_with_an_app
        self.stateless = not self.is_with_an_app and self._is_stateless()
        self.session = server.stateless if self.stateless else server.sessions[self.session_id]
        self.answer = next(filter(is_answer, self.messages), {})
        self.result, self.error = fields(self.answer.get("result")), fields(self.answer.get("error"))
        self.error_code = code if type(code := self.error.get("code")) is int else None
        self.task = task_in(self.method, self.result)
        task_id = self.params.get("taskId") if self.method.startswith("tasks/") else None
        self.life = self.session.tasks.get(task_id) if isinstance(task_id, str) else None

    def _is_stateless(self) -> bool:
        if self.version == STATELESS:
            return True
        if VERSION_KEY in self.meta:
            in_session = self.session_id or self.method == "initialize" or self.server.sessions[None].revision
            return not (in_session and self.meta[VERSION_KEY] in HANDSHAKE_PROTOCOL_VERSIONS)
        if self.http:
            return self.version is None and self.session_id is None and "mcp-method" in self.headers
        return self.server.was_stateless and not self.is_request

    @cached_property
    def revision(self) -> str:
        """The known revision by which to judge it."""
        if self.stateless:
            return STATELESS
        named = self.result.get("protocolVersion") if self.method == "initialize" else self.session.revision
        return next((r for r in HANDSHAKE_PROTOCOL_VERSIONS if r == (named or self.version)), WITH_SESSION)

    @cached_property
    def sent(self) -> Any:
        return self.request or parse_json(self.exchange.sent or b"")

    @property
    def may_batch(self) -> bool:
        """With no revision named, a server is to assume the one that has batches."""
        return (self.session.revision or self.version or WITH_BATCHES) == WITH_BATCHES and not self.stateless

    @cached_property
    def bodies(self) -> list[bytes]:
        """Each piece of the reply that should be one JSON message."""
        received = self.exchange.received
        if self.exchange.is_stream:
            return [data.encode() for data in event_data([received]) if data.strip()]
        return [body for body in ([received] if self.http else received.split(b"\n")) if body.strip()]

    @cached_property
    def values(self) -> list[Any]:
        return [parse_json(body) for body in self.bodies]

    @cached_property
    def messages(self) -> list[Message]:
        return entries(self.values)

    @property
    def is_over(self) -> bool:
        """Whether no more of the reply will come."""
        return self.exchange.complete or self.exchange.ended is not None

    @property
    def is_page(self) -> bool:
        is_labelled = "html" in self.reply_headers.get("content-type", "")
        return is_labelled and not self.answer

    @property
    def is_mcp(self) -> bool:
        """Sign-in requests may carry MCP-Protocol-Version too, so that header alone proves nothing."""
        if not self.http or self.session_id is not None or "mcp-method" in self.headers:
            return True
        if self.verb != "POST":
            return self.verb == "GET" and self.version is not None and "event-stream" in self.headers.get("accept", "")
        if self.request:
            return "jsonrpc" in self.request or self.method in SPEC_CLIENT_METHODS
        return b"jsonrpc" in (self.exchange.sent or b"").replace(b"\0", b"")

    @property
    def is_old_transport(self) -> bool:
        """Whether this is a POST of HTTP+SSE, whose answers come on another request's stream."""
        if not self.http or self.session_id is not None or self.stateless:
            return False
        marks = {name.lower().replace("_", "") for name in self.url.params} if self.url.query else set()
        looks_old = "sessionid" in marks or self.version == "2024-11-05" or "/message" in self.url.path
        return self.server.is_old_transport or (self.status == 202 and looks_old)

    @property
    def declared(self) -> Message | None:
        """The client's capabilities, if they were seen."""
        return fields(self.meta.get(CAPABILITIES_KEY)) if self.stateless and self.meta else self.session.declared

    @property
    def tool(self) -> Message:
        """The definition of the tool that is called, if it was seen."""
        name = self.params.get("name")
        return self.session.tools.get(name, {}) if self.method == "tools/call" and isinstance(name, str) else {}

    @property
    def task_news(self) -> list[Message]:
        """The task in each notification that reports on one."""
        return [fields(message.get("params")) for message in self.messages if message.get("method") in TASK_NEWS]

    @property
    def task_support(self) -> object:
        """Whether the tool that is called runs as a task, in 2025-11-25; None if that is not known."""
        if self.tool and has_task_calls(self.session.offered) and not self.session.tools_change:
            return fields(self.tool.get("execution")).get("taskSupport", "forbidden")
        return None

    @cached_property
    def delivered(self) -> "Case | None":
        """If a task delivers its result here, the call as it would have been with that for its answer."""
        result = self.answer.get("result") if self.method == "tasks/result" and not self.stateless else None
        if self.stateless and self.method == "tasks/get" and self.task.get("status") == "completed":
            result = self.task.get("result")
        if not isinstance(result, dict) or result.get("resultType") == "input_required":
            return None
        call = copy(self)
        call.method, call.params = "tools/call", self.life.call.params if self.life and self.life.call else {}
        call.result, call.task, call.delivered = result | {"resultType": "complete"}, {}, None
        return call

    @property
    def call(self) -> str:
        """What a request has in common with its retry."""
        return repr((self.method, self.params.get(NAMED_BY.get(self.method, "")), self.params.get("arguments")))

    @cached_property
    def _secrets(self) -> Secrets:
        return Secrets(self.exchange)

    def quote(self, value: object, limit: int = 300) -> str:
        return brief(value.decode(errors="replace") if isinstance(value, bytes) else value, limit, self._secrets)

    def code(self, value: object) -> str:
        return f"`{self.quote(value, 120)}`"

    def literal(self, value: object) -> str:
        """As JSON, so that "1" can be told from 1."""
        return self.code(json.dumps(value, ensure_ascii=False))


def cases(exchanges: Iterable[Exchange]) -> Iterator[Case]:
    """Judge each before taking the next, which moves its session on."""
    servers: defaultdict[object, Server] = defaultdict(Server)
    for exchange in exchanges:
        url = exchange.http.url if exchange.http else None
        case = Case(exchange, servers[(url.netloc, url.path) if url else exchange.is_with_an_app])
        yield case
        if url and case.verb == "GET" and (endpoint := ENDPOINT_EVENT.search(exchange.received[:4096])):
            path = re.sub(rb"^\w+://[^/]*|\?.*", b"", endpoint[1]).decode(errors="replace")
            servers[url.netloc, path].is_old_transport = True
        elif case.status < 300:
            _remember(case)


def _remember(case: Case) -> None:
    server, session, result = case.server, case.session, case.result
    if case.is_with_an_app:
        earlier = set() if case.method == "ui/initialize" else server.app_heard
        server.app_heard = earlier | {case.method, *(str(message.get("method")) for message in case.messages)}
        return
    if case.method == "initialize" and isinstance(agreed := result.get("protocolVersion"), str):
        issued = case.reply_headers.get("mcp-session-id")
        server.issues_ids = issued is not None
        session = server.sessions[issued] = Session(agreed, case.exchange.started, awaits_initialized=True)
        session.declared = fields(case.params.get("capabilities"))
    if case.method in ("initialize", "server/discover") and isinstance(result.get("capabilities"), dict):
        session.offered = result["capabilities"]
    if result:
        server.was_stateless = case.stateless
    if case.is_request:
        session.ids[repr(case.request["id"])] = case.exchange
    session.awaits_initialized &= case.method != "notifications/initialized"
    session.deleted |= case.verb == "DELETE" and case.status > 0
    for message in case.messages:
        session.tools_change |= message.get("method") == "notifications/tools/list_changed"
        if "id" in message and isinstance(message.get("method"), str):
            session.questions[repr(message["id"])] = message["method"]
    if result.get("resultType") == "input_required":
        session.interrupted[case.call] = case.request.get("id"), result.get("requestState")
    if case.method.endswith("/list"):
        _remember_page(case, session)
    _remember_task(case, session)


def _remember_task(case: Case, session: Session) -> None:
    life, task = case.life, case.task
    if isinstance(task_id := task.get("taskId"), str) and (case.method == "tools/call" or not life):
        call = case.exchange if case.method == "tools/call" else None
        life = session.tasks[task_id] = TaskLife(task, case.exchange, call)
    # A stream's news may be later than exchanges that began after it, so only its questions are kept.
    for state in [task, *case.task_news]:
        if its_life := session.tasks.get(str(state.get("taskId"))):
            its_life.note_questions(fields(state.get("inputRequests")))
    if life and "result" in case.answer:
        life.note(case.exchange, task)


def _remember_page(case: Case, session: Session) -> None:
    followed = session.cursors[case.method]
    if isinstance(cursor := case.params.get("cursor"), str):
        followed.add(cursor)
    else:
        followed.clear()
    if case.method == "tools/list":
        tools = {tool["name"]: tool for tool in entries(case.result.get("tools")) if isinstance(tool.get("name"), str)}
        session.tools |= tools
        if not followed:
            session.listed.clear()
        session.listed.update(tools)
    session.apps |= {str(item.get("uri")): item for item in entries(case.result.get("resources")) if ui(item)}
