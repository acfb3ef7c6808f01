"""Each curl form that the exchange view prints is run in its own shell, and must send the same request."""

import json
import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest
from bs4 import BeautifulSoup

from wirelab import curl_command, show, stateless

DEAD_PROXY = dict.fromkeys(["http_proxy", "HTTP_PROXY", "ALL_PROXY"], "http://127.0.0.1:9") | {
    "no_proxy": "",
    "NO_PROXY": "",
}
CITIES = [
    "Parigi",
    """L'Aquila "centro" & %PATH% 100% $HOME $(id) `id` Forlì Łódź""",
    'odd " quote | <a> ^ !x! (y) ; ’ 🛫 \\" back\\',
    "two\nlines\tand a tab",
]


@pytest.fixture(scope="module")
def echo():
    """A server that keeps what it is sent."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            own = re.compile("(?i)content-length|connection|user-agent: (curl|python-httpx)|accept-encoding: gzip")
            headers = {name.lower(): value for name, value in self.headers.items() if not own.match(f"{name}: {value}")}
            heard.append((self.command, self.path, headers, body))
            self.send_response(204)
            self.end_headers()

        do_DELETE = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp", heard
        server.shutdown()


def run(command, environment=None, **options):
    subprocess.run(command, env=os.environ | DEAD_PROXY | (environment or {}), check=True, timeout=180, **options)


@pytest.fixture(scope="module")
def bash(program):
    return lambda command: run([program("bash")], input=command.encode())


@pytest.fixture(scope="module")
def PowerShell(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("powershell")
    (folder / "curl.exe").symlink_to(program("curl"))
    environment = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "POWERSHELL_TELEMETRY_OPTOUT": "1"}

    def in_both_quoting_modes(command):
        script = "".join(f"$PSNativeCommandArgumentPassing = '{mode}'\n{command}\n" for mode in ("Legacy", "Standard"))
        (folder / "send.ps1").write_text(script, encoding="utf-8")
        run([program("pwsh"), "-NoProfile", "-File", folder / "send.ps1"], environment)

    return in_both_quoting_modes


@pytest.fixture(scope="module")
def cmd(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cmd")

    def batch_file(command):
        # Unlike the prompt, it wants each % doubled.
        (folder / "send.bat").write_text(f"@{command.replace('%', '%%')}\n", encoding="ascii", newline="\r\n")
        return ["cmd", "/c", "send.bat"]

    if os.name == "nt":
        yield lambda command: run(batch_file(command), cwd=folder)
        return
    source = Path(__file__).with_name("print_arguments.c")
    run([program("x86_64-w64-mingw32-gcc"), "-municode", source, "-o", folder / "curl.exe"])
    environment = {"WINEPREFIX": str(folder / "wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
    wine = [program("setarch"), "--addr-no-randomize", program("wine")]  # .ci/windows says why

    def through_wine(command):
        (folder / "arguments.bin").unlink(missing_ok=True)
        run([*wine, *batch_file(command)], environment, cwd=folder, stdin=subprocess.DEVNULL)
        run(["curl", *(folder / "arguments.bin").read_bytes().decode("utf-16-le").split("\0")[:-1]])

    yield through_wine
    run([program("wineserver"), "--wait"], environment)


OWN_SHELL = "cmd" if os.name == "nt" else "bash"
SHELLS = [
    pytest.param(name, marks=[pytest.mark.outside] * (name != OWN_SHELL)) for name in ("bash", "PowerShell", "cmd")
]


@pytest.fixture(params=SHELLS)
def shell(request):
    return request.param


@pytest.fixture
def replay(request, shell, echo):
    """Runs a response's printed command, and returns what httpx sent and each thing that curl sent."""

    def again(response):
        original = echo[1].pop()
        drawers = BeautifulSoup(show(response)._repr_html_(), "html.parser").select("details")
        [command] = [drawer.pre.text for drawer in drawers if drawer.summary.text == f"curl for {shell}"]
        request.getfixturevalue(shell)(command)
        copies = [echo[1].pop() for _ in list(echo[1])]
        assert copies
        return original, copies

    return again


@pytest.mark.parametrize("city", CITIES)
def test_the_same_json_arrives(http, echo, replay, city):
    params = {"name": "cerca_hotel", "arguments": {"citta": city}}
    original, copies = replay(http.post(echo[0], **stateless("tools/call", params)))
    for copy in copies:
        assert copy[:3] == original[:3] and json.loads(copy[3]) == json.loads(original[3])


def test_a_broken_request_stays_broken(http, echo, replay):
    original, copies = replay(http.post(echo[0], headers={"Host": "localhost"}, content="{jsonrpc:2.0,id:7}"))
    assert "content-type" not in original[2]
    for copy in copies:
        assert copy == original


def test_a_request_with_no_body_and_awkward_headers(http, echo, replay):
    original, copies = replay(http.delete(f"{echo[0]}?a=1&b=2", headers={"Mcp-Name": "a & b | $c 'd'"}))
    assert all(copy == original for copy in copies)


AWKWARD = {
    "bytes that are not text": {"content": b"\xff\xfe{\x00}\x00 \\c '%s"},
    "control characters": {"content": "a\r\n\tb\x1b[2J\n"},
    "a long body": {"content": "x" * 200_000},
    "a form": {"data": {"a": "1 2", "b": "&"}},
    "a body that names a file": {"content": "@/etc/hostname"},
    "headers that are not ASCII": {"headers": {"X-A": "Forlì".encode(), "X-B": b"Forl\xec"}},
    "quotes in a header": {"headers": {"If-Match": '"a b"', "X-Folder": "C:\\my files\\", "X-Empty": ""}},
    "one's own housekeeping": {"headers": {"User-Agent": "mine/1", "Accept-Encoding": "identity"}},
}


@pytest.mark.parametrize("case", AWKWARD)
def test_any_request_arrives_the_same_or_the_command_says_that_it_cannot(echo, shell, case, request):
    sent = httpx.Request("POST", echo[0], **AWKWARD[case])  # with no Accept, which curl would add
    command = curl_command(sent, shell)
    if shell != "bash" and re.match("(#|rem) .* cannot", command):
        assert case != "a form"
        return
    with httpx.Client(trust_env=False) as http:
        http.send(sent)
    original = echo[1].pop()
    request.getfixturevalue(shell)(command)
    copies = [echo[1].pop() for _ in list(echo[1])]
    assert copies and all(copy == original for copy in copies)


def test_a_body_that_was_not_kept_is_not_left_out_in_silence():
    assert "not kept" in curl_command(httpx.Request("POST", "http://127.0.0.1:1/", content=iter([b"{}"])))
