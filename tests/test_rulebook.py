"""The rulebook and `explain`, on records made by hand."""

import json
import os
from pathlib import Path

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp_types.methods import SERVER_RESULTS

from tests.mock_server import RESULTS, TOOL
from wirelab import explain
from wirelab.rules.diagnosis import explanations
from wirelab.rules.rulebook import findings
from wirelab.rules.schemas import compiled, protocol_schema
from wirelab.wire import Exchange, record
from wirelab.wire.client import HEADERS, META, STATELESS, WITH_SESSION, initialize, open_session, rpc, stateless

URL = "http://127.0.0.1/mcp"
SESSION = HEADERS | {"Mcp-Session-Id": "abc", "MCP-Protocol-Version": WITH_SESSION}
BARE = HEADERS | {"Mcp-Session-Id": "abc"}
EVENTS = {"Content-Type": "text/event-stream"}
CALL = {"name": "next_ferry", "arguments": {"port": "Olbia"}}
DONE = {"resultType": "complete", "content": []}
INITIALIZED = rpc("notifications/initialized", id=None)


def exchange(message=None, status=200, reply=None, headers=SESSION, verb="POST", url=URL, sent=None, **response):
    """`reply` is the answer's own fields, and `response` is anything else that httpx.Response takes."""
    request = httpx.Request(verb, url, headers=headers, json=message, content=sent)
    if reply is not None:
        response["json"] = {"jsonrpc": "2.0", "id": (message or {}).get("id")} | reply
    return record(httpx.Response(status, request=request, headers=response.pop("reply_headers", None), **response))


def asked(method, params=None, id=2, headers=SESSION, **result):
    return exchange(rpc(method, params, id), reply={"result": result}, headers=headers)


def alone(method, params=None, status=200, reply=None, **options):
    request = stateless(method, params, **options)
    return exchange(request["json"], status, reply or {"result": DONE}, request["headers"])


def opening(revision=WITH_SESSION):
    welcome = {"result": RESULTS["initialize"] | {"protocolVersion": revision}}
    return exchange(initialize(), reply=welcome, headers=HEADERS, reply_headers={"Mcp-Session-Id": "abc"})


def opened():
    return [opening(), exchange(INITIALIZED, 202)]


def streamed(message, *events):
    text = "".join(f"data: {json.dumps({'jsonrpc': '2.0'} | event)}\n\n" for event in events)
    return exchange(message, reply_headers=EVENTS, content=text)


def progress(step):
    return {"method": "notifications/progress", "params": {"progressToken": 1, "progress": step}}


def listing(**changes):
    return asked("tools/list", id="list", tools=[TOOL | changes])


MIRRORED = TOOL | {"inputSchema": {"type": "object", "properties": {"port": {"type": "string", "x-mcp-header": "P"}}}}
LISTED = {"result": {"resultType": "complete", "ttlMs": 0, "cacheScope": "public", "tools": [MIRRORED]}}
INTERRUPTED = {"result": {"resultType": "input_required", "requestState": "s"}}
QUESTION = {"method": "elicitation/create", "params": {"message": "?", "requestedSchema": {}}}
COUNTED = {"type": "object", "properties": {"n": {"type": "integer"}}}
BROKEN = [
    ("client", [opening(), asked("tools/list", tools=[])], "before `notifications/initialized`"),
    ("client", [*opened(), asked("ping"), asked("ping")], "`2` has already been used"),
    ("client", [exchange(INITIALIZED, 202, headers=BARE)], "MCP-Protocol-Version"),
    ("client", [exchange(verb="DELETE", headers=BARE)], "MCP-Protocol-Version"),
    ("client", [asked("ping", headers=SESSION | {"Accept": "*/*"})], "both media types"),
    ("client", [alone("tools/list", reply=LISTED), alone("tools/call", CALL)], "`Mcp-Param-P: Olbia`"),
    (
        "client",
        [alone("tools/call", CALL, reply=INTERRUPTED), alone("tools/call", CALL | {"requestState": "s"})],
        "the retry repeats the `id`",
    ),
    (
        "client",
        [alone("tools/call", CALL, reply=INTERRUPTED), alone("tools/call", CALL | {"inputResponses": {}}, id=2)],
        "leaves out the server's `requestState`",
    ),
    ("client", [Exchange(b"{'id': 1}", complete=True)], "the line has Python's single quotes"),
    ("server", [asked("tools/call", CALL, content=[{"type": "json"}])], '`content.0.type` is `"json"`'),
    ("server", [asked("tools/call", CALL)], "`content` is missing"),
    ("server", [exchange(INITIALIZED, reply={"result": {}})], "never an answer, even a `result`"),
    ("server", [listing(outputSchema=COUNTED), asked("tools/call", CALL, content=[])], "no `structuredContent`"),
    (
        "server",
        [listing(outputSchema=COUNTED), asked("tools/call", CALL, content=[], structuredContent={"n": "1"})],
        '`n` is `"1"`, and must be an integer',
    ),
    (
        "server",
        [asked("tools/call", CALL, content=[{"type": "image", "mimeType": "image/png", "data": "data:,AA"}])],
        "not base64",
    ),
    ("server", [asked("resources/list", resources=[{"name": "a", "uri": "a.txt"}])], "`a.txt` is not a URI"),
    ("server", [streamed(rpc("ping", {"_meta": {"progressToken": 1}}), progress(2), progress(1))], "from 2 to 1"),
    ("server", [streamed(rpc("ping"), progress(1))], "no `progressToken`"),
    ("server", [*opened(), streamed(rpc("tools/call", CALL, 2), QUESTION | {"id": 0})], "did not declare `elic"),
    (
        "server",
        [alone("tools/call", CALL, reply={"result": INTERRUPTED["result"] | {"inputRequests": {"q": QUESTION}}})],
        "did not declare `elicitation`",
    ),
    ("server", [alone("tools/list", reply=INTERRUPTED)], "may not be answered with `input_required`"),
    ("server", [alone("tools/call", CALL, reply={"error": {"code": -32042, "message": ""}})], "forbids error -32042"),
]


@pytest.mark.parametrize(("side", "exchanges", "says"), BROKEN, ids=[row[2] for row in BROKEN])
def test_a_broken_rule(side, exchanges, says):
    faults = [finding for finding in findings(exchanges) if finding.is_fault]
    assert {(fault.side, fault.exchange) for fault in faults} == {(side, exchanges[-1])}
    assert says in faults[0].text and not faults[0].text[0].isupper()
    explanation = explain(exchanges[-1], exchanges[:-1])
    assert says in explanation.text or explanation.layer and "-32042" in says
    assert side == "client" or not explanation.ok


BATCH = [rpc("ping", id=2), rpc("ping", id=3)]
ANSWERS = [{"jsonrpc": "2.0", "id": n, "result": {}} for n in (2, 3)]
ALLOWED = {
    "405 to GET": [exchange(None, 405, verb="GET")],
    "405 to DELETE": [exchange(None, 405, verb="DELETE")],
    "polling": [exchange(rpc("ping"), reply_headers=EVENTS, content="id: 1\nretry: 500\ndata: \n\n")],
    "batch": [opening("2025-03-26"), exchange(BATCH, headers=BARE, json=ANSWERS)],
    "batch alone": [exchange(BATCH, headers=BARE, json=ANSWERS)],
    "HTTP+SSE": [exchange(rpc("ping"), 202, headers={}, url="http://127.0.0.1/in?session_id=1", text="Accepted")],
}
UNSEEN = {
    "mid-session": [asked("tools/call", CALL, content=[])],
    "ping first": [opening(), asked("ping")],
    "two sessions": [asked("ping"), asked("ping", headers=SESSION | {"Mcp-Session-Id": "other"})],
    "retry after 429": [exchange(rpc("ping", id=2), 429), asked("ping")],
    "stateless ids": [alone("tools/call", CALL), alone("tools/call", CALL)],
    "mirrored": [alone("tools/list", reply=LISTED), alone("tools/call", CALL, tool=MIRRORED)],
    "older revision": [opening("2025-03-26"), exchange(INITIALIZED, 202, headers=BARE)],
    "an extension": [
        alone("tools/call", CALL, reply={"result": {"resultType": "soon"}}, capabilities={"extensions": {"a.b/c": {}}})
    ],
    "null id in a refusal": [exchange(rpc("ping"), 404, {"id": None, "error": {"code": -32600, "message": "Gone"}})],
    "OAuth": [exchange(verb="GET", headers={"MCP-Protocol-Version": WITH_SESSION}), exchange(headers={}, sent=b"a=b")],
    "chat": [exchange({"model": "m", "messages": [{"content": "jsonrpc"}]}, headers={}, json={"choices": []})],
}


@pytest.mark.parametrize("name", ALLOWED | UNSEEN)
def test_blames_nothing_that_is_allowed_or_unseen(name):
    exchanges = (ALLOWED | UNSEEN)[name]
    assert [finding.text for finding in findings(exchanges)] == []
    if name in ALLOWED:
        *_, explanation = explanations(exchanges)
        assert explanation.ok and "allowed" in explanation.text


def test_names_a_refusal():
    visit = {"code": -32042, "message": "", "data": {"elicitations": [{"url": "https://pay.invalid/1"}]}}
    text = explain(exchange(rpc("tools/call", CALL), reply={"error": visit})).text
    assert "must visit a URL first" in text and "https://pay.invalid/1" in text


def test_explains_mistakes_sent_to_a_real_service(http, flights):
    session = open_session(http, flights.url)
    ping = json.dumps(rpc("ping"))
    older = stateless("tools/list", {"_meta": {f"{META}protocolVersion": WITH_SESSION}})
    older["headers"]["MCP-Protocol-Version"] = WITH_SESSION
    completion = {"ref": {"type": "ref/resource", "name": "x"}, "argument": {"name": "a", "value": ""}}
    for request, says in [
        (stateless("tasks/get", {"taskId": "1"}), "extension, which this server lacks"),
        ({"headers": session, "content": ping.encode("utf-8-sig")}, "byte-order mark"),
        ({"headers": session, "content": ping.encode("utf-16")}, "is in UTF-16"),
        (older, f"but names {WITH_SESSION}"),
        ({"headers": session, "json": rpc("prompts/read")}, "`prompts/get`"),
        ({"headers": session, "json": rpc("completion/complete", completion)}, "`params.ref.uri` is missing"),
    ]:
        explanation = explain(http.post(flights.url, **request))
        assert not explanation.ok and says in explanation.text


@pytest.mark.parametrize(("path", "says"), [("/mcp", "went wrong so far"), ("/nowhere", "has not been read")])
def test_says_nothing_of_a_body_that_has_not_been_read(http, flights, path, says):
    with http.stream("POST", flights.origin + path, **stateless("tools/list")) as response:
        assert says in str(explain(response))


def test_open_session_needs_no_id_and_sends_the_agreed_revision():
    def server(request):
        return httpx.Response(200, json={"id": 1, "result": {"protocolVersion": "2025-06-18"}})

    with httpx.Client(transport=httpx.MockTransport(server)) as http:
        assert open_session(http, URL) == HEADERS | {"MCP-Protocol-Version": "2025-06-18"}


def places(value, path=()):
    yield path
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from places(item, (*path, key))


def replaced(value, path, new):
    """A copy with another value at this place, or with none if `new` is ..."""
    if not path:
        return {} if new is ... else new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    if new is ... and len(path) == 1:
        del copy[path[0]]
    return copy


ODD = [..., None, True, 7, -0.5, "x", [], {}, [{}]]
CACHED = {"resultType": "complete", "ttlMs": 0, "cacheScope": "public"}
NOTED = {"annotations": {"audience": ["user"], "priority": 1}}
BLOCKS = [
    {"type": "text", "text": "a"} | NOTED,
    {"type": "image", "data": "AA==", "mimeType": "image/png"},
    {"type": "resource_link", "uri": "a://b", "name": "b", "size": 1},
    {"type": "resource", "resource": {"uri": "a://b", "text": "c"}},
]
HINTED = TOOL | {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}, "icons": [{"src": "a://b"}]}
SAMPLES = {
    "initialize": ("InitializeResult", RESULTS["initialize"] | {"instructions": "a"}),
    "server/discover": ("DiscoverResult", {"supportedVersions": [STATELESS], "capabilities": {"tools": {}}}),
    "tools/list": ("ListToolsResult", {"tools": [HINTED], "nextCursor": "a"}),
    "tools/call": ("CallToolResult", {"content": BLOCKS, "isError": False, "structuredContent": {}}),
    "resources/list": ("ListResourcesResult", {"resources": [{"uri": "a://b", "name": "b"} | NOTED]}),
    "resources/read": ("ReadResourceResult", {"contents": [{"uri": "a://b", "blob": "AA=="}]}),
    "prompts/list": ("ListPromptsResult", {"prompts": [{"name": "a", "arguments": [{"name": "b", "required": True}]}]}),
    "prompts/get": ("GetPromptResult", {"messages": [{"role": "user", "content": BLOCKS[0]}]}),
    "completion/complete": ("CompleteResult", {"completion": {"values": ["a"], "total": 1, "hasMore": False}}),
}


@pytest.mark.parametrize(
    ("method", "revision"), [key for key in SERVER_RESULTS if key[0] in SAMPLES and key[1] >= WITH_SESSION]
)
def test_the_schemas_agree_with_the_official_ones(method, revision):
    folder = os.environ.get("MCP_SCHEMA_DIR") or pytest.skip("MCP_SCHEMA_DIR is not set")
    name, sample = SAMPLES[method]
    sample = sample | (CACHED if revision == STATELESS else {})
    official = compiled(json.loads(Path(folder, f"{revision}.json").read_bytes()) | {"$ref": f"#/$defs/{name}"})
    shape = SERVER_RESULTS[method, revision]
    ours = protocol_schema(getattr(shape, "__args__", [shape])[0])
    assert official.is_valid(sample)
    changes = [(path, new, replaced(sample, path, new)) for path in places(sample) for new in ODD]
    assert [(path, new) for path, new, value in changes if ours.is_valid(value) != official.is_valid(value)] == []


SOUND = [
    *[(rpc(method, CALL), {"result": sample}) for method, (_, sample) in SAMPLES.items()],
    (rpc("tools/list"), {"result": {"tools": [MIRRORED | {"outputSchema": COUNTED}]}}),
    (stateless("tools/list")["json"], LISTED),
    (stateless("tools/call", CALL)["json"], {"result": INTERRUPTED["result"] | {"inputRequests": {"q": QUESTION}}}),
    (rpc("tools/call", CALL), {"error": {"code": -32042, "message": "", "data": {"elicitations": [{}]}}}),
    (rpc("ping", {"_meta": {"progressToken": 1}}), progress(1)),
]


@pytest.mark.parametrize(("sent", "reply"), SOUND)
def test_never_raises_whatever_is_changed(sent, reply):
    pair = [sent, {"jsonrpc": "2.0", "id": 1} | reply]
    earlier = [*opened(), listing(outputSchema=COUNTED)]
    for path in list(places(pair))[1:]:
        for new in (None, [{}], "\ud800"):
            request, answer = (json.dumps(part).encode() for part in replaced(pair, path, new))
            both = [Exchange(request, answer, complete=True), exchange(sent=request, content=answer)]
            assert all(explanation.text for explanation in explanations([*earlier, *both]))


@given(st.lists(st.sampled_from([b"data: ", b"event: ", b"\n", b"\r", b"{}", b"[", b'"jsonrpc"', b"\xff", b"\0"])))
def test_never_raises_on_any_framing(pieces):
    body = b"".join(pieces)
    both = [Exchange(body, body, complete=True), exchange(rpc("ping"), reply_headers=EVENTS, content=body)]
    assert all(finding.link for finding in findings(both))
