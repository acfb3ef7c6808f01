"""What Tasks asks of a server. The result that a task delivers is judged as its call's would be, in `replies`."""

import re
from collections.abc import Iterator
from datetime import datetime

from wirelab.rules.breach import Breach, Section, warning
from wirelab.rules.case import CAPABILITIES_KEY, Case, entries
from wirelab.rules.extensions import shapes
from wirelab.rules.extensions.task_words import is_unknown_task
from wirelab.rules.own_words import mentions
from wirelab.rules.replies import undeclared
from wirelab.rules.schemas import against_shape
from wirelab.rules.task_life import TaskLife, follows
from wirelab.wire import Exchange, Message
from wirelab.wire.client import META, STATELESS, WITH_SESSION
from wirelab.wire.extensions import FINISHED, TASK_METHODS, TASK_NEWS, TASKS, extensions, has_task_calls, milliseconds
from wirelab.wire.frames import fields
from wirelab.wire.secrets import HIDDEN

CARRIES = {"input_required": "inputRequests", "completed": "result", "failed": "error"}  # by status, in the extension
COUNTED_ID = re.compile(r"([a-z]{1,12}[-_:]?)?\d{1,6}")


def breaches(case: Case) -> Iterator[Breach]:
    for message in case.messages:
        if message.get("method") in TASK_NEWS:
            yield from _news(case, message)
    if case.error:
        yield from _refusal(case)
    elif case.status < 300 and case.is_request and isinstance(case.answer.get("result"), dict):
        misplaced = list(_extension_result(case) if case.stateless else _older_result(case))
        yield from misplaced
        if (case.task or case.method == "tasks/get") and not any(breach.is_fault for breach in misplaced):
            yield from _state(case, case.task, is_detailed=case.method == "tasks/get")
            yield from _sequel(case, case.life) if case.life else _first_sight(case)


def _fault(text: str) -> Breach:
    return Breach(Section.TASKS, text)


def _extension_result(case: Case) -> Iterator[Breach]:
    result, kind = case.result, case.result.get("resultType")
    is_declared = TASKS in extensions(case.declared)
    if kind == "task" and case.method != "tools/call":
        yield _fault(
            f"only `tools/call` may get the `resultType` `task`. Answer {case.code(case.method)} with `complete`."
        )
    elif case.method == "tools/call" and case.task:
        if not is_declared:
            text = f"the server made a task, and this request did not declare `{TASKS}`."
            yield _fault(f"{text} Give such a client a plain result, or error -32021.")
        elif kind != "task":
            yield _fault('a task came in place of a result, and no client can tell. Mark it `"resultType": "task"`.')
        if case.session.offered is not None and TASKS not in extensions(case.session.offered):
            text = f"the server makes tasks, and `server/discover` does not say so. Add `{TASKS}` to its `extensions`."
            yield warning(Section.TASKS, text)
    elif case.method in TASK_METHODS:
        if not is_declared:
            yield _fault(
                f"the server served `{case.method}` to a request that did not declare `{TASKS}`. Answer -32021."
            )
        if kind != "complete":
            yield _fault(
                f'the result of `{case.method}` needs `"resultType": "complete"`, whatever the task\'s status.'
            )
        if case.method != "tasks/get" and (extra := sorted(result.keys() - {"resultType", "_meta"})):
            text = f"the result of `{case.method}` only acknowledges, and this has {case.code(extra[0])}."
            yield warning(Section.TASKS, f"{text} Leave it empty: `tasks/get` gives the state.")
    elif case.method == "server/discover" and "tasks" in fields(result.get("capabilities")):
        text = f"the capability `tasks` is {WITH_SESSION}'s, and means nothing in {STATELESS}."
        yield warning(Section.TASKS, f"{text} Leave it out, and declare `{TASKS}` under `extensions`.")
    if case.task and case.task is not result and "taskId" not in result:
        yield _fault("the task is wrapped in `task`. In the extension its fields stand in the result itself.")


def _older_result(case: Case) -> Iterator[Breach]:
    status = case.task.get("status")
    if case.method == "tools/call" and case.task:
        if "task" not in case.params:
            text = (
                f"the server made a task, and the call has no `params.task`, which is how {case.revision} asks for one."
            )
            yield _fault(f"{text} Give a plain result, or an error.")
        elif case.task is case.result:
            yield _fault(
                f"in {case.revision} a new task goes inside the result's `task`. This has the extension's form."
            )
        elif status in (*FINISHED, "input_required"):
            yield warning(Section.TASKS, f"a new task is `{status}`. In {case.revision} each begins as `working`.")
    elif case.method == "tools/call" and "task" in case.params:
        if case.task_support in ("optional", "required") and case.result.get("isError") is not True:
            yield _fault(
                "the call asks for a task, which the tool offers, and gets a plain result. Answer with `task`."
            )
    elif case.method == "tasks/get" and case.task and case.task is not case.result:
        yield _fault("the task is wrapped in `task`. For `tasks/get` its fields stand in the result itself.")
    elif case.method == "tasks/cancel":
        if case.life and case.life.state.get("status") in FINISHED and follows(case.exchange, case.life.told):
            yield _fault("the server agreed to cancel a task that had finished. Refuse that, with -32602.")
        elif status != "cancelled":
            yield _fault(f"in {case.revision} `tasks/cancel` answers with the task, which is `cancelled` by then.")
    elif case.method == "tasks/result" and f"{META}related-task" not in fields(case.result.get("_meta")):
        yield warning(
            Section.TASKS, f"the result of `tasks/result` names no task. Put `{META}related-task` in `_meta`."
        )
    elif case.method == "tasks/list":
        for task in entries(case.result.get("tasks")):
            yield from _state(case, task, is_detailed=False)
    elif case.method == "tools/list" and case.session.offered is not None and not has_task_calls(case.session.offered):
        for tool in entries(case.result.get("tools")):
            if fields(tool.get("execution")).get("taskSupport") == "required" and case.revision == WITH_SESSION:
                text = f"the tool {case.code(tool.get('name'))} runs only as a task, and no client may ask for one."
                yield warning(Section.TASKS, f"{text} Declare the capability `tasks.requests.tools.call`.")


def _news(case: Case, message: Message) -> Iterator[Breach]:
    right = TASK_NEWS[not case.stateless]
    if message["method"] == right:
        yield from _state(case, fields(message.get("params")), is_detailed=True)
    elif case.stateless or case.session.revision:
        yield warning(Section.TASKS, f"in {case.revision} clients ignore `{message['method']}`. Name it `{right}`.")


def _state(case: Case, task: Message, is_detailed: bool) -> Iterator[Breach]:
    shape = shapes.OlderTask if not case.stateless else shapes.DetailedTask if is_detailed else shapes.Task
    for name in "ttl", "pollInterval":
        right, wrong = (f"{name}Ms", name) if case.stateless else (name, f"{name}Ms")
        if wrong in task and right not in task:
            text = f"the task has `{wrong}`, as in the other revision. In {case.revision}, name it `{right}`."
            yield Breach(Section.TASKS, text, is_fault=name == "ttl")  # which is required
            task = task | {right: task[wrong]}
    for found in against_shape(case, shape, task, "the task does not fit its schema"):
        yield found._replace(section=Section.TASKS)
    for key in "createdAt", "lastUpdatedAt":
        if isinstance(task.get(key), str) and not _is_time(task[key]):
            yield _fault(f"the task's `{key}` is {case.code(task[key])}. Write it in ISO 8601: `2027-03-01T09:30:00Z`.")
    if case.stateless and is_detailed:
        yield from _details(case, task)


def _is_time(text: str) -> bool:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        return False
    return True


def _details(case: Case, task: Message) -> Iterator[Breach]:
    status = task.get("status")
    if status == "failed" and fields(task.get("result")).get("isError") is True:
        yield _fault(
            "a tool's own error makes a task `completed`, with that result. Keep `failed` for JSON-RPC errors."
        )
    elif (needed := CARRIES.get(str(status))) and needed not in task:
        yield _fault(f"the task is `{status}`, and has no `{needed}`. Put that beside `status`, where clients look.")
    if fields(task.get("result")).get("resultType") == "input_required":
        yield _fault(
            "the task's `result` is a question. Make its status `input_required`, or ask before making a task."
        )
    if case.life and case.life.call:
        # A client may declare what it can answer on the call, or on its polls.
        declared = fields(fields(case.life.call.params.get("_meta")).get(CAPABILITIES_KEY)) | fields(case.declared)
        for question in map(fields, fields(task.get("inputRequests")).values()):
            yield from undeclared(case, declared, question.get("method"), fields(question.get("params")))


def _first_sight(case: Case) -> Iterator[Breach]:
    task_id = case.task.get("taskId")
    if case.method != "tools/call":
        yield from _same_task(case)
        return
    ttl, interval = (milliseconds(case.task, name) for name in ("ttl", "pollInterval"))
    if ttl is not None and ttl <= (interval or 0):
        text = f"the task's time to live is {ttl:,.0f} ms, so it may be gone before a client's first poll."
        yield warning(Section.TASKS, f"{text} Give it longer than the work takes, in milliseconds.")
    may_be_guessable = not case.http or (not case.stateless and "authorization" in case.headers)
    if isinstance(task_id, str) and COUNTED_ID.fullmatch(task_id) and not may_be_guessable:
        yield warning(Section.TASKS, f"the task's id is {case.code(task_id)}, so others can be guessed. Use a UUID.")


def _same_task(case: Case) -> Iterator[Breach]:
    asked, given = case.params.get("taskId"), case.task.get("taskId")
    if isinstance(asked, str) and isinstance(given, str) and asked != given:
        yield _fault(f"the answer is about the task {case.code(given)}. Give the one asked for, {case.code(asked)}.")


def _sequel(case: Case, life: TaskLife) -> Iterator[Breach]:
    yield from _same_task(case)
    before, now = life.state.get("status"), case.task.get("status")
    # The extension lets a server mark any task as failed once it has expired.
    may_have_lapsed = case.stateless and now == "failed" and life.has_expired(case.exchange) is not False
    if before in FINISHED and follows(case.exchange, life.told) and not may_have_lapsed:
        if now != before:
            yield _fault(f"the task was `{before}`, and is now {case.code(now)}. Once finished, it must stay as it is.")
        elif "result" in life.state and case.task.get("result", life.state["result"]) != life.state["result"]:
            yield _fault("the task had finished, and its `result` has changed. Store it, and give the same each time.")
    for key, question in fields(case.task.get("inputRequests")).items():
        if life.questions.get(key, question) != question:
            text = f"the key {case.code(key)} now stands for another question, which a client will take for the first."
            yield _fault(f"{text} Give each question of a task its own key.")


def wrong_code(code: int) -> str:
    return f"an unknown task gets error {code}. Answer -32602."


def _refusal(case: Case) -> Iterator[Breach]:
    if is_unknown_task(case):
        if case.error_code is not None and case.error_code != -32602:
            is_a_must = case.method == "tasks/get" or not case.stateless
            yield Breach(Section.TASKS, wrong_code(case.error_code), is_fault=is_a_must)
        if case.life:
            yield from _loss(case, case.life)
    elif case.stateless and "task" in case.params and mentions(case, r"params\.task\b"):
        yield _fault(f"the server refuses `params.task`, which in {STATELESS} means nothing. Ignore it.")
    elif case.error_code == -32601 and case.method in (
        TASK_METHODS if case.stateless else ("tasks/get", "tasks/result")
    ):
        is_offered = (
            TASKS in extensions(case.session.offered) if case.stateless else has_task_calls(case.session.offered)
        )
        # `tasks/result` passes on the call's own error, which may have this code.
        if (is_offered or case.life) and (case.method != "tasks/result" or mentions(case, "method not found")):
            yield _fault(f"the server offers tasks, and has no `{case.method}` (-32601). Answer that, or offer none.")


def _loss(case: Case, life: TaskLife) -> Iterator[Breach]:
    is_owed = life.has_expired(case.exchange) is False and not life.is_given_up
    if not (life.call and is_owed and _is_same_caller(life.call, case.exchange)):
        return
    if life.told is life.call:
        text = "the server does not know the task that it has just handed out."
        yield _fault(f"{text} Store a task before answering with it, where each of the server's processes can read it.")
    else:
        text = "the server has forgotten a task before its time to live was up."
        yield warning(Section.TASKS, f"{text} Keep tasks where they outlast a restart, and each process can read them.")


def _is_same_caller(*both: Exchange) -> bool:
    """A server hides a task from all but its owner, and any header may say who that is."""
    first, second = (
        {name: value for name, value in one.http.request_headers.items() if not re.match("mcp-|content-", name)}
        if one.http
        else {}
        for one in both
    )
    return first == second and HIDDEN not in str(first)
