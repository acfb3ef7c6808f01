"""The rules of Apps, on records made by hand: between a host and a server, and between an app and its host."""

import base64
import json
from dataclasses import replace

import pytest

from tests.mock_server import RESULTS
from tests.test_rulebook import CALL, alone, asked, exchange, listing, opened
from tests.test_task_rules import NO_METHOD, assert_found, assert_never_raises, without_dots
from wirelab import explain
from wirelab.rules.diagnosis import explanations
from wirelab.rules.rulebook import findings
from wirelab.wire import Exchange
from wirelab.wire.client import initialize, rpc
from wirelab.wire.extensions import APP_TYPE, APPS
from wirelab.wire.lines import Lines

URI, TEXT = "ui://ferries/map.html", RESULTS["tools/call"]
PAGE = {"uri": URI, "mimeType": APP_TYPE, "text": "<!doctype html><p>A map"}
SCRIPTED = '<html><script src="https://cdn.maps.invalid/a.js"></script><script>"<img src=a.png>"</script>'
CSP = {"ui": {"csp": {"resourceDomains": ["https://*.maps.invalid"], "connectDomains": ["ws://127.0.0.1:9"]}}}
PARTY = {"name": "a", "version": "1"}
GREETING = {"protocolVersion": "2026-01-26", "appInfo": PARTY, "appCapabilities": {}}
WELCOME = {"protocolVersion": "2026-01-26", "hostInfo": PARTY, "hostCapabilities": {}, "hostContext": {}}


def named(**ui):
    return listing(_meta={"ui": {"resourceUri": URI} | ui})


def read(**changes):
    return asked("resources/read", {"uri": URI}, 3, contents=[without_dots(PAGE | changes)])


def listed(**changes):
    return asked("resources/list", resources=[{"uri": URI, "name": "map", "mimeType": APP_TYPE} | changes])


def talk(*steps):
    lines = Lines()
    for side, message in steps:
        (lines.from_client if side == "app" else lines.from_server)(json.dumps({"jsonrpc": "2.0"} | message).encode())
    return [replace(one, is_with_an_app=True) for one in lines.exchanges()]


def asks(method, params, **answer):
    return [("app", rpc(method, params)), ("host", {"id": 1} | answer)]


def tells(side, name, **params):
    return side, rpc(f"ui/notifications/{name}", params, None)


GREETED = asks("ui/initialize", GREETING, result=WELCOME)
READY = [*GREETED, tells("app", "initialized")]
SHOWN = [*READY, tells("host", "tool-input", arguments={}), tells("host", "tool-result", **TEXT)]
MISSING = {"error": {"code": -32002, "message": "No"}}
BROKEN = [
    ("server fault", [named(resourceUri="https://maps.invalid/")], "whose URI begins `ui://`"),
    ("server fault", [named(visibility="app")], "must be an array"),
    ("server fault", [named(visibility=["user"])], 'must be `"model"` or `"app"`'),
    ("server fault", [*opened(), named()], "does not declare `resources`"),
    ("server warning", [named(visibility=[])], "nothing may call it"),
    ("server warning", [named(csp={})], "ignore on a tool"),
    ("server warning", [listing(_meta={"ui/resourceUri": URI})], "is deprecated"),
    ("server warning", [listing(_meta={"ui": {"resource_uri": URI}})], "Name it `resourceUri`"),
    ("server warning", [listing(meta={"ui": {"resourceUri": URI}})], "name it `_meta`"),
    ("server fault", [named(), exchange(rpc("resources/read", {"uri": URI}), reply=MISSING)], "no such resource"),
    ("server fault", [named(), read(mimeType="text/html")], "has the `mimeType` `text/html`"),
    ("server warning", [read(mimeType=...)], "has no `mimeType`"),
    ("server warning", [named(), listed(mimeType="text/plain")], "Hosts know an app by"),
    ("server fault", [read(text="dist/map.html")], "no HTML document"),
    ("server fault", [read(_meta={"ui": {"csp": "default-src *"}})], "must be an object"),
    ("server fault", [read(_meta={"ui": {"csp": {"connectDomains": ["'self'"]}}})], "no origin"),
    ("server warning", [read(_meta={"ui": {"csp": {"connectDomains": ["maps.invalid"]}}})], "a scheme and a host"),
    ("server warning", [read(_meta={"ui": {"csp": {"connect_domains": []}}})], "Name it `connectDomains`"),
    ("server fault", [read(_meta={"ui": {"permissions": {"camera": True}}})], "`permissions.camera` is `true`"),
    ("server warning", [read(_meta={"csp": {}})], "Nest it"),
    ("server warning", [listed(_meta=CSP), read(text=SCRIPTED)], "in `resources/list` alone"),
    ("server warning", [read(text=SCRIPTED)], "loads from `cdn.maps.invalid`"),
    ("server warning", [read(text=..., blob=base64.b64encode(b'<img src="/a.png">').decode())], "has no folder"),
    ("server fault", [named(), asked("tools/call", CALL, content=[], structuredContent={"a": 1})], "has no text"),
    ("client fault", [exchange(rpc("ui/message"), reply={"error": {"code": -32601, "message": ""}})], "not pass it on"),
    ("client fault", talk(*asks("ui/initialize", {"clientInfo": PARTY}, result=WELCOME)), "is missing"),
    ("client fault", [alone("tools/call", CALL, capabilities={"extensions": {APPS: {}}})], "no list of `mimeTypes`"),
    ("client fault", talk(*asks("initialize", GREETING, **NO_METHOD)), "begins with `ui/initialize`"),
    ("client fault", talk(*READY, *asks("ui/openLink", {}, **NO_METHOD)), "The nearest is `ui/open-link`"),
    ("client warning", talk(*READY, *asks("ui/next_ferry", {}, result={})), "send `tools/call`"),
    ("server fault", [named(), exchange(rpc("resources/read", {"uri": URI}), reply=NO_METHOD)], "no `resources/read`"),
    ("server warning", [read(text="<script>addEventListener('message', draw)</script>")], "never sends"),
    ("client fault", talk(*READY, ("app", rpc("tools/call", CALL, None))), "with no `id`"),
    ("server fault", talk(*asks("ui/initialize", GREETING, result={})), "the host's answer"),
    ("server fault", talk(*GREETED, tells("host", "tool-input")), "so it may be lost"),
    ("server fault", talk(*READY, tells("host", "tool-result", **TEXT)), "before `ui/notifications/tool-input`"),
]


@pytest.mark.parametrize(("kind", "records", "says"), BROKEN, ids=[row[2] for row in BROKEN])
def test_a_broken_rule(kind, records, says):
    assert_found(kind, records, says)
    assert says in explain(records[-1], records[:-1]).text


WELCOMED = json.dumps({"jsonrpc": "2.0", "id": 1, "result": RESULTS["initialize"]}).encode()
SOUND = {
    "with an app": [named(visibility=["model", "app"]), listed(_meta=CSP), read(text=SCRIPTED, _meta=CSP)],
    f"hands it to the app `{URI}`": [named(), asked("tools/call", CALL, **TEXT)],
    "with a result. A host": [named(visibility=["app"]), asked("tools/call", CALL, content=[])],
    "`resources/read` with a result": [listing(), read(mimeType="text/html+skybridge")],
    "sends `ui/notifications/initialized` next": talk(tells("app", "sandbox-proxy-ready"), *GREETED),
    "the app is ready": talk(*SHOWN, *READY),
    "has answered": [
        Exchange(json.dumps(initialize()).encode(), WELCOMED),
        *talk(*asks("tools/call", CALL, result=TEXT)),
    ],
    "for it to show": talk(*SHOWN),
    "its size": talk(tells("app", "size-changed", height=80.5)),
    "with the tool's result": talk(
        *SHOWN, *asks("tools/call", CALL, result=TEXT), *asks("tools/call", CALL, result=TEXT)
    ),
    "gets no answer": talk(*SHOWN, ("app", rpc("notifications/message", {"level": "info", "data": "a"}, None))),
    "the app answered": talk(*SHOWN, ("host", rpc("ui/resource-teardown", {})), ("app", {"id": 1, "result": {}})),
}


@pytest.mark.parametrize("says", SOUND)
def test_says_what_sound_traffic_means(says):
    assert [finding.text for finding in findings(SOUND[says])] == []
    *_, last = told = list(explanations(SOUND[says]))
    assert all(explanation.ok for explanation in told) and says in last.text


def test_a_blob_that_is_not_base64_is_not_read_as_a_page():
    [finding] = findings([read(text=..., blob="<html><p>Maps</p></html>")])
    assert "not base64" in finding.text


def test_a_refusal_by_the_host_is_not_put_down_to_a_server():
    *earlier, last = talk(*SHOWN, *asks("tools/call", CALL, error={"code": -32602, "message": "Not for apps"}))
    explanation = explain(last, earlier)
    assert not explanation.ok and "the host refused" in explanation.text and "Not for apps" in explanation.text


@pytest.mark.slow
@pytest.mark.parametrize("record", [named(visibility=["app"]), listed(_meta=CSP), read(_meta=CSP), *talk(*GREETED)])
def test_never_raises_whatever_is_changed(record):
    assert_never_raises([named(), *talk(*READY)], record)
