"""Writing down the HTTP exchanges that pass the tap, without their credentials."""

from collections import deque

import h11
import httptools

from wirelab.recorder.journal import Journal
from wirelab.recorder.tap.pieces import EVENT_END, Pieces
from wirelab.windows import now
from wirelab.wire.frames import to_bytes, to_text
from wirelab.wire.secrets import Secrets

Headers = list[tuple[bytes, bytes]]


def _by_name(headers: Headers) -> dict[bytes, bytes]:
    return {name.lower(): value.lower() for name, value in headers}


class Copy:
    """One exchange."""

    def __init__(self, journal: Journal, secrets: Secrets, origin: str, request: h11.Request, headers: Headers) -> None:
        self.journal, self.secrets = journal, secrets
        self.verb, version = request.method.decode(), f"HTTP/{request.http_version.decode()}"
        hidden = self._hidden(headers)
        url = origin + secrets.hide(to_text(request.target), learn=True)
        named = _by_name(headers)
        has_body = b"transfer-encoding" in named or named.get(b"content-length", b"0") != b"0"
        self.id = journal.request(now(), self.verb, url, version, hidden, None if has_body else b"")
        self.sent = Pieces(self._keep_sent, self._omit, None, named.get(b"content-encoding", b""))
        self.received = Pieces(self._keep_received, self._omit)
        self.has_reply = False

    def _hidden(self, headers: Headers) -> Headers:
        texts = [(to_text(name), to_text(value)) for name, value in headers]
        for name, value in texts:
            self.secrets.learn_header(name, value)
        return [(to_bytes(name), to_bytes(self.secrets.hide_header(name, value))) for name, value in texts]

    def _omit(self, why: str) -> None:
        self.journal.note(self.id, omitted=why)

    def _keep_sent(self, body: bytes) -> None:
        self.journal.note(self.id, sent=self.secrets.hide(to_text(body), learn=True))

    def _keep_received(self, piece: bytes) -> None:
        self.journal.received(self.id, self.secrets.hide_bytes(piece, learn=True), last=False)

    def begin_reply(self, status: int, headers: Headers) -> None:
        self.has_reply, named = True, _by_name(headers)
        self.journal.reply(self.id, status, self._hidden(headers))
        end = EVENT_END if named.get(b"content-type", b"").startswith(b"text/event-stream") else None
        self.received = Pieces(self._keep_received, self._omit, end, named.get(b"content-encoding", b""))

    def end_reply(self) -> None:
        self.received.finish()
        self.journal.received(self.id, b"", last=True)

    def break_off(self, why: str) -> None:
        """`why` is who hung up ("host", "server" or "tap"), or else what went wrong."""
        self.received.finish()
        self.journal.note(self.id, broken=why)


class Replies:
    """Follows the replies on one connection, and gives each to the oldest exchange that waits."""

    def __init__(self, waiting: deque[Copy]) -> None:
        self.waiting = waiting
        self.parser = httptools.HttpResponseParser(self)
        self.headers: Headers = []
        self.current: Copy | None = None

    def feed(self, data: bytes) -> None:
        try:
            self.parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.parser, self.current = httptools.HttpResponseParser(self), None
            if self.waiting:
                self.waiting.popleft().break_off("could not read the server's reply as HTTP/1.1")

    def close(self, is_orderly: bool) -> None:
        """A reply that states no length ends with its connection."""
        if is_orderly and not {b"content-length", b"transfer-encoding"} & set(_by_name(self.headers)):
            self.on_message_complete()

    def on_message_begin(self) -> None:
        self.headers = []

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        if (status := self.parser.get_status_code()) >= 200 and self.waiting:
            self.current = self.waiting[0]
            self.current.begin_reply(status, self.headers)
            if self.current.verb == "HEAD":  # the parser cannot be told that no body follows
                self.on_message_complete()
                self.parser = httptools.HttpResponseParser(self)

    def on_body(self, body: bytes) -> None:
        if self.current:
            self.current.received.add(body)

    def on_message_complete(self) -> None:
        if self.current:
            self.current = None
            self.waiting.popleft().end_reply()
