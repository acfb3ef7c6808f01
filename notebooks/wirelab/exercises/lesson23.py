import io
from collections.abc import Callable
from contextlib import redirect_stdout
from secrets import token_hex

import httpx

from wirelab.course.checking import exercise
from wirelab.exercises.task_scenes import WISH, OnFareWatch, Outage, Polling, Scripted
from wirelab.wire import Message

FAILED = {"status": "failed", "error": {"code": -32603, "message": "The airline is not answering."}}
CANCELLED = {"status": "cancelled"}
MORE = {"structuredContent": {"euro": 97}, "_meta": {"com.example/airline": "Aria"}}


def _result(text: str, is_error: bool = False) -> Message:
    return {"resultType": "complete", "content": [{"type": "text", "text": text}], "isError": is_error}


def _completed(text: str, is_error: bool = False) -> Message:
    return {"status": "completed", "result": _result(text, is_error)}


def _working(pace: int | None) -> Message:
    return {"status": "working"} | ({} if pace is None else {"pollIntervalMs": pace})


def _all_day() -> list[Message]:
    return [*[_working(5000)] * 12_000, _completed("FL-900 is down to 100 EUR.")]


def _asking(pace: int | None, **messages: str) -> Message:
    form = {"type": "object", "properties": {"id_volo": {"type": "string"}}}
    questions = {
        key: {"method": "elicitation/create", "params": {"mode": "form", "message": message, "requestedSchema": form}}
        for key, message in messages.items()
    }
    return _working(pace) | {"status": "input_required", "inputRequests": questions}


def _gives_result(scene: Polling, call_and_wait: Callable[..., object]) -> None:
    tried = scene.play(call_and_wait)
    if scene.latest.get("status") in ("failed", "cancelled"):
        tried.raised(RuntimeError, f"{scene.standing()} It should have raised a `RuntimeError`.")
    else:
        tried.expect(scene.latest.get("result", scene.latest), scene.standing())


@exercise(
    "23.1",
    task="Make `call_and_wait` call the tool, poll if it gets a task, and return the tool's result.",
    hint="Look at the call's `resultType` first. Then loop: send `tasks/get`, deal with each of the three endings, "
    'and otherwise sleep for `task.get("pollIntervalMs", 1000)` milliseconds.',
    solution="""
        def call_and_wait(send, params, sleep):
            reply = send("tools/call", params)
            if reply["resultType"] != "task":
                return reply
            while True:
                task = send("tasks/get", {"taskId": reply["taskId"]})
                if task["status"] == "completed":
                    return task["result"]
                if task["status"] in ("failed", "cancelled"):
                    raise RuntimeError(task)
                sleep(task.get("pollIntervalMs", 1000) / 1000)


        check("23.1", call_and_wait)
    """,
)
def polls_to_the_end(call_and_wait: Callable[..., object]) -> str:
    scenes = [
        Scripted([*map(_working, [50, 1500, None, 0, 3_600_000]), _completed("FL-900 is down to 97 EUR.")]),
        Scripted([_working(20), {"status": "completed", "result": _result("97") | MORE}]),
        Scripted([], _result("97") | MORE),
        Scripted([], _result("FL-900 is down to 85 EUR.")),
        Scripted([], _result("There is no flight FL-900.", is_error=True)),
        Scripted([_working(250), _completed("FL-900 has sold out.", is_error=True)]),
        Scripted([_working(None), FAILED]),
        Scripted([_working(40), CANCELLED]),
        Scripted([_completed("FL-900 is down to 99 EUR.")], {"status": "completed"}),
    ]
    for scene in scenes:
        _gives_result(scene, call_and_wait)
    with redirect_stdout(io.StringIO()):  # an answer may print each poll
        _gives_result(Scripted(_all_day()), call_and_wait)
    _gives_result(OnFareWatch(by_id=False), call_and_wait)
    return "It kept a scripted server's changing pace, told the endings apart, and got a fare from FareWatch itself."


def _gives_task(scene: Polling, see_through: Callable[..., object]) -> None:
    tried = scene.play(see_through)
    should = f"{scene.standing()} It should have returned that reply, whole."
    if tried.returned(should) != scene.latest:
        raise tried.wrong(should)


@exercise(
    "23.2",
    task="Make `see_through` poll the task, answer each of its questions once, and return it when it has ended.",
    hint="Keep a set of the keys that you have answered, made afresh for each task. "
    'After each poll, go through `task.get("inputRequests", {}).items()`.',
    solution="""
        def see_through(send, task_id, ask_user, sleep):
            answered = set()
            while True:
                task = send("tasks/get", {"taskId": task_id})
                if task["status"] in ("completed", "failed", "cancelled"):
                    return task
                for key, question in task.get("inputRequests", {}).items():
                    if key not in answered:
                        responses = {key: ask_user(question["params"])}
                        send("tasks/update", {"taskId": task_id, "inputResponses": responses})
                        answered.add(key)
                sleep(task.get("pollIntervalMs", 1000) / 1000)


        check("23.2", see_through)
    """,
)
def asks_once(see_through: Callable[..., object]) -> str:
    which, back, insure = "Which flight instead?", "Which flight back?", "Which flight shall I insure?"
    scripts = [
        [_working(50), _asking(80, instead=which), _asking(700, instead=which), _working(None), _completed("Found.")],
        [_asking(None, back=back, insurance=insure), _asking(90, insurance=insure, later=which), CANCELLED],
        [_asking(60, instead=which), _working(3000), _asking(60, instead_again=which), FAILED],
        [_asking(0, back=back), _working(3_600_000), _asking(70, back=back), _completed("Found.")],
        [_asking(40, insurance=insure, insurance_back=insure), _completed("Found.")],
        [_completed("It had ended already.")],
    ]
    for steps in scripts:
        _gives_task(Scripted(steps, by_id=True), see_through)
    with redirect_stdout(io.StringIO()):
        _gives_task(Scripted(_all_day(), by_id=True), see_through)
    _gives_task(OnFareWatch(by_id=True), see_through)
    return "Each question reached the user once, and each response the server: a scripted one, and FareWatch itself."


@exercise(
    "23.3",
    task="Make `send_patiently` send the request, and try again if that is safe and the connection failed.",
    hint="Work out how many tries this method may have, and loop over them. "
    "In the `except` block, a bare `raise` lets the error out.",
    solution="""
        def send_patiently(send, method, params, sleep):
            tries = 1 if method == "tools/call" else 5
            for _ in range(tries - 1):
                try:
                    return send(method, params)
                except httpx.TransportError:
                    sleep(2)
            return send(method, params)


        check("23.3", send_patiently)
    """,
)
def repeats_what_is_safe(send_patiently: Callable[..., object]) -> str:
    ticket = {"taskId": token_hex(4)}
    update = ticket | {"inputResponses": {"instead": {"action": "decline"}}}
    down = [
        httpx.ConnectError("Connection refused"),
        httpx.ReadTimeout("timed out"),
        httpx.RemoteProtocolError("Server disconnected without sending a response."),
        httpx.ProxyError("502 Bad Gateway"),
        httpx.ReadError("Connection reset by peer"),
    ]
    refused = RuntimeError({"code": -32602, "message": "No such task. It may have expired."})
    done, once = "That was the result.", "A `tools/call` is sent only once."
    other = "That last is no `httpx.TransportError`, so it should have been let out."
    cases: list[tuple[Outage, int, str]] = [
        (Outage("tasks/get", ticket, []), 1, done),
        (Outage("tasks/get", ticket, down[:1]), 2, done),
        (Outage("tasks/update", update, down[1:3]), 3, done),
        (Outage("tasks/cancel", ticket, down[:4]), 5, done),
        (Outage("tasks/get", ticket, down), 5, "Five tries are the most."),
        (Outage("tools/list", {}, down[4:]), 2, done),
        (Outage("tools/call", WISH, []), 1, done),
        (Outage("tools/call", WISH, down[1:2]), 1, once),
        (Outage("tools/call", WISH, down[:1]), 1, once),
        (Outage("tasks/get", ticket, [refused]), 1, other),
        (Outage("tasks/cancel", ticket, [httpx.DecodingError("incorrect header check")]), 1, other),
        (Outage("tasks/get", ticket, [TimeoutError("timed out")]), 1, other),
        (Outage("tasks/get", ticket, [ConnectionResetError("reset")]), 1, other),
        (Outage("tasks/get", ticket, [down[0], refused]), 2, other),
    ]
    for scene, tries, why in cases:
        tried = scene.play(send_patiently, tries, why)
        if tries > len(scene.errors):
            tried.expect(scene.result, scene.story(tries))
        else:
            kind = type(scene.errors[tries - 1])
            tried.raised(kind, f"{scene.story(tries)} It should have let that last `{kind.__name__}` out.")
    return "It rode out each scripted outage, gave up after five tries, and never sent a `tools/call` twice."
