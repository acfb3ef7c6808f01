"""What Tasks asks of a client."""

from collections.abc import Iterator
from itertools import pairwise

from wirelab.rules.breach import Breach, Section, warning
from wirelab.rules.case import Case
from wirelab.rules.task_life import TaskLife, follows
from wirelab.wire.client import STATELESS, WITH_SESSION
from wirelab.wire.extensions import TASKS, extensions, has_task_calls, milliseconds
from wirelab.wire.frames import fields

EARLY = 0.9  # of the interval; timers are not exact


def breaches(case: Case) -> Iterator[Breach]:
    if case.method == "tools/call":
        yield from _call(case) if case.stateless else _older_call(case)
    elif case.method == "notifications/cancelled":
        yield from _cancellation(case)
    elif case.method == "tasks/get":
        if "inputResponses" in case.params:
            yield warning(Section.TASKS, "`tasks/get` only reads a task. Send `inputResponses` in `tasks/update`.")
        if case.life:
            yield from _pace(case, case.life)
    elif case.method == "tasks/update" and case.life and case.life.questions:
        yield from _answers(case, case.life)


def _call(case: Case) -> Iterator[Breach]:
    declared = fields(case.declared)
    if TASKS not in extensions(declared):
        advice = f"In {STATELESS}, put `{TASKS}` under `extensions` in `clientCapabilities`, and the server decides."
        if "task" in case.params:
            yield warning(Section.TASKS, f"`params.task` is how {WITH_SESSION} asks for a task. {advice}")
        elif TASKS in declared or TASKS in fields(declared.get("experimental")):
            yield warning(Section.TASKS, f"the Tasks extension is declared where no server looks. {advice}")
    keys = fields(case.params.get("inputResponses")).keys()
    if keys and "requestState" not in case.params and case.call not in case.session.interrupted:
        for life in case.session.tasks.values():
            is_its_call = life.call and life.call.params.get("name") == case.params.get("name")
            if is_its_call and keys & (life.questions.keys() - life.answered):
                text = "this repeats the call to answer its task's question, and the task hears nothing of it."
                yield Breach(Section.TASKS, f"{text} Send `inputResponses` in `tasks/update`, with the `taskId`.")


def _older_call(case: Case) -> Iterator[Breach]:
    if case.session.offered is None:
        return
    name = case.code(case.params.get("name"))
    if "task" in case.params and not has_task_calls(case.session.offered):
        text = "the call asks for a task, and the server did not declare `tasks.requests.tools.call`. Leave `task` out."
        yield Breach(Section.TASKS, text)
    elif "task" in case.params and case.task_support == "forbidden":
        text = f"the call asks for a task, and the `execution.taskSupport` of {name} allows none. Leave `task` out."
        yield Breach(Section.TASKS, text, signs=(-32601, -32600, -32602))
    elif "task" not in case.params and case.task_support == "required":
        text = f'the tool {name} runs only as a task, by its `execution.taskSupport`. Add `"task": {{}}` to `params`.'
        yield Breach(Section.TASKS, text, signs=(-32601, -32600))


def _cancellation(case: Case) -> Iterator[Breach]:
    named = case.params.get("requestId")
    for task_id, life in case.session.tasks.items():
        # Stateless requests may share an id, which then names the latest.
        is_late = life.call and case.session.ids.get(repr(named)) is life.call and follows(case.exchange, life.call)
        if task_id in (named, case.params.get("taskId")) or is_late:
            text = "`notifications/cancelled` ends a request, and never a task. Send `tasks/cancel`, with the `taskId`."
            yield Breach(Section.TASKS, text, is_fault=not is_late)  # it may have crossed the handle on its way


def _pace(case: Case, life: TaskLife) -> Iterator[Breach]:
    """One early poll may have a reason, such as a notification. Two in a row are a pace."""
    interval, now = milliseconds(life.state, "pollInterval"), case.exchange.started
    gaps = [(after - before) * 1000 for before, after in pairwise([*life.polls[-2:], now])] if now else []
    if interval and len(gaps) == 2 and max(gaps) < EARLY * interval:
        text = f"the task is polled faster than the server asks. Wait {interval:,.0f} ms between polls."
        yield warning(Section.TASKS, text)


def _answers(case: Case, life: TaskLife) -> Iterator[Breach]:
    for key in fields(case.params.get("inputResponses")):
        if key not in life.questions:
            text = f"`inputResponses` has the key {case.code(key)}, which the task has not asked, so it is ignored."
            yield Breach(Section.TASKS, f"{text} Use its key in `inputRequests`: {case.code(list(life.questions))}.")
        elif key in life.answered:
            text = f"the question {case.code(key)} has been answered already, and a poll may still show it for a while."
            yield warning(Section.TASKS, f"{text} Keep the keys that you have answered, and answer each once.")
