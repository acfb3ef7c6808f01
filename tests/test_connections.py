"""Clients that stall or send too much, against our own server with a short patience, on both event loops."""

import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import httpx
import pytest

from tests.test_limits import cap_memory
from travel_mcp import limits

STALL = 0.5
SERVER = f"""
import asyncio, os, sys
from travel_mcp import limits

limits.STALL_SECONDS = float(sys.argv[2])
if sys.argv[1] == "asyncio":
    sys.modules["uvloop"] = None
if os.name == "posix":
    import resource
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from travel_mcp.serving import listening

async def quiet_stream():
    yield "first"
    await asyncio.sleep({STALL * 4})
    yield "last"

async def reply(request):
    await request.body()
    match request.path_params["kind"]:
        case "stream":
            return StreamingResponse(quiet_stream())
        case "slow":
            await asyncio.sleep({STALL * 4})
        case "large":
            return Response(b"x" * 20_000_000)
    return Response("last")

listening.log_to_stderr()
listener = listening.listen("127.0.0.1", 0)
app = Starlette(routes=[Route("/{{kind}}", reply, methods=["GET", "POST"])])
listening.serve({{listener: app}}, lambda: print(listener.getsockname()[1], flush=True))
"""
UPLOAD = b"POST /plain HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n"


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start(stall, loop="auto"):
            log = tmp_path / "log"
            command = [sys.executable, "-c", SERVER, loop, str(stall)]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stack.enter_context(log.open("w")))
            stack.enter_context(process)
            stack.callback(process.kill)
            port = int(process.stdout.readline())
            cap_memory(process.pid)

            def connect(sent=b""):
                client = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
                with suppress(ConnectionError):
                    client.sendall(sent)
                return client

            def logs(words):
                deadline = time.monotonic() + 30
                while words not in log.read_text() and time.monotonic() < deadline:
                    time.sleep(0.02)
                return words in log.read_text()

            return SimpleNamespace(connect=connect, logs=logs, log=log)

        yield start


def get(kind, headers=b""):
    return b"GET /%s HTTP/1.1\r\nConnection: close\r\n%s\r\n" % (kind, headers)


def heard(client):
    """All that comes until the server closes the connection."""
    pieces = []
    with suppress(ConnectionError):
        while piece := client.recv(2**20):
            pieces.append(piece)
    return b"".join(pieces)


@pytest.mark.parametrize("loop", ["auto", pytest.param("asyncio", marks=pytest.mark.slow)])
def test_stalled_clients_are_dropped_and_those_that_wait_on_us_are_not(start, loop):
    server = start(STALL, loop)
    patient = [server.connect(get(b"stream")), server.connect(get(b"slow"))]
    stalled = [
        ("a request", server.connect()),
        ("a request", server.connect(b"GET /plain HTTP/1.1\r\nHo")),
        ("a request", server.connect(b"GET /plain HTTP/1.1\r\n\r\nGET /pl")),
        ("the rest of a body", server.connect(UPLOAD + b"{")),
        ("its reply to be read", server.connect(get(b"large"))),
    ]
    for owed, client in stalled:
        assert server.logs(f"{client.getsockname()}: waited over {STALL} seconds for {owed}")
        assert len(heard(client)) < 20_000_000
    assert all(b"last" in heard(client) for client in patient)


@pytest.mark.slow
@pytest.mark.parametrize("opening", [b"GET /plain HTTP/1.1\r\nName: ", UPLOAD])
def test_a_drip_of_bytes_buys_no_time(start, opening):
    client = start(STALL).connect(opening)
    with pytest.raises(ConnectionError):
        for _ in range(400):
            client.sendall(b"x")
            time.sleep(0.05)


def test_headers_and_pipelines(start):
    server = start(600)
    room = limits.HEADER_BYTES - len(get(b"plain", b"Name: \r\n"))
    assert heard(server.connect(get(b"plain", b"Name: %s\r\n" % (b"x" * room)))).endswith(b"last")
    for headers in (b"Name: %s\r\n" % (b"x" * (room + 1)), b"Name: x\r\n" * limits.HEADERS):
        assert heard(server.connect(get(b"plain", headers))).endswith(b"may have 100 headers, in 65,536 bytes.")
    trailer = b"POST /plain HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\nName: "
    for opening in (b"GET /", b"GET /plain HTTP/1.1\r\nName: ", trailer):
        client = server.connect(opening + b"x" * 2**20)
        assert server.logs(f"{client.getsockname()}: its headers are too large")
    ahead = b"GET /plain HTTP/1.1\r\n\r\n"
    assert heard(server.connect(ahead * 50 + get(b"plain"))).count(b"last") == 51
    server.connect(ahead * 50_000)
    assert server.logs("over 100 requests ahead")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on open files to lower")
def test_more_stalled_clients_than_file_descriptors_keep_nobody_out(start):
    server = start(600)
    stream = server.connect(get(b"stream"))
    stream.recv(1)
    crowd = [server.connect() for _ in range(300)]
    assert heard(server.connect(get(b"plain"))).endswith(b"last")
    assert server.logs(f"{crowd[0].getsockname()}: 192 others are open")
    assert b"last" in heard(stream)


@pytest.mark.slow
def test_more_unfinished_bodies_than_memory_keep_nobody_out(start):
    server = start(600)
    for _ in range(180):
        server.connect(UPLOAD + b"x" * 999_999)
    assert heard(server.connect(UPLOAD + b"x" * 1_000_000 + get(b"plain"))).count(b"last") == 2
    assert server.logs("unfinished bytes") and "MemoryError" not in server.log.read_text()


@pytest.mark.slow
def test_an_idle_connection_is_kept_for_longer_than_httpx_will_reuse_it(start):
    request = b"HEAD /plain HTTP/1.1\r\n\r\n"
    client = start(limits.STALL_SECONDS).connect(request)
    assert client.recv(1000).startswith(b"HTTP/1.1 200")
    time.sleep(httpx.Limits().keepalive_expiry + 0.5)
    client.sendall(request)
    assert client.recv(1000).startswith(b"HTTP/1.1 200")
