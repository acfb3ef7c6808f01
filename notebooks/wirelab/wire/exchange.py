"""The record of an exchange: plain data, whatever carried it. All that shows or judges traffic reads only this."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from wirelab.wire.frames import Message, event_data, fields, objects, parse_json

if TYPE_CHECKING:
    import httpx

HEARD = "wirelab.heard"  # in a response's extensions: the part of a stream that has arrived


@dataclass
class Http:
    """The HTTP around an exchange."""

    verb: str
    url: httpx.URL
    request_headers: httpx.Headers
    reply_headers: httpx.Headers
    status: int = 0  # until a reply begins
    reason: str = ""
    version: str = "HTTP/1.1"


@dataclass(eq=False)
class Exchange:
    """One thing sent, and what came back for it. Over stdio, `http` is None and each message is a line."""

    sent: bytes | None  # None if it came from a generator or a file, and so was not kept
    received: bytes = b""
    http: Http | None = None
    complete: bool = False  # whether the reply has been seen to its end
    started: float | None = None  # seconds since 1970, where they were recorded
    ended: float | None = None
    is_with_an_app: bool = False  # between an app, as the client, and its host, as the server

    @cached_property
    def request(self) -> Message:
        """The JSON object that was sent; empty if it was anything else."""
        return fields(parse_json(self.sent or b""))

    @property
    def method(self) -> str:
        return method if isinstance(method := self.request.get("method"), str) else ""

    @property
    def params(self) -> Message:
        return fields(self.request.get("params"))

    @property
    def is_stream(self) -> bool:
        media_type: str = self.http.reply_headers.get("content-type", "") if self.http else ""
        return media_type.lower().startswith("text/event-stream")

    @property
    def messages(self) -> list[Message]:
        """Every message that has come back so far."""
        if self.http is None:
            return list(objects(self.received.split(b"\n")))
        return list(objects(event_data([self.received]) if self.is_stream else [self.received]))

    @property
    def answer(self) -> Message | None:
        return next((message for message in self.messages if "result" in message or "error" in message), None)

    @property
    def result(self) -> Message:
        """The answer's result; empty if there is none."""
        return fields(fields(self.answer).get("result"))

    @property
    def error(self) -> Message:
        return fields(fields(self.answer).get("error"))


def record(thing: httpx.Response | httpx.Request | Exchange) -> Exchange:
    """The record of a response as it stands now, or of a request that has not been answered."""
    if isinstance(thing, Exchange):
        return thing
    import httpx  # not before: the tap must start quickly, and has no use for it

    if not isinstance(thing, httpx.Response | httpx.Request):
        raise TypeError(f"Give the response that http.post(...) returns, not a {type(thing).__name__}.")
    try:
        request = thing if isinstance(thing, httpx.Request) else thing.request
    except RuntimeError:  # a response that somebody built by hand
        request = httpx.Request("POST", "/")
    http = Http(request.method, request.url, request.headers, httpx.Headers())
    exchange = Exchange(request.read() if isinstance(request.stream, httpx.ByteStream) else None, http=http)
    if isinstance(thing, httpx.Response):
        http.status, http.reason, http.version = thing.status_code, thing.reason_phrase, thing.http_version
        http.reply_headers = thing.headers
        try:
            exchange.received, exchange.complete = thing.content, True
        except httpx.ResponseNotRead:
            exchange.received = bytes(thing.extensions.get(HEARD, b""))
    return exchange
