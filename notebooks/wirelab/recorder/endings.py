"""How a run ended, and so why a request in it never got an answer."""

import signal
from collections.abc import Iterator
from contextlib import suppress

from wirelab.display.timeline import Remark, Row
from wirelab.recorder.recording import Run
from wirelab.rules.case import Case
from wirelab.rules.diagnosis import verdict
from wirelab.wire import Exchange
from wirelab.wire.lines import is_answer
from wirelab.wire.quoting import brief


def _session(exchange: Exchange) -> str | None:
    return exchange.http.request_headers.get("mcp-session-id") if exchange.http else None


def _how_it_left(status: int) -> str:
    with suppress(ValueError):
        if status < 0:  # Windows has a signal numbered 0
            return f"was ended by {signal.Signals(-status).name}"
    return f"exited with status {status}"


class Ending:
    def __init__(self, run: Run, exchanges: list[Exchange]) -> None:
        self.run = run
        self.last = {kind: (at, detail) for at, kind, detail in run.events if kind in ("exit", "failed", "signal")}
        # The first sign of the end tells whose doing it was.
        self.first = next((event for event in run.events if event.kind in ("closed", "signal", "exit")), None)
        self.by_host = bool(self.first and (self.first.kind == "signal" or self.first.detail == "client"))
        self.has_gap = any(event.kind == "omitted" and not event.detail.startswith("stderr") for event in run.events)
        self.has_silence = False
        self.cancelled: dict[tuple[str | None, str], float] = {}
        self.answered_by_host: set[tuple[str | None, str]] = set()
        self.answered_on_a_get: set[str] = set()  # as in a resumed stream, and in HTTP+SSE
        for exchange in exchanges:
            if exchange.method == "notifications/cancelled":
                self.cancelled[_session(exchange), repr(exchange.params.get("requestId"))] = exchange.started or 0
            elif is_answer(exchange.request):
                self.answered_by_host.add((_session(exchange), repr(exchange.request.get("id"))))
            elif exchange.http and exchange.http.verb == "GET":
                self.answered_on_a_get |= {repr(message.get("id")) for message in filter(is_answer, exchange.messages)}

    def silence(self, case: Case) -> Remark | None:
        """Why this request has no answer, if it is owed one."""
        exchange = case.exchange
        broken = self.run.broken.get(exchange)
        if broken not in (None, "host", "server", "tap"):
            return Remark("Fault", f"the tap {brief(broken, 300)}.")
        if not case.is_request or case.answer or case.status >= 300 or case.request["id"] is None:
            return None
        asked = repr(case.request["id"])
        if asked in self.answered_on_a_get or (case.method == "subscriptions/listen" and case.messages):
            return None
        self.has_silence = True

        def after(at: float | None) -> str:
            return f"after {max((at or 0) - (exchange.started or 0), 0):.2f} s"

        if self.has_gap:
            return Remark("Note", "no answer was recorded, but it may be the line that was too long to keep.")
        if (cancelled := self.cancelled.get((_session(exchange), asked))) is not None:
            return Remark("Warning", f"this never got an answer. The host cancelled it {after(cancelled)}.")
        if broken == "host" or self.by_host:
            when = after(self.first.at if self.first else exchange.ended)
            return Remark("Warning", f"this never got an answer. The host hung up {when}.")
        if broken == "server" or self.first:
            what = "closed the connection" if case.http else "ended, or closed its stdout,"
            return Remark("Fault", f"this never got an answer. The server {what} while the host was waiting.")
        if exchange.complete:
            if verdict(case).ok:
                return Remark("Warning", "this never got an answer. One could have come on a GET stream, and did not.")
            return Remark("Fault", "this never got an answer. The server ended its reply without one.")
        return Remark("Warning", "this has no answer in the recording, which ends while the host is waiting.")

    def unanswered_questions(self, case: Case) -> Iterator[Remark]:
        for message in case.messages:
            is_question = "method" in message and message.get("id") is not None
            if is_question and (case.session_id, repr(message["id"])) not in self.answered_by_host:
                yield Remark("Warning", f"the server's {case.code(message['method'])} never got the host's answer.")

    def rows(self, last: float) -> Iterator[Row]:
        """The last row of a run over stdio. Ask for it after the others."""
        run = self.run
        if "failed" in self.last:
            text = f"{brief(self.last['failed'][1])}: `{brief(' '.join(run.command[:1]), 300)}`."
            advice = "A host has its own `PATH`, and no shell: give the program's full path, and each argument apart."
            yield Row(last, "The server could not be started", remarks=[Remark("Fault", f"{text} {advice}")])
        elif "exit" in self.last:
            at, status = self.last["exit"]
            left = _how_it_left(status)
            acts = ["closed stdin"] if self.by_host and self.first and self.first.kind == "closed" else []
            signals = dict.fromkeys(event.detail for event in run.events if event.kind == "signal")
            acts += [f"sent {brief(' then '.join(signals))}"] if self.by_host and signals else []
            label = f"The host {' and '.join(acts)}, and the server {left}" if acts else f"The server {left}"
            row = Row(at - run.started, label)
            if status and "signal" not in self.last:
                has_log = any(event.kind == "stderr" for event in run.events)
                where = "Look at what it last wrote to stderr." if has_log else "It wrote nothing to stderr."
                if self.has_silence and not self.by_host:  # which has been called a fault already
                    row.remarks = [Remark("Note", where[0].lower() + where[1:])]
                else:
                    is_harmless = self.by_host and not self.has_silence
                    row.remarks = [Remark("Warning" if is_harmless else "Fault", f"the server {left}. {where}")]
            yield row
        elif run.command:
            yield Row(last, "The recording ends: the tap is still running, or was killed, or could write no more")
