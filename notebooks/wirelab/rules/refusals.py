"""Why a server said no. A refusal breaks no rule, so its cause is read from the request and the reply together."""

import re
from collections.abc import Iterable

from mcp_types.version import KNOWN_PROTOCOL_VERSIONS

from wirelab.rules.breach import HTTP, RPC, TOOL, Breach, Section
from wirelab.rules.case import Case, entries
from wirelab.rules.extensions import task_words
from wirelab.rules.methods import nearest, unknown_method
from wirelab.rules.own_words import mentions, said, saying
from wirelab.wire.client import STATELESS, WITH_SESSION
from wirelab.wire.frames import fields

IN_THE_LOG = "The cause is in the server's log."
STATUSES = {
    413: "the body is larger than this server accepts. Send less in one request.",
    429: "this client has sent too many requests. Wait, then try again.",
    502: "a proxy answered, and could not reach the server. If that is on this machine, use `trust_env=False`.",
    503: "the server cannot take this now: it may be starting, or full. Close idle sessions, and try again later.",
    504: "a proxy gave up waiting for the server. Look in the server's log.",
}
UNKNOWN_TOOL = re.compile(r"(MCP error \S+ )?(unknown tool|no such tool|tool (\S+ )?not found)", re.IGNORECASE)
JUST_NOW = 60  # seconds, in which no server lets a session expire


def challenge(header: str) -> dict[str, str]:
    """The parameters of a WWW-Authenticate header."""
    return {name: quoted or bare for name, quoted, bare in re.findall(r'(\w{1,30})=(?:"([^"]*)"|([^\s,]*))', header)}


def cause(case: Case, broken: list[Breach]) -> Breach:
    """What the status alone shows; or a rule that the request broke, if it would draw this refusal; or what is said."""
    if case.http and (found := _at_the_door(case)):
        return found
    code, data = case.error_code, fields(case.error.get("data"))
    if code == -32022:
        supported = case.code(data.get("supported", []))
        text = f"the server does not speak the revision asked for. Choose from its list: {supported}."
        return Breach(Section.VERSIONS, text, HTTP if case.http else RPC)
    if code == -32021:
        needed = case.code(data.get("requiredCapabilities", {}))
        where = "`clientCapabilities`, in `_meta`" if case.stateless else "the `capabilities` of `initialize`"
        text = f"this needs a capability that the client did not declare. Add {needed} to {where}."
        return Breach(Section.CAPABILITIES, text)
    if case.status == 400 and case.version not in (None, *KNOWN_PROTOCOL_VERSIONS):
        text = f"`MCP-Protocol-Version` is {case.code(case.version)}. Send `{WITH_SESSION}` or `{STATELESS}`."
        return Breach(Section.VERSION_HEADER, text, HTTP)
    if found := next((breach for breach in broken if {case.status, code} & set(breach.signs)), None):
        return found
    if not case.is_over and not case.answer:
        text = f"the server refused ({case.status}), and its reply has not been read. Call `response.read()` first."
        return Breach(Section.ENDPOINT, text, HTTP)
    if case.status == 400 and (found := _wrong_conversation(case)):
        return found
    if code == -32020:
        text = f"a header that must repeat part of the body is missing, or differs.{saying(case)}"
        return Breach(Section.HEADERS, text, HTTP)
    if case.method == "notifications/initialized" and not case.is_request and not broken and case.status < 500:
        text = "the server refused a sound notification. One has no `id`, and gets 202 with no body."
        return Breach(Section.POST, text + saying(case), HTTP if case.status >= 300 else RPC)
    if about_a_task := task_words.refusal(case):
        return Breach(Section.TASKS, about_a_task)
    if code is not None and (case.status < 300 or code in (-32601, -32602, -32603, -32042)):
        return _rpc_error(case)
    if case.status >= 500:
        return Breach(Section.ENDPOINT, f"the server failed ({case.status}). {IN_THE_LOG}{saying(case)}", HTTP)
    text = f"the server refused ({case.status}), and the exchange does not tell why.{saying(case)}"
    if case.status == 403 and "authorization" not in case.headers:
        text += " If it wants a token, it must answer 401, or no host will offer to sign in."
    return Breach(Section.ENDPOINT, text, HTTP)


def _at_the_door(case: Case) -> Breach | None:
    """A status that has one meaning, whatever the message was."""
    status, path, section = case.status, case.url.path, Section.ENDPOINT
    asked = challenge(case.reply_headers.get("www-authenticate", ""))
    if 300 <= status < 400:
        text = _redirect(case)
    elif status == 401:
        section, text = Section.TOKENS, _unauthorized(case, asked)
    elif status == 403 and asked.get("error") == "insufficient_scope":
        scope = f"the scope {case.code(asked['scope'])}" if "scope" in asked else "a wider scope"
        section, text = Section.TOKENS, f"the token is valid, but does not allow this (403). Get one with {scope}."
    elif status == 421 or (status in (400, 403) and mentions(case, r"\bhost( header|:|$)|(invalid|allowed) host")):
        section = Section.ORIGIN
        text = (
            f"the server does not answer to {case.code('Host: ' + case.headers.get('host', ''))} ({status}). "
            "That is its guard against DNS rebinding: leave it on, and send the host and port that it listens on, "
            "or add this one to those that it allows."
        )
    elif status == 403 and "origin" in case.headers:
        section = Section.ORIGIN
        text = (
            f"the server does not trust {case.code('Origin: ' + case.headers['origin'])} (403). "
            "That is its guard against DNS rebinding: leave it on, and send no `Origin`, or one that it allows."
        )
    elif status in STATUSES:
        text = f"the status is {status}: {STATUSES[status]}"
    elif case.verb != "POST" and (status == 405 or case.exchange.sent):
        text = f"the server takes no {case.code(case.verb)} like this ({status}). Every message goes in a POST."
    elif not case.is_over and not case.answer:
        return None  # the rest turn on what the body says
    elif status in (404, 405, 501) and case.error_code is None and (not case.session_id or _is_wrong_path(case)):
        advice = "Check the port, and the server's own path." if path == "/mcp" else "The path is usually `/mcp`."
        if path.endswith("/sse"):
            advice = "That path suggests the old HTTP+SSE transport, which `wirelab doctor` can confirm."
        text = f"there is no MCP endpoint at {case.code(path)} ({status}). {advice}"
    elif case.session_id is not None and _is_lost_session(case):
        section, text = Section.SESSIONS, _lost_session(case)
    else:
        return None
    return Breach(section, text, HTTP)


def _redirect(case: Case) -> str:
    path, target = case.url.path, case.reply_headers.get("location", "").partition("?")[0]
    if path.endswith("/") and target.endswith(path.rstrip("/")):
        return f"the address has a trailing slash, so the server only redirected ({case.status}). Leave the slash off."
    text = f"the server only redirected ({case.status}), to {case.code(target)}."
    if case.url.scheme == "https" and target.startswith("http:"):
        return f"{text} That is not encrypted: have the server trust its proxy's `X-Forwarded-Proto`."
    return f"{text} If you trust that address, use it."


def _is_wrong_path(case: Case) -> bool:
    if case.session.revision:
        return False  # the session was opened at this very path
    return case.status != 404 or case.is_page or (case.url.path != "/mcp" and not mentions(case, "session"))


def _is_lost_session(case: Case) -> bool:
    if case.status == 404:
        return case.error_code != -32601
    return case.status == 400 and mentions(case, "(valid|unknown) session|session not found")  # 400, for 404


def _lost_session(case: Case) -> str:
    began, now = case.session.began, case.exchange.started
    if began and now and now - began < JUST_NOW and not case.session.deleted:
        return (
            f"the server does not know the session id that it has just issued ({case.status}). Unless it restarted, it "
            "keeps no sessions, or runs as several processes: send each session to one of them, or issue no id."
        )
    return (
        f"the server does not know that session id ({case.status}). Each server issues its own, and forgets it after "
        "a restart, a `DELETE` or a long break: open a new session, by sending `initialize` without the old id."
    )


def _unauthorized(case: Case, asked: dict[str, str]) -> str:
    if "authorization" not in case.headers:
        where = asked.get("resource_metadata")
        start = f"; {case.code(where)} says who issues them" if where else ""
        return f"the server wants an access token (401). Send one in the `Authorization` header, after `Bearer`{start}."
    if not case.headers["authorization"].lower().startswith("bearer "):
        return "the `Authorization` header must be the word `Bearer`, a space and the token (401)."
    return "the server refused the token (401). It may be expired, altered, or meant for another server: get a new one."


def _wrong_conversation(case: Case) -> Breach | None:
    section = Section.SESSIONS
    if case.stateless:
        if case.error_code in (-32020, -32602) or not mentions(case, "session|initiali|version"):
            return None
        section = Section.VERSIONS
        text = f"this is a sound {STATELESS} request, so the server seems to be older. Begin with `initialize`."
    elif case.method == "initialize":
        if case.session_id is not None:
            text = "`initialize` opens a new session, so it goes without an `Mcp-Session-Id` header."
        elif mentions(case, "version"):
            return _refused_revision(case)
        elif mentions(case, "already"):
            text = f"the server takes one client only. Give each session a transport of its own.{saying(case)}"
        elif mentions(case, "session"):
            text = f"the server wants a session id before it has issued one. Let `initialize` in.{saying(case)}"
        else:
            return None
    elif mentions(case, "version"):
        section = Section.VERSION_HEADER
        text = f"the server wants another `MCP-Protocol-Version`: send the one that it agreed to.{saying(case)}"
        if case.version == case.session.revision is not None:
            text = f"the server refuses {case.code(case.version)}, which it agreed to. Agree only to what it speaks."
    elif case.session_id or not mentions(case, "session|initiali|^$"):
        return None
    elif case.session.revision and not case.server.issues_ids:
        text = "the server wants a session, and its reply to `initialize` had no `Mcp-Session-Id`."
        text += f" Send that header, and see that no proxy drops it.{saying(case)}"
    else:
        trap = " (the id on this refusal leads nowhere)" if "mcp-session-id" in case.reply_headers else ""
        text = (
            "the request has no `Mcp-Session-Id` header (400). "
            f"`initialize` comes first: send the session id from its reply with every later request{trap}."
        )
    return Breach(section, text, HTTP)


def _refused_revision(case: Case) -> Breach:
    asked = case.code(case.params.get("protocolVersion"))
    text = f"the server refused the revision {asked}. It must answer with one that it speaks, for the client to weigh."
    return Breach(Section.VERSIONS, text + saying(case), HTTP if case.status >= 300 else RPC)


def _rpc_error(case: Case) -> Breach:
    code, method, section = case.error_code, case.code(case.method), Section.RESPONSES
    absent = code == -32002 or mentions(case, "unknown (resource|prompt)|not found")
    if code == -32042:
        urls = [case.code(asked.get("url")) for asked in entries(fields(case.error.get("data")).get("elicitations"))]
        section = Section.ELICITATION
        text = f"the user must visit a URL first (-32042). Show them {' and '.join(urls[:3]) or 'it'}, then call again."
    elif code in (-32600, -32601, -32602) and unknown_method(case):
        text = unknown_method(case) or ""
    elif names_no_tool(case):
        section, text = Section.TOOL_ERRORS, _unknown_tool(case)
    elif code == -32601:
        section = Section.CAPABILITIES
        text = f"{method} is a real method, but this server does not offer it. Its `capabilities` say what it does."
        if case.method in ("initialize", "server/discover"):
            text = f"the server has no {method} (-32601). Begin in the other revision, if it is an MCP server at all."
    elif "requestState" in case.params and mentions(case, "request.?state"):
        section = Section.ROUND_TRIPS
        text = (
            "the server refused the `requestState`: it has expired, was altered, or belongs to another call or server. "
            "Call again without it, then send the new one back untouched, with the same arguments."
        )
    elif absent and case.method == "resources/read":
        uri = case.code(case.params.get("uri"))
        text = f"the server has no resource {uri}. See `resources/list` and `resources/templates/list`."
    elif absent and case.method == "prompts/get":
        text = f"the server has no prompt {case.code(case.params.get('name'))}. See `prompts/list`."
    elif case.method == "initialize" and mentions(case, "version"):
        return _refused_revision(case)
    elif "cursor" in case.params and code == -32602:
        section = Section.PAGES
        text = "the server refused the `cursor`. Send back a `nextCursor` untouched, or start again with none."
    elif code in (-32600, -32602) and case.is_request and "params" not in case.request:
        text = f"the server refused {method} ({code}), which may be sent with no `params`, as here.{saying(case)}"
    elif code == -32602:
        text = f"{method} is well formed, but the server refused a value in `params` (-32602).{saying(case)}"
    elif code == -32603:
        text = f"the server failed while handling {method} (-32603). {IN_THE_LOG}{saying(case)}"
    else:
        text = f"the server answered with error {code}, and the exchange does not tell why.{saying(case)}"
    return Breach(section, text)


def tool_error(case: Case) -> Breach:
    words = said(case)
    if names_no_tool(case):
        text = f"{_unknown_tool(case)} (The specification lists this as a JSON-RPC error; this server uses `isError`.)"
    elif re.fullmatch(r"(Error (executing|calling) tool \S+)?", words):
        text = f'the tool failed, and says only "{words}". {IN_THE_LOG}'
    elif "arguments" not in case.params and set(case.params) - {"name", "_meta"}:
        text = f'the tool got no arguments: they go inside `params.arguments`. It says: "{words}"'
    else:
        text = f'the call arrived, and the tool refused it with a message for the model to act on: "{words}"'
    return Breach(Section.TOOL_ERRORS, text, TOOL)


def names_no_tool(case: Case) -> bool:
    failed = case.error or case.result.get("isError") is True
    is_call = case.method == "tools/call" and isinstance(case.params.get("name"), str)
    return bool(is_call and failed and UNKNOWN_TOOL.match(said(case)))


def _unknown_tool(case: Case) -> str:
    return no_such_tool(case, case.params["name"], case.session.tools)


def no_such_tool(case: Case, name: str, known: Iterable[str]) -> str:
    names = [other for other in known if other != name]
    if match := nearest(name, names):
        advice = f"The nearest is {case.code(match)}."
    elif 0 < len(names) <= 8:
        advice = f"It has {', '.join(map(case.code, names))}."
    else:
        advice = "`tools/list` gives the names."
    return f"the server has no tool {case.code(name)}. {advice}"
