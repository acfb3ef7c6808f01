"""What a record has shown of one task so far."""

from dataclasses import dataclass, field

from wirelab.wire import Exchange, Message
from wirelab.wire.extensions import milliseconds
from wirelab.wire.frames import fields


def follows(later: Exchange, earlier: Exchange) -> bool:
    """Whether one began once the other had ended. With no times, their order is taken on trust."""
    return later.started is None or earlier.ended is None or later.started >= earlier.ended


@dataclass
class TaskLife:
    state: Message  # as the latest result gave it
    told: Exchange  # the one with that result
    call: Exchange | None = None  # the one that made the task
    polls: list[float] = field(default_factory=list)  # when each began, since the task last changed or was told a thing
    questions: Message = field(default_factory=dict)  # by key, all that it has asked
    answered: set[str] = field(default_factory=set)
    is_given_up: bool = False

    def note(self, exchange: Exchange, task: Message) -> None:
        """Take in a request about this task that got a result, and the state in that if it has one."""
        if exchange.method != "tasks/get" or task.get("status") != self.state.get("status"):
            self.polls.clear()
        if exchange.method == "tasks/get" and exchange.started:
            self.polls.append(exchange.started)
        if exchange.method == "tasks/update":
            self.answered |= fields(exchange.params.get("inputResponses")).keys() & self.questions.keys()
        self.is_given_up |= exchange.method == "tasks/cancel" or task.get("status") == "cancelled"
        if task:
            self.state, self.told = task, exchange

    def note_questions(self, asked: Message) -> None:
        """A new question under an old key is still to be answered."""
        self.answered -= {key for key in asked if asked[key] != self.questions.get(key)}
        self.questions |= asked

    def has_expired(self, now: Exchange) -> bool | None:
        """None if the record cannot tell. Only our own clock is read, since the server's may differ."""
        if (ttl := milliseconds(self.state, "ttl")) is None:
            return False if None in (self.state.get("ttlMs", 0), self.state.get("ttl", 0)) else None
        call = self.call
        if not (call and call.started and call.ended and now.started and now.ended):
            return None
        if now.started - call.ended > ttl / 1000:
            return True
        return False if now.ended - call.started < ttl / 1000 else None
