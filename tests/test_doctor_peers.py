"""`wirelab doctor` and `explain`, on sound servers that are not ours."""

import os
import subprocess
import time
from contextlib import contextmanager

import psutil
import pytest

from tests.doctoring import examine as examine
from wirelab import explain
from wirelab.wire.client import HEADERS, STATELESS, WITH_SESSION, open_session, rpc, stateless

pytestmark = pytest.mark.outside
ECHO = ("echo", {"message": "hi"})
TRUE_WARNINGS = ["Answer 403 to a foreign `Origin`", "a session that has ended gets 400"]
PYTHON_PEER = """
import sys

import uvicorn
from {module} import FastMCP

server = FastMCP("Peer")


@server.tool(description="Say it back.")
def echo(message: str) -> str:
    return message


if sys.argv[1] == "stdio":
    server.run()
else:
    uvicorn.run(server.{app}(), host="127.0.0.1", port=0)
"""
TASK_PEER = """
from fastmcp import FastMCP
from fastmcp_tasks import TasksExtension

server = FastMCP("Peer")
server.add_extension(TasksExtension())


@server.tool(task=True, description="Say it back.")
async def echo(message: str) -> str:
    return message


server.run()
"""
# The reference server has no setting for its address, and would listen on every interface.
LOOPBACK_ONLY = """
const { Server } = require("node:net");
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ready) { return listen.call(this, 0, "127.0.0.1", ready); };
"""


@contextmanager
def listening(command, folder):
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL) as peer:
        try:
            for _ in range(1200):
                assert peer.poll() is None
                if sockets := [s.laddr for s in psutil.Process(peer.pid).net_connections() if s.status == "LISTEN"]:
                    break
                time.sleep(0.1)
            [(host, port)] = sockets
            assert host == "127.0.0.1"
            yield f"http://{host}:{port}/mcp"
        finally:
            peer.kill()


@pytest.fixture(params=["FASTMCP_PYTHON", "MCP1_PYTHON", "mcp-server-everything"])
def peer(request, program, tmp_path, monkeypatch):
    """The command of somebody else's server with a tool named echo, and whether it speaks the newer revision."""
    monkeypatch.setenv("FASTMCP_CHECK_FOR_UPDATES", "off")
    if request.param == "mcp-server-everything":
        (tmp_path / "loopback.cjs").write_text(LOOPBACK_ONLY)
        return [program("node"), "--require", str(tmp_path / "loopback.cjs"), program(request.param)], False
    python = os.environ.get(request.param) or pytest.skip(f"{request.param} names no Python")
    is_fastmcp = request.param == "FASTMCP_PYTHON"
    module, app = ("fastmcp", "http_app") if is_fastmcp else ("mcp.server.fastmcp", "streamable_http_app")
    return [python, "-c", PYTHON_PEER.format(module=module, app=app)], is_fastmcp


@pytest.fixture
def url(peer, tmp_path):
    with listening([*peer[0], "streamableHttp"], tmp_path) as address:
        yield address


def assert_no_false_alarm(status, said, newer):
    print(said)
    assert status == 0 and "Called      echo: " in said, said
    assert f"{WITH_SESSION}{' and' if newer else ', not'} {STATELESS}" in said
    assert all(any(true in line for true in TRUE_WARNINGS) for line in said.splitlines() if line.startswith("Warning"))


def test_over_stdio(examine, peer):
    assert_no_false_alarm(*examine(command=[*peer[0], "stdio"], call=ECHO), newer=peer[1])


def test_sees_the_reference_servers_task_through(examine, program):
    command = [program("node"), program("mcp-server-everything"), "stdio"]
    status, said = examine(command=command, call=("simulate-research-query", {"topic": "ferries"}))
    assert status == 0 and "as a task: # Research Report" in said, said
    assert said.count("Warning") == said.count("still running"), said  # the task's timer does keep it alive


def test_reads_an_official_app(examine, program):
    command = [program("node"), program("mcp-budget-allocator-server"), "--stdio"]
    _, said = examine(command=command, call=("get-budget-data", {}))
    assert "Apps        ui://budget-allocator/" in said and said.endswith("Nothing is wrong.\n"), said


def test_sees_fastmcps_task_through(examine, monkeypatch):
    monkeypatch.setenv("FASTMCP_CHECK_FOR_UPDATES", "off")
    python = os.environ.get("FASTMCP_TASKS_PYTHON") or pytest.skip("FASTMCP_TASKS_PYTHON names no Python")
    _, said = examine(command=[python, "-c", TASK_PEER], call=ECHO)
    assert "echo, as a task: hi" in said and said.endswith("Nothing is wrong.\n"), said


def test_over_http_and_explain(examine, http, peer, url):
    newer = peer[1]
    assert_no_false_alarm(*examine(url, call=ECHO), newer=newer)

    session = open_session(http, url)
    for headers, message, says in [
        (session, rpc("tools/call", {"name": "echo", "arguments": {"message": "hi"}}, 2), "with a result"),
        (session, rpc("tools/call", {"name": "ecko", "arguments": {}}, 3), "The nearest is `echo`"),
        (session, rpc("tools/call", {"name": "echo", "arguments": "{}"}, 4), "encoded twice"),
        (session, rpc("tools/call", {"name": "echo", "arguments": {}}, 5), "the tool refused it"),
        (session, rpc("tool/list", id=6), "The nearest is `tools/list`"),
        (session, rpc("resources/read", {"uri": "x://y"}, 7), "no resource `x://y`"),
        (session | {"Accept": "application/json"}, rpc("ping", id=8), "both media types"),
        (session | {"Mcp-Session-Id": "stale"}, rpc("ping"), "open a new session"),
        (HEADERS, rpc("ping"), "`initialize` comes first"),
        (*stateless("tools/list").values(), "with a result" if newer else "seems to be older"),
    ]:
        response = http.post(url, headers=headers, json=message)
        assert says in explain(response).text, response.text
