"""Short cuts for requests that a lesson has already had you write by hand."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

import httpx

from wirelab.wire import Message, record
from wirelab.wire.extensions import TASK_METHODS
from wirelab.wire.frames import fields
from wirelab.wire.quoting import brief
from wirelab.wire.secrets import Secrets

WITH_SESSION = "2025-11-25"
STATELESS = "2026-07-28"
META = "io.modelcontextprotocol/"
CLIENT = {"name": "wirelab", "version": "1.0"}
HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
# The parameter that a 2026-07-28 request repeats in its Mcp-Name header.
NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
NAMED_BY |= dict.fromkeys(TASK_METHODS, "taskId")


def rpc(method: str, params: Message | None = None, id: int | str | None = 1) -> Message:
    """A JSON-RPC request or, with `id=None`, a notification."""
    message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
    return {key: value for key, value in message.items() if value is not None}


def initialize(capabilities: Message | None = None) -> Message:
    params = {"protocolVersion": WITH_SESSION, "capabilities": capabilities or {}, "clientInfo": CLIENT}
    return rpc("initialize", params)


def session_headers(revision: str, session: str | None) -> dict[str, str]:
    return HEADERS | ({"Mcp-Session-Id": session} if session else {}) | {"MCP-Protocol-Version": revision}


def _accepted(response: httpx.Response) -> httpx.Response:
    """Like `raise_for_status`, whose message would show any credential in the URL."""
    if response.is_success:
        return response
    exchange = record(response)
    said = brief(exchange.error.get("message", response.text), 200, Secrets(exchange))
    text = f"The server answered `{exchange.method}` with {response.status_code} {response.reason_phrase}. {said}"
    raise httpx.HTTPStatusError(text.strip(), request=response.request, response=response)


def open_session(http: httpx.Client, url: str, capabilities: Message | None = None) -> dict[str, str]:
    """Do lesson 03's handshake, and return the headers that every later request needs."""
    # An id is good once in a session, so this one leaves every number to the caller.
    opened = http.post(url, headers=HEADERS, json=initialize(capabilities) | {"id": "handshake"})
    exchange = record(_accepted(opened))
    if not isinstance(agreed := exchange.result.get("protocolVersion"), str):
        said = brief(exchange.answer, secrets=Secrets(exchange))
        raise ValueError(f"The server agreed to no revision. It answered `initialize` with {said}.")
    headers = session_headers(agreed, opened.headers.get("Mcp-Session-Id"))
    _accepted(http.post(url, headers=headers, json=rpc("notifications/initialized", id=None)))
    return headers


def header_value(text: str) -> str:
    """Text as an Mcp-Name header carries it: as it is if that is safe, otherwise in base64."""
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def is_header_name(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+", name))


def mirrored_arguments(schema: object, arguments: object) -> Iterator[tuple[str, str]]:
    """The header and the text of each argument that a tool's input schema marks with `x-mcp-header`."""
    for name, part in fields(fields(schema).get("properties")).items():
        header, value = fields(part).get("x-mcp-header"), fields(arguments).get(name)
        if isinstance(value, dict):
            yield from mirrored_arguments(part, value)
        elif is_header_name(header) and isinstance(value, str | int | float):
            yield f"Mcp-Param-{header}", value if isinstance(value, str) else json.dumps(value).removesuffix(".0")


def stateless(
    method: str,
    params: Message | None = None,
    *,
    id: int | str = 1,
    capabilities: Message | None = None,
    tool: Message | None = None,
) -> dict[str, Any]:
    """Lesson 08's headers and body, ready for `http.post(url, **stateless("tools/list"))`.

    For a call, `tool` is its entry in `tools/list`, which may ask for some arguments to be repeated in headers.
    """
    params = params or {}
    headers = HEADERS | {"MCP-Protocol-Version": STATELESS, "Mcp-Method": method}
    if isinstance(name := params.get(NAMED_BY.get(method, "")), str):
        headers["Mcp-Name"] = header_value(name)
    for header, text in mirrored_arguments(fields(tool).get("inputSchema"), params.get("arguments")):
        headers[header] = header_value(text)
    meta = {f"{META}protocolVersion": STATELESS, f"{META}clientCapabilities": capabilities or {}}
    return {"headers": headers, "json": rpc(method, params | {"_meta": meta | params.get("_meta", {})}, id)}
