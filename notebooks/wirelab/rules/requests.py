"""What the specification asks of a client's message, taken by itself."""

import base64
import re
from collections.abc import Iterator

from mcp_types.methods import CLIENT_RESULTS
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from wirelab.rules.breach import HTTP, RPC, Breach, Section, warning
from wirelab.rules.case import CAPABILITIES_KEY, VERSION_KEY, Case, entries
from wirelab.rules.methods import SHAPES, unknown_method
from wirelab.rules.schemas import against_shape
from wirelab.rules.syntax import envelope, misencoded, not_an_object
from wirelab.wire import parse_json
from wirelab.wire.client import HEADERS, NAMED_BY, STATELESS, WITH_SESSION, header_value, mirrored_arguments
from wirelab.wire.frames import fields
from wirelab.wire.lines import is_answer

MALFORMED = (400, -32700, -32600, -32602)
MISMATCH = (400, -32020)


def breaches(case: Case) -> Iterator[Breach]:
    """From the outside in."""
    body = case.exchange.sent
    if case.http:
        yield from _media_types(case)
    if case.verb == "POST" and body is not None and (case.http or body.strip()):
        yield from (
            found._replace(signs=found.signs + MALFORMED) if found.is_fault else found for found in _message(case, body)
        )
        if case.stateless and case.is_request:
            yield from _self_description(case)
        yield from (found._replace(signs=(*MALFORMED, -32603)) for found in _contents(case))
        if case.method.startswith("ui/"):
            yield Breach(Section.APPS, unknown_method(case) or "", RPC, (*MALFORMED, -32601))
    if case.http and body is not None and not case.stateless and case.method != "initialize":
        yield from _version_header(case)
    if case.http and "access_token" in case.url.params:
        text = "the access token is in the URL, where logs keep it. Send it in the `Authorization` header."
        yield Breach(Section.TOKENS, text, HTTP)


def _media_types(case: Case) -> Iterator[Breach]:
    def listed(header: str) -> list[str]:
        return [item.partition(";")[0].strip() for item in case.headers.get(header, "").lower().split(",")]

    def found(header: str) -> str:
        return f"`{header}` is {case.code(case.headers[header]) if header in case.headers else 'missing'}"

    if case.verb == "GET" and "text/event-stream" not in listed("accept"):
        text = "a GET only opens an event stream, and needs `Accept: text/event-stream`. To send a message, POST it."
        yield Breach(Section.GET, text, HTTP, (400, 406))
    if case.verb != "POST":
        return
    if listed("content-type") != ["application/json"]:
        form = listed("content-type") == ["application/x-www-form-urlencoded"]
        cause = "the body went as a form, which is what `curl -d` and httpx's `data=` send" if form else None
        text = f"{cause or found('Content-Type')}. Send `Content-Type: application/json`."
        yield Breach(Section.POST, text, HTTP, (400, 415))
    if not {"application/json", "text/event-stream"} <= set(listed("accept")) and not case.is_old_transport:
        advice = f"a client must accept both media types. Send `Accept: {HEADERS['Accept']}`."
        yield Breach(Section.POST, f"{found('Accept')}, and {advice}", HTTP, (406,))


def _message(case: Case, body: bytes) -> Iterator[Breach]:
    subject, section = ("the body", Section.POST) if case.http else ("the line", Section.STDIO)
    if problem := misencoded(body):
        yield Breach(Section.MESSAGES, f"{subject} {problem}")
    elif not body.strip():
        yield Breach(section, "the body is empty. Each POST carries one JSON-RPC message.")
    elif re.match(rb"\s*(\{\s*\\?\w+\\?\s*:|'\{)", body):
        advice = "Quote it for your shell, or put it in a file and use `--data-binary @file`."
        yield Breach(section, f"{subject} is not JSON: it looks as if a shell ate the quotes. {advice}")
    elif isinstance(case.sent, dict):
        yield from envelope(case, case.request)
    elif entries(case.sent) and case.may_batch and case.status < 400 and not case.error:
        yield from (found for message in entries(case.sent) for found in envelope(case, message))
    else:
        yield Breach(section, f"{subject} {not_an_object(body)}")
    if is_answer(case.request) and not case.method:
        if case.stateless:
            text = f"in {STATELESS} a client never posts a response. Repeat the request, with `inputResponses`."
            yield Breach(Section.ROUND_TRIPS, text)
        elif "result" in case.request and case.request.get("id") is None:
            yield Breach(Section.RESPONSES, "a response needs the `id` of the server's request.")


def _version_header(case: Case) -> Iterator[Breach]:
    agreed = case.session.revision
    if case.version is None:
        is_older = (agreed or WITH_SESSION) < "2025-06-18" or (isinstance(case.sent, list) and case.may_batch)
        if not is_older and not case.is_old_transport:
            text = f"after `initialize`, every request must carry `MCP-Protocol-Version: {case.revision}`."
            yield Breach(Section.VERSION_HEADER, text, HTTP)
    elif agreed and case.session_id and case.version != agreed:
        text = f"`MCP-Protocol-Version` is {case.code(case.version)}. Send the one agreed, {case.code(agreed)}."
        yield warning(Section.VERSION_HEADER, text, HTTP)


def _self_description(case: Case) -> Iterator[Breach]:
    """2026-07-28 has no handshake: each request describes itself, and repeats part of its body in headers."""
    named = case.meta.get(VERSION_KEY)
    if named in HANDSHAKE_PROTOCOL_VERSIONS and case.version in (named, None):
        text = f"the request is written for {STATELESS}, with no session, but names {named}, which needs `initialize`."
        yield Breach(Section.VERSIONS, f"{text} Name `{STATELESS}` instead.", HTTP, (*MALFORMED, -32022))
        return
    if case.http and case.version is None:
        text = "the `MCP-Protocol-Version` header is missing, so a server may take this for an older revision"
        text += f" and want a session. Send `MCP-Protocol-Version: {STATELESS}`."
        yield Breach(Section.VERSION_HEADER, text, HTTP, MISMATCH)
    if (case.method, STATELESS) not in SHAPES and (case.method, WITH_SESSION) in SHAPES:
        yield Breach(Section.VERSIONS, unknown_method(case) or "", RPC, (*MALFORMED, -32601))
    if missing := [f"`{key}`" for key in (VERSION_KEY, CAPABILITIES_KEY) if key not in case.meta]:
        move = " Yours is beside `params`: move it inside." if "_meta" in case.request else ""
        text = f"`params._meta` lacks {' and '.join(missing)}, which every {STATELESS} request carries.{move}"
        yield Breach(Section.META, text, RPC, MALFORMED)
    if case.http:
        yield from _mirrors(case)


def _mirrors(case: Case) -> Iterator[Breach]:
    mirrored = {
        "MCP-Protocol-Version": case.meta.get(VERSION_KEY) if case.version else None,
        "Mcp-Method": case.method,
        "Mcp-Name": case.params.get(NAMED_BY[case.method]) if case.method in NAMED_BY else None,
        **dict(mirrored_arguments(case.tool.get("inputSchema"), case.params.get("arguments"))),
    }
    for header, value in mirrored.items():
        if not isinstance(value, str):
            continue
        given = case.headers.get(header)
        right = header_value(value)
        if given is None:
            why = (
                "The tool's `x-mcp-header` asks for it"
                if "-Param-" in header
                else f"In {STATELESS} it repeats the body"
            )
            text = f"the {case.code(header)} header is missing. {why}: send {case.code(f'{header}: {right}')}."
            yield Breach(Section.HEADERS, text, HTTP, MISMATCH)
        elif given != right and not (header.startswith(("Mcp-Name", "Mcp-Param")) and _decoded(given) == value):
            text = f"the {case.code(header)} header says {case.code(given)} and the body says {case.code(value)}."
            advice = "They must agree." if right == value else f"That value must go in base64: {case.code(right)}."
            yield Breach(Section.HEADERS, f"{text} {advice}", HTTP, MISMATCH)


def _decoded(header: str) -> str | None:
    match = re.fullmatch(r"=\?base64\?(.*)\?=", header)
    try:
        return base64.b64decode(match[1], validate=True).decode() if match else None
    except ValueError:
        return None


def _is_response(value: object) -> bool:
    """Whether this is meant for the result of an elicitation, of sampling, or of `roots/list`."""
    return bool({"action", "role", "model", "roots"} & fields(value).keys())


def _contents(case: Case) -> Iterator[Breach]:
    arguments = case.params.get("arguments")
    lacks_meta = case.stateless and case.is_request and not {VERSION_KEY, CAPABILITIES_KEY} <= set(case.meta)
    if isinstance(arguments, str) and isinstance(parse_json(arguments), dict):
        text = "`arguments` is a string that holds JSON, so it was encoded twice. Send the object itself."
        yield Breach(Section.SCHEMA, text)
    elif bare := [key for key, given in fields(case.params.get("inputResponses")).items() if not _is_response(given)]:
        text = f"in `inputResponses`, {case.code(bare[0])} is not a whole result."
        yield Breach(Section.SCHEMA, f'{text} To answer a form, send `{{"action": "accept", "content": {{…}}}}`.')
    elif shape := SHAPES.get((case.method, case.revision)):
        if not lacks_meta and isinstance(case.request.get("params", {}), dict):
            message = case.request | {"jsonrpc": "2.0", "id": 0}  # the envelope has been judged
            yield from against_shape(case, shape, message, f"the request does not fit the schema of `{case.method}`")
    elif isinstance(result := case.request.get("result"), dict):
        asked = case.session.questions.get(repr(case.request.get("id")), "")
        if (answer := CLIENT_RESULTS.get((asked, case.revision))) and "task" not in result:
            yield from against_shape(case, answer, result, f"the answer to `{asked}` does not fit its schema")
