"""The one call that `--call` asks for, seen through to its end if the server makes a task of it."""

import time
from collections.abc import Callable

from wirelab.doctor.report import Report
from wirelab.rules.case import entries
from wirelab.wire import Exchange, Message
from wirelab.wire.extensions import FINISHED, milliseconds, task_in
from wirelab.wire.frames import fields

SHORTEST_WAIT, USUAL_WAIT = 0.1, 1.0  # seconds between polls: whatever the server says, and if it says nothing


class Errand:
    def __init__(self, called: Exchange, report: Report) -> None:
        self.called, self.report = called, report
        self.task = task_in(called.method, called.result)
        self.result = {} if self.task else called.result
        self.left_as = ""  # what became of a task that did not finish

    def see_through(self, ask: Callable[[str, Message], Exchange], is_stateless: bool, deadline: float) -> None:
        if not isinstance(task_id := self.task.get("taskId"), str):
            return
        named = {"taskId": task_id}
        try:
            self._poll(lambda: ask("tasks/get", named), deadline)
        finally:  # after Ctrl+C too
            if self.task.get("status") not in FINISHED:
                is_heard = "result" in fields(ask("tasks/cancel", named).answer)
                self.left_as = "was told to cancel" if is_heard else f"could not be cancelled (its id is {task_id})"
        if is_stateless:
            self.result = fields(self.task.get("result"))
        elif self.task.get("status") in ("completed", "failed"):
            self.result = ask("tasks/result", named).result

    def _poll(self, get: Callable[[], Exchange], deadline: float) -> None:
        """The first poll goes at once, since a task must be there to be read as soon as it has been handed out."""
        while task := task_in("tasks/get", get().result):
            self.task = task
            asked = milliseconds(task, "pollInterval")
            wait = USUAL_WAIT if asked is None else max(asked / 1000, SHORTEST_WAIT)
            if task.get("status") in FINISHED:
                return
            if task.get("status") != "working" or time.monotonic() + wait > deadline:
                why = {"working": "it takes too long", "input_required": "it needs a user or a model"}
                self.report.left_out.append(
                    f"the rest of the task ({why.get(str(task.get('status')), 'it is unsound')})"
                )
                return
            time.sleep(wait)

    def outcome(self) -> str:
        name, result = self.report.quote(self.called.params["name"]), self.result
        name += ", as a task" * bool(self.task)
        if self.left_as:
            return self.report.quote(f"{name}, which was last `{self.task.get('status')}` and {self.left_as}", 400)
        if result.get("resultType") == "input_required":
            return f"{name}, which asked for input and was given none"
        if self.task.get("status") == "cancelled":
            return f"{name}, which the server cancelled"
        if not result or result.get("isError") is True:
            return f"{name}, which did not succeed"
        text = " ".join(str(block.get("text", f"[{block.get('type')}]")) for block in entries(result.get("content")))
        return f"{name}: {self.report.quote(text or result.get('structuredContent', 'no content'))}"
