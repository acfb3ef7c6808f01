"""What an app may do: which of its requests go on to the server, and what the browser lets it load."""

from typing import NamedTuple

from wirelab.rules.extensions.app_pages import ORIGIN
from wirelab.wire import Message
from wirelab.wire.extensions import ui
from wirelab.wire.frames import fields

_LISTS = ("connectDomains", "resourceDomains", "frameDomains", "baseUriDomains")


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
            # An origin has no space, quote, comma or semicolon, with which a server could add to the policy.
            is_origin = isinstance(entry, str) and entry.isascii() and ORIGIN.fullmatch(entry)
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
