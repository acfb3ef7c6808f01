"""Every rule that some exchanges break. Nothing here sends anything."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from wirelab.rules import framing, history, replies, requests
from wirelab.rules.breach import Breach, Section, warning
from wirelab.rules.case import Case, cases
from wirelab.rules.extensions import app_messages, apps, task_replies, task_requests
from wirelab.wire import Exchange

Side = Literal["client", "server"]
RULES = {
    "client": (requests.breaches, history.client_breaches, task_requests.breaches, apps.client_breaches),
    "server": (
        framing.breaches,
        replies.breaches,
        history.server_breaches,
        task_replies.breaches,
        apps.server_breaches,
    ),
}
RULES_WITH_AN_APP = {"client": (app_messages.app_breaches,), "server": (app_messages.host_breaches,)}
SIDES: tuple[Side, Side] = ("client", "server")


@dataclass(frozen=True)
class Finding:
    exchange: Exchange
    side: Side
    is_fault: bool  # a broken MUST, or something that cannot work; otherwise a warning
    text: str  # starts in lower case, and says what to change
    link: str


def breaches(case: Case, side: Side) -> list[Breach]:
    found: list[Breach] = []
    try:
        for rules in RULES_WITH_AN_APP[side] if case.is_with_an_app else RULES[side]:
            found += rules(case)
    except RecursionError:
        found.append(warning(Section.MESSAGES, "the JSON is nested too deeply to be judged. Flatten it."))
    return list(dict.fromkeys(found))


def findings(exchanges: Sequence[Exchange]) -> Iterator[Finding]:
    """What is wrong in these exchanges, in their order. They may begin in mid-session, and span servers.

    Those that are not MCP are passed over. Those over stdio are taken for one connection.
    """
    for case in cases(exchanges):
        for side in SIDES if case.is_mcp else ():
            for found in breaches(case, side):
                yield Finding(case.exchange, side, found.is_fault, found.text, found.section.link(case.stateless))
