"""An app's messages on both legs, between the app and its host and between the host and the server."""

from collections.abc import Iterator
from typing import NamedTuple

from wirelab.display.markup import BLUE, GREEN, GREY, RULE, escape, styled, visible
from wirelab.display.view import outcome, show, unasked
from wirelab.wire import Exchange
from wirelab.wire.lines import is_answer
from wirelab.wire.quoting import brief

SHOWN_ROWS = 200


class Hop(NamedTuple):
    number: int
    sender: str
    receiver: str
    exchange: Exchange

    def words(self) -> tuple[str, str, str]:
        """Its leg, what was said, and how that ended."""
        exchange = self.exchange
        what = exchange.method or unasked(exchange) or ("an answer" if is_answer(exchange.request) else "no method")
        subject = exchange.params.get("name") or exchange.params.get("uri") or ""
        is_owed_nothing = exchange.complete and not (exchange.http or exchange.answer)
        ending = "" if is_owed_nothing else brief(outcome(exchange)[0], 60)
        return f"{self.sender} → {self.receiver}", f"{brief(what, 60)} {brief(subject, 60)}".rstrip(), ending

    def html(self) -> str:
        """A row that opens into the exchange view."""
        leg, label, ending = map(escape, self.words())
        colour = GREEN if self.receiver == "server" else BLUE
        line = styled(f"float:right;margin-left:1em;color:rgb({outcome(self.exchange)[1]})", ending, "span")
        line += styled(f"display:inline-block;width:2.5em;color:rgb({GREY})", str(self.number), "span")
        line += styled(f"display:inline-block;width:12.5em;font-weight:bold;color:rgb({colour})", leg, "span")
        line += styled("font-size:12px;background-color:transparent", label, "code")
        summary = styled("padding:2px 10px;cursor:pointer;font-size:13px;line-height:1.5", line, "summary")
        return styled(f"border-top:{RULE}", summary + show(self.exchange)._repr_html_(), "details")


class Log:
    """`log[3]` is the exchange numbered 3, and `log[-1]` is the latest."""

    def __init__(self) -> None:
        self.hops: list[Hop] = []

    def add(self, sender: str, receiver: str, exchange: Exchange) -> Exchange:
        exchange.is_with_an_app = receiver != "server"
        self.hops.append(Hop(len(self.hops) + 1, sender, receiver, exchange))
        return exchange

    def __getitem__(self, number: int) -> Exchange:
        if not 1 <= abs(number) <= len(self.hops):
            raise IndexError(f"There is no exchange {number}: they are numbered from 1 to {len(self.hops)}.")
        return self.hops[number - (number > 0)].exchange

    def __iter__(self) -> Iterator[Exchange]:
        return (hop.exchange for hop in self.hops)

    def __repr__(self) -> str:
        rows = ("{:>3}  {:<20} {:<40} {}".format(hop.number, *hop.words()) for hop in self.hops[-SHOWN_ROWS:])
        return visible("\n".join(map(str.rstrip, rows)))

    def _repr_html_(self) -> str:
        rows = "".join(hop.html() for hop in self.hops[-SHOWN_ROWS:])
        return f'<div class="tex2jax_ignore mathjax_ignore" style="width:100%;overflow-wrap:anywhere">{rows}</div>'
