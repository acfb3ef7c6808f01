"""What the transports ask of a reply: its status and headers, and how its messages are set apart."""

import re
from collections.abc import Iterator

from wirelab.rules.breach import HTTP, Breach, Section, warning
from wirelab.rules.case import ENDPOINT_EVENT, Case, entries
from wirelab.rules.syntax import is_meant_as_message, misencoded, not_an_object, unfit_id
from wirelab.wire import parse_json
from wirelab.wire.frames import event_data, fields, objects
from wirelab.wire.lines import is_answer

JSON, STREAM = "application/json", "text/event-stream"
STATUS_OF_CODE = {-32601: 404, -32020: 400, -32021: 400, -32022: 400}  # in 2026-07-28
OLD_TRANSPORT = Breach(
    Section.OLD_TRANSPORT,
    "this address speaks only the old HTTP+SSE transport: its stream begins with an `endpoint` event. Serve "
    "Streamable HTTP, usually at `/mcp`. Until then, a host must be told that the type is `sse`, if it still can.",
    HTTP,
)


def breaches(case: Case) -> Iterator[Breach]:
    if not case.http:
        yield from _lines(case)
    elif case.status >= 300:
        yield from _refusal(case)
    elif case.status and not case.is_old_transport:
        yield from _session_headers(case)
        yield from _acceptance(case)


def _refusal(case: Case) -> Iterator[Breach]:
    if case.status == 401 and "www-authenticate" not in case.reply_headers:
        renamed = next((name for name in case.reply_headers if name.endswith("-www-authenticate")), None)
        advice = 'Send `WWW-Authenticate: Bearer resource_metadata="..."`.'
        advice = f"A gateway has renamed it {case.code(renamed)}: have it keep the name." if renamed else advice
        text = f"the 401 has no `WWW-Authenticate` header, so no host can find where to sign in. {advice}"
        yield Breach(Section.SIGN_IN, text, HTTP)
    elif any("jsonrpc" in message for message in case.messages) and not case.answer:
        text = f"the body of the {case.status} is a JSON-RPC message with no `error`, which hosts cannot read."
        yield warning(Section.RESPONSES, f"{text} Give it one, or send no body.")
    elif case.session.deleted and case.status in (400, 500) and case.is_request:
        text = f"a session that has ended gets {case.status}. Answer 404, which tells a host to open a new one."
        yield warning(Section.SESSIONS, text, HTTP)
    elif case.verb == "GET" and case.status in (404, 500, 501) and not case.session.deleted and case.session.revision:
        text = f"a GET for the server's own stream gets {case.status}, which some hosts take for a lost connection."
        yield warning(Section.GET, f"{text} A server with no such stream answers 405.", HTTP)


def _session_headers(case: Case) -> Iterator[Breach]:
    headers = case.reply_headers
    if case.method != "initialize" or (issued := headers.get("mcp-session-id")) is None:
        return
    if not re.fullmatch("[!-~]+", issued):
        text = f"the session id is {case.code(issued)}, and may hold only visible ASCII, with no spaces. Use a UUID."
        yield Breach(Section.SESSIONS, text, HTTP)
    exposed = headers.get_list("access-control-expose-headers", split_commas=True)
    if "access-control-allow-origin" in headers and not {"mcp-session-id", "*"} & set(map(str.lower, exposed)):
        text = "the server allows CORS, but a web page cannot read the session id, so its next request is refused."
        yield warning(Section.SESSIONS, f"{text} Add `Mcp-Session-Id` to `Access-Control-Expose-Headers`.", HTTP)


def _acceptance(case: Case) -> Iterator[Breach]:
    status, received = case.status, case.exchange.received
    if case.verb == "GET" and not case.exchange.is_stream:
        text = (
            f"a GET for the server's own stream gets {status} with {_label(case)}, which some hosts report as an error."
        )
        yield warning(Section.GET, f"{text} Open a `{STREAM}`, or answer 405.", HTTP)
    elif case.verb == "GET":
        yield from _events(case)
    elif case.verb != "POST":
        return
    elif case.is_page:
        text = "the reply is a web page, so this is not an MCP endpoint. Check the port and the path."
        yield Breach(Section.ENDPOINT, text, HTTP)
    elif case.is_request and status in (202, 204):
        if not unfit_id(case, case.request) and not case.method.startswith("notifications/"):
            text = (
                f"the server accepted a request ({status}), but it owes an answer. Send that in this reply, with 200."
            )
            yield Breach(Section.POST, text)
    elif case.is_request:
        yield from _body(case)
    elif (case.method or is_answer(case.request)) and (status != 202 or received.strip()):
        what = "notification" if case.method else "response"
        body = f"the body {case.code(received)}" if received.strip() else "no body"
        owed = "never an answer, even a `result`" if "result" in case.answer else "nothing else"
        text = f"the server answered a {what} with {status} and {body}. A {what} gets 202 and no body, and {owed}."
        yield Breach(Section.POST, text, HTTP)
    elif case.exchange.sent and not isinstance(case.sent, dict | list) and case.is_over and not case.error:
        text = f"the server answered {status} to a body that is no JSON message, so a client takes it for delivered."
        yield warning(Section.POST, f"{text} Answer 400, with error -32700.", HTTP)


def _label(case: Case) -> str:
    label = case.reply_headers.get("content-type")
    return case.code(f"Content-Type: {label}") if label else "no `Content-Type`"


def _body(case: Case) -> Iterator[Breach]:
    received = case.exchange.received
    media_type = case.reply_headers.get("content-type", "").partition(";")[0].strip().lower()
    packing = case.reply_headers.get("content-encoding", "identity")
    if packing != "identity" and not case.messages:
        if case.headers.get("accept-encoding") == "identity":
            text = f"the reply is packed with {case.code(packing)}, though the request asked for none. Send it plain."
            yield Breach(Section.POST, text, HTTP)
        return
    if media_type not in (JSON, STREAM):
        yield Breach(Section.POST, f"the answer has {_label(case)}. It must be `{JSON}` or `{STREAM}`.", HTTP)
    if case.stateless and case.session.offered is not None and (owed := STATUS_OF_CODE.get(case.error_code or 0)):
        text = f"error {case.error_code} came with status {case.status}. In this revision send it with {owed}."
        yield Breach(Section.VERSION_HEADER, text, HTTP)
    if media_type == STREAM:
        yield from _events(case)
    elif re.match(rb"\s*(event|data|id):", received):
        if media_type == JSON:
            yield Breach(Section.POST, f"the body is an event stream, with {_label(case)}. Label it `{STREAM}`.", HTTP)
    elif case.exchange.complete:
        if not received.strip():
            yield Breach(Section.POST, f"the reply to a request is empty ({case.status}). Send the answer in it.")
        elif problem := _unreadable(case, received, case.values[0]):
            text = f"the reply {problem} It begins {case.code(received)}."
            is_cut = received.startswith(b"{") and received.count(b"{") > received.count(b"}")
            if is_cut and "content-length" in case.reply_headers:
                text += " It ends early: see that `Content-Length` counts bytes, not characters."
            yield Breach(Section.MESSAGES, text)
    elif case.is_over and case.answer:
        text = "the answer came, and its HTTP reply never ended. Send a true `Content-Length`, counted in bytes."
        yield Breach(Section.POST, text, HTTP)


def _unreadable(case: Case, body: bytes, value: object) -> str | None:
    is_readable = isinstance(value, dict) or (entries(value) and isinstance(case.sent, list))
    return misencoded(body) or (None if is_readable else not_an_object(body))


def _events(case: Case) -> Iterator[Breach]:
    received = case.exchange.received
    if ENDPOINT_EVENT.search(received) and not case.messages:
        yield from [OLD_TRANSPORT] if case.verb == "POST" else []
        return
    if case.is_over and isinstance(parse_json(received), dict):
        text = f"the body is plain JSON, with {_label(case)}. Label it `{JSON}`, or put `data: ` before it."
        yield Breach(Section.POST, text, HTTP)
        return
    *events, unended = re.sub(rb"\r\n?", b"\n", received.removeprefix(b"\xef\xbb\xbf")).split(b"\n\n")
    for event in events:
        data = b"\n".join(re.findall(rb"(?m)^data: ?(.*)", event))
        name = b"".join(re.findall(rb"(?m)^event: ?(.*)", event)[-1:]) or b"message"
        value = parse_json(data)
        if not data and (bare := re.search(rb'(?m)^\{.*"jsonrpc".*', event)):
            yield Breach(
                Section.POST, f"the line {case.code(bare[0])} is no field of an event. Put `data: ` before it.", HTTP
            )
        elif name != b"message":
            if "jsonrpc" in fields(value):
                text = f"a message came in an event named {case.code(name)}, which hosts skip. Name it `message`."
                yield Breach(Section.POST, text, HTTP)
        elif data.strip() and (problem := _unreadable(case, data, value)):
            spread = " Each line of an event needs its own `data: `." if re.search(rb'(?m)^\s*["}]', event) else ""
            if b"{" not in data:
                problem = "is no message. Leave it out, or send it as a comment: a line that starts with `:`."
            yield Breach(Section.POST, f"the event with the data {case.code(data)} {problem}{spread}")
    if case.is_over and not case.answer and any(map(is_answer, objects(event_data([unended, b"\n\n"])))):
        text = (
            "the answer came, but its event was never ended, so no client sees it. Put a blank line after each event."
        )
        yield Breach(Section.POST, text, HTTP)
    elif case.is_over and not case.answer and re.search(rb"\}(\\r)?\\n(\\r)?\\n\s*$", unended):
        text = r"the event ends in the characters `\n\n`, so it was never ended. Write real line breaks."
        yield Breach(Section.POST, text, HTTP)


def _lines(case: Case) -> Iterator[Breach]:
    for line, value in zip(case.bodies, case.values, strict=True):
        is_message = is_meant_as_message(value)
        if is_message or re.search(rb"""["']jsonrpc["']""", line.replace(b"\0", b"")):
            if problem := misencoded(line):
                yield Breach(Section.MESSAGES, f"a message {problem}")
            elif not is_message and not (entries(value) and case.may_batch):
                yield Breach(Section.STDIO, _spoilt_line(case, line))
        else:
            yield Breach(Section.STDIO, _stray_line(case, line))


def _stray_line(case: Case, line: bytes) -> str:
    if re.match(rb"(?i)content-length: *\d+\s*$", line):
        return "the server writes `Content-Length` headers, as a language server does. Send one message a line."
    if line.strip() == b"{":
        return "the server wrote JSON to stdout over several lines. A message must fit on one: do not indent it."
    return f"the server wrote {case.code(line)} to stdout, which is for messages alone. Send it to stderr."


def _spoilt_line(case: Case, line: bytes) -> str:
    if re.match(rb'\s+"jsonrpc"', line):
        return _stray_line(case, b"{")
    if (stray := line.partition(b'{"')[0]).strip() and not line.lstrip().startswith((b"[{", b'"', b"{")):
        return f"{_stray_line(case, stray)} It shares its line with a message, which no client can then read."
    return f"the line {case.code(line)} {not_an_object(line)}"
