"""The host of apps, with a script for the app. What needs a browser is in test_apps_browser.py."""

import base64
import subprocess
import sys
from importlib.resources import files

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.app_server import TOOLS, URI, command
from wirelab import start_server
from wirelab.apps import Host, connection
from wirelab.apps.connection import AppError
from wirelab.apps.policy import content_policy, may_forward
from wirelab.rules.rulebook import findings
from wirelab.wire.client import rpc

HELLO = {"protocolVersion": "2026-01-26", "appInfo": {"name": "test", "version": "1"}, "appCapabilities": {}}
READY = rpc("ui/notifications/initialized", id=None)


@pytest.fixture
def host():
    hosts = []

    def make(server=None, **options):
        hosts.append(Host(server or command(), **options))
        return hosts[-1]

    yield make
    for each in hosts:
        each.close()


def forwarded(app):
    return [hop.exchange for hop in app.log.hops if hop.receiver == "server"]


def pid(result):
    return int(result["content"][0]["text"])


def test_the_input_and_the_result_wait_until_the_app_is_ready(host):
    app = host().open("show", {"n": 1})
    assert [reply["id"] for reply in app.post(rpc("ui/initialize", HELLO))] == [1]
    assert [message["params"] for message in app.post(READY)] == [{"arguments": {"n": 1}}, app.result]
    assert app.log[1].method == "server/discover" and app.log[-1].messages[0]["method"].endswith("tool-result")


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (rpc("tools/call", {"name": "paga_posto"}), -32000),
        (rpc("tools/call", {"name": "unlisted"}), -32000),
        (rpc("tools/call") | {"params": {"name": ["show"]}}, -32000),
        (rpc("prompts/get", {"name": "show"}), -32000),
        (rpc("ui/open-link", {"url": "https://a.example"}), -32601),
        (rpc("tools/call", {"name": "show"}) | {"id": None}, -32600),
        ([rpc("tools/call", {"name": "show"})], -32600),
        ({"id": 1, "method": "tools/call", "params": {"name": "show"}}, -32600),
        (rpc("tools/call", {"name": "show"}, id=None), None),
        ({"jsonrpc": "2.0", "id": 1, "result": {}}, None),
    ],
)
def test_this_goes_no_further_than_the_host(host, message, code):
    app = host().open("show")
    before = forwarded(app)
    assert [reply["error"]["code"] for reply in app.post(message)] == ([code] if code else [])
    assert forwarded(app) == before and "scripted app → host" in repr(app.log)


def test_an_app_cannot_speak_for_the_host_or_the_user(host):
    app = host().open("show")
    claims = {"_meta": {"progressToken": 1}, "inputResponses": {"confirm": {"action": "accept"}}, "requestState": "x"}
    [reply] = app.post(rpc("tools/call", {"name": "show", "arguments": {"n": 2}} | claims, id="mine"))
    assert reply == {"jsonrpc": "2.0", "id": "mine", "result": app.result}
    assert app.log[-1].params == {"name": "show", "arguments": {"n": 2}} and app.log[-1].request["id"] != "mine"


@pytest.mark.parametrize("rule", [lambda message, tools: ..., lambda message, tools: 1 / 0])
def test_a_rule_that_does_not_say_true_refuses(host, rule):
    app = host(rule=rule).open("show")
    assert "error" in app.post(rpc("resources/read", {"uri": URI}))[0] and app.log.hops[-1].receiver == "host"


@pytest.mark.parametrize("listed", [["app"], [None], [{"app": 1}], [["app"], ["model"]]])
def test_a_visibility_that_is_malformed_or_contradicted_hides_a_tool(listed):
    tools = [{"name": "t", "_meta": {"ui": {"visibility": visibility}}} for visibility in listed]
    assert not may_forward(rpc("tools/call", {"name": "t"}), tools)


def test_it_reads_every_page_of_tools_and_a_blob(host):
    pages = {"tools/list": {"tools": [7], "nextCursor": "2"}, "tools/list2": {"tools": TOOLS}}
    blob = base64.b64encode("<p>Forlì".encode()).decode()
    assert host(command(pages, text=None, blob=blob)).open("show").page == "<p>Forlì"


@pytest.mark.parametrize(
    ("server", "name", "says"),
    [
        (command(), "crash", "These have one: show."),
        (command(mimeType="text/html"), "show", "has the `mimeType` `text/html`"),
        (command(text=None), "show", "neither `text` nor a `blob`"),
        (command({"resources/read": {"contents": []}}), "show", "has no `contents`"),
        (command({"resources/read": None}), "show", "`resources/read` failed"),
        (command({"tools/list": {"tools": [], "nextCursor": ""}}), "show", "after 100 pages"),
        ([sys.executable, "-S", "-c", "raise SystemExit('No key')"], "show", "exited with status 1.*No key"),
        (["no-such-program"], "show", "was not found"),
        ("python server.py", "show", "not an HTTP address"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_app_that_cannot_be_opened_says_why(host, server, name, says):
    with pytest.raises(AppError, match=says):
        host(server).open(name)


def test_a_process_is_started_again_after_a_crash_and_is_never_left_behind(host):
    app = host().open("show")
    assert "Out of luck" in app.post(rpc("tools/call", {"name": "crash"}))[0]["error"]["message"]
    second = pid(app.post(rpc("tools/call", {"name": "show"}))[0]["result"])
    assert second != pid(app.result) and psutil.pid_exists(second)
    successor = host()
    assert "closed" in app.post(rpc("tools/call", {"name": "show"}))[0]["error"]["message"]
    third = pid(successor.open("show").result)
    successor.close()
    assert not psutil.pid_exists(second) and not psutil.pid_exists(third)


def test_each_list_of_origins_opens_only_its_own_directives():
    lists = {"connectDomains": "wss://c.example:8", "resourceDomains": "https://*.r.example"}
    lists |= {"frameDomains": "https://f.example", "baseUriDomains": "https://b.example"}
    policy = content_policy({key: [origin] for key, origin in lists.items()})
    opened = [[part.split()[0] for part in policy.text.split("; ") if origin in part] for origin in lists.values()]
    resources = ["script-src", "style-src", "img-src", "media-src", "font-src"]
    assert opened == [["connect-src"], resources, ["frame-src"], ["base-uri"]] and not policy.ignored
    assert "wasm" not in policy.text and "'wasm-unsafe-eval'" in content_policy({"wasmUnsafeEval": True}).text


PIECES = ["https://a.example", "https:", "*", " ", ";", ",", "\n", "\t", "\x0c", "'unsafe-eval'", '"', "<", "/", "é"]


@given(st.lists(st.sampled_from(PIECES), max_size=3).map("".join) | st.sampled_from([None, 7, ["*"]]), st.booleans())
def test_nothing_but_an_origin_gets_into_the_policy(entry, is_listed):
    policy = content_policy({"resourceDomains": [entry] if is_listed else entry})
    is_origin = is_listed and entry in ("https://a.example", "https://a.example/")
    assert (policy.text != content_policy(None).text) == is_origin


@pytest.mark.slow
def test_only_showing_an_app_imports_the_widget_libraries():
    code = "import sys, wirelab.apps, wirelab.course.checking; sys.exit('ipywidgets' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
def test_over_http_it_keeps_the_rules_on_both_legs_and_outlives_a_restart(host, monkeypatch, request, revision):
    seats = start_server(files("wirelab.props.seats") / "server.py", name=f"seats-{revision}")
    request.addfinalizer(seats.stop)
    monkeypatch.setattr(connection, "STATELESS", revision)  # so that the host finds it missing from the server's list
    app = host(seats.url).open("cerca_posti", {"volo": "FL-101"})
    assert "on a map" in app.result["content"][0]["text"]
    click = rpc("tools/call", {"name": "scegli_posto", "arguments": {"volo": "FL-101", "posto": "2F"}}, id=2)
    for message in (rpc("ui/initialize", HELLO), READY, click):
        app.post(message)
    assert app.log[-1].http.request_headers["mcp-protocol-version"] == revision
    for leg in (forwarded(app), [exchange for exchange in app.log if not exchange.http]):
        assert [finding.text for finding in findings(leg)] == []
    seats.restart()
    assert app.post(click)[0]["result"]["structuredContent"] == {"held": "2F", "price": 18}
    seats.stop()
    assert "could not connect" in app.post(click)[0]["error"]["message"]
