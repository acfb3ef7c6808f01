"""The widget that carries an app's messages between the browser and the kernel. Its other half is frame.js."""

import base64
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget

from wirelab.apps.log import SHOWN_ROWS, Log
from wirelab.apps.policy import Policy
from wirelab.display.markup import visible
from wirelab.display.widgets import OURS, VIEW
from wirelab.wire import Message
from wirelab.wire.client import rpc
from wirelab.wire.quoting import brief

_HERE = Path(__file__).parent
# A data: URL has an origin of its own. Another port would not do: a host's ports all share its cookies.
SANDBOX = "data:text/html;base64," + base64.b64encode((_HERE / "sandbox.html").read_bytes()).decode()


class _Widget(anywidget.AnyWidget):
    _esm = (_HERE / "frame.js").read_text(encoding="utf-8")


def caption(uri: str, policy: Policy) -> str:
    """Where the server's page begins, and all that it may reach."""
    origins = dict.fromkeys(origin for origins in policy.granted.values() for origin in origins)
    text = f"{brief(uri)}, in a sandbox. It may load from {', '.join(origins) or 'no address'}."
    ignored = f" Ignored in its csp, as no origins: {brief(policy.ignored, 300)}" if policy.ignored else ""
    return visible(text + ignored)


class Frame:
    """A notebook can show one output in several places. Each is a view, and runs the app afresh."""

    def __init__(
        self,
        uri: str,
        page: str,
        policy: Policy,
        log: Log,
        hear: Callable[[str], list[Message]],
        restyle: Callable[[Message, bool], list[Message]],
    ) -> None:
        self._log, self._hear, self._restyle = log, hear, restyle
        self._start = {"sandbox": SANDBOX, "caption": caption(uri, policy), "mostRows": SHOWN_ROWS}
        resource = {"html": page, "csp": policy.granted, "policy": policy.text}
        self._resource = rpc("ui/notifications/sandbox-resource-ready", resource, None)
        self._rows_sent: dict[str, int] = {}  # by view
        self._widget = _Widget()
        self._widget.on_msg(self._receive)

    def view(self) -> Message:
        return {VIEW: self._widget.get_view_spec() | {OURS: True}}

    def close_app(self, farewell: Message) -> None:
        for view in self._rows_sent:
            self._send(view, [farewell], closing=True)

    def _receive(self, widget: object, event: Message, buffers: object) -> None:
        view = event["view"]
        match event["kind"]:
            case "shown":
                self._send(view, [], start=self._start)
            case "sandbox":
                self._send(view, [self._resource])
            case "looks":
                self._send(view, self._restyle(event["looks"], event["isReady"]))
            case "message":
                self._send(view, self._hear(event["text"]), heard=True)

    def _send(self, view: str, messages: list[Message], **more: Any) -> None:
        hops = self._log.hops[self._rows_sent.get(view, 0) :]
        self._rows_sent[view] = self._rows_sent.get(view, 0) + len(hops)
        rows = [hop.html() for hop in hops[-SHOWN_ROWS:]]
        self._widget.send({"view": view, "messages": list(map(json.dumps, messages)), "rows": rows, **more})
