"""An app's page and its Content Security Policy: what cannot work in a host. The page is read, and never run."""

import re
from collections.abc import Iterator
from contextlib import suppress
from html.parser import HTMLParser

from wirelab.rules.breach import Breach, Section, warning
from wirelab.rules.case import Case
from wirelab.rules.extensions import shapes
from wirelab.wire import Message

ORIGIN = re.compile(r"(https?|wss?)://(\*\.)?([\w.-]+|\[[\da-f:]+\])(:(\d+|\*))?/?", re.IGNORECASE)
HOST = re.compile(r"(?:[a-z]+:)?//([^/:?#]+)", re.IGNORECASE)
LOADERS = ("script", "img", "audio", "video", "source", "iframe")
TOLD = 3


def _declared(csp: Message, key: str) -> list[str]:
    listed = csp.get(key)
    return [entry for entry in listed if isinstance(entry, str)] if isinstance(listed, list) else []


def origins(case: Case, csp: Message) -> Iterator[Breach]:
    """Each text completes "the app URI ..."."""
    for key in shapes.keys(shapes.Csp):
        for entry in _declared(csp, key):
            if not ORIGIN.fullmatch(entry):
                text = (
                    f"has {case.code(entry)} in `{key}`, which is no origin, so a host may drop it or refuse the app."
                )
                text += " Give each as a scheme and a host, such as `https://cdn.example.com`."
                # A keyword or a separator would change the policy that the entry is written into.
                yield Breach(Section.APPS, text, is_fault=bool(re.search(r"""[\s;,'"]""", entry)))


class _Loads(HTMLParser):
    """Each address that the markup loads, with the list in the CSP that must allow it."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[tuple[str, str]] = []
        self.has_base = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        self.has_base |= tag == "base"
        is_style = tag == "link" and given.get("rel") in ("stylesheet", "modulepreload")
        if address := given.get("href") if is_style else given.get("src") if tag in LOADERS else None:
            self.found.append((address.strip(), "frameDomains" if tag == "iframe" else "resourceDomains"))


def _may_allow(entry: str, host: str) -> bool:
    """By the host alone, so that what is called blocked surely is."""
    named = re.sub(r"^[a-z]+:(//|$)|[:/].*", "", entry.lower())
    return named in (host, "*") or entry in ("https:", "http:") or (named[:2] == "*." and host.endswith(named[1:]))


def breaches(case: Case, html: str, csp: Message) -> Iterator[Breach]:
    loads = _Loads()
    with suppress(AssertionError):  # how the parser gives up on a marked section
        loads.feed(html)
    problems = []
    for address, key in loads.found:
        if found := HOST.match(address):
            if not any(_may_allow(entry, found[1].lower()) for entry in _declared(csp, key)):
                text = f"loads from {case.code(found[1])}, which a host must block."
                problems.append(f"{text} Add that origin to `_meta.ui.csp.{key}`, or put the file in the page.")
        elif not loads.has_base and re.fullmatch(r"[\w./-]+\.\w+(\?.*)?", address):
            text = f"loads {case.code(address)}, and a page that came as a resource has no folder to find that in."
            problems.append(f"{text} Put the file in the page, or give a whole URL and declare its origin.")
    is_whole = not re.search(r"<script[^<>]*\ssrc|\bimport\b", html, re.IGNORECASE)  # so no other file greets the host
    if is_whole and re.search(r"""addEventListener\(\s*["'`]message""", html) and "initialize" not in html:
        problems.append(
            "waits for messages, and never sends `ui/initialize`, so a host sends it none. Send that first."
        )
    yield from (warning(Section.APPS, text) for text in list(dict.fromkeys(problems))[:TOLD])
