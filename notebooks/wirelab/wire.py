"""Reading what went over the wire: bodies, event streams and the JSON-RPC messages in them."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import httpx

Message = dict[str, Any]
HEARD = "wirelab.heard"  # in a response's extensions: the part of a stream that has arrived


def parse_json(text: str | bytes) -> Any:
    """The JSON value in `text`, or None if there is none."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    # Split as bytes: text would also split at U+2028, which a JSON string may hold.
    partial = bytearray()
    after_cr = False
    for chunk in filter(None, chunks):
        pieces = (chunk.removeprefix(b"\n") if after_cr else chunk).splitlines(keepends=True)
        after_cr = chunk.endswith(b"\r")
        for piece in pieces:
            partial += piece
            if piece.endswith((b"\r", b"\n")):
                yield bytes(partial.rstrip(b"\r\n"))
                partial.clear()


def event_data(chunks: Iterable[bytes]) -> Iterator[str]:
    """The data of each event in an event stream, as soon as its closing blank line arrives."""
    data: list[str] = []
    for number, line in enumerate(_lines(chunks)):
        field, _, value = line.decode("utf-8" if number else "utf-8-sig", "replace").partition(":")
        if field == "data":
            data.append(value.removeprefix(" "))
        elif not line and data:
            yield "\n".join(data)
            data.clear()


def is_stream(response: httpx.Response) -> bool:
    return bool(response.headers.get("content-type", "").lower().startswith("text/event-stream"))


def body(response: httpx.Response) -> bytes:
    """The reply's body or, for a stream that `live` is reading, as much as has arrived."""
    try:
        return response.content
    except httpx.ResponseNotRead:
        return bytes(response.extensions.get(HEARD, b""))


def request_body(request: httpx.Request) -> bytes:
    """The request's body; empty if it was streamed, and so not kept."""
    try:
        return request.content
    except httpx.RequestNotRead:
        return request.read() if isinstance(request.stream, httpx.ByteStream) else b""  # as after a redirect


def sent(response: httpx.Response) -> Message:
    """The JSON-RPC message that this is the reply to; empty if the request held none."""
    message = parse_json(request_body(response.request))
    return message if isinstance(message, dict) else {}


def _messages(response: httpx.Response, chunks: Iterable[bytes]) -> Iterator[Message]:
    texts: Iterable[str | bytes] = event_data(chunks) if is_stream(response) else [b"".join(chunks)]
    return (message for message in map(parse_json, texts) if isinstance(message, dict))


def messages(response: httpx.Response) -> list[Message]:
    """Every message in a reply, whether it came as JSON or as an event stream."""
    return list(_messages(response, [body(response)]))


def live(response: httpx.Response) -> Iterator[Message]:
    """Each message of a streamed reply as it arrives. `show` and `messages` remember what has passed."""
    heard = response.extensions[HEARD] = bytearray()

    def chunks() -> Iterator[bytes]:
        for chunk in response.iter_bytes():
            heard.extend(chunk)
            yield chunk

    return _messages(response, chunks())


def find_answer(response: httpx.Response) -> Message | None:
    return next((message for message in messages(response) if "result" in message or "error" in message), None)


def answer(response: httpx.Response) -> Message:
    """The message that answers the request: the one with a `result` or an `error`."""
    found = find_answer(response)
    if found is None:
        raise ValueError(f"This {response.status_code} reply holds no JSON-RPC answer. Look at it with show().")
    return found
