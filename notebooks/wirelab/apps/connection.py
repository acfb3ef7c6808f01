"""A host's way to one server, over either transport and in whichever revision the server speaks."""

import os
from collections.abc import Sequence
from itertools import count
from threading import RLock

from wirelab.apps.log import Log
from wirelab.display.markup import PlainError
from wirelab.doctor import targets
from wirelab.doctor.line import Line
from wirelab.doctor.report import Report, Wrong
from wirelab.rules.diagnosis import explain
from wirelab.wire import Exchange, Message
from wirelab.wire.client import STATELESS, initialize, rpc, stateless
from wirelab.wire.extensions import APP_TYPE, APPS

CAPABILITIES: Message = {"extensions": {APPS: {"mimeTypes": [APP_TYPE]}}}
SECONDS, DISCOVER_SECONDS = 30, 10


class AppError(PlainError):
    """An app cannot be opened, or its server cannot be reached. The message says why."""


class Connection:
    """It connects when it is first needed, and again once the server has gone or has forgotten the session."""

    def __init__(self, server: str | Sequence[str | os.PathLike[str]]) -> None:
        self._url = server if isinstance(server, str) else None
        self._command = () if isinstance(server, str) else server
        self._line: Line | None = None
        self._is_stateless = False
        self._ids = count(1)
        self._lock = RLock()  # a click may be handled while a cell runs

    def ask(self, method: str, params: Message, log: Log, tool: Message | None = None) -> Exchange:
        """The exchange, which holds an answer. For a call, `tool` is its entry in `tools/list`."""
        with self._lock:
            try:
                exchange = self._request(method, params, log, tool)
                if exchange.http and exchange.http.status == 404 and "mcp-session-id" in exchange.http.request_headers:
                    self._line = None
                    exchange = self._request(method, params, log, tool)
            except Wrong as wrong:
                self.close()
                raise AppError(f"Cannot reach the server: {wrong}") from None
            if exchange.answer is None:
                raise self._give_up(exchange)
            return exchange

    def close(self) -> None:
        with self._lock:
            if self._line:
                self._line.close()
            self._line = None

    def _request(self, method: str, params: Message, log: Log, tool: Message | None) -> Exchange:
        line = self._line or self._connect(log)
        if not self._is_stateless:
            return log.add("host", "server", line.send(rpc(method, params, next(self._ids)), SECONDS))
        request = stateless(method, params, id=next(self._ids), capabilities=CAPABILITIES, tool=tool)
        return log.add("host", "server", line.send(request["json"], SECONDS, request["headers"]))

    def _connect(self, log: Log) -> Line:
        [open_line] = targets.choose(self._url, self._command, None, just_one=True).values()
        line = self._line = open_line(Report())
        assert line
        request = stateless("server/discover", id=next(self._ids), capabilities=CAPABILITIES)
        found = line.send(request["json"], DISCOVER_SECONDS + line.start_seconds, request["headers"])
        revisions = log.add("host", "server", found).result.get("supportedVersions")
        self._is_stateless = isinstance(revisions, list) and STATELESS in revisions
        if not self._is_stateless:
            if found.answer is None:
                line.begin_again()
            opened = line.send(initialize(CAPABILITIES) | {"id": next(self._ids)}, SECONDS)
            if not log.add("host", "server", opened).result:
                raise self._give_up(opened)
            log.add("host", "server", line.send(rpc("notifications/initialized", id=None), SECONDS))
        return line

    def _give_up(self, exchange: Exchange) -> AppError:
        line = self._line
        assert line
        self.close()  # only then is it known why a process fell silent
        why = line.silences.get(exchange) or explain(exchange, may_ask=False).text
        return AppError(f"`{exchange.method}` failed: {why}")
