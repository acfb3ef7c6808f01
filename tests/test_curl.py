"""Each curl form that the exchange view prints is run in its own shell, and must send the same request."""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from wirelab import show, stateless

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
            own = {"user-agent", "content-length", "connection", "accept-encoding"}
            headers = {name.lower(): value for name, value in self.headers.items() if name.lower() not in own}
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
    return lambda command: run([program("bash"), "-c", command])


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
    source = Path(__file__).with_name("print_arguments.c")
    run([program("x86_64-w64-mingw32-gcc"), "-municode", source, "-o", folder / "curl.exe"])
    environment = {"WINEPREFIX": str(folder / "wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}

    def through_wine(command):
        (folder / "arguments.bin").unlink(missing_ok=True)
        (folder / "send.bat").write_text(f"@{command}\n", encoding="ascii", newline="\r\n")
        run([program("wine"), "cmd", "/c", "send.bat"], environment, cwd=folder, stdin=subprocess.DEVNULL)
        run(["curl", *(folder / "arguments.bin").read_bytes().decode("utf-16-le").split("\0")[:-1]])

    yield through_wine
    run([program("wineserver"), "--wait"], environment)


@pytest.fixture(params=["bash", *(pytest.param(shell, marks=pytest.mark.outside) for shell in ("PowerShell", "cmd"))])
def replay(request, echo):
    """Runs a response's printed command, and returns what httpx sent and each thing that curl sent."""

    def again(response):
        original = echo[1].pop()
        drawers = BeautifulSoup(show(response)._repr_html_(), "html.parser").select("details")
        [command] = [drawer.pre.text for drawer in drawers if drawer.summary.text == f"curl for {request.param}"]
        request.getfixturevalue(request.param)(command)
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
        assert (*copy[:3], copy[3].rstrip()) == original  # PowerShell's pipe ends with a line break


def test_a_request_with_no_body_and_awkward_headers(http, echo, replay):
    original, copies = replay(http.delete(f"{echo[0]}?a=1&b=2", headers={"Mcp-Name": "a & b | $c 'd'"}))
    assert all(copy == original for copy in copies)
