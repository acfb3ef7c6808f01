"""What lesson 23's checks lend to an answer: a `send` with a server behind it, a `sleep` and a user."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from copy import deepcopy
from secrets import token_hex
from typing import Any, NoReturn

from wirelab.course import evidence
from wirelab.course.trial import Trial, code, trial
from wirelab.course.verdicts import CannotCheck, NotAttempted, NotYet
from wirelab.exercises.own_requests import OWN, ask, is_own, running
from wirelab.props.farewatch.airline import set_fare
from wirelab.wire import Message
from wirelab.wire.extensions import FINISHED, TASKS
from wirelab.wire.frames import fields

# A flight that the lesson leaves alone.
WISH = {"name": "avvisami", "arguments": {"id_volo": "FL-900", "limite": 100}, "_meta": {"com.example/trip": 7}}
CAPABILITIES: Message = {"extensions": {TASKS: {}}, "elicitation": {}}
ADA = {"Authorization": "Bearer made-up-for-ada"}


def seconds(amount: float) -> str:
    return f"{amount:g} second{'' if amount == 1 else 's'}"


class Scene:
    """One call of an answer. No time passes in it: `sleep` only counts."""

    call = ""  # as verdicts show it

    def __init__(self) -> None:
        self.sent: list[str] = []
        self.slept, self.sleeps = 0.0, 0
        self.refusal: NotYet | None = None

    def refuse(self, text: str) -> NoReturn:
        self.refusal = self.refusal or NotYet(f"`{self.call}` {text}")
        raise self.refusal

    def reply(self, method: str, params: Any) -> Message:
        raise NotImplementedError

    def send(self, method: str, params: Any) -> Message:
        self.sent.append(method)
        self.sleeps = 0
        return deepcopy(self.reply(method, params))

    def sleep(self, seconds: float) -> None:
        if not isinstance(seconds, int | float) or not 0 <= seconds < 1e12:
            self.refuse(f"called `sleep` with {code(seconds)}. It takes a number of seconds.")
        self.slept, self.sleeps = self.slept + seconds, self.sleeps + 1
        if self.sleeps > 10_000:
            self.refuse("called `sleep` 10,000 times in a row, and sent nothing meanwhile.")

    def require_pause(self, due: float, between: str, why: str) -> None:
        if not math.isclose(self.slept, due, abs_tol=1e-6):
            did = f"slept {seconds(self.slept)} between {between}"
            if not self.slept:
                did = f"did not wait between {between}, or not with the `sleep` that it is given"
            self.refuse(f"{did}. It should have slept {seconds(due)}{why}.")

    def lend(self, function: Callable[..., object], *arguments: object) -> Trial:
        since = evidence.watch()
        try:
            return trial(function, self.send, *deepcopy(arguments), *self.tools(), call=self.call, leave_out=is_own)
        except NotAttempted:
            if self.sent:
                self.refuse("returned the starter's `...`. Put what it should return in its place.")
            raise
        finally:  # either of these replaces any other refusal
            if stray := next((heard for heard in since() if not is_own(heard)), None):
                text = f"`{self.call}` sent {evidence.named(stray)}, and not with the `send` that it is given."
                raise NotYet(f"{text} Use only that one: the lesson's own `send`, `post` and `poll` go round it.")
            if self.refusal:  # even if the answer caught it
                raise self.refusal

    def tools(self) -> list[Callable[..., object]]:
        return [self.sleep]


class Polling(Scene):
    """Holds a client to the rules of polling and of answering, whatever `serve`s it."""

    def __init__(self, *, by_id: bool) -> None:
        super().__init__()
        self.by_id = by_id  # whether the client is given a task that exists, and a user
        self.call = "see_through(send, task_id, ask_user, sleep)" if by_id else "call_and_wait(send, params, sleep)"
        self.task_id: str | None = None
        self.latest: Message = {}  # the last reply to a call or a poll
        self.questions: Message = {}
        self.responses: Message = {}
        self.answered: set[str] = set()
        self.polls = self.idle_polls = 0

    def serve(self, method: str, params: Message) -> Message:
        raise NotImplementedError

    def tools(self) -> list[Callable[..., object]]:
        return [self.ask_user, self.sleep] if self.by_id else [self.sleep]

    @property
    def is_over(self) -> bool:
        is_complete = self.latest.get("resultType") == "complete"
        return is_complete and self.latest.get("status", "completed") in FINISHED

    def standing(self) -> str:
        if not self.latest:
            return "It had sent nothing."
        if "status" not in self.latest:
            return "The server answered the call at once, with no task."
        if self.latest["resultType"] == "task":
            return f"It had only the handle, whose status was `{self.latest['status']}`, and had not polled."
        which = f"The last of its {self.polls:,} polls" if self.polls > 1 else "Its one poll"
        return f"{which} showed the task as `{self.latest['status']}`."

    def reply(self, method: str, params: Any) -> Message:
        if self.is_over:
            self.refuse(f"sent {code(method)} when there was nothing left to wait for. {self.standing()}")
        allowed = ["tasks/get", "tasks/update"] if self.by_id else ["tasks/get" if self.task_id else "tools/call"]
        if method not in allowed:
            when = "" if self.by_id else " once it had a handle" if self.task_id else " first"
            self.refuse(f"sent {code(method)}{when}. It should have sent `{'` or `'.join(allowed)}`.")
        due = WISH if method == "tools/call" else {"taskId": self.task_id}
        if any(fields(params).get(key) != value for key, value in due.items()):
            self.refuse(f"sent `{method}` with {code(params)}. Its params should hold {code(due)}.")
        if method == "tasks/update":
            self.note_responses(params)
            return self.serve(method, params)
        if self.latest.get("resultType") == "complete":
            self.require_pace()
        self.slept, self.latest = 0.0, self.serve(method, params)
        self.task_id = self.latest.get("taskId")
        self.polls += method == "tasks/get"
        self.questions |= self.latest.get("inputRequests", {})
        return self.latest

    def require_pace(self) -> None:
        pace = self.latest.get("pollIntervalMs")
        said = "no `pollIntervalMs`" if pace is None else f"a `pollIntervalMs` of {pace}"
        why = f": the first of them showed `{self.latest['status']}`, with {said}"
        self.require_pause(1 if pace is None else pace / 1000, "two polls", why)
        unanswered = [key for key in self.questions if key not in self.answered]
        self.idle_polls = self.idle_polls + 1 if unanswered else 0
        if self.idle_polls > 3:
            is_asked = unanswered[0] in self.responses
            asked = "had the user's response" if is_asked else "had not asked the user during this task"
            text = f"kept polling while the question {code(unanswered[0])} waited for a `tasks/update`."
            self.refuse(f"{text} It {asked}.")

    def ask_user(self, params: object) -> Message:
        keys = [key for key, question in self.questions.items() if question["params"] == params]
        if not keys:
            self.refuse(f"called `ask_user` with {code(params, 120)}. Give it the `params` of a question, whole.")
        if (key := next((key for key in keys if key not in self.responses), None)) is None:
            again = " A server may go on showing a question that has been answered." * (keys[-1] in self.answered)
            self.refuse(f"put the question {code(keys[-1])} to the user a second time.{again}")
        self.responses[key] = self.response_to(key)
        return deepcopy(self.responses[key])  # type: ignore[no-any-return]

    def response_to(self, key: str) -> Message:
        if action := {"insurance": "decline", "insurance_back": "decline", "back": "cancel"}.get(key):
            return {"action": action}
        return {"action": "accept", "content": {"id_volo": f"FL-{901 + len(self.responses)}"}}

    def note_responses(self, params: Message) -> None:
        if not (responses := fields(params.get("inputResponses"))):
            got = code(params["inputResponses"]) if "inputResponses" in params else "missing"
            should = "It should be a dict, from a question's key to the user's response, and not empty."
            self.refuse(f"sent a `tasks/update` whose `inputResponses` was {got}. {should}")
        for key, response in responses.items():
            if key not in self.questions:
                self.refuse(f"answered under the key {code(key)}. The task's keys were {code(list(self.questions))}.")
            if key in self.answered:
                self.refuse(f"sent a second response to the question {code(key)}.")
            if key not in self.responses:  # of two that are worded alike, `ask_user` cannot know which it was given
                unsent = self.responses.keys() - self.answered - responses.keys()
                if (twin := next((k for k in unsent if self.questions[k] == self.questions[key]), None)) is None:
                    self.refuse(f"answered the question {code(key)} without asking the user.")
                self.responses[key] = self.responses.pop(twin)
            if response != self.responses[key]:
                text = f"answered the question {code(key)} with {code(response)}."
                self.refuse(f"{text} The user's response was {code(self.responses[key])}.")
        self.answered |= responses.keys()
        self.idle_polls = 0

    def play(self, function: Callable[..., object]) -> Trial:
        """Try the answer, which must get to the end, and stop there."""
        tried = self.lend(function, self.task_id if self.by_id else WISH)
        if not self.is_over:
            due = "It should poll until the task ends." if self.task_id else "It should begin with `tools/call`."
            held = f" That reply had the fields {code(list(self.latest))}." if tried.error and self.latest else ""
            raise tried.wrong(f"{self.standing()}{held} {due}")
        if self.slept:
            self.refuse(f"slept {seconds(self.slept)} when there was nothing left to wait for. {self.standing()}")
        return tried


class Scripted(Polling):
    """Each poll gets the next of `steps`, but a step with questions lasts until they are answered."""

    def __init__(self, steps: Sequence[Message], handle: Message | None = None, *, by_id: bool = False) -> None:
        super().__init__(by_id=by_id)
        self.steps, self.handle = deque(steps), handle or {"status": "working", "pollIntervalMs": 30}
        when = "2027-01-04T09:00:00Z"
        self.task = {"taskId": token_hex(4), "createdAt": when, "lastUpdatedAt": when, "ttlMs": None}
        self.task_id = self.task["taskId"] if by_id else None

    def serve(self, method: str, params: Message) -> Message:
        if method == "tools/call":
            return {"resultType": "task"} | self.handle | self.task if self.steps else self.handle
        if method == "tasks/update":
            return {"resultType": "complete"}
        if self.questions.keys() - self.answered:
            return self.latest
        return {"resultType": "complete"} | self.steps.popleft() | self.task


class OnFareWatch(Polling):
    """The real server, where a fare drops, or with `by_id` a flight sells out, once the task has begun."""

    def __init__(self, *, by_id: bool) -> None:
        super().__init__(by_id=by_id)
        self.server = running("FareWatch")
        set_fare("FL-900", 120)
        set_fare("FL-901", 80)
        if by_id:
            self.task_id = self.serve("tools/call", WISH)["taskId"]

    def serve(self, method: str, params: Message) -> Message:
        params = {key: params[key] for key in ("name", "arguments", "taskId", "inputResponses") if key in params}
        exchange = ask(self.server, method, params, ADA, id=OWN, capabilities=CAPABILITIES)
        if not (result := exchange.result) or result.get("isError"):
            raise CannotCheck(f"FareWatch refused `{method}`: {evidence.failure(exchange)}", exchange)
        if method == "tools/call":
            set_fare("FL-900", None if self.by_id else 90)
        return result

    def sleep(self, seconds: float) -> None:
        super().sleep(seconds)
        time.sleep(min(seconds, 0.1))


class Outage(Scene):
    """Its first tries raise `errors`, and the next succeeds."""

    def __init__(self, method: str, params: Message, errors: Sequence[Exception]) -> None:
        super().__init__()
        self.method, self.params, self.errors = method, params, errors
        self.call = f"send_patiently(send, {method!r}, params, sleep)"
        self.result = {"resultType": "complete", "status": "working"} | params if method == "tasks/get" else {}

    def story(self, tries: int) -> str:
        names = [f"`{type(error).__name__}`" for error in self.errors[:tries]]
        story = [f"raised {', then '.join(names)}"] * bool(names) + ["succeeded"] * (tries > len(names))
        return f"`send` {', and then '.join(story)}." if tries else "It had sent nothing."

    def play(self, function: Callable[..., object], tries: int, why: str) -> Trial:
        """Try the answer, which must make just so many tries, for this reason."""
        self.tries, self.why = tries, why
        tried = self.lend(function, self.method, self.params)
        if len(self.sent) < tries:
            due = "It should have tried again." if self.sent else "It should send the request."
            raise tried.wrong(f"{self.story(len(self.sent))} {due}")
        if self.slept:
            self.refuse(f"slept after its last try. {self.story(tries)} Sleep only between two tries.")
        return tried

    def reply(self, method: str, params: Any) -> Message:
        if (method, params) != (self.method, self.params):
            self.refuse(f"sent {code(method)} with {code(params)}. Send the method and the params that it is given.")
        if (number := len(self.sent)) > self.tries:
            self.refuse(f"made try number {number}. {self.story(self.tries)} {self.why}")
        if number > 1:
            self.require_pause(2, "two tries", "")
        elif self.slept:
            self.refuse("slept before its first try. Sleep only between two tries.")
        self.slept = 0.0
        if number <= len(self.errors):
            raise self.errors[number - 1]
        return self.result
