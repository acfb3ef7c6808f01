"""The host's side of its conversation with one app. It needs no browser, so a script can play the app."""

import json
from collections.abc import Callable
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from wirelab.apps.connection import AppError, Connection
from wirelab.apps.log import Log
from wirelab.apps.policy import content_policy
from wirelab.display.markup import visible
from wirelab.wire import Exchange, Message
from wirelab.wire.client import CLIENT, NAMED_BY, rpc
from wirelab.wire.extensions import APPS_VERSION
from wirelab.wire.frames import fields
from wirelab.wire.lines import is_answer
from wirelab.wire.quoting import brief

if TYPE_CHECKING:
    from wirelab.apps.frame import Frame

Rule = Callable[[Message, list[Message]], object]
SCRIPTED = "scripted app"
# Nothing else of an app's goes on: with `_meta` or `inputResponses` it could speak for the host, or for the user.
_FORWARDED = ("name", "arguments", "uri", "cursor")


def _error(code: int, text: str) -> Message:
    return {"error": {"code": code, "message": text}}


class App:
    """One tool call's app. As a cell's output it runs, with its messages under it.

    `result` is the call's, `log` has every message, and `model_context` is what the app last asked to tell the model.
    """

    def __init__(
        self,
        uri: str,
        page: str,
        csp: object,
        call: Exchange,
        tools: list[Message],
        connection: Connection,
        rule: Rule,
        log: Log,
    ) -> None:
        self.uri, self.page, self.policy, self.result, self.log = uri, page, content_policy(csp), call.result, log
        self.model_context: Message = {}
        self._call, self._tools, self._connection, self._rule = call, tools, connection, rule
        self._looks: Message = {}  # the theme and so on, which only a browser knows
        self._frame: Frame | None = None
        self._is_closed = False

    def post(self, message: object) -> list[Message]:
        """Play the app: send the host this message, and return all that it sends back."""
        return self._hear(json.dumps(message), SCRIPTED)

    def close(self) -> None:
        """Tell the app that it is about to go, and take it off the page."""
        if self._frame and not self._is_closed:
            self._frame.close_app(self._tell(rpc("ui/resource-teardown", {}, "teardown")))
        self._is_closed = True

    def __repr__(self) -> str:
        return visible(f"Run this cell in JupyterLab, and the app of {brief(self._call.params['name'])} appears here.")

    def _repr_mimebundle_(self, **options: Any) -> Message:
        from wirelab.apps.frame import Frame  # not before: the widget libraries are slow to import

        if self._is_closed:
            return {"text/plain": "This app has been closed. Open it again."}
        self._frame = self._frame or Frame(self.uri, self.page, self.policy, self.log, self._hear, self._restyle)
        return self._frame.view() | {"text/plain": repr(self)}

    def _tell(self, message: Message, app: str = "app") -> Message:
        self.log.add("host", app, Exchange(b"", json.dumps(message).encode(), complete=True))
        return message

    def _restyle(self, looks: Message, is_ready: bool) -> list[Message]:
        self._looks = looks
        return [self._tell(rpc("ui/notifications/host-context-changed", looks, None))] if is_ready else []

    def _hear(self, text: str, app: str = "app") -> list[Message]:
        exchange = self.log.add(app, "host", Exchange(text.encode(), complete=True))
        message = exchange.request
        if not exchange.method and is_answer(message):
            return []
        if message.get("jsonrpc") != "2.0" or not exchange.method or type(message.get("id", 0)) not in (int, str):
            outcome = _error(-32600, "That is not a JSON-RPC request.")
        elif "id" in message:
            outcome = self._answer(exchange.method, exchange.params, message)
        elif exchange.method == "ui/notifications/initialized":
            news = {"tool-input": {"arguments": self._call.params["arguments"]}, "tool-result": self.result}
            return [self._tell(rpc(f"ui/notifications/{name}", news[name], None), app) for name in news]
        else:
            return []
        reply = {"jsonrpc": "2.0"} | ({"id": message["id"]} if "id" in message else {}) | outcome
        exchange.received = json.dumps(reply).encode()
        return [reply]

    def _answer(self, method: str, params: Message, message: Message) -> Message:
        match method:
            case "ui/initialize":
                return {"result": self._welcome()}
            case "ping":
                return {"result": {}}
            case "ui/request-display-mode":
                return {"result": {"mode": "inline"}}
            case "ui/update-model-context":
                self.model_context = params
                return {"result": {}}
            case _ if method.startswith("ui/"):
                return _error(-32601, f"This host has no {brief(method)}.")
        return self._forward(method, params, message)

    def _welcome(self) -> Message:
        can: Message = {"serverTools": {}, "serverResources": {}, "logging": {}}
        can |= {"updateModelContext": {"text": {}, "structuredContent": {}}, "sandbox": {"csp": self.policy.granted}}
        context = {"displayMode": "inline", "availableDisplayModes": ["inline"], **self._looks}
        return {"protocolVersion": APPS_VERSION, "hostInfo": CLIENT, "hostCapabilities": can, "hostContext": context}

    def _forward(self, method: str, params: Message, message: Message) -> Message:
        if self._is_closed:
            return _error(-32000, "This app has been closed.")
        try:
            is_allowed = self._rule(deepcopy(message), deepcopy(self._tools)) is True
        except Exception as error:
            return _error(-32603, f"The host's rule raised {brief(repr(error))}.")
        subject = params.get(NAMED_BY.get(method, ""))
        if not is_allowed:
            what = f"{brief(method)} of {brief(subject)}" if subject else brief(method)
            return _error(-32000, f"The host refuses this app's {what}.")
        tool = next((tool for tool in self._tools if tool["name"] == subject), None)
        try:
            passed = {key: params[key] for key in _FORWARDED if key in params}
            answer = fields(self._connection.ask(method, passed, self.log, tool).answer)
        except AppError as error:
            return _error(-32603, str(error))
        return {key: answer[key] for key in ("result", "error") if key in answer}
