"""The rules of Tasks, in the extension and in 2025-11-25, on records made by hand."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from tests.mock_server import RESULTS, TOOL
from tests.test_rulebook import (
    CACHED,
    CALL,
    COUNTED,
    INITIALIZED,
    ODD,
    SESSION,
    alone,
    asked,
    exchange,
    listing,
    places,
    progress,
    replaced,
    streamed,
)
from wirelab import explain
from wirelab.rules.diagnosis import explanations
from wirelab.rules.extensions.shapes import DetailedTask
from wirelab.rules.rulebook import findings
from wirelab.rules.schemas import compiled, protocol_schema
from wirelab.wire import Exchange
from wirelab.wire.client import HEADERS, META, STATELESS, initialize, rpc, stateless
from wirelab.wire.extensions import TASKS

ABLE = {"extensions": {TASKS: {}}, "elicitation": {}}
ID, NOW = "5b0c7d1e-aa41", "2027-03-01T09:30:00Z"
COMMON = {"taskId": ID, "status": "working", "createdAt": NOW, "lastUpdatedAt": NOW}
TASK, OLDER = COMMON | {"ttlMs": 60000, "pollIntervalMs": 500}, COMMON | {"ttl": 60000, "pollInterval": 500}
TEXT = RESULTS["tools/call"]
COMPLETED = {"status": "completed", "result": TEXT}
FAILED = {"status": "failed", "error": {"code": -32603, "message": "Sunk"}}
RELATED = {"_meta": {f"{META}related-task": {"taskId": ID}}}
GONE = {"error": {"code": -32602, "message": "Task not found"}}


def without_dots(message):
    return {key: value for key, value in message.items() if value is not ...}


def question(message="Book it?"):
    params = {"message": message, "requestedSchema": {"type": "object", "properties": {}}}
    return {"status": "input_required", "inputRequests": {"ok": {"method": "elicitation/create", "params": params}}}


def made(capabilities=ABLE, **changes):
    result = without_dots({"resultType": "task"} | TASK | changes)
    return alone("tools/call", CALL, reply={"result": result}, capabilities=capabilities)


def about(method, reply=None, capabilities=ABLE, **params):
    reply = reply or {"result": {"resultType": "complete"}}
    return alone(method, without_dots({"taskId": ID} | params), reply=reply, capabilities=capabilities)


def polled(capabilities=ABLE, **changes):
    return about("tasks/get", {"result": without_dots({"resultType": "complete"} | TASK | changes)}, capabilities)


def answered(key="ok"):
    return about("tasks/update", inputResponses={key: {"action": "accept", "content": {}}})


def discovered(**capabilities):
    result = CACHED | {"supportedVersions": [STATELESS], "capabilities": capabilities}
    return alone("server/discover", reply={"result": result})


def at(seconds, record, lasting=0.01):
    record.started, record.ended = 1000 + seconds, 1000 + seconds + lasting
    return record


def with_header(name, value, record):
    record.http.request_headers.pop(name, None)
    record.http.request_headers.update({name: value} if value else {})
    return record


def session(support="optional", offered=True):
    capabilities = {"tools": {}} | ({"tasks": {"requests": {"tools": {"call": {}}}}} if offered else {})
    welcome = {"result": RESULTS["initialize"] | {"capabilities": capabilities}}
    opened = exchange(initialize(), reply=welcome, headers=HEADERS, reply_headers={"Mcp-Session-Id": "abc"})
    return [opened, exchange(INITIALIZED, 202), listing(execution={"taskSupport": support})]


def begun(**changes):
    return asked("tools/call", CALL | {"task": {}}, task=OLDER | changes)


def older(method, id=3, **result):
    return asked(method, {"taskId": ID}, id, **result)


def test_says_what_each_step_of_a_sound_task_means():
    steps = [
        (discovered(extensions={TASKS: {}}), "with a result"),
        (made(), "a task in place of a result. Send `tasks/get` with its `taskId` in 500 ms"),
        (polled(), "still working"),
        (polled(**question()), "an answer to `ok`"),
        (answered(), "Go on polling"),
        (polled(**question()), "Send that once"),
        (about("tasks/cancel"), "need not grant"),
        (polled(**COMPLETED), "has completed"),
        (polled(**COMPLETED), "stop polling"),
        *((step, "") for step in session()),
        (begun(), "a task in place of a result"),
        (older("tasks/get", **OLDER | {"status": "input_required", "ttl": None}), "Send `tasks/result`"),
        (older("tasks/get", 4, **OLDER | {"status": "completed"}), "`tasks/result` gives the result"),
        (
            streamed(rpc("tasks/result", {"taskId": ID}, 5), progress(1), {"id": 5, "result": TEXT | RELATED}),
            "its call",
        ),
        (asked("tasks/list", id=6, tasks=[OLDER]), "with a result"),
    ]
    records = [at(second, record) for second, (record, _) in enumerate(steps)]
    assert [finding.text for finding in findings(records)] == []
    for (record, says), explanation in zip(steps, explanations(records), strict=True):
        assert explanation.ok and says in explanation.text and says in explain(record).text


def news(method, task):
    request = stateless("subscriptions/listen", {"notifications": {"taskIds": [ID]}}, capabilities=ABLE)
    tag = {"_meta": {f"{META}subscriptionId": 1}}
    events = [("notifications/subscriptions/acknowledged", {"notifications": {"taskIds": [ID]}}), (method, task)]
    lines = [json.dumps(rpc(name, params | tag, None)) for name, params in events]
    return Exchange(json.dumps(request["json"]).encode(), "\n".join(lines).encode())


SHAPED = alone("tools/list", reply={"result": CACHED | {"tools": [TOOL | {"outputSchema": COUNTED}]}})
REFUSAL = TEXT | {"isError": True}
NO_METHOD = {"error": {"code": -32601, "message": "Method not found"}}
CANCELLED = exchange(rpc("notifications/cancelled", {"requestId": 1}, None), 202, headers=polled().http.request_headers)
CANCELLED.http.request_headers["Mcp-Method"] = "notifications/cancelled"
BROKEN = [
    ("client warning", [made(), CANCELLED], "ends a request, and never a task"),
    ("server fault", [made({})], "did not declare `io.modelcontextprotocol/tasks`"),
    ("server fault", [made(resultType="complete")], 'Mark it `"resultType": "task"`'),
    ("server fault", [made(task=TASK, **dict.fromkeys(TASK, ...))], "wrapped in `task`"),
    ("server fault", [made(ttlMs=..., ttl=5000)], "name it `ttlMs`"),
    ("server fault", [made(ttlMs=...)], "`ttlMs` is missing"),
    ("server fault", [made(status="running")], '`status` is `"running"`'),
    ("server fault", [made(createdAt="Monday")], "ISO 8601"),
    ("server warning", [made(pollIntervalMs=..., pollInterval=5)], "name it `pollIntervalMs`"),
    ("server warning", [made(ttlMs=60)], "may be gone before"),
    ("server fault", [polled(status="completed", result={"resultType": "input_required"})], "is a question"),
    (
        "server fault",
        [
            alone(
                "tools/call",
                CALL | {"task": {}},
                reply={"error": {"code": -32602, "message": "No params.task"}},
                capabilities=ABLE,
            )
        ],
        "Ignore it",
    ),
    ("server warning", [made(taskId="task-7")], "can be guessed"),
    ("server warning", [discovered(), made()], "`server/discover` does not say so"),
    ("server warning", [discovered(tasks={})], "means nothing in 2026-07-28"),
    ("server fault", [polled(resultType="task")], "only `tools/call`"),
    ("server fault", [polled(**question(), resultType="input_required")], "whatever the task's status"),
    ("server fault", [polled({})], "Answer -32021"),
    ("server fault", [polled(taskId="other")], "the one asked for"),
    ("server fault", [polled(status="completed")], "has no `result`"),
    ("server fault", [polled(status="failed")], "has no `error`"),
    ("server fault", [polled(status="input_required")], "has no `inputRequests`"),
    ("server fault", [polled(status="failed", result=REFUSAL)], "Keep `failed` for JSON-RPC errors"),
    ("server fault", [polled(status="completed", result={"fare": 9})], "`content` is missing"),
    ("server fault", [SHAPED, made(), polled(**COMPLETED)], "no `structuredContent`"),
    ("server fault", [polled(status="cancelled"), polled(**COMPLETED)], "was `cancelled`, and is now `completed`"),
    ("server fault", [polled(**COMPLETED), polled(status="completed", result={"content": []})], "has changed"),
    ("server fault", [polled(**question()), answered(), polled(**question("Pay?"))], "another question"),
    (
        "server fault",
        [made({"extensions": {TASKS: {}}}), polled({"extensions": {TASKS: {}}}, **question())],
        "did not declare `elicitation`",
    ),
    ("server warning", [about("tasks/cancel", {"result": TASK | {"resultType": "complete"}})], "only acknowledges"),
    ("server fault", [about("tasks/get", {"error": GONE["error"] | {"code": -32603}})], "Answer -32602"),
    ("server fault", [at(0, made()), at(1, about("tasks/get", GONE))], "just handed out"),
    ("server warning", [at(0, made()), at(1, polled()), at(2, about("tasks/get", GONE))], "has forgotten"),
    ("server fault", [made(), about("tasks/update", NO_METHOD, inputResponses={})], "has no `tasks/update`"),
    ("server fault", [news("notifications/tasks", TASK | {"status": "completed"})], "has no `result`"),
    ("server warning", [news("notifications/tasks/status", TASK)], "Name it `notifications/tasks`"),
    ("client fault", [with_header("Mcp-Name", None, polled())], f"send `Mcp-Name: {ID}`"),
    ("client fault", [about("tasks/get", GONE, taskId=..., task_id=ID)], "`params.taskId` is missing"),
    ("client fault", [about("tasks/result", NO_METHOD)], "Use `tasks/get`"),
    ("client fault", [polled(**question()), answered("yes")], "has not asked"),
    ("client fault", [about("tasks/update", inputResponses={"ok": {"seat": "3A"}})], "not a whole result"),
    ("client fault", [about("tasks/update", inputResponses={"ok": {"action": "yes"}})], 'must be `"accept"`'),
    ("client warning", [polled(**question()), answered(), answered()], "answer each once"),
    ("client warning", [at(n / 10, polled()) for n in range(3)], "Wait 500 ms between polls"),
    ("client warning", [alone("tools/call", CALL | {"task": {}})], "how 2025-11-25 asks"),
    ("client warning", [alone("tools/call", CALL, capabilities={TASKS: {}})], "where no server looks"),
    (
        "client fault",
        [made(), polled(**question()), alone("tools/call", CALL | {"inputResponses": {"ok": {"action": "cancel"}}})],
        "Send `inputResponses` in `tasks/update`",
    ),
    (
        "client fault",
        [*session(), begun(), exchange(rpc("notifications/cancelled", {"requestId": ID}, None), 202)],
        "Send `tasks/cancel`",
    ),
    ("client fault", [*session("forbidden"), begun()], "allows none"),
    ("client fault", [*session(offered=False), begun()], "did not declare `tasks.requests.tools.call`"),
    ("client fault", [*session("required"), asked("tools/call", CALL, **REFUSAL)], "runs only as a task"),
    ("server warning", session("required", offered=False), "no client may ask"),
    ("server fault", [asked("tools/call", CALL, task=OLDER)], "has no `params.task`"),
    ("server fault", [asked("tools/call", CALL | {"task": {}}, **OLDER)], "inside the result's `task`"),
    ("server fault", [*session(), asked("tools/call", CALL | {"task": {}}, **TEXT)], "gets a plain result"),
    ("server warning", [begun(status="completed")], "each begins as `working`"),
    ("server fault", [older("tasks/get", **COMMON, ttlMs=1)], "name it `ttl`"),
    ("server fault", [older("tasks/get")], "`status` is missing"),
    ("server fault", [older("tasks/cancel")], "which is `cancelled` by then"),
    ("server fault", [begun(status="working"), older("tasks/result", **RELATED)], "`content` is missing"),
    ("server warning", [older("tasks/result", **TEXT)], "names no task"),
    (
        "server fault",
        [older("tasks/get", **OLDER | {"status": "completed"}), older("tasks/cancel", 4, **OLDER)],
        "Refuse that",
    ),
]


def assert_found(kind, records, says):
    found = list(findings(records))
    assert {(f"{one.side} {'fault' if one.is_fault else 'warning'}", one.exchange) for one in found} == {
        (kind, records[-1])
    }, [one.text for one in found]
    assert any(says in one.text for one in found) and not found[0].text[0].isupper()


@pytest.mark.parametrize(("kind", "records", "says"), BROKEN, ids=[row[2] for row in BROKEN])
def test_a_broken_rule(kind, records, says):
    assert_found(kind, records, says)
    if records[-1].answer and "has forgotten" not in says:
        assert says in explain(records[-1], records[:-1]).text


STRANGER = with_header("Authorization", "Bearer somebody-else", about("tasks/get", GONE))
ALLOWED = {
    "is up. Call the tool again": [at(0, made()), at(61, about("tasks/get", GONE))],
    "hides it from this caller": [at(0, made()), at(1, STRANGER)],
    "is hidden from all but its owner": [about("tasks/get", GONE)],
    "Unless its time to live, 60,000 ms, is up, the server has lost it": [made(), about("tasks/get", GONE)],
    "accepted the notification": [made(), discovered(), CANCELLED],
    "need not keep it": [at(0, made()), at(1, about("tasks/cancel")), at(2, about("tasks/get", GONE))],
    'has failed with error `-32603`. Stop polling. It says: "Sunk"': [polled(**FAILED)],
    "the task has failed": [at(0, made()), at(1, polled(**COMPLETED)), at(61, polled(**FAILED))],
    "the tool refused it": [made(), polled(status="completed", result=REFUSAL)],
    "still working": [at(0, polled(**COMPLETED), lasting=5), at(1, polled())],
    "again in 500 ms": [at(seconds, polled()) for seconds in (0, 0.1, 0.6, 0.7)],
    "was cancelled": [made(), news("notifications/tasks", TASK | COMPLETED), polled(status="cancelled")],
    "nothing to cancel": [
        older("tasks/get", **OLDER | {"status": "completed"}),
        exchange(
            rpc("tasks/cancel", {"taskId": ID}), reply={"error": {"code": -32602, "message": "No"}}, headers=SESSION
        ),
    ],
}


@pytest.mark.parametrize("says", ALLOWED)
def test_explains_what_breaks_no_rule(says):
    *earlier, last = ALLOWED[says]
    assert [finding.text for finding in findings(ALLOWED[says])] == []
    assert says in explain(last, earlier).text


def test_a_client_is_not_blamed_for_answering_a_new_question_under_an_old_key():
    records = [polled(**question()), answered(), polled(**question("Pay?")), answered()]
    assert [finding.side for finding in findings(records)] == ["server"]


def test_a_server_at_fault_is_not_excused():
    assert "gives the error" not in explain(polled(status="failed")).text
    assert "extension requires" in explain(about("tasks/cancel", NO_METHOD), [made()]).text


def assert_never_raises(earlier, record):
    pair = [record.request, record.messages[-1]]
    for path in list(places(pair))[1:]:
        for new in (None, [{}], {"a": 1}):
            sent, received = (json.dumps(part).encode() for part in replaced(pair, path, new))
            changed = replace(record, sent=sent, received=received, started=1001, ended=1002)
            assert all(explanation.text for explanation in explanations([*earlier, changed, record]))


@pytest.mark.slow
@pytest.mark.parametrize("record", [made(), polled(**question()), polled(**COMPLETED), answered(), begun()])
def test_never_raises_whatever_is_changed(record):
    assert_never_raises([at(0, made()), polled(**question())], record)


@pytest.mark.parametrize("state", [{}, question(), COMPLETED, FAILED])
def test_refuses_nothing_that_the_official_schema_allows(state):
    folder = os.environ.get("MCP_SCHEMA_DIR") or pytest.skip("MCP_SCHEMA_DIR is not set")
    official = compiled(json.loads(Path(folder, "tasks.json").read_bytes()) | {"$ref": "#/$defs/DetailedTask"})
    sample, ours = TASK | state, protocol_schema(DetailedTask)
    assert official.is_valid(sample) and ours.is_valid(sample)
    changes = [(path, new, replaced(sample, path, new)) for path in places(sample) for new in ODD]
    assert [(path, new) for path, new, value in changes if official.is_valid(value) and not ours.is_valid(value)] == []
