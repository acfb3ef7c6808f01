"""`explain`: set a reply beside its request, and say what went wrong and what to change."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from uuid import uuid4

import httpx

from wirelab.display.markup import AMBER, GREEN, GREY, RED, Note, visible
from wirelab.rules import refusals
from wirelab.rules.breach import RPC, Breach, Section
from wirelab.rules.case import Case, cases, entries
from wirelab.rules.extensions import app_messages, apps, task_words
from wirelab.rules.methods import unknown_method
from wirelab.rules.rulebook import breaches
from wirelab.wire import Exchange, record
from wirelab.wire.client import rpc
from wirelab.wire.probe import NoReply, probe

LOOKUP_SECONDS, FAULTS_TOLD = 3, 3


class Explanation(Note):
    """`ok` if nothing went wrong. Otherwise `layer` is where the fault lies: "HTTP", "JSON-RPC" or "tool"."""

    def __init__(self, layer: str | None, text: str, colour: str = RED, link: str = "") -> None:
        fine = "Nothing went wrong so far:" if colour == GREY else "Nothing went wrong:"
        super().__init__(f"{layer[0].upper()}{layer[1:]} error:" if layer else fine, visible(text), colour)
        self.ok, self.layer, self.link = layer is None, layer, link
        self.is_in_log = refusals.IN_THE_LOG in text  # the exchange does not show the cause, and the server's log may


def explain(
    response: httpx.Response | Exchange, earlier: Iterable[httpx.Response | Exchange] = (), *, may_ask: bool = False
) -> Explanation:
    """Say what went wrong in an exchange and what to change, or that nothing did.

    With the `earlier` ones it can also tell what this one owed to them, such as a result to its tool's listing.
    When a response says that a tool is unknown, this asks the same server for `tools/list`, to name the nearest.
    For a record it does so only if it `may_ask`.
    """
    if not isinstance(response, httpx.Response | Exchange):
        raise TypeError(f"explain() takes the response that http.post(...) returns, not a {type(response).__name__}.")
    exchange = record(response)
    case = next(case for case in cases([*map(record, earlier), exchange]) if case.exchange is exchange)
    travelled = isinstance(response, httpx.Response) and "network_stream" in response.extensions  # so not a mock's
    with suppress(NoReply, RecursionError):
        if (travelled or may_ask) and case.http and not case.session.tools and refusals.names_no_tool(case):
            _ask_for_tools(case)
    return verdict(case)


def explanations(exchanges: Iterable[Exchange]) -> Iterator[Explanation]:
    """One for each exchange, in the light of those before it. This sends nothing."""
    return map(verdict, cases(exchanges))


def _ask_for_tools(case: Case) -> None:
    """The first page, asked for as the request itself was."""
    headers = case.headers.copy()
    for header in ("content-length", "transfer-encoding", "mcp-name", "mcp-method"):
        headers.pop(header, None)
    if case.stateless:
        headers["Mcp-Method"] = "tools/list"
    listing = rpc("tools/list", {"_meta": case.meta} if case.stateless else None, f"explain-{uuid4()}")
    tools = record(probe("POST", case.url, LOOKUP_SECONDS, headers=headers, json=listing)).result.get("tools")
    case.session.tools = {tool["name"]: tool for tool in entries(tools) if isinstance(tool.get("name"), str)}


def verdict(case: Case) -> Explanation:
    client, server = breaches(case, "client"), breaches(case, "server")
    try:
        if wrong := _what_went_wrong(case, client, [breach for breach in server if breach.is_fault]):
            return Explanation(wrong.layer, wrong.text, link=wrong.section.link(case.stateless))
        if pending := _still_open(case):
            return Explanation(None, pending, GREY)
        outcome = _outcome(case)
    except RecursionError:
        return Explanation(RPC, "the JSON is nested too deeply to tell what happened.", link=Section.MESSAGES.link())
    if client:
        lead = "But" if client[0].section in (Section.TASKS, Section.APPS) else "A stricter server may refuse it:"
        return Explanation(None, f"{outcome} {lead} {client[0].text}", AMBER)
    if server:
        return Explanation(None, f"{outcome} But {server[0].text}", AMBER)
    return Explanation(None, outcome, GREEN)


def _what_went_wrong(case: Case, client: list[Breach], server: list[Breach]) -> Breach | None:
    if _declines_an_option(case):
        return None
    if told := [*filter(None, [_refusal(case, client)]), *server][:FAULTS_TOLD]:
        return told[0]._replace(text=" Also, ".join(breach.text for breach in told))
    if case.answer or case.is_with_an_app or case.verb != "POST" or not case.exchange.sent:
        return None
    if not case.is_request and case.method and not case.method.startswith("notifications/"):
        text = "that message has no `id`, so it is a notification, and those get no answer. Give it an `id`."
        misspelt = unknown_method(case) if re.match("notif|initialized", case.method) else None
        return Breach(Section.REQUESTS, misspelt or text)
    if unread := next((breach for breach in client if -32700 in breach.signs), None):
        return unread if case.is_over and not case.method.startswith("notifications/") else None
    if case.is_request and case.exchange.complete and case.status != 202 and not _may_resume(case):
        text = "the stream ended with no answer. The request may have been cancelled, or the server may have failed."
        return Breach(Section.POST, f"{text} Look in its log.")
    return None


def _refusal(case: Case, client: list[Breach]) -> Breach | None:
    if case.is_with_an_app:
        return app_messages.refusal(case, client)
    if case.status >= 300 or (case.error_code is not None and "result" not in case.answer):
        return refusals.cause(case, client)
    if (call := case.delivered or case).result.get("isError") is True:
        # Some SDKs use a tool error to refuse a call that should, or should not, have asked for a task.
        about_tasks = (breach for breach in client if breach.section is Section.TASKS and breach.signs)
        return next(about_tasks, None) or refusals.tool_error(call)
    return task_words.failure(case)


def _declines_an_option(case: Case) -> bool:
    """A server need have no stream of its own, and need not let a client end a session."""
    return case.status == 405 and case.verb in ("GET", "DELETE") and not case.exchange.sent


def _may_resume(case: Case) -> bool:
    return not case.stateless and bool(re.search(rb"(?m)^id: ?\S", case.exchange.received))


def _still_open(case: Case) -> str | None:
    if case.answer or case.exchange.complete or case.status in (202, 204, 405) or case.verb == "DELETE":
        return None
    if case.exchange.is_stream:
        return "the server opened a stream, and no answer has come on it so far."
    return f"the status is {case.status}, and the body has not been read." if case.status else "no answer has come."


def _outcome(case: Case) -> str:
    if case.is_with_an_app:
        return app_messages.outcome(case)
    if text := task_words.outcome(case) or apps.outcome(case):
        return text
    if _declines_an_option(case):
        what = "has no stream of its own" if case.verb == "GET" else "ends its sessions itself"
        return f"the server {what} (405), which is allowed. Every message goes in a POST."
    if case.result.get("resultType") == "input_required":
        return "the server needs input first. Repeat the call with a new `id`, `inputResponses` and any `requestState`."
    agreed = case.result.get("protocolVersion")
    if case.method == "initialize" and agreed and agreed != case.params.get("protocolVersion"):
        return f"the server does not open sessions in the revision asked for, and offers {case.code(agreed)} instead."
    if case.method.startswith("notifications/") and not case.stateless and (text := unknown_method(case)):
        return f"the server accepted the notification, but may ignore it: {text}"
    if "result" in case.answer and not isinstance(case.sent, list):
        return f"the server answered {case.code(case.method) if case.method else 'the request'} with a result."
    if isinstance(case.sent, list) and case.may_batch:
        return "the server took a batch, which is allowed in 2025-03-26 alone."
    if case.is_request and case.is_old_transport:
        return "the server accepted the request. That is allowed in HTTP+SSE, where answers come on the GET stream."
    if case.is_request and _may_resume(case):
        return "the server closed the stream early, which is allowed. Resume it with a GET that has `Last-Event-ID`."
    if case.verb == "DELETE":
        return "the session is closed."
    if not case.http and not case.exchange.sent:
        return "the server sent a message of its own."
    if case.verb == "POST" and case.status in (0, 202, 204):
        what = "notification" if case.method else "message"
        return f"the server accepted the {what}, and owes no answer." if case.http else f"a {what} gets no answer."
    if case.exchange.is_stream:
        return "the server opened a stream, and has closed it."
    return f"the status is {case.status}. That is all there is to judge."
