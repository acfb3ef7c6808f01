"""What the specification asks of each message from a server, taken by itself or beside its request."""

import base64
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import get_args

from mcp_types.methods import SERVER_NOTIFICATIONS, SERVER_REQUESTS, SERVER_RESULTS
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from wirelab.rules import tools
from wirelab.rules.breach import Breach, Section, warning
from wirelab.rules.case import VERSION_KEY, Case, entries
from wirelab.rules.schemas import against_shape
from wirelab.rules.syntax import envelope, is_meant_as_message
from wirelab.wire import Message
from wirelab.wire.client import META, STATELESS, WITH_SESSION
from wirelab.wire.extensions import APPS, TASKS, extensions
from wirelab.wire.frames import fields
from wirelab.wire.lines import is_answer

SHAPES = {**SERVER_REQUESTS, **SERVER_NOTIFICATIONS}
NEEDS = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}
RETIRED_CODES = {-32002: "-32602", -32042: "an `input_required` result"}
# Optional fields, as Python spells them. A host drops them without a word.
SNAKE_CASE = {
    "is_error": "isError",
    "next_cursor": "nextCursor",
    "structured_content": "structuredContent",
    "output_schema": "outputSchema",
    "mime_type": "mimeType",
}


def breaches(case: Case) -> Iterator[Breach]:
    # The body of an HTTP error is optional, and a reply to a notification is at fault whatever it holds.
    if case.status >= 300 or (case.http and not case.is_request and case.verb != "GET"):
        return
    for message in case.messages:
        if is_meant_as_message(message) or (case.http and "result" in message):
            yield from envelope(case, message)
            if isinstance(method := message.get("method"), str) and not is_answer(message):
                yield from _own_message(case, method, message)
        elif case.http:
            text = f"the reply holds {case.code(message)}, which is no JSON-RPC answer. If this is an MCP endpoint,"
            yield Breach(Section.RESPONSES, f"{text} put that in the `result` of a message with `jsonrpc` and `id`.")
            return
        elif not case.is_request:
            return  # a stray line, as the framing's rules say
    yield from _progress(case)
    if case.answer:
        yield from _pairing(case)
    if case.is_request and isinstance(case.answer.get("result"), dict):
        yield from _result(case.delivered or case)
    if case.stateless and (instead := RETIRED_CODES.get(case.error_code or 0)):
        yield Breach(Section.ERROR_CODES, f"{STATELESS} forbids error {case.error_code}. Send {instead}.")


def _pairing(case: Case) -> Iterator[Breach]:
    given = case.answer.get("id")
    if case.is_request:
        asked = case.request["id"]
        could_not_read = given is None and case.error_code in (-32700, -32600)
        if (given != asked or isinstance(given, bool)) and not could_not_read:
            found = f"has {case.literal(given)}" if "id" in case.answer else "has none"
            text = f"the answer does not repeat the request's `id`: it {found}."
            yield Breach(Section.RESPONSES, f"{text} Send back the same value, of the same type.")
        if sum(map(is_answer, case.messages)) > 1:
            yield Breach(Section.RESPONSES, "the server answered one request twice. Send one answer.")
    elif case.method:
        text = f"the server answered {case.code(case.method)} with {case.code(case.answer)}."
        yield Breach(Section.NOTIFICATIONS, f"{text} A notification has no `id`, and must get no answer at all.")
    elif case.verb == "GET":
        if "last-event-id" not in case.headers and case.session_id:
            text = "an answer came on the GET stream. Send it in the reply to its own POST."
            yield Breach(Section.GET, text)
    elif case.exchange.sent == b"" and case.session.revision:
        text = f"the server sent {case.code(case.answer)}, which answers no open request."
        yield Breach(Section.RESPONSES, f"{text} Answer each request once, with its `id`, and no notification.")


def _own_message(case: Case, method: str, message: Message) -> Iterator[Breach]:
    if case.method == "initialize" and message is case.messages[0] and method not in ("ping", "notifications/message"):
        text = f"the server sent {case.code(method)} before its answer to `initialize`, and some hosts then give up."
        yield warning(Section.HANDSHAKE, f"{text} Wait for `notifications/initialized`.")
    if "id" in message and case.stateless and case.session.offered is not None:
        text = f"the server sent the request {case.code(method)}."
        yield Breach(Section.ROUND_TRIPS, f"{text} In {STATELESS} it must ask in an `input_required` result.")
    elif "id" in message:
        yield from undeclared(case, case.declared, method, fields(message.get("params")))
    if (shape := SHAPES.get((method, case.revision))) and isinstance(message.get("params", {}), dict):
        complaint = f"the server's `{method}` does not fit its schema"
        yield from against_shape(case, shape, message | {"jsonrpc": "2.0", "id": 0}, complaint)


def undeclared(case: Case, declared: Message | None, method: object, params: Message) -> Iterator[Breach]:
    if declared is None or not isinstance(method, str) or not (needed := NEEDS.get(method)):
        return
    if needed not in declared or (params.get("mode") == "url" and "url" not in fields(declared[needed])):
        name = f"{needed}.url" if needed in declared else needed
        text = f"the server asks for `{method}`, and this client did not declare `{name}`."
        yield Breach(Section.CAPABILITIES, f"{text} Look at the client's capabilities first, and do without or refuse.")


def _progress(case: Case) -> Iterator[Breach]:
    def sent(method: str) -> list[Message]:
        return [fields(message.get("params")) for message in case.messages if message.get("method") == method]

    token = case.meta.get("progressToken")
    reports = sent("notifications/progress") if case.is_request else []
    if token is None and reports and not (case.session.tasks or case.method.startswith("tasks/")):  # its call's holds
        yield Breach(
            Section.PROGRESS, "the server reports progress, and the request has no `progressToken`. Send none."
        )
    steps = [report.get("progress") for report in reports if report.get("progressToken") == token]
    for before, after in pairwise(step for step in steps if isinstance(step, int | float)):
        if after <= before:
            yield Breach(Section.PROGRESS, f"`progress` went from {before} to {after}. It must rise each time.")
            break
    if case.method == "subscriptions/listen" and case.messages and not case.error:
        if case.messages[0].get("method") != "notifications/subscriptions/acknowledged":
            text = "a subscription must begin with `notifications/subscriptions/acknowledged`. Send that first."
            yield Breach(Section.SUBSCRIPTIONS, text)
        news = (fields(message.get("params")) for message in case.messages if "method" in message)
        if any(f"{META}subscriptionId" not in fields(params.get("_meta")) for params in news):
            text = f"each notification of a subscription needs `{META}subscriptionId` in its `_meta`. Add it."
            yield Breach(Section.SUBSCRIPTIONS, text)


def _result(case: Case) -> Iterator[Breach]:
    result, revision = case.result, case.revision
    kind = result.get("resultType", "complete") if case.stateless else "complete"
    if case.stateless and case.meta.get(VERSION_KEY) != STATELESS:
        return  # a revision whose schema is not known here
    if case.stateless and "resultType" not in result and case.session.offered is None:
        revision = WITH_SESSION  # an older server may answer without noticing which revision was asked for
    if case.task:
        return  # which has rules of its own
    if kind not in ("complete", "input_required"):
        if not extensions(case.declared).keys() - {TASKS, APPS}:
            text = f"`resultType` is {case.code(kind)}, which no extension of this client's defines. Send `complete`."
            yield Breach(Section.RESPONSES, text)
        return
    shape = SERVER_RESULTS.get((case.method, revision))
    finished, *interrupted = get_args(shape) or [shape]
    complaint = f"the result of `{case.method}` does not fit its schema"
    if kind == "input_required":
        yield from _interruption(case, may_ask=bool(interrupted) or shape is None)
        yield from (found for shape in interrupted for found in against_shape(case, shape, result, complaint))
    elif shape:
        yield from against_shape(case, finished, result, complaint)
        yield from _parts(case)
        yield from tools.breaches(case)
    agreed = result.get("protocolVersion")
    is_known = agreed in HANDSHAKE_PROTOCOL_VERSIONS or agreed == case.params.get("protocolVersion") != STATELESS
    if case.method == "initialize" and isinstance(agreed, str) and not is_known:
        text = f"`initialize` agreed to {case.code(agreed)}, which is no revision with a handshake."
        yield Breach(Section.VERSIONS, f"{text} Answer with one that the server speaks, such as `{WITH_SESSION}`.")


def _interruption(case: Case, may_ask: bool) -> Iterator[Breach]:
    if not may_ask:
        yield Breach(Section.ROUND_TRIPS, f"`{case.method}` may not be answered with `input_required`. Finish it.")
    if not {"inputRequests", "requestState"} & set(case.result):
        yield Breach(
            Section.ROUND_TRIPS, "an `input_required` result needs `inputRequests` or `requestState`. Add one."
        )
    for question in map(fields, fields(case.result.get("inputRequests")).values()):
        yield from undeclared(case, case.declared, question.get("method"), fields(question.get("params")))


def _parts(case: Case) -> Iterator[Breach]:
    """What the schema says only in words: which strings are URIs, and which are base64."""
    result = case.result
    parts = [part for key in ("content", "contents", "resources", "tools") for part in entries(result.get(key))]
    parts += [fields(message.get("content")) for message in entries(result.get("messages"))]
    parts += [part["resource"] for part in parts if isinstance(part.get("resource"), dict)]
    for part in [result, *parts]:
        for key in sorted(SNAKE_CASE.keys() & part.keys()):
            if SNAKE_CASE[key] not in part:
                yield warning(Section.SCHEMA, f"hosts ignore `{key}`. On the wire, name it `{SNAKE_CASE[key]}`.")
    for uri in (resource.get("uri") for resource in entries(result.get("resources"))):
        if isinstance(uri, str) and re.search(r"\{\w+\}", uri):
            text = f"{case.code(uri)} is listed as a resource, and looks like a template."
            yield warning(Section.RESOURCES, f"{text} List it in `resources/templates/list`, as a `uriTemplate`.")
    for part in parts:
        if isinstance(uri := part.get("uri"), str) and not re.match(r"[A-Za-z][A-Za-z\d+.-]*:", uri):
            text = f"{case.code(uri)} is not a URI. Begin it with a scheme of letters, digits, `+`, `-` or `.`, as in `notes://`."
            yield Breach(Section.RESOURCES, text)
        key = "data" if part.get("type") in ("image", "audio") else "blob"
        if isinstance(data := part.get(key), str) and not _is_base64(data):
            text = (
                f"`{key}` begins {case.code(data[:30])}, and is not base64. Send the bytes in base64, with no prefix."
            )
            yield Breach(Section.TOOL_RESULTS if key == "data" else Section.RESOURCES, text)


def _is_base64(text: str) -> bool:
    try:
        base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        return False
    return True
