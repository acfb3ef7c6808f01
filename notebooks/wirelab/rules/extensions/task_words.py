"""What a reply about a task means, and what to do next."""

from wirelab.rules.breach import Breach, Section
from wirelab.rules.case import Case
from wirelab.rules.own_words import mentions, saying
from wirelab.wire.extensions import FINISHED, TASK_METHODS, TASKS, extensions, milliseconds
from wirelab.wire.frames import fields

NO_SUCH_TASK = r"task\b.{0,80}(not found|unknown|expired|not exist)|(unknown|no such|no|expired) task\b"


def is_unknown_task(case: Case) -> bool:
    if not case.method.startswith("tasks/") or not isinstance(case.params.get("taskId"), str) or not case.error:
        return False
    if case.error_code == -32601 and mentions(case, "method|tasks/"):
        return False
    is_sound_poll = case.method == "tasks/get" and (not case.stateless or TASKS in extensions(case.declared))
    return mentions(case, NO_SUCH_TASK) or (is_sound_poll and case.error_code == -32602)


def refusal(case: Case) -> str | None:
    life = case.life
    if is_unknown_task(case):
        expired = life.has_expired(case.exchange) if life else None
        ttl = milliseconds(life.state, "ttl") if life else None
        if expired:
            why = f"Its time to live, {ttl:,.0f} ms, is up. Call the tool again."
        elif life and life.is_given_up:
            why = "It was told to cancel it, and need not keep it."
        elif expired is False:
            why = "Its time to live is not up, so the server has lost it, or hides it from this caller."
        elif ttl is not None:
            why = (
                f"Unless its time to live, {ttl:,.0f} ms, is up, the server has lost it, or hides it from this caller."
            )
        else:
            why = "A task is forgotten once its time to live is up, and is hidden from all but its owner."
        return f"the server does not know the task {case.code(case.params['taskId'])}. {why}{saying(case)}"
    status = life.state.get("status") if life else None
    if case.method == "tasks/cancel" and status in FINISHED and case.error_code == -32602:
        return f"the task is `{status}` already, so there is nothing to cancel.{saying(case)}"
    if case.method == "tasks/result" and status in ("failed", "cancelled"):
        return f"the task is `{status}`, so it has an error in place of a result.{saying(case)}"
    is_offered = life or TASKS in extensions(case.session.offered)
    if case.error_code == -32601 and case.stateless and case.method in TASK_METHODS:
        if is_offered:
            return f"the server has no `{case.method}` (-32601), which the Tasks extension requires of it."
        return f"`{case.method}` is part of the Tasks extension, which this server lacks. Do without it."
    return None


def failure(case: Case) -> Breach | None:
    """The request was answered, and the task that it asks about has failed."""
    task = case.task
    if task.get("status") != "failed":
        return None
    error = fields(task.get("error"))
    code = f" with error {case.code(error['code'])}" if "code" in error else ""
    words = error.get("message") or task.get("statusMessage")
    says = f' It says: "{case.quote(words)}"' if words else ""
    giver = "tasks/get" if case.stateless else "tasks/result"
    where = "Stop polling." if error or case.method == giver else f"`{giver}` gives the error."
    return Breach(Section.TASKS, f"the request was answered, but the task has failed{code}. {where}{says}")


def outcome(case: Case) -> str | None:
    if "result" not in case.answer:
        return None
    if case.stateless and case.method == "tasks/update":
        return "the server has acknowledged the answers. Go on polling: the task may show its question a while longer."
    if case.stateless and case.method == "tasks/cancel":
        return "the server has heard the wish to cancel, which it need not grant. `tasks/get` tells how the task ends."
    if case.method == "tasks/result":
        return "the task has finished, and this is the result of its call."
    if not case.task:
        return None
    status, interval = case.task.get("status"), milliseconds(case.task, "pollInterval")
    when = f" in {interval:,.0f} ms" if interval and status == "working" else ""
    if case.method == "tools/call":
        until = "" if status in FINISHED else ", and go on until it has finished"
        return f"the server answered with a task in place of a result. Send `tasks/get` with its `taskId`{when}{until}."
    if status == "input_required" and case.stateless:
        keys = " and ".join(map(case.code, list(fields(case.task.get("inputRequests")))[:3]))
        if not keys:
            return "the task waits for input, and shows no question. Poll again."
        return f"the task waits for an answer to {keys}. Send that once, in the `inputResponses` of `tasks/update`."
    if status == "input_required":
        return "the task waits for input. Send `tasks/result`, and the server will put its question."
    if status == "completed":
        where = "Its `result` is the tool's: stop polling." if case.stateless else "`tasks/result` gives the result."
        return f"the task has completed. {where}"
    if status == "cancelled":
        return "the task was cancelled, and will have no result. Stop polling."
    return f"the task is still working. Send `tasks/get` again{when}."
