"""What Apps asks of a host's declaration, of the tools that name an app, and of the resource that is one."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress

from wirelab.rules.breach import TOOL, Breach, Section, warning
from wirelab.rules.case import CAPABILITIES_KEY, Case, entries
from wirelab.rules.extensions import app_pages, shapes
from wirelab.rules.methods import nearest
from wirelab.rules.own_words import mentions
from wirelab.rules.schemas import against_shape
from wirelab.wire import Message
from wirelab.wire.extensions import APP_TYPE, APPS, app_of, app_page, extensions, is_hidden_from_model, ui
from wirelab.wire.frames import fields


def client_breaches(case: Case) -> Iterator[Breach]:
    declared = case.params.get("capabilities") if case.method == "initialize" else case.meta.get(CAPABILITIES_KEY)
    if APPS in extensions(declared) and not isinstance(fields(extensions(declared)[APPS]).get("mimeTypes"), list):
        text = (
            f"`{APPS}` is declared with no list of `mimeTypes`, so a server may take the client for one without Apps."
        )
        yield Breach(Section.APPS, f'{text} Give it `"mimeTypes": ["{APP_TYPE}"]`.')


def server_breaches(case: Case) -> Iterator[Breach]:
    call = case.delivered or case
    if case.method == "tools/list":
        for tool in entries(case.result.get("tools")):
            if "_meta" in tool or "meta" in tool:
                yield from _about(f"the tool {case.code(tool.get('name'))}", _tool(case, tool))
    elif case.method == "resources/list":
        for resource in entries(case.result.get("resources")):
            if is_app(case, resource.get("uri"), resource):
                yield from _about(f"the app {case.code(resource['uri'])}", _listing(case, resource))
    elif case.method == "resources/read" and isinstance(uri := case.params.get("uri"), str):
        yield from _reading(case, uri)
    elif app_of(call.tool) and isinstance(call.result.get("content"), list) and not call.task:
        yield from _fallback(call)


def _about(subject: str, found: Iterator[Breach]) -> Iterator[Breach]:
    """Each of these texts completes "the tool NAME ..." or "the app URI ..."."""
    yield from (breach._replace(section=Section.APPS, text=f"{subject} {breach.text}") for breach in found)


def _named_by(case: Case, uri: object) -> str | None:
    tools = case.session.tools if str(uri).startswith("ui://") else {}
    return next((name for name, tool in tools.items() if app_of(tool) == uri), None)


def is_app(case: Case, uri: object, resource: Message) -> bool:
    """Older kinds of widget use `ui://` too, so a resource that no listed tool names must call itself an app."""
    if not isinstance(uri, str):
        return False
    is_unclaimed = (
        uri.startswith("ui://") and not case.session.tools and "skybridge" not in str(resource.get("mimeType"))
    )
    return is_unclaimed or resource.get("mimeType") == APP_TYPE or bool(_named_by(case, uri))


def _astray(case: Case, thing: Message, shape: type[shapes.Shape]) -> Iterator[Breach]:
    """Settings that are not where a host looks, or not in the form that it reads."""
    meta, own = fields(thing.get("_meta")), ui(thing)
    if "ui" in fields(thing.get("meta")) and not own:
        yield warning(Section.APPS, "has `meta`, which hosts ignore. On the wire, name it `_meta`.")
    for key in ("resourceUri",) if shape is shapes.ToolUi else ("csp", "permissions"):
        for stray in {key, f"ui.{key}", f"ui/{key}"} & meta.keys() if key not in own else ():
            which = "is deprecated" if stray == "ui/resourceUri" else "hosts ignore"
            text = f'has `{stray}` in `_meta`, which {which}. Nest it: `"ui": {{"{key}": …}}`.'
            yield warning(Section.APPS, text)
    if "ui" in meta:
        yield from against_shape(case, shape, meta["ui"], "has a `_meta.ui` that does not fit its schema")
    yield from _misspelt(case, own, shape, "_meta.ui")


def _misspelt(case: Case, settings: Message, shape: type[shapes.Shape], place: str) -> Iterator[Breach]:
    known = shapes.keys(shape)
    for key in settings:
        # Later versions add settings, so one that is like none of these is let be, unless it is meant for the CSP.
        match = nearest(key, known) if key not in known else None
        if key not in known and match not in settings and (match or shape is shapes.Csp):
            advice = f"Name it `{match}`." if match else f"They read `{'`, `'.join(known)}`."
            yield warning(Section.APPS, f"has {case.code(key)} in `{place}`, which hosts ignore. {advice}")


def _tool(case: Case, tool: Message) -> Iterator[Breach]:
    uri, own, meta = app_of(tool), ui(tool), fields(tool.get("_meta"))
    yield from _astray(case, tool, shapes.ToolUi)
    for key in sorted({"csp", "permissions"} & own.keys()):
        yield warning(
            Section.APPS, f"has `_meta.ui.{key}`, which hosts ignore on a tool. Put it on the app's resource."
        )
    if own.get("visibility") == []:
        yield warning(Section.APPS, "has an empty `visibility`, so nothing may call it. Name `model`, `app` or both.")
    if uri is None:
        return
    if not uri.startswith("ui://"):
        text = f"names the app {case.code(uri)}. Serve its HTML as a resource whose URI begins `ui://`, and name that."
        yield Breach(Section.APPS, text)
    elif case.session.offered is not None and "resources" not in case.session.offered:
        text = "names an app, and the server does not declare `resources`, so no host may read it. Declare that."
        yield Breach(Section.APPS, text)
    if meta.get("ui/resourceUri", uri) != uri:
        yield warning(
            Section.APPS, "names one app in `ui.resourceUri`, and another in `ui/resourceUri`. Keep the first."
        )


def _mime_type(case: Case, resource: Message, is_fault: bool) -> Iterator[Breach]:
    if (given := resource.get("mimeType")) != APP_TYPE:
        found = f"the `mimeType` {case.code(given)}" if given else "no `mimeType`"
        yield Breach(Section.APPS, f"has {found}. Hosts know an app by exactly `{APP_TYPE}`.", is_fault=is_fault)


def _settings(case: Case, resource: Message) -> Iterator[Breach]:
    own = ui(resource)
    yield from _astray(case, resource, shapes.ResourceUi)
    yield from _misspelt(case, fields(own.get("csp")), shapes.Csp, "_meta.ui.csp")
    yield from _misspelt(case, fields(own.get("permissions")), shapes.Permissions, "_meta.ui.permissions")
    for key in sorted(own.keys() & shapes.keys(shapes.Csp)):
        yield warning(Section.APPS, f"has `{key}` in `_meta.ui`, which hosts ignore. Put it inside `csp`.")
    yield from app_pages.origins(case, fields(own.get("csp")))


def _listing(case: Case, resource: Message) -> Iterator[Breach]:
    if _named_by(case, resource["uri"]):
        yield from _mime_type(case, resource, is_fault=False)
    yield from _settings(case, resource)


def _reading(case: Case, uri: str) -> Iterator[Breach]:
    page, tool = app_page(case.result), _named_by(case, uri)
    is_missing = case.error_code == -32002 or (case.error and mentions(case, "not found|unknown resource"))
    if tool and case.error_code == -32601 and mentions(case, "method"):
        yield Breach(
            Section.APPS,
            f"the tool {case.code(tool)} names an app, and the server has no `resources/read`. Answer that.",
        )
    elif tool and (is_missing or case.result.get("contents") == []):
        text = f"the tool {case.code(tool)} names the app {case.code(uri)}, and the server has no such resource."
        # Once a server has said that its tools change, the listing that was seen may be out of date.
        yield Breach(Section.APPS, f"{text} Serve it at exactly that URI.", is_fault=not case.session.tools_change)
    if page and is_app(case, uri, page):
        yield from _about(f"the app {case.code(uri)}", _page(case, uri, page, is_named=bool(tool)))


def _page(case: Case, uri: str, page: Message, is_named: bool) -> Iterator[Breach]:
    yield from _mime_type(case, page, is_fault=is_named)
    if isinstance(given := page.get("uri"), str) and given.rstrip("/") != uri.rstrip("/"):
        yield warning(Section.APPS, f"comes back as {case.code(given)}. Give the `uri` that was asked for.")
    yield from _settings(case, page)
    listed = case.session.apps.get(uri, {})
    elsewhere = {"in `resources/list`": ui(listed), "beside `contents`": ui(case.result)}
    for where, settings in elsewhere.items():
        if settings.get("csp") and "csp" not in ui(page):
            text = f"has its `csp` {where} alone. Hosts look in the `_meta.ui` of the item in `contents`: put it there."
            yield warning(Section.APPS, text)
            page = page | {"_meta": {"ui": settings}}
    html = page.get("text")
    if html is None and isinstance(page.get("blob"), str):
        with suppress(ValueError):  # which another rule reports
            html = base64.b64decode("".join(page["blob"].split()), validate=True).decode(errors="replace")
    if not isinstance(html, str):
        return
    if re.match(r"\ufeff?\s*<", html):
        yield from app_pages.breaches(case, html, fields(ui(page).get("csp")))
    elif is_named or page.get("mimeType") == APP_TYPE:
        found = f"begins {case.code(html[:40])}" if html.strip() else "is empty"
        yield Breach(Section.APPS, f"{found}, which is no HTML document. Send the page itself.")


def _fallback(call: Case) -> Iterator[Breach]:
    if is_hidden_from_model(call.tool):
        return  # only its app ever sees this
    blocks = entries(call.result["content"])
    if not any(str(block.get("text") or fields(block.get("resource")).get("text") or "").strip() for block in blocks):
        text = f"the tool {call.code(call.tool['name'])} has an app, and its result has no text, which is what a model"
        text += " and a host without Apps go by. Say in a text block what the app shows."
        yield Breach(Section.APPS, text, TOOL, is_fault=all(block.get("type") == "text" for block in blocks))


def outcome(case: Case) -> str | None:
    if case.method == "resources/read" and app_page(case.result).get("mimeType") == APP_TYPE:
        return "the server answered `resources/read` with an app: a page for the host to show in a sandboxed frame."
    if "content" in case.result and (uri := app_of(case.tool)):
        return f"the server answered `tools/call` with a result. A host with Apps hands it to the app {case.code(uri)}."
    return None
