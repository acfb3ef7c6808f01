"""`wirelab tap FILE -- COMMAND`: neither side can tell that it is there."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tapping import WIRELAB, behind_tap, line
from wirelab import read
from wirelab.recorder.journal import Journal
from wirelab.recorder.tap.stdio import Scribe
from wirelab.wire.frames import to_bytes

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
ECHO = """
import os
while data := os.read(0, 65536):
    with open(1, "wb", closefd=False) as stdout:
        stdout.write(data)
"""
PRINT_ARGUMENTS = "import json, sys; print(json.dumps(sys.argv[1:]))"
CHUNKS = st.lists(st.binary(min_size=1) | st.sampled_from([b"\n", b"\r\n", b'"token": "', b"\xe2\x80", b"x" * 5000]))
posix = pytest.mark.skipif(os.name != "posix", reason="Windows has no such signals, pipes or file modes")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "traffic.jsonl"


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **PIPES, **options) as tap:
        try:
            yield tap
        finally:
            tap.kill()


def run(command, given=b"", **options):
    return subprocess.run(command, input=given, capture_output=True, timeout=120, **options)


def test_any_bytes_in_any_chunks_come_through_at_once_and_unchanged(file):
    with running(behind_tap(file, ECHO)) as tap:

        @given(CHUNKS)
        def echoes(chunks):
            for chunk in chunks:
                tap.stdin.write(chunk)
                heard = b""
                while len(heard) < len(chunk):  # this would hang if the tap waited for a newline
                    heard += tap.stdout.read(65536)
                assert heard == chunk

        echoes()
        assert tap.communicate() == (b"", b"") and tap.returncode == 0
    assert read(file).exchanges


@given(CHUNKS)
def test_the_recording_holds_every_byte_a_line_at_a_time(tmp_path_factory, chunks):
    file = tmp_path_factory.mktemp("pump") / "traffic.jsonl"
    scribe = Scribe(Journal(file), hide=lambda text: text)
    scribe.unrecorded.extend(("server", chunk) for chunk in chunks)
    scribe.catch_up("server")
    kept = [to_bytes(json.loads(entry)["server"]) for entry in file.read_bytes().splitlines()[1:]]
    assert b"".join(kept) == b"".join(chunks)
    assert all(b"\n" not in each[:-1] for each in kept)


def test_megabytes_both_ways_and_stderr_and_the_status(file):
    data = os.urandom(3_000_000)
    done = run(behind_tap(file, ECHO + "os.write(2, b'bye \\xff'); os._exit(7)"), data)
    assert (done.stdout == data, done.stderr, done.returncode) == (True, b"bye \xff", 7)


def test_arguments_reach_the_server_untouched(file):
    words = ["--", "--help", "-h", "", "a b", "~", "$HOME", "è"]
    done = run(behind_tap(file, PRINT_ARGUMENTS, *words))
    assert json.loads(done.stdout) == words


def test_arguments_come_whole_through_a_script_on_the_path_such_as_npx(file, tmp_path):
    words = ["-y", "https://example.com/?a=1&b=2", "a|b", '{"a": "b & c"}', "C:\\my files\\", ""]
    (tmp_path / "npx.cmd").write_text(f'@"%PYTHON%" -c "{PRINT_ARGUMENTS}" %*\n')
    (tmp_path / "npx").write_text(f'#!/bin/sh\nexec "$PYTHON" -c "{PRINT_ARGUMENTS}" "$@"\n')
    (tmp_path / "npx").chmod(0o700)
    env = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "PYTHON": sys.executable}
    assert json.loads(run([*WIRELAB, "tap", file, "--", "npx", *words], env=env).stdout) == words


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP"])
def test_a_signal_reaches_the_server(file, name):
    source = f"import signal, sys, time; signal.signal(signal.{name}, lambda *_: sys.exit(42)); print(flush=True)"
    with running(behind_tap(file, f"{source}; time.sleep(120)")) as tap:
        tap.stdout.readline()
        tap.send_signal(getattr(signal, name))
        assert tap.wait(60) == 42
    assert f"The host sent {name}, and the server exited with status 42" in repr(read(file))


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_it_dies_of_what_the_server_died_of(file, name):
    with running(behind_tap(file, f"import os, signal; os.kill(os.getpid(), signal.{name})")) as tap:
        assert tap.wait(60) == -getattr(signal, name)  # although its stdin is still open
    assert name in read(file).faults[0]


def test_it_ends_with_the_server_although_a_grandchild_keeps_the_pipes(file):
    source = "import subprocess, sys; subprocess.Popen([sys.executable, '-c', 'import os; os.read(0, 1)']); print('x')"
    with running(behind_tap(file, source)) as tap:
        assert (tap.wait(60), tap.stdout.read().strip()) == (0, b"x")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows runs a venv's Python in a launcher, which keeps the pipe")
def test_a_closed_stdout_is_passed_on_while_the_server_lives(file):
    with running(behind_tap(file, "import os; os.close(1); os.read(0, 1)")) as tap:
        assert tap.stdout.read() == b"" and tap.poll() is None


@pytest.mark.skipif(sys.platform not in ("linux", "win32"), reason="this system cannot end a child with its parent")
def test_a_killed_tap_leaves_all_that_it_passed_on_and_no_server(file):
    with running(behind_tap(file, ECHO + "import time; time.sleep(120)")) as tap:
        tap.stdin.write(line(id=1, result={}).encode())
        tap.stdout.readline()
        *_, server = psutil.Process(tap.pid).children(recursive=True)  # on Windows, after the launchers
    assert [exchange.answer for exchange in read(file)] == [None, {"jsonrpc": "2.0", "id": 1, "result": {}}]
    deadline = time.monotonic() + 30
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if server.status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(server.pid)
            time.sleep(0.02)


def test_a_program_that_is_not_there(file):
    done = run([*WIRELAB, "tap", file, "--", "no such program"])
    assert (done.returncode, done.stdout) == (127, b"") and b"cannot start no such program" in done.stderr
    assert "`no such program`" in read(file).faults[0]


@pytest.mark.parametrize(
    "trouble",
    ["no folder", "somebody's work", pytest.param("a pipe", marks=posix), pytest.param("a full disk", marks=posix)],
)
def test_a_recording_that_cannot_be_written_disturbs_nothing(file, trouble):
    options, data = {}, line(id=1, method="ping").encode() * 2000
    if trouble == "no folder":
        file = file / "traffic.jsonl"
    elif trouble == "a pipe":
        os.mkfifo(file)
    elif trouble == "somebody's work":
        file.write_text("print('mine')\n")
    else:
        import resource

        options["preexec_fn"] = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
    done = run(behind_tap(file, ECHO), data, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}, **options)
    assert (done.stdout == data, done.returncode, done.stderr.count(b"cannot record")) == (True, 0, 1)
    if trouble == "somebody's work":
        assert file.read_text() == "print('mine')\n"
    if trouble == "a full disk":
        assert "could write no more" in repr(read(file))


@posix
def test_only_its_owner_can_read_it_even_if_it_was_there_before(file):
    file.touch(0o666)
    run(behind_tap(file, ""))
    assert file.stat().st_mode & 0o777 == 0o600


LEAKY = """
import json, os, sys
told = [*sys.argv[1:], *(os.environ[name] for name in ("SHOP_API_KEY", "DATABASE_URL", "DB_PASSWORD", "COLOUR"))]
told += [json.loads(sys.stdin.readline())["params"]["password"]]
for word in told:
    bare = word.rpartition("=")[2].rpartition(" ")[2]
    for text in (f"using {bare}\\n", json.dumps({"said": bare}) + "\\n"):
        for byte in text.encode():
            os.write(1, bytes([byte]))
        os.write(2, text.encode())
os.write(2, b"-----BEGIN RSA PRIVATE KEY-----\\nMIIEleak8AAKCAQEA\\nleak9==\\n-----END RSA PRIVATE KEY-----\\nafter\\n")
"""


def test_credentials_never_reach_the_disk_however_they_came_and_were_echoed(file):
    arguments = ["--api-key", "leak1-a8f3", "--token=leak2-b7e4", "Authorization: Bearer leak3-c6d5", "--port", "8123"]
    env = {"SHOP_API_KEY": "leak4-d5c6", "DATABASE_URL": "postgres://me:leak5e4b7@db/x", "DB_PASSWORD": 'è"leak6\\f3'}
    request = line(id=1, method="tools/call", params={"password": "leak7-a2f9"}).encode()
    script = file.with_name("leaky.py")
    script.write_text(LEAKY)
    command = [*WIRELAB, "tap", file, "--", sys.executable, script, *arguments]
    done = run(command, request, env=os.environ | env | {"COLOUR": "turquoise", "PWD": "turquoise"})
    assert all(b"leak%d" % number in done.stderr for number in range(1, 10)) and b"HIDDEN" not in done.stdout
    kept = file.read_text()
    assert [number for number in range(1, 10) if f"leak{number}" in kept] == []
    assert all(word in kept for word in ("using turquoise", "using 8123", "after"))


@posix
def test_a_closed_stderr_does_not_lead_into_the_recording(file):
    done = run(behind_tap(file, "import os; os.write(2, b'password=leak-1234')"), preexec_fn=lambda: os.close(2))
    assert done.returncode == 0 and "leak" not in file.read_text() and "password=HIDDEN" in file.read_text()


def test_two_taps_can_share_a_file(file):
    data = b"".join(line(method="notifications/progress", params={"progress": n}).encode() for n in range(300))
    with running(behind_tap(file, ECHO)) as first, running(behind_tap(file, ECHO)) as second:
        for tap in (first, second):
            tap.stdin.write(data)
        assert [tap.communicate()[0] for tap in (first, second)] == [data, data]
    assert [len([row for row in part.rows if row.exchange]) for part in read(file).parts] == [600, 600]


@pytest.mark.parametrize("words", [[], ["http://127.0.0.1:1/", "--", "x"], ["server.py"], ["--port", "1", "--", "x"]])
def test_a_command_that_names_no_one_server_is_refused(file, words):
    done = run([*WIRELAB, "tap", file, *words])
    assert done.returncode and b"Traceback" not in done.stderr and b"--" in done.stderr and not file.exists()
