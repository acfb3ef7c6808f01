"""The doctor's way to a server, whichever transport that is."""

from abc import ABC, abstractmethod

from wirelab.doctor.report import Report
from wirelab.rules.breach import Section
from wirelab.rules.diagnosis import explain
from wirelab.wire import Exchange, Message
from wirelab.wire.client import initialize

NO_REVISION = "2025-01-01"


class Line(ABC):
    section: Section  # where the specification describes this transport
    start_seconds = 0  # allowed for the first answer, on top of a request's own time

    def __init__(self, report: Report) -> None:
        self.report = report
        self.patience = 3.0  # seconds, for a request that a host could do without; more once the server proves slow
        self.silences: dict[Exchange, str] = {}  # why each of these got no answer
        self.ignored: set[Exchange] = set()  # asked only to see; the server owed nothing in return

    @abstractmethod
    def send(self, message: Message, seconds: float, headers: dict[str, str] | None = None) -> Exchange:
        """Send a message in the session, or with these `headers` outside it, and wait for any answer."""

    def try_unknown_revision(self, headers: dict[str, str] | None = None) -> None:
        """Open a session as a host does that is older or newer than any that the server knows."""
        message: Message = initialize() | {"id": "second"}
        message["params"]["protocolVersion"] = NO_REVISION
        opened = self.send(message, self.patience, headers)
        if opened.result.get("protocolVersion") == NO_REVISION:
            text = f"the server agrees to any revision, even `{NO_REVISION}`, which does not exist."
            self.report.add("warning", f"{text} Answer with one that it speaks.", Section.VERSIONS.link())
        is_refused = opened.error or (opened.http and opened.http.status >= 400)
        if is_refused and not (headers and "Origin" in headers and opened.http and opened.http.status == 403):
            why = explain(opened)
            self.report.add("warning", f"a second `initialize` is refused: {why.text}", why.link)

    @abstractmethod
    def begin_again(self) -> None:
        """Become a new client."""

    @abstractmethod
    def try_transport(self, opened: Exchange) -> None:
        """Ask what only this transport can be asked, given the first exchange."""

    @abstractmethod
    def close(self) -> list[list[Exchange]]:
        """Leave nothing behind, and return the exchanges of each connection."""


def reply_to(question: Message) -> Message | None:
    """The doctor has no user and no model, so of a server's own requests it answers only ping."""
    if "method" not in question or "id" not in question:
        return None
    refusal = {"error": {"code": -32601, "message": "Method not found"}}
    return {"jsonrpc": "2.0", "id": question["id"]} | ({"result": {}} if question["method"] == "ping" else refusal)
