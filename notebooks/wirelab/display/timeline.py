"""A recording as a timeline: in a notebook, in a terminal, and as a page to send to a colleague."""

import re
import shlex
import time
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal, NamedTuple

from wirelab.display.markup import AMBER, BLUE, GREY, RED, RULE, Note, code_block, escape, styled, visible
from wirelab.display.view import show
from wirelab.wire import Exchange

Level = Literal["Fault", "Warning", "Refused", "Note"]
COLOURS = {"Fault": RED, "Warning": AMBER, "Refused": AMBER, "Note": BLUE}
CELL_ROWS, PAGE_ROWS = 100, 2000  # and as many again of the later rows that have a remark
LOG_LINES = 40
INDENT = " " * 17
_SMALL = "font-size:12px;background-color:transparent"
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
:root {{color-scheme: light dark}}
body {{font: 14px/1.4 system-ui; max-width: 1100px; margin: auto; padding: 1em}}
</style>
<h2>{title}</h2>
<p>MCP traffic, recorded by <code>wirelab tap</code>. Open a row to see its exchange. Credentials read HIDDEN.</p>
{body}
</html>
"""


class Remark(NamedTuple):
    level: Level
    text: str
    link: str = ""


@dataclass
class Row:
    """An exchange, some lines of stderr, or something else that happened."""

    seconds: float  # since its run began
    label: str
    outcome: str = ""
    colour: str = GREY
    exchange: Exchange | None = None
    number: int = 0  # of an exchange
    log: list[str] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    repeats: list["Row"] = field(default_factory=list)  # later rows that found the task as this one did
    is_repeat: bool = False

    def ending(self) -> str:
        exchange = self.exchange
        if exchange and exchange.sent and exchange.started and exchange.ended and exchange.answer:
            took = (exchange.ended - exchange.started) * 1000
            return f"{self.outcome}, in {took:,.{int(took < 10)}f} ms"
        return self.outcome

    def log_lines(self, whole: bool) -> list[str]:
        left_out = 0 if whole else len(self.log) - LOG_LINES
        return [f"({left_out:,} earlier lines)", *self.log[-LOG_LINES:]] if left_out > 0 else self.log


@dataclass
class Part:
    """One run of a tap."""

    started: float
    target: list[str]  # a command, or a URL alone
    folder: str
    rows: list[Row]

    def heading(self, in_full: bool) -> list[str]:
        if not in_full:
            return [_one_line(" ".join(re.sub(r"^(/|\w:\\).*[/\\]", "", word) for word in self.target))]
        when = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(self.started))
        where = f", in {self.folder}" if self.folder else ""
        return [_one_line(shlex.join(self.target) or "A server's own record"), _one_line(f"Started {when}{where}")]


def _one_line(text: str) -> str:
    return text.replace("\n", "\\n")


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


class Timeline:
    """`timeline[3]` is the exchange numbered 3, and `timeline.exchanges` are all of them."""

    def __init__(self, name: str, parts: list[Part], remarks: list[Remark]) -> None:
        self.name, self.parts, self._own_remarks = name, parts, remarks
        self.rows = [row for part in parts for row in part.rows]
        self.exchanges = [row.exchange for row in self.rows if row.exchange]
        self.remarks = [*(remark for row in self.rows for remark in row.remarks), *remarks]
        self.faults = [remark.text for remark in self.remarks if remark.level == "Fault"]

    def __getitem__(self, number: int) -> Exchange:
        if not 1 <= number <= len(self.exchanges):
            raise IndexError(f"There is no exchange {number}: they are numbered from 1 to {len(self.exchanges)}.")
        return self.exchanges[number - 1]

    def __iter__(self) -> Iterator[Exchange]:
        return iter(self.exchanges)

    def summary(self) -> str:
        levels = Counter(remark.level for remark in self.remarks)
        nouns: dict[Level, str] = {"Fault": "fault", "Warning": "warning", "Refused": "refusal"}
        found = [_counted(levels[level], noun) for level, noun in nouns.items() if levels[level]]
        found = found if levels["Fault"] else ["no fault", *found]
        return f"{_counted(len(self.exchanges), 'exchange')}: {', '.join(found)}."

    def _laid_out(self, most: int | None, opened: Container[int] = ()) -> Iterator[Part | Row | Remark | str]:
        """What is shown, in order. A remark that has been made before is only referred to."""
        made: dict[Remark, int] = {}
        shown = passed_over = 0
        items: Iterator[Part | Row] = chain.from_iterable([part, *part.rows] for part in self.parts)
        for item in items:
            remarks = item.remarks if isinstance(item, Row) else []
            is_news = any(remark not in made for remark in remarks)
            if isinstance(item, Row) and item.is_repeat and not is_news and item.number not in opened:
                continue
            if most and shown >= most * (2 if is_news else 1):
                passed_over += 1
                continue
            if passed_over:
                yield f"… {_counted(passed_over, 'more row')}"
            shown, passed_over = shown + 1, 0
            yield item
            for remark in remarks:
                yield Remark(remark.level, f"the same as in row {made[remark]}.") if made.get(remark) else remark
                made.setdefault(remark, item.number if isinstance(item, Row) else 0)
            if isinstance(item, Row) and item.repeats:
                last = item.repeats[-1]
                more = _counted(len(item.repeats), "more exchange")
                yield f"{INDENT}… the same status in {more}, up to number {last.number} at {last.seconds:.2f} s"
        if passed_over:
            yield f"… {_counted(passed_over, 'more row')}, which `wirelab read` lists in a terminal"
        yield from self._own_remarks

    def lines(self, opened: Container[int] = (), most: int | None = None) -> Iterator[str]:
        """As text, with the `opened` exchanges in the exchange view."""
        for item in self._laid_out(most, opened):
            if isinstance(item, Part):
                lines = ["", *item.heading(in_full=most is None)][item is self.parts[0] :]
            elif isinstance(item, Row):
                lines = [f"{item.number or '':>4} {item.seconds:8.2f} s  {item.label:<42} {item.ending()}".rstrip()]
                lines += [f"{INDENT}| {line}" for line in item.log_lines(whole=most is None)]
                if item.exchange and item.number in opened:
                    lines += ["", *(f"    {line}" for line in repr(show(item.exchange)).split("\n")), ""]
            elif isinstance(item, Remark):
                lines = [INDENT + line for line in (_one_line(f"{item.level}: {item.text}"), item.link) if line]
            else:
                lines = [item]
            yield from map(visible, lines)
        yield f"\n{self.summary()}"

    def __repr__(self) -> str:
        return "\n".join(self.lines(most=CELL_ROWS))

    def _html(self, most: int, in_full: bool) -> str:
        blocks = []
        for item in self._laid_out(most):
            if isinstance(item, Part):
                first, *rest = map(escape, item.heading(in_full))
                heading = "<br>".join([styled(_SMALL, f"<b>{first}</b>", "code"), *rest])
                blocks.append(styled(f"padding:6px 10px;margin-top:8px;background-color:rgba({GREY},0.15)", heading))
            elif isinstance(item, Row):
                blocks.append(_row(item))
            elif isinstance(item, Remark):
                blocks.append(_remark(item))
            else:
                blocks.append(styled(f"padding:4px 10px;border-top:{RULE}", escape(item.strip())))
        blocks.append(styled(f"padding:6px 10px;border-top:{RULE}", f"<b>{self.summary()}</b>"))
        style = "width:100%;overflow-wrap:anywhere"
        return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(blocks)}</div>'

    def _repr_html_(self) -> str:
        return self._html(CELL_ROWS, in_full=False)

    def page(self) -> str:
        """One file, with no script and nothing to fetch."""
        return _PAGE.format(title=escape(self.name), body=self._html(PAGE_ROWS, in_full=True))


def _row(row: Row) -> str:
    def column(text: str, width: str) -> str:
        return styled(f"display:inline-block;width:{width};text-align:right;margin-right:1em", text, "span")

    label = styled(_SMALL, escape(row.label), "code") if row.exchange else f"<i>{escape(row.label)}</i>"
    outcome = styled(f"float:right;margin-left:1em;color:rgb({row.colour})", escape(row.ending()), "span")
    seconds = styled(f"color:rgb({GREY})", column(f"{row.seconds:.2f} s", "4.5em"), "span")
    line = outcome + column(f"<b>{row.number or ''}</b>", "2.5em") + seconds + label
    if row.exchange:
        summary = styled("padding:3px 10px;cursor:pointer;font-size:13px", line, "summary")
        return styled(f"border-top:{RULE}", summary + show(row.exchange)._repr_html_(), "details")
    line = styled("padding:3px 10px 3px 24px;font-size:13px", line)
    if row.log:
        log = code_block(escape("\n".join(row.log_lines(whole=False))))
        line += styled(f"margin:2px 0 6px 52px;border-left:4px solid rgba({GREY},0.5)", log)
    return styled(f"border-top:{RULE}", line)


def _remark(remark: Remark) -> str:
    note = Note(f"{remark.level}:", remark.text, COLOURS[remark.level])._repr_html_()
    link = f'<a href="{remark.link}" style="color:rgb({BLUE})">The rule</a>' if remark.link else ""
    return styled("margin:2px 0 6px 52px;font-size:13px", note.removesuffix("</div>") + f" {link}</div>")
