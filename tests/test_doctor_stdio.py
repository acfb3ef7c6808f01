"""`wirelab doctor` on servers that it launches, by a command or from a host's configuration."""

import json
import sys

import psutil
import pytest

from tests.doctoring import examine as examine
from tests.doctoring import mock as mock
from tests.doctoring import said_as, script
from wirelab.doctor import examination, over_stdio
from wirelab.wire.client import STATELESS, WITH_SESSION


def test_a_sound_server_that_logs_and_pings(examine):
    ping = 'print(json.dumps({"jsonrpc": "2.0", "id": "s", "method": "ping"}), flush=True); assert "result" in input()'
    command = script("print('Ready', file=sys.stderr)", f"if message['method'] == 'tools/call': {ping}")
    status, said = examine(command=command, call=("next_ferry", {"port": "Olbia"}))
    assert status == 0 and "At 09:30" in said and said.endswith("Nothing is wrong.\n"), said


def test_an_answer_is_heard_after_a_log_of_it(examine):
    status, said = examine(command=script("", "print('Sending', json.dumps(reply), flush=True)"))
    assert status == 1 and "next_ferry" in said and "no answer came" not in said, said


@pytest.mark.slow
def test_our_service(examine, data_dir):
    command = [sys.executable, "-m", "travel_mcp", "serve", "hotels", "--stdio", "--data-dir", data_dir]
    status, said = examine(command=command, call=("cerca_hotel", {"citta": "Parigi"}))
    assert status == 0 and f"{WITH_SESSION} and {STATELESS}" in said and said.endswith("Nothing is wrong.\n"), said


@pytest.mark.parametrize(
    ("first", "each", "says"),
    [
        ("print('Starting up')", "", "wrote `Starting up` to stdout"),
        ("print('Loading...', end='')", "", "`Loading...` to stdout"),
        ("print(json.dumps({'level': 30, 'error': 'none'}))", "", '`{"level": 30, "error": "none"}` to stdout'),
        ("import ferries", "", "No module named 'ferries'"),
        ("sys.exit()", "", "exited with status 0"),
        ("end = ''", "", "no newline after it"),
        ("", "print(json.dumps(reply, indent=2), flush=True); reply = None", "over several lines"),
        ("", "reply = reply or {'jsonrpc': '2.0', 'id': None, 'result': {}}", "must get no answer"),
        ("", "reply and reply.update(id=str(reply['id']))", "does not repeat the request's `id`"),
        ("", "message['method'] == 'tools/list' and 1 / 0", "ZeroDivisionError"),
        ("", "message['id']", "it was sent `notifications/initialized`, which has no `id`"),
        ("", "print(reply, flush=True); reply = None", "Python's single quotes"),
        ("while True: print('x')", "", "lines to stdout"),
    ],
)
def test_names_what_is_wrong(examine, first, each, says):
    status, said = examine(command=script(first, each))
    assert status == 1 and says in said_as("Fault", said), said


@pytest.mark.parametrize(
    ("method", "does", "says"),
    [
        ("server/discover", "sys.exit(1)", "`server/discover`: the server exited"),
        ("initialize", "print(json.dumps({'jsonrpc': '2.0', 'method': 'a/b'}))", "before its answer to `initialize`"),
        ("initialize", "reply['result']['protocolVersion'] = message['params']['protocolVersion']", "any revision"),
    ],
)
def test_warns_of_what_stops_some_hosts(examine, method, does, says):
    status, said = examine(command=script(each=f"if message['method'] == {method!r}: {does}"))
    assert status == 0 and says in said_as("Warning", said), said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "says"),
    [
        ("flush = False", "flush stdout"),
        ("sys.stdout = sys.stderr", "wrote its answer to stderr"),
        ("print('Running on http://127.0.0.1:1/', file=sys.stderr); sys.stdin.read()", "If it serves HTTP"),
    ],
)
def test_names_why_no_answer_came(examine, monkeypatch, first, says):
    monkeypatch.setattr(examination, "REQUEST_SECONDS", 2)
    monkeypatch.setattr(over_stdio.StdioLine, "start_seconds", 0)
    status, said = examine(command=script(first))
    assert status == 1 and says in said, said


def test_leaves_no_process_behind(examine, monkeypatch, tmp_path):
    monkeypatch.setattr(over_stdio, "EXIT_SECONDS", 0.2)
    stubborn = f"""
import atexit, os, signal, subprocess, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(60)"], start_new_session=True)
print(os.getpid(), child.pid, file=open({str(tmp_path / "pids")!r}, "a"), flush=True)
atexit.register(time.sleep, 60)
RESULTS["initialize"]["protocolVersion"] = "2025-06-18"
"""
    status, said = examine(command=script(stubborn))
    assert status == 0 and "still running" in said_as("Warning", said)
    pids = set(map(int, (tmp_path / "pids").read_text().split()))
    assert len(pids) == 2
    assert not [p for p in psutil.process_iter(["status"]) if p.pid in pids and p.info["status"] != "zombie"]


def test_the_token_stays_out_of_a_launched_server(examine, monkeypatch):
    monkeypatch.setenv("WIRELAB_TOKEN", "s3cret.t0ken.value")
    assert examine(command=script("import os; assert 'WIRELAB_TOKEN' not in os.environ"))[0] == 0


def entry(first="", **more):
    program, *arguments = script(first)
    return {"command": program, "args": arguments} | more


def configured(folder, name="mcp.json", **entries):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(json.dumps({"mcpServers": entries}))
    return folder / name


def test_each_entry_is_launched_as_a_host_would(examine, mock, monkeypatch, tmp_path):
    monkeypatch.setenv("FERRY_PORT", "Olbia")
    monkeypatch.setenv("WIRELAB_TOKEN", "s3cret.t0ken.value")
    needs = "import os; os.environ['FERRY_PORT']"
    url = mock(lambda turn: "Authorization" in turn.headers and turn.answer(500))
    file = configured(
        tmp_path,
        given=entry(needs, env={"FERRY_PORT": "${FERRY_PORT}"}),
        forgotten=entry(needs),
        remote={"url": url},
        off={"command": "absent", "disabled": True},
    )
    status, said = examine(config=file, as_json=True)
    found = {report["entry"]: report["findings"] for report in json.loads(said)["reports"]}
    [forgotten] = found.pop("forgotten")
    assert status == 1 and "KeyError: 'FERRY_PORT'" in forgotten["text"] and "`env`" in forgotten["text"]
    assert found == {"given": [], "remote": [], "off": []}


@pytest.mark.parametrize(
    ("written", "says"),
    [
        ({"command": "python server.py"}, "There is no shell"),
        ({"command": sys.executable, "args": ["server.py"]}, "is a relative path"),
        ({"command": sys.executable, "args": "server.py"}, "array of strings"),
        (entry(env={"PORT": 1}), "all strings"),
        (entry("import os; sys.exit(os.environ['API_KEY'])", env={"API_KEY": "k3y-0f-0urs"}), 'ends: "HIDDEN"'),
        ({}, "needs a `url`"),
    ],
)
def test_an_entry_that_cannot_work(examine, tmp_path, written, says):
    (tmp_path / "server.py").touch()
    status, said = examine(config=configured(tmp_path, ferries=written))
    assert status == 1 and says in said and said.startswith("Entry       ferries"), said


def test_a_projects_servers_start_in_its_folder(examine, tmp_path):
    (tmp_path / "here.txt").touch()
    file = configured(tmp_path, ".vscode/mcp.json", ferries=entry("open('here.txt')  # http://not a comment"))
    file.write_text("// ours\n" + file.read_text().replace("mcpServers", "servers")[:-1] + ",}")
    assert examine(config=file)[1].endswith("Nothing is wrong.\n")


def test_a_configuration_in_toml_and_a_broken_one(examine, tmp_path):
    file = tmp_path / "config.toml"
    file.write_text("[mcp_servers.ferries]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in entry().items()))
    assert examine(config=file)[0] == 0
    (tmp_path / "mcp.json").write_text('{"mcpServers": {},}')
    status, said = examine(config=tmp_path / "mcp.json")
    assert status == 1 and "line 1 column" in said
