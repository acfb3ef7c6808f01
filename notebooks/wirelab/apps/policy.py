"""What an app may do: which of its requests go on to the server, and what the browser lets it load."""

import re
from typing import NamedTuple

from wirelab.wire import Message
from wirelab.wire.frames import fields

# It has no room for a space, a quote, a comma or a semicolon, with which a server could add to the policy.
_ORIGIN = re.compile(r"(https?|wss?)://(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*(:[0-9]{1,5})?(/[\w./@~-]*)?", re.I | re.A)
_LISTS = ("connectDomains", "resourceDomains", "frameDomains", "baseUriDomains")


def ui(thing: object) -> Message:
    """The `_meta.ui` of a tool or a resource; empty if it has none."""
    return fields(fields(fields(thing).get("_meta")).get("ui"))


def visible_to(who: str, tool: Message) -> bool:
    visibility = ui(tool).get("visibility", ["model", "app"])
    return isinstance(visibility, list) and who in visibility


def may_forward(message: Message, tools: list[Message]) -> bool:
    """An app may read its server's resources, and call those of its `tools` that are visible to apps."""
    if message["method"] == "tools/call":
        named = [tool for tool in tools if tool["name"] == fields(message.get("params")).get("name")]
        return bool(named) and all(visible_to("app", tool) for tool in named)
    return bool(message["method"] == "resources/read")


class Policy(NamedTuple):
    text: str  # a Content Security Policy
    granted: dict[str, list[str]]
    ignored: list[object]


def content_policy(declared: object) -> Policy:
    """The policy for a resource whose `_meta.ui.csp` is this. An entry that is no origin is ignored."""
    granted: dict[str, list[str]] = {}
    ignored: list[object] = []
    for key in _LISTS:
        if not isinstance(entries := fields(declared).get(key) or [], list):
            ignored.append({key: entries})
            continue
        for entry in entries:
            is_origin = isinstance(entry, str) and _ORIGIN.fullmatch(entry)
            (granted.setdefault(key, []) if is_origin else ignored).append(entry)
    connect, resources, frames, bases = (granted.get(key, []) for key in _LISTS)
    wasm = ["'wasm-unsafe-eval'"] if fields(declared).get("wasmUnsafeEval") is True else []
    # No 'self': the frame's origin is an opaque one, which serves nothing.
    directives = {
        "default-src": [],
        "script-src": ["'unsafe-inline'", *wasm, *resources],
        "style-src": ["'unsafe-inline'", *resources],
        "img-src": ["data:", *resources],
        "media-src": ["data:", *resources],
        "font-src": resources,
        "connect-src": connect,
        "frame-src": frames,
        "base-uri": bases,
        "object-src": [],
        "form-action": [],
    }
    text = "; ".join(" ".join([name, *(sources or ["'none'"])]) for name, sources in directives.items())
    return Policy(text, granted, ignored)
