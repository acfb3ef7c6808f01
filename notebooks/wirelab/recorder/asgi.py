"""Recording at the far end: whatever reaches an ASGI app, from any client."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from wirelab.recorder.journal import Journal
from wirelab.windows import now

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Message, Receive, Scope, Send

UNREAD_BYTES = 1024 * 1024
UNREAD_SECONDS = 0.5


def recording_app(app: ASGIApp, journal: Journal) -> ASGIApp:
    """Each part of a reply is written down before it is sent, so whoever has the reply can find its record."""

    async def record(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        started, body, exchange = now(), bytearray(), ""

        def begin() -> str:
            nonlocal exchange
            if not exchange:
                host, port = scope["server"]
                target = b"?".join(filter(None, [scope["raw_path"], scope["query_string"]])).decode("latin-1")
                url, version = f"http://{host}:{port}/{target.removeprefix('/')}", f"HTTP/{scope['http_version']}"
                exchange = journal.request(started, scope["method"], url, version, scope["headers"], bytes(body))
            return exchange

        async def hear() -> Message:
            message = await receive()
            body.extend(message.get("body", b""))
            if not message.get("more_body"):
                begin()
            return message

        async def say(message: Message) -> None:
            if message["type"] == "http.response.start":
                # A server refuses some requests without reading their bodies, which the record still wants.
                if not exchange and 0 < int(dict(scope["headers"]).get(b"content-length", 0)) <= UNREAD_BYTES:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(UNREAD_SECONDS):
                            while not exchange:
                                await hear()
                journal.reply(begin(), message["status"], message.get("headers", []))
            elif message["type"] == "http.response.body":
                journal.received(exchange, message.get("body", b""), last=not message.get("more_body"))
            await send(message)

        await app(scope, hear, say)

    return record
