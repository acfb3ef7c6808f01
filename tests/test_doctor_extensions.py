"""`wirelab doctor` and `wirelab read` on servers with tasks and apps."""

import json

import pytest

from tests.doctoring import examine as examine
from tests.doctoring import mock as mock
from tests.doctoring import on, result, said_as, script, tool
from tests.mock_server import TOOL
from tests.test_app_rules import PAGE, URI
from tests.test_rulebook import CACHED, asked
from tests.test_task_rules import (
    COMPLETED,
    FAILED,
    GONE,
    ID,
    OLDER,
    RELATED,
    TASK,
    TEXT,
    at,
    begun,
    made,
    polled,
    question,
)
from wirelab import read
from wirelab.doctor import errand, examination
from wirelab.wire.client import STATELESS
from wirelab.wire.extensions import APPS, TASKS

CALL = ("next_ferry", {"port": "Olbia"})
QUICK = TASK | {"pollIntervalMs": 0}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(errand, "SHORTEST_WAIT", 0)


def with_tasks(*states, unknown=GONE, serves_anyone=False):
    """The mock speaks 2026-07-28 too, and its task goes through these states, staying in the last."""
    states = list(states)
    results = {
        "server/discover": CACHED
        | {"supportedVersions": [STATELESS], "capabilities": {"tools": {}, "extensions": {TASKS: {}}}},
        "tools/list": CACHED | {"tools": [TOOL]},
        "tools/call": QUICK | {"resultType": "task"},
        "tasks/cancel": {"resultType": "complete"},
    }

    def spoil(turn):
        if "Mcp-Method" not in turn.headers:
            return
        reply = {"result": results[turn.method]} if turn.method in results else GONE
        if turn.method == "tasks/get":
            reply = unknown
        if turn.method == "tasks/get" and turn.headers["Mcp-Name"] == ID:
            reply = {"result": QUICK | {"resultType": "complete"} | (states.pop(0) if states[1:] else states[0])}
        if turn.method == "tasks/get" and TASKS not in json.dumps(turn.message) and not serves_anyone:
            reply = {"error": {"code": -32021, "message": "Declare Tasks"}}
        turn.body = {"jsonrpc": "2.0", "id": turn.message["id"]} | reply

    return spoil


@pytest.mark.parametrize(
    ("states", "status", "says", "cancels"),
    [
        ([{}, {}, COMPLETED], 0, "next_ferry, as a task: At 09:30", 0),
        ([{}, FAILED], 1, "the task has failed with error `-32603`", 0),
        ([{"status": "cancelled"}], 0, "as a task, which the server cancelled", 0),
        ([{"status": "completed"}], 1, "has no `result`", 0),
        ([{"pollIntervalMs": 3_600_000}], 0, "the rest of the task (it takes too long)", 1),
        ([{"status": "input_required", "inputRequests": {}}], 0, "last `input_required` and was told to cancel", 1),
        ([{"status": "running"}], 1, '`status` is `"running"`', 1),
    ],
)
def test_sees_a_task_through_or_cancels_it(examine, mock, states, status, says, cancels):
    found, said = examine(mock(with_tasks(*states)), call=CALL)
    assert found == status and says in said and f"Extensions  Tasks (in {STATELESS})" in said, said
    assert (mock.heard.count("tools/call"), mock.heard.count("tasks/cancel")) == (1, cancels)


def test_polls_once_as_a_client_without_tasks(examine, mock):
    status, said = examine(mock(with_tasks(COMPLETED, serves_anyone=True)), call=CALL)
    assert status == 1 and "Answer -32021" in said_as("Fault", said), said
    assert "the same call from a client without Tasks" in said and mock.heard.count("tools/call") == 1


def test_cancels_its_task_when_it_is_interrupted(examine, mock, monkeypatch):
    def interrupt(seconds):
        raise KeyboardInterrupt

    monkeypatch.setattr(errand, "time", type("Clock", (), {"monotonic": errand.time.monotonic, "sleep": interrupt}))
    with pytest.raises(KeyboardInterrupt):
        examine(mock(with_tasks({})), call=CALL)
    assert "tasks/cancel" in mock.heard


def test_gives_up_on_a_task_at_its_deadline(examine, mock, monkeypatch):
    monkeypatch.setattr(examination, "CALL_SECONDS", 5)
    status, said = examine(mock(with_tasks({}, {"pollIntervalMs": 5000})), call=CALL)
    assert status == 0 and "was told to cancel" in said and mock.heard.count("tasks/get") == 4


@pytest.mark.parametrize(
    ("unknown", "says"),
    [
        (GONE, ""),
        ({"error": {"code": -32603, "message": "KeyError"}}, "an unknown task gets error -32603"),
        ({"error": {"code": -32601, "message": "Method not found"}}, "has no `tasks/get`"),
        ({"result": TASK}, "a task that does not exist"),
    ],
)
def test_asks_for_an_unknown_task(examine, mock, unknown, says):
    status, said = examine(mock(with_tasks(unknown=unknown)))
    assert status == bool(says) and says in said_as("Fault", said) and "tools/call" not in mock.heard, said


def test_sees_an_older_task_through_over_stdio(examine):
    offer = {"tools": {}, "tasks": {"requests": {"tools": {"call": {}}}}}
    results = {
        "tools/list": {"tools": [TOOL | {"execution": {"taskSupport": "required"}}]},
        "tools/call": {"task": OLDER},
        "tasks/get": OLDER | {"status": "completed"},
        "tasks/result": TEXT | RELATED,
    }
    first = f"RESULTS.update({results}); RESULTS['initialize']['capabilities'] = {offer}"
    each = f"if message.get('params', {{}}).get('taskId', {ID!r}) != {ID!r}: del reply['result']; reply |= {GONE}"
    status, said = examine(command=script(first, each), call=CALL)
    assert said.endswith("Nothing is wrong.\n") and "as a task: At 09:30" in said and "experimental tasks" in said


def with_an_app(**changes):
    """Like many servers, it names its app only to a client that declares Apps."""
    has_declared = []

    def greet(turn):
        has_declared.append(APPS in json.dumps(turn.message))

    return [
        on("initialize", greet),
        result("initialize", capabilities={"tools": {}, "resources": {}}),
        result("resources/list", resources=[]),
        lambda turn: has_declared[0] and tool(_meta={"ui": {"resourceUri": URI}})(turn),
        result("resources/read", contents=[PAGE | changes] if changes.get("uri", URI) else []),
    ]


@pytest.mark.parametrize(
    ("changes", "says"), [({}, ""), ({"mimeType": "text/html"}, "`text/html`"), ({"uri": None}, "no such resource")]
)
def test_reads_the_app_that_a_tool_names(examine, mock, changes, says):
    status, said = examine(mock(*with_an_app(**changes)))
    assert status == bool(says) and says in said_as("Fault", said) and f"Apps        {URI}" in said, said


def test_warns_of_an_app_that_no_tool_names(examine, mock):
    listed = result("resources/list", resources=[{"uri": URI, "name": "map", "mimeType": PAGE["mimeType"]}])
    assert "a host never shows it" in said_as("Warning", examine(mock(*with_an_app(), listed, tool()))[1])
    _, said = examine(mock(*with_an_app(), listed, tool(_meta={"ui": {"resourceUri": "https://maps.invalid"}})))
    assert "begins `ui://`" in said and "no tool in `tools/list` names one" not in said


def test_a_contract_holds_an_app_to_its_csp_and_a_server_to_its_extensions(examine, mock, tmp_path):
    file = tmp_path / "contract.json"
    assert examine(mock(*with_an_app(), with_tasks()), save=file)[0] == 0
    assert examine(mock(*with_an_app(text="<p>Redrawn"), with_tasks()), against=file)[0] == 0
    wider = with_an_app(_meta={"ui": {"csp": {"connectDomains": ["https://elsewhere.invalid"]}}})
    status, said = examine(
        mock(*wider, with_tasks(), result("server/discover", capabilities={"tools": {}})), against=file
    )
    assert status == 1 and "elsewhere.invalid" in said_as("Changed", said) and f"`{TASKS}` is gone" in said


def test_a_contract_that_knows_no_extensions_is_kept(examine, mock, tmp_path):
    offer = {"instructions": None, "tools": {"next_ferry": TOOL}, "resources": {}}
    (file := tmp_path / "contract.json").write_text(
        json.dumps({"wirelab_contract": 1, "offers": {"2025-11-25": offer}})
    )
    status, said = examine(mock(*with_an_app()), against=file)
    assert status == 0 and "Contract    kept" in said, said


def recorded(path, exchanges):
    lines = [{"id": "r", "at": 1000, "recording": 1, "command": ["server"], "folder": ""}]
    for one in exchanges:
        lines.append({"id": "r", "at": one.started, "client": f"{one.sent.decode()}\n"})
        lines.append({"id": "r", "at": one.ended, "server": f"{one.received.decode()}\n"})
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return read(path)


def test_read_folds_the_polls_that_bring_no_news(tmp_path):
    waiting = [polled(statusMessage=f"{n}%") for n in range(150)]
    waiting[70] = polled(createdAt="Monday")
    life = [made(), *waiting, polled(**question()), polled(**FAILED)]
    timeline = recorded(tmp_path / "r.jsonl", [at(second, one) for second, one in enumerate(life)])
    shown = repr(timeline)
    assert len(timeline.exchanges) == 153 and shown.count("tasks/get (task 1)") == 4
    for words in "task 1 working", "149 more exchanges, up to number 151", "ISO 8601", "input_required", "has failed":
        assert words in shown and words in timeline.page()
    assert '"33%"' in "\n".join(timeline.lines(opened=[35])) and "to its end" not in shown


def test_read_notes_a_task_that_was_left(tmp_path):
    timeline = recorded(tmp_path / "r.jsonl", [at(0, made()), at(1, polled())])
    assert "seeing task 1 to its end" in repr(timeline) and not timeline.faults
    older = [at(0, begun()), at(1, asked("tasks/get", {"taskId": ID}, 3, **OLDER | {"status": "completed"}))]
    assert "has not asked `tasks/result`" in repr(recorded(tmp_path / "older.jsonl", older))
