"""Which methods each revision has, and the nearest to one that it lacks."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from mcp_types.methods import CLIENT_NOTIFICATIONS, CLIENT_REQUESTS

from wirelab.rules.case import Case
from wirelab.rules.extensions.shapes import TASK_REQUESTS
from wirelab.wire.client import STATELESS, WITH_SESSION

SHAPES = {**CLIENT_REQUESTS, **CLIENT_NOTIFICATIONS, **TASK_REQUESTS}
USES = {"tools": "tools/call", "prompts": "prompts/get", "resources": "resources/read"}
USING = {"call", "get", "read", "run", "execute", "invoke", "fetch", "use"}


def _words(text: str) -> list[str]:
    return sorted(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", text[:100]))


def nearest(name: str, names: Iterable[str]) -> str | None:
    """The name most like this one, whatever the order of its words: `list_tools` finds `tools/list`."""
    by_words = {" ".join(_words(known)): known for known in names}
    return next((by_words[match] for match in get_close_matches(" ".join(_words(name)), by_words, 1, 0.7)), None)


def unknown_method(case: Case) -> str | None:
    """What to say if the revision in use has no such method."""
    revision, other = (STATELESS, WITH_SESSION) if case.stateless else (WITH_SESSION, STATELESS)
    methods = [method for method, its_revision in SHAPES if its_revision == revision]
    if not case.method or case.method in methods:
        return None
    if case.method.startswith("ui/"):
        return f"{case.code(case.method)} is for an app to send to its host, which must not pass it on to the server."
    if (case.method, other) in SHAPES:
        instead = {
            "initialize": "There is no handshake: send the request that you want, or `server/discover`.",
            "resources/subscribe": "Use `subscriptions/listen`.",
            "tasks/result": "Use `tasks/get`, which gives the result once the task has completed.",
            "tasks/list": "Keep the id of each task that you are given.",
        }.get(case.method, f"Do without it, or speak {other}.")
        return f"`{case.method}` belongs to {other}, and this is a {case.revision} request. {instead}"
    match = _meant(case.method) or nearest(case.method, methods)
    advice = f"The nearest is `{match}`." if match else "To run a tool, send `tools/call` with its `name` in `params`."
    return f"there is no MCP method {case.code(case.method)}. {advice}"


def _meant(method: str) -> str | None:
    """Each kind of thing has its own verb for using one, and they are easily swapped."""
    words = set(_words(method))
    if len(words) == 2 and words & USING:
        return next((use for things, use in USES.items() if {things, things[:-1]} & words), None)
    return "notifications/initialized" if method == "initialized" else None
