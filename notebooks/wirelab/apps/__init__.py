"""A notebook as the host of MCP Apps: `Host(url).open("tool", {...})` runs that tool's app in the cell."""

import base64
import os
from collections.abc import Sequence

from wirelab.apps.connection import AppError, Connection
from wirelab.apps.conversation import App, Rule
from wirelab.apps.log import Log
from wirelab.apps.policy import may_forward
from wirelab.rules.diagnosis import explain
from wirelab.wire import Exchange, Message
from wirelab.wire.extensions import APP_TYPE, app_of, app_page, ui
from wirelab.wire.frames import fields
from wirelab.wire.quoting import brief

MOST_PAGES = 100
_launched: dict[tuple[str, ...], "Host"] = {}


class Host:
    """The host of one server's apps. Name the server by its URL, or by the command that runs it over stdio.

    `rule(message, tools)` says whether a request from an app may go on to the server.
    """

    def __init__(self, server: str | Sequence[str | os.PathLike[str]], rule: Rule = may_forward) -> None:
        self._connection, self._rule = Connection(server), rule
        self._apps: list[App] = []
        if not isinstance(server, str):
            # Or each run of a cell would leave another process, and the old code in it.
            if earlier := _launched.get(command := tuple(map(str, server))):
                earlier.close()
            _launched[command] = self

    def open(self, name: str, arguments: Message | None = None, *, page: str | None = None) -> App:
        """Call a tool, as a model would, and return its app. `page` is HTML to run in place of the server's."""
        log, arguments = Log(), arguments or {}
        tools = self._tools(log)
        with_apps = {tool["name"]: tool for tool in tools if str(app_of(tool)).startswith("ui://")}
        if (tool := with_apps.get(name)) is None:
            others = f"These have one: {brief(', '.join(with_apps), 300)}." if with_apps else "None of its tools has."
            raise AppError(f"The server lists no tool `{name}` that has a `ui://` app. {others}")
        uri = str(app_of(tool))
        html, declared = _page(self._ask(log, "resources/read", {"uri": uri}))
        call = self._ask(log, "tools/call", {"name": name, "arguments": arguments}, tool)
        app = App(uri, page or html, declared, call, tools, self._connection, self._rule, log)
        self._apps.append(app)
        return app

    def close(self) -> None:
        """Close its apps, and end its session or the process that it launched."""
        while self._apps:
            self._apps.pop().close()
        self._connection.close()

    def _ask(self, log: Log, method: str, params: Message, tool: Message | None = None) -> Exchange:
        exchange = self._connection.ask(method, params, log, tool)
        if "result" not in fields(exchange.answer):
            raise AppError(f"`{method}` failed: {explain(exchange, may_ask=False).text}")
        return exchange

    def _tools(self, log: Log) -> list[Message]:
        tools: list[Message] = []
        params: Message = {}
        for _ in range(MOST_PAGES):
            listed = self._ask(log, "tools/list", params).result
            if not isinstance(listed.get("tools"), list):
                raise AppError("The server's answer to `tools/list` has no array `tools`.")
            tools += [tool for tool in listed["tools"] if isinstance(fields(tool).get("name"), str)]
            if (cursor := listed.get("nextCursor")) is None:
                return tools
            params = {"cursor": cursor}
        raise AppError(f"The server was still listing tools after {MOST_PAGES} pages.")


def _page(read: Exchange) -> tuple[str, object]:
    """An app's HTML, and the `csp` that it declares."""
    content, uri = app_page(read.result), brief(read.params["uri"])
    if (kind := content.get("mimeType")) != APP_TYPE:
        found = f"the `mimeType` `{brief(kind)}`, and an app's is `{APP_TYPE}`" if content else "no `contents`"
        raise AppError(f"`{uri}` has {found}.")
    try:
        text = content.get("text")
        return text if isinstance(text, str) else base64.b64decode(content["blob"]).decode(), ui(content).get("csp")
    except (KeyError, TypeError, ValueError):
        raise AppError(f"`{uri}` has neither `text` nor a `blob` of UTF-8 in base64.") from None
