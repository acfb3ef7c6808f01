"""What passes between an app and its host. In that record the app is the client, and the host is the server."""

from collections.abc import Iterator
from typing import Any

from wirelab.rules.breach import RPC, TOOL, Breach, Section
from wirelab.rules.case import Case
from wirelab.rules.extensions.shapes import APP_PARAMS, HOST_PARAMS, HOST_RESULTS
from wirelab.rules.methods import nearest
from wirelab.rules.own_words import saying
from wirelab.rules.schemas import against_shape
from wirelab.rules.syntax import envelope
from wirelab.wire import Message
from wirelab.wire.extensions import APPS_VERSION

# The sandbox's own, and those that the official SDK has added since the specification.
UNJUDGED = (
    "ui/notifications/sandbox-proxy-ready",
    "ui/notifications/request-teardown",
    "ui/download-file",
    "ui/set-view-state",
)
MEANINGS = {
    "ui/initialize": "the host has greeted the app. The app sends `ui/notifications/initialized` next.",
    "ui/notifications/initialized": "the app is ready, so the host may now send it the tool's input and result.",
    "ui/notifications/size-changed": "the app has told the host its size, and is owed no answer.",
    "ui/notifications/tool-input": "the host has given the app the arguments of the call.",
    "ui/notifications/tool-input-partial": "the host has given the app the arguments so far, which may still change.",
    "ui/notifications/tool-result": "the host has given the app the result of the call, for it to show.",
    "ui/notifications/tool-cancelled": "the host has told the app that the call was cancelled.",
    "ui/notifications/host-context-changed": "the host has told the app of a change around it, such as the theme.",
    "ui/resource-teardown": "the host is about to remove the app, and should wait for its answer.",
    "ui/update-model-context": "the host has taken this for the model's later turns, in place of the app's last.",
    "ui/request-display-mode": "the host has answered with the mode now in force, which need not be the one asked for.",
    "tools/call": "the host has answered the app's call with the tool's result.",
}


def _against(case: Case, shape: Any, value: object, subject: str) -> Iterator[Breach]:
    for found in against_shape(case, shape, value, f"{subject} does not fit its schema") if shape else ():
        yield found._replace(section=Section.APPS, signs=(-32600, -32602, -32603))


def app_breaches(case: Case) -> Iterator[Breach]:
    if case.request:
        yield from envelope(case, case.request)
    yield from _against(case, APP_PARAMS.get(case.method), case.params, f"the `params` of the app's `{case.method}`")
    if case.method in APP_PARAMS and "notifications/" not in case.method and not case.is_request:
        yield Breach(Section.APPS, f"`{case.method}` is a request, and with no `id` it gets no answer. Give it one.")
    if case.method == "initialize":
        text = "an app begins with `ui/initialize`, which has `appInfo` and `appCapabilities`. Send that instead."
        yield Breach(Section.APPS, text, signs=(-32600, -32601, -32602, -32000))
    elif case.method.startswith("ui/") and case.method not in (*APP_PARAMS, *UNJUDGED):
        match = nearest(case.method, APP_PARAMS)
        advice = f"The nearest is `{match}`." if match else "To run a tool, send `tools/call`."
        text = f"an app has no {case.code(case.method)} to send, as of {APPS_VERSION}. {advice}"
        yield Breach(Section.APPS, text, signs=(-32601,), is_fault=case.error_code == -32601)


def host_breaches(case: Case) -> Iterator[Breach]:
    heard = set(case.server.app_heard)
    for message in case.messages:
        yield from envelope(case, message)
        if isinstance(method := message.get("method"), str):
            yield from _own_message(case, method, message, heard)
            heard.add(method)
    if isinstance(case.answer.get("result"), dict):
        yield from _against(case, HOST_RESULTS.get(case.method), case.result, f"the host's answer to `{case.method}`")


def _own_message(case: Case, method: str, message: Message, heard: set[str]) -> Iterator[Breach]:
    yield from _against(case, HOST_PARAMS.get(method), message.get("params", {}), f"the host's `{method}`")
    if "ui/initialize" not in {case.method, *heard} or method.startswith("ui/notifications/sandbox-"):
        return
    if "ui/notifications/initialized" not in {case.method, *heard}:
        text = f"the host sent {case.code(method)} before the app's `ui/notifications/initialized`, so it may be lost."
        yield Breach(Section.APPS, f"{text} Wait for that.")
    elif method == "ui/notifications/tool-result" and "ui/notifications/tool-input" not in heard:
        yield Breach(
            Section.APPS, "the host sent the tool's result before `ui/notifications/tool-input`. Send that first."
        )


def refusal(case: Case, broken: list[Breach]) -> Breach | None:
    method = case.code(case.method)
    if case.result.get("isError") is True:
        layer = TOOL if case.method == "tools/call" else RPC
        return Breach(Section.APPS, f"the host answered the app's {method} with `isError`.{saying(case)}", layer)
    if fault := next((breach for breach in broken if case.error_code in breach.signs or not case.is_request), None):
        return fault if fault.is_fault else None
    if not case.error:
        return None
    return Breach(Section.APPS, f"the host refused the app's {method}, or passed on a refusal.{saying(case)}")


def outcome(case: Case) -> str:
    method = case.method or next((str(message.get("method")) for message in case.messages), "")
    if method in MEANINGS:
        return MEANINGS[method]
    if case.is_request:
        return f"the host answered the app's {case.code(method)} with a result."
    if not case.exchange.sent:
        return "the host sent the app a message of its own."
    return "the app sent the host a notification, which gets no answer." if method else "the app answered the host."
