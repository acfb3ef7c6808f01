"""The words with which a server refused."""

import re

from wirelab.rules.case import Case, entries


def said(case: Case) -> str:
    if case.result.get("isError") is True:
        blocks = entries(case.result.get("content"))
        return case.quote(" ".join(text for block in blocks if isinstance(text := block.get("text"), str)), 500)
    return "" if case.is_page else case.quote(case.error.get("message", case.exchange.received))


def saying(case: Case) -> str:
    return f' It says: "{words}"' if (words := said(case)) else ""


def mentions(case: Case, pattern: str) -> bool:
    return bool(re.search(pattern, said(case), re.IGNORECASE))
