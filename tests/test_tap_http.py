"""`wirelab tap FILE URL`, with the test playing both the host and the server on bare sockets."""

import gzip
import os
import socket
import ssl
import subprocess
import zlib
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tapping import http_tap, line
from wirelab import answer, open_session, read, stateless
from wirelab.recorder.recording import Recording
from wirelab.recorder.tap import pieces
from wirelab.recorder.tap.pieces import EVENT_END, LINE_END, Pieces

CHUNKS = st.lists(st.binary(min_size=1) | st.sampled_from([b"\n", b"\r\n", b"\r\n\r\n", b"0\r\n\r\n"]), max_size=8)
STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n"
PING = line(id=1, method="ping").encode()


def take(end, size):
    data = b""
    while len(data) < size and (more := end.recv(size - len(data))):
        data += more
    return data


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


@dataclass
class Rig:
    listener: socket.socket
    port: int
    file: Path

    def connect(self):
        host = socket.create_connection(("127.0.0.1", self.port), 60)
        host.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return host

    def request(self, body=PING, headers=b"", start=b"POST /mcp", port=None):
        head = b"%s HTTP/1.1\r\nHost: 127.0.0.1:%d\r\n%s" % (start, port or self.port, headers)
        return head + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)

    def forwarded(self, *arguments, **options):
        return self.request(*arguments, **options, port=self.listener.getsockname()[1])

    @contextmanager
    def asked(self, *arguments, **options):
        """Both ends, once this request has come through unchanged but for its Host."""
        with self.connect() as host:
            host.sendall(self.request(*arguments, **options))
            with self.listener.accept()[0] as server:
                server.settimeout(60)
                server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                expected = self.forwarded(*arguments, **options)
                assert take(server, len(expected)) == expected
                yield host, server

    def last(self):
        return Recording(self.file).read()[-1]

    def last_remarks(self):
        return " ".join(f"{level}: {text}" for level, text, _ in read(self.file).rows[-1].remarks)


def relay(server, host, *parts):
    """Each part arrives, as it is, before the next is sent."""
    for part in parts:
        server.sendall(part)
        assert take(host, len(part)) == part


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    file = tmp_path_factory.mktemp("tap") / "traffic.jsonl"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        with http_tap(file, f"http://127.0.0.1:{listener.getsockname()[1]}/mcp") as (url, _):
            assert urlsplit(url).hostname == "127.0.0.1"
            yield Rig(listener, urlsplit(url).port, file)


@given(body=st.binary(), parts=CHUNKS)
def test_any_body_and_any_stream_pass_at_once_and_are_recorded(rig, body, parts):
    with rig.asked(body, b"X-Twice: 1\r\nx-twice: \xe8\r\n", b"POST /a%2Fb//../c?x=1&y") as (host, server):
        relay(server, host, STREAM + b"\r\n", *map(chunk, parts), chunk(b""))
    assert (rig.last().sent, rig.last().received, rig.last().complete) == (body, b"".join(parts), True)


@given(parts=CHUNKS, start=st.sampled_from([b"", b"HTTP/1.1 200 OK\r\n", STREAM + b"\r\n"]))
def test_a_reply_that_is_not_even_http_passes_too(rig, parts, start):
    with rig.asked() as (host, server):
        relay(server, host, start, *parts)
        server.close()
        assert host.recv(1) == b""


@given(st.lists(st.binary(min_size=1), max_size=5), st.integers(1, 50))
def test_a_chunked_request_in_any_packets(rig, parts, size):
    head = b"POST /mcp HTTP/1.1\r\nHost: localhost:%d\r\nTransfer-Encoding: chunked\r\n\r\n" % rig.port
    data = head + b"".join(map(chunk, [*parts, b""]))
    with rig.connect() as host:
        for start in range(0, len(data), size):
            host.sendall(data[start : start + size])
        with rig.listener.accept()[0] as server, server.makefile("rb") as heard:
            while heard.readline() != b"\r\n":
                pass
            body = b""
            while length := int(heard.readline(), 16):
                body += heard.read(length + 2)[:-2]
    assert body == b"".join(parts) == (rig.last().sent or b"")


def test_one_connection_carries_head_continue_and_a_reply_with_no_length(rig):
    with rig.asked(b"", start=b"HEAD /mcp") as (host, server):
        relay(server, host, b"HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\n")
        upgrade = b"Connection: Upgrade\r\nUpgrade: h2c\r\n"  # as Java's client asks, body and all
        host.sendall(rig.request(headers=upgrade))
        assert take(server, len(rig.forwarded(headers=upgrade))) == rig.forwarded(headers=upgrade)
        relay(server, host, b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.0 200 OK\r\n\r\nto the end")
        server.close()
        assert host.recv(1) == b""
    seen = [(each.http.status, each.received, each.complete) for each in Recording(rig.file).read()[-2:]]
    assert seen == [(200, b"", True), (200, b"to the end", True)]


def test_whoever_hangs_up_the_other_learns_of_it_and_the_recording_says_who(rig):
    with rig.asked() as (host, server):
        server.close()
        assert host.recv(1) == b""
    assert "Fault: this never got an answer. The server closed the connection" in rig.last_remarks()
    with rig.asked() as (host, server):
        host.shutdown(socket.SHUT_WR)
        assert server.recv(1) == b""
        server.close()
        assert host.recv(1) == b""
    assert "Warning: this never got an answer. The host hung up" in rig.last_remarks()


@pytest.mark.parametrize(
    ("head", "status"),
    [
        (b"POST /mcp HTTP/1.1\r\nHost: rebound.example:PORT", 421),
        (b"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1.example:PORT", 421),
        (b"POST /mcp HTTP/1.0", 421),
        (b"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:PORT\r\nHost: rebound.example", 400),
        (b"GET http://127.0.0.1:PORT/ HTTP/1.1\r\nHost: 127.0.0.1:PORT", 400),
        (b"CONNECT 127.0.0.1:PORT HTTP/1.1\r\nHost: 127.0.0.1:PORT", 400),
        (b"POST / HTTP/1.1\r\nHost: 127.0.0.1:PORT\r\nContent-Length: 1\r\nTransfer-Encoding: chunked", 400),
        (b"\x16\x03\x01", 400),
    ],
)
def test_what_is_not_for_its_one_server_goes_no_further(rig, head, status):
    with rig.connect() as host:
        host.sendall(head.replace(b"PORT", b"%d" % rig.port) + b"\r\n\r\n")
        assert take(host, 12) == b"HTTP/1.1 %d" % status
    with rig.asked():  # the next that the server hears of is this one
        assert "The tap refused a request" in "\n".join(read(rig.file).lines())


@pytest.mark.parametrize(
    ("name", "pack"), [(b"gzip", gzip.compress), (b"deflate", zlib.compress), (b"identity", bytes)]
)
def test_credentials_are_hidden_although_packed_and_sent_a_byte_at_a_time(rig, name, pack):
    headers = b"Authorization: Bearer leak-one-1\r\nCookie: id=leak-two-2\r\nContent-Encoding: %s\r\n" % name
    sent, said = pack(b'{"password": "leak-three-3"}'), b'data: ["leak-one-1", "leak-three-3", "leak-four-4"]\n\n'
    with rig.asked(sent, headers, b"POST /mcp?api_key=leak-four-4") as (host, server):
        relay(server, host, STREAM + b"Set-Cookie: id=leak-five-5\r\nContent-Encoding: %s\r\n\r\n" % name)
        relay(server, host, *(chunk(bytes([byte])) for byte in pack(said)))
        assert rig.last().received == b'data: ["HIDDEN", "HIDDEN", "HIDDEN"]\n\n'  # while the stream is open
    assert rig.last().sent == b'{"password": "HIDDEN"}' and "leak" not in rig.file.read_text()


def test_only_packings_that_it_can_read_are_asked_for_and_another_is_not_kept(rig):
    with rig.connect() as host:
        host.sendall(rig.request(headers=b"Accept-Encoding: br, gzip;q=0.5, zstd\r\n"))
        with rig.listener.accept()[0] as server:
            assert b"Accept-Encoding: gzip;q=0.5\r\n" in server.recv(65536)
            relay(server, host, b"HTTP/1.1 200 OK\r\nContent-Encoding: br\r\nContent-Length: 6\r\n\r\nopaque")
    assert "opaque" not in rig.file.read_text() and rig.last_remarks().startswith("Note: a body was not recorded")


@given(CHUNKS, st.sampled_from([LINE_END, EVENT_END, None]))
def test_pieces_add_up_to_what_came_and_each_ends_where_it_should(chunks, end):
    kept = []
    gathering = Pieces(kept.append, pytest.fail, end)
    for each in chunks:
        gathering.add(each)
    assert all(end.search(piece[-4:]) or len(piece) < 3 for piece in kept)
    gathering.finish()
    assert b"".join(kept) == b"".join(chunks)


def test_a_piece_past_the_limit_is_left_out_and_the_next_is_kept(monkeypatch):
    monkeypatch.setattr(pieces, "MOST_BYTES", 100)
    kept, omitted = [], []
    lines = Pieces(kept.append, omitted.append, LINE_END)
    for data in [b"a\nb", *[b"x" * 60] * 5, b"\nc\n"]:
        lines.add(data)
    bomb = Pieces(kept.append, omitted.append, None, b"gzip")
    bomb.add(gzip.compress(bytes(1_000_000)))
    bomb.finish()
    assert (kept, len(omitted)) == ([b"a\n", b"c\n"], 2)


def test_our_service_answers_through_it_and_still_judges_origin(http, flights, tmp_path):
    file = tmp_path / "traffic.jsonl"
    with http_tap(file, flights.url) as (url, tap):
        session = open_session(http, url)
        assert answer(http.post(url, headers=session, content=PING))["result"] == {}
        assert http.post(url, **stateless("tools/list")).status_code == 200
        for origin in ("https://example.com", "null"):
            assert http.post(url, headers=session | {"Origin": origin}, content=PING).status_code == 403
        with http.stream("GET", url, headers=session):
            tap.terminate()
            assert tap.wait(60) == (1 if os.name == "nt" else 0)  # Windows gives it no warning
    assert read(file).summary() == "7 exchanges: no fault, 2 refusals."


def test_a_server_that_is_not_there(http, tmp_path):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        with http_tap(tmp_path / "file", f"http://127.0.0.1:{dead.getsockname()[1]}/mcp") as (url, _):
            reply = http.post(url, **stateless("tools/list"))
    assert reply.status_code == 502 and "cannot reach" in reply.text
    assert "cannot reach" in read(tmp_path / "file").faults[0]


@pytest.mark.outside
@pytest.mark.parametrize("trusted", [True, False])
def test_a_server_behind_tls_must_have_a_certificate_that_is_trusted(program, tmp_path, trusted):
    pem = tmp_path / "own.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
    subprocess.run([program("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes", *subject], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    env = os.environ | ({"SSL_CERT_FILE": str(pem)} if trusted else {})
    with (
        context.wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True) as listener,
        http_tap(tmp_path / "file", f"https://127.0.0.1:{listener.getsockname()[1]}/mcp", env=env) as (url, _),
    ):
        rig = Rig(listener, urlsplit(url).port, tmp_path / "file")
        if trusted:
            with rig.asked() as (host, server):
                return relay(server, host, b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")
        with rig.connect() as host:
            host.sendall(rig.request())
            with pytest.raises(OSError):
                listener.accept()
            assert b"certificate" in take(host, 1000)
