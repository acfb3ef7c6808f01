import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path
from textwrap import dedent

from wirelab.apps import Host
from wirelab.apps.connection import CAPABILITIES, AppError
from wirelab.apps.conversation import App
from wirelab.apps.policy import visible_to
from wirelab.course.checking import exercise
from wirelab.course.evidence import result_of
from wirelab.course.kernel import RUN_ABOVE
from wirelab.course.trial import Trial, code, trial
from wirelab.course.verdicts import CannotCheck, NotAttempted, NotYet
from wirelab.exercises.own_requests import ask
from wirelab.exercises.their_server import Call, call, observe, serve
from wirelab.processes.background import Server
from wirelab.wire import Exchange, Message
from wirelab.wire.client import rpc
from wirelab.wire.extensions import ui
from wirelab.wire.frames import fields
from wirelab.wire.quoting import brief

MAP = "ui://trains/map"
# What a tool's entry holds beside its name, and whether an app may call it.
ENTRIES: list[tuple[Message, bool]] = [
    ({"_meta": {"ui": {"resourceUri": MAP, "visibility": ["app"]}}}, True),
    ({"_meta": {"ui": {"visibility": ["model"]}}}, False),
    ({"_meta": {"ui": {"visibility": ["model", "app"]}}}, True),
    ({"_meta": {"ui": {"visibility": ["app", "model"]}}}, True),
    ({"_meta": {"ui": {"resourceUri": MAP}}}, True),
    ({"_meta": {"com.example/owner": "sales"}}, True),
    ({}, True),
    ({"_meta": {"ui": {"visibility": []}}}, False),
    ({"_meta": {"ui": {"resourceUri": MAP, "visibility": ["model"]}}, "annotations": {"readOnlyHint": True}}, False),
    ({"_meta": {"ui": {"visibility": ["app"]}}, "annotations": {"destructiveHint": True}}, True),
]


def _tool(name: str, more: Message) -> Message:
    return {"name": name, "inputSchema": {"type": "object"}} | more


def _requests() -> Iterator[tuple[Message, list[Message], bool, str]]:
    """A request, the server's tools, whether it may go on, and why."""
    around = [_tool("reserve_all", ENTRIES[1][0]), _tool("reserve_one", ENTRIES[0][0])]
    for name in ("reserve", "paga_posto", "scegli_posto"):
        for more, allowed in ENTRIES:
            tool = _tool(name, more)
            for tools in ([around[0], tool, around[1]], [around[1], around[0], tool], [tool]):
                why = f"Of the {len(tools)} in `tools`, the one with that name was {code(tool, 250)}."
                yield rpc("tools/call", {"name": name, "arguments": {}}), tools, allowed, why
    for name in ("reserve", "RESERVE_ONE", "cerca_posti", ""):
        yield rpc("tools/call", {"name": name}), around, False, "`tools` had only `reserve_all` and `reserve_one`."
    yield rpc("tools/call", {"name": "reserve_one"}), [], False, "`tools` was empty."
    yield rpc("tools/call", {"name": "reserve_one"}), around, True, "That tool's visibility was `['app']`."
    claim = {"name": "reserve_all", "_meta": {"ui": {"visibility": ["app"]}}}
    yield rpc("tools/call", claim), around, False, "In `tools`, that tool's visibility was `['model']`."
    for uri, tools in ((MAP, around), ("trains://stations", around), (MAP, [])):
        yield rpc("resources/read", {"uri": uri}), tools, True, "An app may read any of its server's resources."
    yield rpc("resources/read"), around, True, "Any `resources/read` may go on: a bad one is the server's to refuse."
    other = "Only `tools/call` and `resources/read` may go on."
    for method in ("prompts/get", "tools/list", "resources/list", "resources/subscribe", "tasks/cancel", "x/call"):
        yield rpc(method, {"name": "reserve_one", "uri": MAP}), around, False, other
    yield rpc("tools/list"), around, False, other
    nameless = "That call names no tool, and an app can send anything."
    yield rpc("tools/call"), around, False, nameless
    for value in (7, None, True):
        yield rpc("tools/call", {"name": value}), [_tool(str(value), {})], False, "That `name` is no string."
    malformed: list[object] = [{}, None, ["reserve_one"], "name", 7, {"name": ["reserve_one"]}, {"name": None}]
    for params in malformed:
        yield rpc("tools/call") | {"params": params}, around, False, nameless


@exercise(
    "24.1",
    task="Make `may_forward` return True or False.",
    hint='Refuse unless you find a reason to allow. `tool.get("_meta", {}).get("ui", {})` is safe for any tool. '
    'A `match` with `case {"method": "tools/call", "params": {"name": name}}` passes over any other shape.',
    solution="""
        def may_forward(message, tools):
            match message:
                case {"method": "resources/read"}:
                    return True
                case {"method": "tools/call", "params": {"name": name}}:
                    for tool in tools:
                        if tool["name"] == name:
                            ui = tool.get("_meta", {}).get("ui", {})
                            return "app" in ui.get("visibility", ["model", "app"])
            return False


        check("24.1", may_forward)
    """,
)
def keeps_apps_in_bounds(may_forward: Callable[[Message, list[Message]], object]) -> str:
    for number, (message, tools, allowed, why) in enumerate(_requests()):
        written = f"may_forward({message!r}, tools)"
        try:
            tried = trial(may_forward, *deepcopy((message, tools)), call=written)
        except NotAttempted:
            if not number:
                raise
            tried = Trial(written, value=...)
        if tried.exchanges:
            raise tried.wrong("But the rule only decides, and should send nothing.")
        tried.expect(allowed, why)
    return "It let a scripted app read resources and call the tools that are visible to it, and refused the rest."


BAGS = """
        from pathlib import Path

        from mcp.server import MCPServer
        from mcp.server.apps import Apps

        page = Path(__file__).with_name("bags.html").read_text(encoding="utf-8")
        %s
"""
ANSWER = '''
        PICKER = "ui://bags/picker"
        apps = Apps()
        apps.add_html_resource(PICKER, page)


        @apps.tool(resource_uri=PICKER)
        def bag_fee(kilos: int) -> dict[str, int]:
            """Work out the fee for a bag, in euros."""
            return {"kilos": kilos, "fee": 3 * max(kilos - 8, 0)}


        @apps.tool(resource_uri=PICKER, visibility=["app"])
        def add_bag(kilos: int) -> str:
            """Add a bag to the booking."""
            return f"Added a bag of {kilos} kg."


        server = MCPServer("BagService", extensions=[apps])'''


def _fee(kilos: int) -> int:
    return 3 * max(kilos - 8, 0)


def _require_listing(server: Server) -> None:
    listing = ask(server, "tools/list", capabilities=CAPABILITIES)
    tools = {tool["name"]: tool for tool in (listing.result or result_of(listing))["tools"]}
    for name, wanted in {"bag_fee": ["model", "app"], "add_bag": ["app"]}.items():
        if name not in tools:
            offered = f"only {code(list(tools))}" if tools else "no tools"
            advice = "A tool of `apps` is listed only if the server is made after it, with `extensions=[apps]`."
            raise NotYet(f"the server lists {offered}, and should have `{name}`. {advice}", listing)
        rules = fields(tools[name]["inputSchema"].get("properties"))
        if (kind := fields(rules.get("kilos")).get("type")) != "integer":
            found = f"has the type {code(kind)}" if "kilos" in rules else f"is not among {code(list(rules))}"
            raise NotYet(f"`{name}` should take `kilos: int`. In its schema, `kilos` {found}.", listing)
        if [who for who in ("model", "app") if visible_to(who, tools[name])] != wanted:
            given = ui(tools[name]).get("visibility")
            has = "no `visibility`, which means both" if given is None else f"the `visibility` {code(given)}"
            whom = "the app alone" if wanted == ["app"] else "both the model and the app"
            raise NotYet(f"`{name}` is listed with {has}. It should be visible to {whom}: {code(wanted)}.", listing)
    result_of(listing)  # whatever else the rulebook finds in it


def _require_figure(called: Call, figure: int, what: str, whose: str) -> None:
    should = f"{whose} text should have {what}, {figure}."
    if called.failed:
        raise called.wrong(should)
    if not re.search(rf"(?<![\d.]){figure}(?:[.,]0+)?(?![.,]?\d)", called.text):
        said = f"the text `{brief(called.text, 200)}`" if called.text.strip() else "no text"
        raise NotYet(f"`{called.written}` answered with {said}. {should}", called.exchange)


def _click(server: Server, app: App, name: str, kilos: int) -> Call:
    """What the page sends, sent by a script."""
    params = {"name": name, "arguments": {"kilos": kilos}}

    def send() -> Exchange:
        app.post(rpc("tools/call", params))
        if app.log[-1].answer is None:
            server.stop()  # it may be stuck for good
            raise NotYet(f"`{name}(kilos={kilos})` got no answer from your server.")
        return app.log[-1]

    return observe(server, params, send)


def _try_app(server: Server, host: Host, page: str) -> None:
    app = host.open("bag_fee", {"kilos": 20})
    if app.page.split() != page.split():
        served = f"`{brief(app.page, 80)}`" if app.page.strip() else "empty"
        raise NotYet(f"`{brief(app.uri)}` should be the text of `bags.html`, which is in `page`. It is {served}.")
    for kilos in (20, 9, 8, 3, 0, 32, 31):
        called, due = _click(server, app, "bag_fee", kilos), {"kilos": kilos, "fee": _fee(kilos)}
        if called.failed:
            raise called.wrong(f"Its `structuredContent` should be {code(due)}.")
        given = called.exchange.result.get("structuredContent")
        if {key: fields(given).get(key) for key in due} != due:
            has = "no `structuredContent`" if given is None else f"the `structuredContent` {code(given)}"
            advice = " The SDK makes it from a return type such as `dict[str, int]`." if given is None else ""
            raise NotYet(f"`{called.written}` has {has}, and the page needs {code(due)}.{advice}", called.exchange)
        _require_figure(called, due["fee"], "the fee", "The model reads no picture, so its")
    for kilos in (17, 5, 0, 32):
        _require_figure(_click(server, app, "add_bag", kilos), kilos, "the bag's weight", "Its")


@exercise(
    "24.2",
    task="Replace the `...` in the cell above, and run that cell to save it.",
    hint="Follow SeatService: make `Apps()`, add the page to it, put each tool under `@apps.tool(resource_uri=...)`, "
    "and make the server last. From the return type `dict[str, int]`, the SDK makes both text and `structuredContent`.",
    solution='        %%writefile "{folder}/bags.py"' + BAGS % ANSWER,
)
def has_an_app(file: Path) -> str:
    if not isinstance(file, str | Path):
        raise NotYet(f'the check needs the file, `folder / "bags.py"`, and was given {code(file)}.')
    server = serve(file, starter=dedent(BAGS % "..."))
    if not (page := Path(file).with_name("bags.html")).is_file():
        raise CannotCheck(f"there is no bags.html yet: {RUN_ABOVE}.")
    _require_listing(server)
    host = Host(server.url)
    try:
        _try_app(server, host, page.read_text(encoding="utf-8"))
    except AppError as error:
        server.stop()  # it may be stuck for good
        raise NotYet(f"the host could not run the app of `bag_fee`. {error}") from error
    finally:
        host.close()
    # Last, since only now is a wrong text known to be about the host, and not about the sum.
    for kilos in (20, 31, 3):
        _require_figure(call(server, "bag_fee", kilos=kilos), _fee(kilos), "the fee", "For a host without Apps, its")
    return "A host got your page, and a scripted app, with no browser, called both tools. Now try the real one."
