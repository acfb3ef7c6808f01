"""Reaching a server at a URL, and trying what browsers and hosts need of its HTTP."""

import json
from contextlib import suppress
from typing import Any

import httpx

from travel_mcp.serving.addresses import is_http_url, is_loopback
from wirelab.doctor import sign_in
from wirelab.doctor.line import Line, reply_to
from wirelab.doctor.report import Report, Wrong
from wirelab.rules.breach import Section
from wirelab.rules.case import ENDPOINT_EVENT
from wirelab.rules.framing import OLD_TRANSPORT
from wirelab.windows import now
from wirelab.wire import Exchange, Message, parse_json, record
from wirelab.wire.client import HEADERS, initialize, rpc, session_headers
from wirelab.wire.frames import fields
from wirelab.wire.probe import NoReply, holds_answer, probe

HEADER_SECONDS = 0.5
FOREIGN_PAGE, LOCAL_PAGE = "https://page.invalid", "http://localhost:6274"
# A DELETE brings down servers on Python SDK 1.9 and before, which agree to no later revision than these.
FRAGILE = ("2024-11-05", "2025-03-26")


def address(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        if is_http_url(text):
            return httpx.URL(text)
    raise Wrong(
        "that is not an HTTP address. Give the whole URL, such as http://127.0.0.1:8001/mcp, or -- and a command."
    )


def _status(exchange: Exchange) -> int:
    return exchange.http.status if exchange.http else 0


def _header(exchange: Exchange, name: str) -> str:
    return exchange.http.reply_headers.get(name, "") if exchange.http else ""


class HttpLine(Line):
    section = Section.POST

    def __init__(self, url: httpx.URL, credentials: dict[str, str], report: Report) -> None:
        super().__init__(report)
        self.url, self.credentials, self.headers = url, credentials, dict(HEADERS)
        self.revision = ""
        self.exchanges: list[Exchange] = []
        report.secrets.learn(str(url))
        for name, value in credentials.items():
            report.secrets.learn_header(name, value)

    def send(self, message: Message, seconds: float, headers: dict[str, str] | None = None) -> Exchange:
        sent = (headers or self.headers) | self.credentials
        exchange = self._request("POST", sent, seconds, content=json.dumps(message), until=self._hear)
        agreed = exchange.result.get("protocolVersion") if exchange.method == "initialize" else None
        if isinstance(agreed, str) and not self.revision and agreed.isascii() and agreed.isprintable():
            self.revision = agreed
            issued = _header(exchange, "mcp-session-id")
            self.headers = session_headers(agreed, issued if issued.isascii() else None)
        return exchange

    def _hear(self, data: str) -> bool:
        """Whether to stop reading a stream at this event."""
        if reply := reply_to(fields(parse_json(data))):
            self.send(reply, self.patience)
        return holds_answer(data) or data.startswith(("/", "http"))  # the old transport's first event is an address

    def _request(self, verb: str, headers: dict[str, str], seconds: float, **options: Any) -> Exchange:
        started = now()
        try:
            exchange = record(probe(verb, self.url, seconds, headers=headers, **options))
        except NoReply as reason:
            exchange = reason.exchange
            self.silences[exchange] = str(reason)
        exchange.started, exchange.ended = started, now()
        self.exchanges.append(exchange)
        return exchange

    def _warn(self, section: Section, text: str) -> None:
        self.report.add("warning", text, section.link())

    def begin_again(self) -> None:
        """A request with headers of its own is a new client already."""

    def try_transport(self, opened: Exchange) -> None:
        if _status(opened) == 401:
            sign_in.examine(self.url, opened, self.report)
        elif _status(opened) in (400, 404, 405) and opened.error.get("code") not in (-32020, -32021, -32022):
            self._try_old_transport(opened)
        elif self.revision:
            # Some servers hold back even the headers until they have an event to send.
            self._request("GET", self._for_stream(), HEADER_SECONDS, until=None)
            page = self._try_pages()
            self.try_unknown_revision(HEADERS | ({"Origin": page} if page else {}))
            self.report.examined += ["GET", "Origin", "CORS", "a second client"]
            if "authorization" in map(str.lower, self.credentials):
                self._try_without_token()
            # A server may die of this, so one on another machine, or of a fragile age, is spared.
            if is_loopback(self.url.host) and self.revision not in FRAGILE:
                self._try_broken_json()

    def _for_stream(self) -> dict[str, str]:
        headers = self.headers | self.credentials | {"Accept": "text/event-stream"}
        return {name: value for name, value in headers.items() if name != "Content-Type"}

    def _try_old_transport(self, opened: Exchange) -> None:
        stream = self._request("GET", self._for_stream(), self.patience, until=lambda data: True)
        self.ignored.add(stream)
        if stream.is_stream and ENDPOINT_EVENT.search(stream.received):
            self.ignored.add(opened)
            raise Wrong(OLD_TRANSPORT.text, OLD_TRANSPORT.section.link())

    def _try_pages(self) -> str | None:
        """Send what a browser would, and return the origin of a page that CORS lets in."""
        pinged = self.send(rpc("ping", id="from-a-page"), self.patience, self.headers | {"Origin": FOREIGN_PAGE})
        self.ignored.add(pinged)
        if _status(pinged) == 200 and is_loopback(self.url.host) and not self.credentials:
            text = f"the server answers a request with `Origin: {FOREIGN_PAGE}`. It is on this machine and asks for no"
            self._warn(Section.ORIGIN, f"{text} token, so a web page could reach it. Answer 403 to a foreign `Origin`.")
        needed = [name.lower() for name in [*self.headers, *self.credentials] if name != "Accept"]
        asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": ",".join(needed)}
        preflight = self._request("OPTIONS", asking | {"Origin": LOCAL_PAGE}, self.patience)
        self.ignored.add(preflight)
        if not _header(preflight, "access-control-allow-origin"):
            return FOREIGN_PAGE if _header(pinged, "access-control-allow-origin") else None
        allowed = {name.strip() for name in _header(preflight, "access-control-allow-headers").lower().split(",")}
        if "*" not in allowed and (missing := [f"`{name}`" for name in needed if name not in allowed]):
            text = f"the server allows CORS, but a web page may not send {' or '.join(missing)}."
            self._warn(Section.ENDPOINT, f"{text} Add that to `Access-Control-Allow-Headers`.")
        return LOCAL_PAGE

    def _try_without_token(self) -> None:
        stranger = self._request("POST", HEADERS, self.patience, json=initialize())
        if _status(stranger) == 401:
            sign_in.examine(self.url, stranger, self.report)
        else:
            self.ignored.add(stranger)

    def _try_broken_json(self) -> None:
        if self.exchanges[-1] in self.silences:
            return  # it may have stopped already
        cut_short = json.dumps(rpc("notifications/initialized", id=None))[:-1]
        sent = self._request("POST", self.headers | self.credentials, self.patience, content=cut_short)
        self.report.examined.append("broken JSON")
        if sent not in self.silences:
            return
        after = self.send(initialize(), self.patience, HEADERS)
        self.ignored |= {sent, after}
        what = "stopped serving after" if after in self.silences else "gave no answer to"
        text = f"the server {what} a body that is not JSON. Catch that, and answer 400, with error -32700."
        self.report.add("fault" if after in self.silences else "warning", text, Section.POST.link())

    def close(self) -> list[list[Exchange]]:
        # Some servers open a session even for a request that they refuse, or never finish answering.
        issued = dict.fromkeys(_header(exchange, "mcp-session-id") for exchange in self.exchanges)
        sessions = [session for session in issued if session and session.isascii()][:5]
        if sessions and self.revision in FRAGILE:
            self.report.left_out.append("DELETE (it brings down some servers of this revision)")
        elif sessions:
            headers = self.headers | self.credentials
            ends = [self._request("DELETE", headers | {"Mcp-Session-Id": name}, self.patience) for name in sessions]
            if "Mcp-Session-Id" in self.headers and _status(ends[0]) in range(200, 300):
                self._try_ended_session()
        return [self.exchanges]

    def _try_ended_session(self) -> None:
        late = self.send(rpc("ping", id="after-the-end"), self.patience)
        self.report.examined.append("DELETE")
        if late in self.silences or _status(late) >= 500:
            newcomer = self.send(initialize(), self.patience, HEADERS)
            if not newcomer.result:
                self.ignored |= {late, newcomer}
                text = "the server stopped serving once a session was ended with DELETE, as many hosts end theirs."
                self.report.add("fault", f"{text} Restart it, and look in its log.", Section.SESSIONS.link())
