"""`read`: going through a recording, and saying what happened in it and what is wrong."""

import os
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from wirelab.display.markup import AMBER, GREY, RED
from wirelab.display.timeline import Level, Part, Remark, Row, Timeline
from wirelab.display.view import outcome
from wirelab.recorder.endings import Ending
from wirelab.recorder.recording import Recording, Run, Unreadable
from wirelab.recorder.task_rows import TaskRows
from wirelab.rules.breach import Breach, Section
from wirelab.rules.case import Case, cases
from wirelab.rules.diagnosis import verdict
from wirelab.rules.rulebook import SIDES, breaches
from wirelab.wire import Exchange
from wirelab.wire.client import NAMED_BY
from wirelab.wire.frames import fields
from wirelab.wire.lines import is_answer
from wirelab.wire.quoting import brief
from wirelab.wire.secrets import HIDDEN

# These rules are about a message's frame. The others may judge a value, and HIDDEN is not the value that was sent.
OF_THE_FRAME = (Section.STDIO, Section.POST, Section.MESSAGES, Section.RESPONSES, Section.NOTIFICATIONS)


def read(file: str | os.PathLike[str]) -> Timeline:
    """A recording that `wirelab tap` made, as a timeline with each fault explained."""
    path = Path(file).expanduser()
    if not path.is_file():
        raise Unreadable(f"There is no recording at {path}. If a host was to make it, the tap has not been started.")
    recording = Recording(path)
    recording.read()
    if not recording.runs:
        raise Unreadable(f"{path} is not a recording: it lacks the line with which `wirelab tap` begins one.")
    numbers, tasks = count(1), TaskRows()
    parts = [
        Part(run.started, run.command or [run.url] * bool(run.url), run.folder, _rows(run, numbers, tasks))
        for run in recording.runs.values()
    ]
    tasks.remark_on_the_unfinished()
    return Timeline(path.name, parts, list(_damage(recording)))


def _damage(recording: Recording) -> Iterator[Remark]:
    if lines := recording.damaged:
        which = f"line {lines[0]}" + (f" and {len(lines) - 1:,} more" if lines[1:] else "")
        yield Remark("Warning", f"the file is damaged at {which}. What was there is missing from all of the above.")
    if recording.is_cut_short:
        yield Remark("Note", "the file's last line is unfinished, and was left out.")


def _rows(run: Run, numbers: Iterator[int], tasks: TaskRows) -> list[Row]:
    exchanges = run.exchanges()
    ending = Ending(run, exchanges)
    rows = [_exchange_row(case, run, ending, tasks) for case in cases(exchanges)]
    tasks.end_run()
    for at, kind, detail in run.events:
        row = Row(at - run.started, kind)
        if kind == "stderr":
            row.log = [brief(re.sub(r"\x1b\[[\d;]*m", "", detail), 2000, squeeze=False)]
        elif kind == "omitted":
            side, _, why = detail.partition(": ")
            row.label, row.remarks = "A line was not recorded", [Remark("Note", f"the {side}'s line: {why}.")]
        elif kind == "refused":
            row.label, row.remarks = "The tap refused a request", [Remark("Refused", f"{detail}.")]
        else:
            continue
        rows.append(row)
    merged: list[Row] = []
    for row in sorted(rows, key=lambda row: row.seconds):
        if row.log and merged and merged[-1].log and row.seconds - merged[-1].seconds < 1:
            merged[-1].log += row.log
        else:
            row.number = next(numbers) if row.exchange else 0
            merged.append(row)
    return [*merged, *ending.rows(last=merged[-1].seconds if merged else 0)]


def _exchange_row(case: Case, run: Run, ending: Ending, tasks: TaskRows) -> Row:
    exchange = case.exchange
    row = Row((exchange.started or 0) - run.started, _label(case), *outcome(exchange), exchange)
    if not case.http and not case.is_request and not case.answer:
        row.outcome = ""
    tasks.describe(case, row)
    if why := run.omitted.get(exchange):
        row.remarks.append(Remark("Note", f"a body was not recorded, so this is not judged: {why}."))
        return row
    if case.is_mcp and exchange.sent is not None:
        row.remarks += _broken_rules(case)
    if exchange in run.unended and case.messages:
        text = "the server's last message has no newline after it, so a host waits for ever. End each one with one."
        row.remarks.append(Remark("Fault", text, Section.STDIO.link(case.stateless)))
    row.remarks += _refusal(case, row.remarks)
    if silence := ending.silence(case):
        row.outcome = " · ".join([*([row.outcome] if case.status else []), "no answer"])
        row.colour = {"Fault": RED, "Note": GREY}.get(silence.level, AMBER)
        row.remarks.append(silence)
    row.remarks += ending.unanswered_questions(case)
    return row


def _label(case: Case) -> str:
    exchange = case.exchange
    if case.method:
        name = case.params.get(NAMED_BY.get(case.method, ""))
        return brief(f"{case.method} {name}" if isinstance(name, str) else case.method, 70)
    if is_answer(case.request):
        return brief(f"answer to {case.session.questions.get(repr(case.request.get('id')), 'the server')}", 70)
    if case.http:
        return brief(f"{case.verb} {case.url.path}", 70)
    if exchange.sent or not exchange.received:
        return f"stdin: {case.quote(exchange.sent, 34)}"
    method = case.messages[0].get("method") if case.messages else None
    return f"from the server: {case.quote(method, 60)}" if method else f"stdout: {case.quote(exchange.received, 34)}"


def _broken_rules(case: Case) -> Iterator[Remark]:
    for side in SIDES:
        for breach in breaches(case, side):
            if not _comes_of_hiding(breach, case.exchange):
                level: Level = "Fault" if breach.is_fault else "Warning"
                text = f"from the host, {breach.text}" if side == "client" else breach.text
                yield Remark(level, text, breach.section.link(case.stateless))


def _comes_of_hiding(breach: Breach, exchange: Exchange) -> bool:
    if "base64" in breach.text:
        return HIDDEN.encode() in exchange.received
    return breach.section not in OF_THE_FRAME and HIDDEN in breach.text


def _refusal(case: Case, said: list[Remark]) -> list[Remark]:
    """A refusal breaks no rule, so it is no fault, unless the server says that it has failed."""
    is_tool_error = (case.delivered or case).result.get("isError") is True
    if not (case.status >= 300 or case.error or is_tool_error or case.task.get("status") == "failed"):
        return []
    if case.verb == "GET" and not case.is_mcp and case.url.path.startswith("/.well-known/"):
        return []  # a host tries several such addresses, and expects most to be missing
    if case.method == "server/discover" and case.error_code == -32601:
        return [Remark("Note", "an older server says no to this, and a host then begins with `initialize`.")]
    explanation = verdict(case)
    text = explanation.text.partition(" Also, ")[0]
    if explanation.ok or any(text in remark.text for remark in said):
        return []
    task_error = fields(case.task.get("error"))
    has_failed = case.is_mcp and (case.status == 500 or -32603 in (case.error_code, task_error.get("code")))
    return [Remark("Fault" if has_failed else "Refused", text)]
