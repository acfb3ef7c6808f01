"""A task's life in a timeline: a number for each task, its status in each row, and no row for a poll with no news."""

from wirelab.display.markup import AMBER, RED
from wirelab.display.timeline import Remark, Row
from wirelab.rules.case import Case
from wirelab.wire import Message
from wirelab.wire.extensions import FINISHED
from wirelab.wire.frames import fields
from wirelab.wire.quoting import brief

COLOURS = {"failed": RED, "input_required": AMBER}


class TaskRows:
    """For a whole recording, since a task may outlive the run that began it."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.last_news: dict[str, tuple[object, Row]] = {}  # how each stands, and the first row that said so
        self.begun: dict[str, Row] = {}
        self.statuses: dict[str, tuple[str, bool]] = {}  # the last of each, and whether it is the extension's
        self.settled: set[str] = set()  # collected, or given up

    def _name(self, task_id: str) -> str:
        return f"task {self.numbers.setdefault(task_id, len(self.numbers) + 1)}"

    def describe(self, case: Case, row: Row) -> None:
        if case.method.startswith("tasks/") and isinstance(asked := case.params.get("taskId"), str):
            row.label = f"{brief(case.method, 40)} ({self._name(asked)})"
            self._fold(asked, case.task if case.method == "tasks/get" else {}, row)
            if case.method == "tasks/cancel" or (case.method == "tasks/result" and case.answer) or case.error:
                self.settled.add(asked)
        states = {task["taskId"]: task for task in [*case.task_news, case.task] if isinstance(task.get("taskId"), str)}
        words = [row.outcome] if case.http or case.error else []
        for task_id, task in states.items():
            status = brief(task.get("status"), 20)
            words.append(status if task_id == case.params.get("taskId") else f"{self._name(task_id)} {status}")
            row.colour = COLOURS.get(status, row.colour)
            if status == "cancelled" or (status in FINISHED and case.stateless and case.method != "tools/call"):
                self.settled.add(task_id)
            if case.exchange.sent == b"":  # a notification on a line of its own
                self._fold(task_id, task, row)
            self.statuses[task_id] = status, case.stateless
            if task is case.task and case.method == "tools/call":
                self.begun[task_id] = row
        if states:
            row.outcome = " · ".join(words[:4])

    def _fold(self, task_id: str, task: Message, row: Row) -> None:
        shown = task.get("status"), list(fields(task.get("inputRequests")))
        earlier, first = self.last_news.pop(task_id, (None, row))
        if task:
            if shown == earlier:
                row.is_repeat = True
                first.repeats.append(row)
            self.last_news[task_id] = shown, first if row.is_repeat else row

    def end_run(self) -> None:
        self.last_news.clear()

    def remark_on_the_unfinished(self) -> None:
        for task_id, row in self.begun.items():
            if task_id not in self.settled:
                text = (
                    f"the recording does not show the host seeing {self._name(task_id)} to its end, or cancelling it."
                )
                status, is_stateless = self.statuses[task_id]
                if status in FINISHED:
                    method = "tasks/get" if is_stateless else "tasks/result"
                    text = (
                        f"{self._name(task_id)} is `{status}`, and the host has not asked `{method}` for its outcome."
                    )
                row.remarks.append(Remark("Note", text))
