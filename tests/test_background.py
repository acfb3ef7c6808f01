"""Background servers never get in the way."""

import os
import signal
import socket
import time
from pathlib import Path

import psutil
import pytest

from tests.calls import call, rows
from tests.course import kernel
from wirelab import start_server, start_service
from wirelab.processes.background import StartError, launch_server

SERVER = "from mcp.server import MCPServer\nserver = MCPServer('S')\nserver.add_tool(lambda: {}, name='f')\n"


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_taken_port_is_left_to_its_owner(http, serve, data_dir):
    server = serve("flights", data_dir)
    server.stop()
    with socket.create_server(("127.0.0.1", server.port)) as owner:
        owner.setblocking(False)
        server.restart()
        assert server.port != owner.getsockname()[1]
        assert rows(call(http, server, "cerca_voli", origine="Roma", destinazione="Parigi"))
        with pytest.raises(BlockingIOError):
            owner.accept()  # nobody so much as knocked
    listening = [c.laddr.ip for c in psutil.Process(server.pid).net_connections() if c.status == "LISTEN"]
    assert set(listening) == {"127.0.0.1"}


def test_a_file_is_restarted_only_when_it_changes_and_may_print_and_run(http, tmp_path):
    file = tmp_path / "chatty.py"
    file.write_text(SERVER.format(1) + "print('x' * 200_000)\nserver.run('streamable-http')")
    server = start_server(file)
    try:
        before = server.pid
        assert start_server(file).pid == before and rows(call(http, server, "f")) == 1
        file.write_text(SERVER.format(2))
        assert start_server(file).pid != before and rows(call(http, server, "f")) == 2
        for beside in ("table.csv", "app.html"):
            before = server.pid
            (tmp_path / beside).write_text("id")
            assert start_server(file).pid != before
    finally:
        server.stop()


def test_a_head_start_is_taken_up_unless_it_has_failed(tmp_path):
    file, needed = tmp_path / "app.py", tmp_path / "needed"
    file.write_text(f"open({str(needed)!a}).close()\n{SERVER.format(1)}")
    server = launch_server(file)
    try:
        assert eventually(lambda: not server._is_alive())
        needed.touch()
        launched = launch_server(file).pid
        assert not server.running
        assert start_server(file).pid == launched and server.running
    finally:
        server.stop()


@pytest.mark.parametrize(
    ("source", "cause"), [("def broken(:", "SyntaxError"), ("import nowhere", "'nowhere'"), ("", "creates no server")]
)
def test_a_failed_start_shows_its_cause(tmp_path, source, cause):
    (tmp_path / "bad.py").write_text(source)
    with pytest.raises(StartError, match=cause) as failure:
        start_server(tmp_path / "bad.py")
    assert "child.py" not in str(failure.value)


def test_a_damaged_catalogue_is_named(data_dir):
    (data_dir / "catalogue.duckdb").write_text("not a database")
    with pytest.raises(StartError, match="catalogue.duckdb cannot be read"):
        start_service("flights", data_dir, name="damaged")


@pytest.mark.skipif(os.name != "posix", reason="Windows has no process groups to signal")
def test_they_survive_an_interrupt_and_end_with_a_killed_kernel(tmp_path):
    with kernel(tmp_path) as lab:
        start = "from wirelab import check, start_services; flights, hotels = start_services()"
        addresses = lab.run(start)
        process = psutil.Process(int(lab.run("import os; os.getpid()")))
        children = process.children(recursive=True)
        scratch = Path(lab.run("print(flights.data_dir.parent)").strip())
        assert len(children) == 3 and scratch.is_dir()

        os.killpg(os.getpgid(process.pid), signal.SIGINT)  # as JupyterLab's stop button does
        assert lab.run(start) == addresses and process.children(recursive=True) == children

        lab.run("import httpx; hotels.stop()")
        assert "Run All Above Selected Cell" in lab.run("httpx.get(hotels.url)", may_raise=True)

        process.kill()
        assert eventually(lambda: all(map(ended, children)) and not scratch.exists())
