"""The exchange view: a request and its reply, together."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import httpx

from wirelab.display.markup import AMBER, BLUE, GREEN, GREY, RED, RULE, code_block, drawer, escape, styled, visible
from wirelab.wire import Exchange, parse_json, record
from wirelab.wire.curl import SHELLS, curl_command
from wirelab.wire.quoting import brief
from wirelab.wire.secrets import hidden

SHOWN_CHARACTERS = 30_000
LINE_WIDTH = 56
NOTABLE = re.compile(
    "mcp-.*|access-control-.*|accept|content-type|authorization|www-authenticate|location|origin|allow", re.I
)
JSON_STRING = re.compile(r'("(?:[^"\\]|\\.)*")(:?)')

Role = Literal["start", "notable", "header", "framing", "json", "text"]
Line = tuple[Role, str]
Headers = Sequence[tuple[bytes, bytes]]


def pretty(value: Any, indent: str = "", key_width: int = 0) -> str:
    """JSON with an item a line, except where a whole object or array is short."""
    flat = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict | list) or not value or len(indent) > 40:
        return flat
    if len(indent) + key_width + len(flat) <= LINE_WIDTH:
        return flat
    inner = indent + "  "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + pretty(item, inner) for item in value) + f"\n{indent}]"
    items = (f"{inner}{pretty(key)}: {pretty(item, inner, len(key) + 4)}" for key, item in value.items())
    return "{\n" + ",\n".join(items) + f"\n{indent}}}"


def _readable(text: str, prefix: str = "") -> Line:
    value = parse_json(text) if len(text) <= SHOWN_CHARACTERS else None
    return ("json", prefix + pretty(value)) if isinstance(value, dict | list) else ("text", prefix + text)


def _clip(text: str) -> str:
    rest = len(text) - SHOWN_CHARACTERS
    return text if rest <= 0 else f"{text[:SHOWN_CHARACTERS]}\n… and {rest:,} more characters, not shown"


def _text(raw: bytes) -> str:
    return raw.decode("utf-8", "backslashreplace")


class Half:
    """A request or a reply. Over stdio it has no `start` and no headers, and each line is a message."""

    def __init__(self, body: bytes, start: str = "", headers: Headers = (), stream: bool = False) -> None:
        self.head = [start, *(_text(name + b": " + value) for name, value in headers)] if start else []
        self.body = _clip(_text(body))
        self.stream = stream

    def lines(self) -> Iterator[Line]:
        if not self.head:
            yield from map(_readable, self.body.removesuffix("\n").split("\n"))
            return
        yield "start", self.head[0]
        for header in self.head[1:]:
            yield "notable" if NOTABLE.fullmatch(header.partition(":")[0]) else "header", header
        if self.body:
            yield "text", ""
        if not self.stream:
            yield from [_readable(self.body)] if self.body else []
            return
        for line in re.split("\r\n|\r|\n", self.body.rstrip("\r\n")):
            if line.startswith("data:"):
                yield _readable(line.removeprefix("data:").removeprefix(" "), prefix="data: ")
            else:
                yield "framing", line

    def raw(self) -> str:
        whole = "\r\n".join([*self.head, "", self.body]) if self.head else self.body
        return whole.replace("\r", "\\r").replace("\n", "\\n\n")


def _hanging(line: str, painted: str) -> str:
    """A long line of JSON that wraps under its own indent, rather than at the margin."""
    indent = len(line) - len(line.lstrip())
    if not indent or len(re.sub(r"\b\d+\b", "0", line)) < 45:  # a port's digits must not change the markup
        return painted
    hang = f"{0.6 * (indent + 2):.1f}em"
    return styled(f"display:block;padding-left:{hang};text-indent:-{hang}", painted, "span")


def _paint(role: Role, text: str) -> str:
    def colour(match: re.Match[str]) -> str:
        return styled(f"color:rgb({BLUE if match[2] else GREEN})", match[1], "span") + match[2]

    text = escape(text)
    framing = f"color:rgb({AMBER});font-weight:bold"
    match role:
        case "start":
            return f"<b>{text}</b>"
        case "notable":
            return styled(f"background-color:rgba({AMBER},0.2)", text, "span")
        case "header":
            return styled(f"color:rgb({GREY})", text, "span")
        case "framing":
            return styled(framing, text, "span")
        case "json":
            hung = "".join(_hanging(line, JSON_STRING.sub(colour, line)) for line in text.splitlines(keepends=True))
            return re.sub("^data:", styled(framing, "data:", "span"), hung)
    return text


def _columns(contents: list[str]) -> str:
    """Side by side where there is room, and one under the other where there is not."""
    cells = (styled("flex:1 1 340px;min-width:0", content) for content in contents)
    return styled("display:flex;flex-wrap:wrap", "".join(cells))


def outcome(exchange: Exchange) -> tuple[str, str]:
    """How the exchange ended, in a few words, and its colour."""
    status = exchange.http.status if exchange.http else 0
    words = [f"{status} {exchange.http.reason}"] if exchange.http and status else []
    if exchange.error:
        return " · ".join([*words, f"error {exchange.error.get('code')}"]), RED
    if exchange.result.get("isError"):
        return " · ".join([*words, "tool error"]), RED
    if exchange.result.get("resultType") == "input_required":
        return " · ".join([*words, "input required"]), AMBER
    if not words:
        return ("result", GREEN) if exchange.answer else ("no answer", GREY)
    return words[0], GREEN if 200 <= status < 300 else AMBER if 300 <= status < 400 else RED


def unasked(exchange: Exchange) -> str:
    """The method of a message that a server sent by itself, or a host to its app; empty for any other exchange."""
    messages = [] if exchange.http or exchange.sent else exchange.messages
    return brief(messages[0].get("method", ""), 80) if messages else ""


class Card:
    """One exchange, as it is shown."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.outcome, self.colour = outcome(exchange)
        sent = b"(a body from a file or a generator, which was not kept)" if exchange.sent is None else exchange.sent
        if (http := exchange.http) is None:
            self.request, self.reply = Half(sent), Half(exchange.received)
            self.method, self.shells = brief(exchange.method or "stdio", 80), SHELLS[:0]
            if method := unasked(exchange):
                self.method, self.outcome = "none", f"{method}, sent unasked"
            return
        start = f"{http.verb} {http.url.raw_path.decode()} {http.version}"
        self.request = Half(sent, start, http.request_headers.raw)
        start = f"{http.version} {http.status} {http.reason}" if http.status else "(no reply)"
        self.reply = Half(exchange.received, start, http.reply_headers.raw, exchange.is_stream)
        self.method, self.shells = brief(exchange.method or f"{http.verb} {http.url.path}", 80), SHELLS

    def curl(self, shell: str) -> str:
        if len(self.request.body) > SHOWN_CHARACTERS:
            return "This request is too long to show. curl_command() gives the whole command."
        return curl_command(self.exchange, shell)

    def text(self) -> str:
        halves = ((">", self.request), ("<", self.reply))
        blocks = (
            "\n".join(f"{arrow} {line}".rstrip() for _, text in half.lines() for line in text.split("\n"))
            for arrow, half in halves
        )
        return visible("\n\n".join([*blocks, *map(self.curl, self.shells[:1])]))

    def panels(self) -> list[str]:
        def panel(side: str, detail: str, colour: str, half: Half) -> str:
            bar = f"padding:4px 10px;border-top:3px solid rgb({colour});background-color:rgba({colour},0.13)"
            caption = styled("background-color:transparent;font-size:12px", escape(detail), "code")
            painted = "\n".join(_paint(*line) for line in half.lines())
            return styled(bar, f"<b>{side}</b>&ensp;{caption}") + code_block(painted)

        return [
            panel("Request →", self.method, BLUE, self.request),
            panel("← Reply", self.outcome, self.colour, self.reply),
        ]

    def drawers(self) -> str:
        raw = [code_block(escape(half.raw())) for half in (self.request, self.reply)]
        curls = (drawer(f"curl for {shell}", code_block(escape(self.curl(shell)))) for shell in self.shells)
        return drawer("Raw bytes", _columns(raw)) + "".join(curls)

    def html(self) -> str:
        return styled(f"border:{RULE};margin:2px", _columns(self.panels()) + self.drawers())


class View:
    def __init__(self, cards: list[Card]) -> None:
        self.cards = cards

    def __repr__(self) -> str:
        return "\n\n".join(card.text() for card in self.cards)

    def _repr_html_(self) -> str:
        if len(self.cards) != 2:
            return styled("width:100%", "".join(card.html() for card in self.cards))
        # To be compared: request beside request, and reply beside reply.
        first, second = ([*card.panels(), card.drawers()] for card in self.cards)
        half = f"flex:1 1 0;min-width:0;margin:0 2px;border:{RULE};border-top:0"
        rows = (styled(half, left) + styled(half, right) for left, right in zip(first, second, strict=True))
        return styled("width:100%", "".join(styled("display:flex", row) for row in rows))


def show(*responses: httpx.Response | Exchange, secrets: bool = False) -> View:
    """Show each response with the request that it answers; two are set side by side.

    Credentials read HIDDEN unless `secrets` is true. `print(show(response))` gives plain text.
    """
    return View([Card(exchange if secrets else hidden(exchange)) for exchange in map(record, responses)])
