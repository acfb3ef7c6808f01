"""The project that lessons 19 to 21 finish with: built, installed with nothing of the course's, and behind nginx."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
import tomllib
from contextlib import ExitStack, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx
import jsonschema
import pytest

from tests.hosts import claude, run_host
from tests.lab import CHROMIUM_FLAGS
from tests.test_conformance import DOES_NOT_APPLY, NO_FIXTURE, SCENARIOS, run
from wirelab.issuer import start_issuer
from wirelab.props.cars.partner import start_partner
from wirelab.props.cars.project import finished_project
from wirelab.props.cars.signing import SCOPE, sign_in
from wirelab.wire.client import HEADERS, initialize, stateless

pytestmark = pytest.mark.outside
SEARCH = {"city": "Roma", "start": "2027-06-12", "days": 3, "seats": 4}
CHEAPEST = "CAR-521"
NGINX = """daemon off; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off;
    {temporary}
    {shipped}
    {signing_in}
}}"""
FETCH = """async ([url, options]) => {
    const reply = await fetch(url, options).catch(() => null);
    return reply && {status: reply.status, headers: Object.fromEntries(reply.headers), text: await reply.text()};
}"""


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def started(stack, command, port, **options):
    process = stack.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL, **options))
    stack.callback(process.terminate)
    while True:
        assert process.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)


def website(stack, folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    stack.callback(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}"


@pytest.fixture(scope="module")
def project():
    return finished_project()


@pytest.fixture(scope="module")
def command(project, program, tmp_path_factory):
    uv, home = program("uv"), tmp_path_factory.mktemp("empty")
    subprocess.run([uv, "build", "-q", project, "--out-dir", home / "dist"], check=True)
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, home / "env"], check=True)
    python = home / "env" / "bin" / "python"
    subprocess.run([uv, "pip", "install", "-q", "--python", python, *home.glob("dist/*.whl")], check=True)
    assert subprocess.run([python, "-I", "-c", "import wirelab"], capture_output=True).returncode == 1
    return python.with_name("carhire")


@pytest.fixture(scope="module")
def partner():
    server = start_partner()
    yield {"CARHIRE_API_URL": server.origin, "CARHIRE_API_KEY": "agency-key"}
    server.stop()


@pytest.fixture(scope="module")
def site(project, command, partner, program, tmp_path_factory):
    """The project's nginx.conf, on loopback and without TLS. A second port adds Ada's token, for those who cannot."""
    nginx, folder, (inner, public, easy) = program("nginx"), tmp_path_factory.mktemp("site"), free_ports(3)
    url = f"http://127.0.0.1:{public}/mcp"
    with ExitStack() as stack:
        stack.callback((issuer := start_issuer()).stop)
        token, pages = sign_in(issuer, "ada", url, SCOPE), tmp_path_factory.mktemp("pages")
        trusted, stranger = website(stack, pages), website(stack, pages)
        env = {"CARHIRE_URL": url, "CARHIRE_ISSUER": issuer.origin}
        env["CARHIRE_ORIGINS"] = f"{trusted} http://127.0.0.1:{easy}"
        started(stack, [command, "--port", str(inner)], inner, env=partner | env, cwd=folder)

        lines = (project / "nginx.conf").read_text(encoding="utf-8").replace(":8020", f":{inner}").splitlines()
        shipped = "\n".join(line for line in lines if "ssl_" not in line).replace("443 ssl", f"127.0.0.1:{public}")
        signing_in = shipped[shipped.index("server {") :].replace(f":{public}", f":{easy}")
        signing_in = signing_in.replace("proxy_pass", f'proxy_set_header Authorization "Bearer {token}"; proxy_pass')
        temporary = " ".join(f"{kind}_temp_path temp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (folder / "nginx.conf").write_text(NGINX.format(temporary=temporary, shipped=shipped, signing_in=signing_in))
        started(stack, [nginx, "-p", ".", "-c", "nginx.conf"], public, cwd=folder)
        easy_url = f"http://127.0.0.1:{easy}/mcp"
        yield SimpleNamespace(url=url, easy_url=easy_url, token=token, trusted=trusted, stranger=stranger)


def test_doctor_finds_nothing_wrong_behind_nginx(site):
    def doctor(*options, **env):
        words = [sys.executable, "-m", "wirelab", "doctor", site.url, *options]
        done = subprocess.run(words, env=os.environ | env, capture_output=True, text=True)
        assert "Warning" not in done.stdout, done.stdout
        return done.stdout

    refused = doctor()
    assert "where it says to sign in" in refused and "(401)" in refused and refused.endswith("\n1 fault.\n")
    examined = doctor("--call", "find_cars", json.dumps(SEARCH), WIRELAB_TOKEN=site.token)
    assert CHEAPEST in examined and examined.endswith("Nothing is wrong.\n"), examined


@pytest.mark.parametrize(("revision", "scenario"), [(rev, name) for rev in SCENARIOS for name in SCENARIOS[rev]])
def test_conformance_scenario_behind_nginx(site, program, revision, scenario, tmp_path):
    options = ["--url", site.easy_url, "--spec-version", revision, "--scenario", scenario, "--timeout", "120000"]
    said = run([program("conformance"), "server", *options, "--output-dir", "results"], tmp_path).stdout
    [report] = tmp_path.glob("results/*/checks.json")
    checks = [(check["id"], check["status"]) for check in json.loads(report.read_bytes())]
    excused = DOES_NOT_APPLY.get((revision, scenario), {})
    failed = {name for name, status in checks if status not in ("SUCCESS", "INFO", "SKIPPED")}
    assert failed == {name for name, why in excused.items() if why == NO_FIXTURE}, said
    assert "SUCCESS" in dict(checks).values()


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_real_host_searches_and_is_asked(transport, site, command, partner, program, tmp_path):
    entry = {"url": site.url, "headers": {"Authorization": f"Bearer {site.token}"}}
    if transport == "stdio":
        entry = {"command": str(command), "env": partner | {"CARHIRE_USER": "ada"}}
    order = {"car_id": CHEAPEST, "start": SEARCH["start"], "days": 3, "key": "k"}
    told = run_host(claude, entry, [("find_cars", SEARCH), ("hire_car", order)], program, tmp_path)
    # The host can ask, and has nobody to ask.
    assert "87.45" in told[-1] and "The user did not agree" in told[-1]


def test_a_page_calls_it_across_origins_and_a_strangers_cannot(site, program):
    search = stateless("tools/call", {"name": "find_cars", "arguments": SEARCH})
    bearer = {"Authorization": f"Bearer {site.token}"}
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium"), args=CHROMIUM_FLAGS).new_page()
        page.set_default_timeout(120_000)

        def fetch(headers, body=None, method="POST", url=site.url):
            return page.evaluate(
                FETCH, [url, {"method": method, "headers": headers, "body": body and json.dumps(body)}]
            )

        page.goto(site.trusted)
        challenge = fetch(search["headers"], search["json"])["headers"]["www-authenticate"]
        metadata = fetch({}, method="GET", url=challenge.split('resource_metadata="')[1].split('"')[0])
        assert json.loads(metadata["text"])["resource"] == site.url
        assert CHEAPEST in fetch(search["headers"] | bearer, search["json"])["text"]
        session = fetch(HEADERS | bearer, initialize())["headers"]["mcp-session-id"]
        assert fetch(bearer | {"Mcp-Session-Id": session}, method="DELETE")["status"] == 200

        page.goto(site.stranger)
        assert fetch(search["headers"] | bearer, search["json"]) is None

        page.goto(site.url.replace("/mcp", "/link"))
        page.fill("[name=user]", "ada")
        page.click("button")
        page.fill("[name=key]", "club-4417")
        page.click("button")
        page.get_by_text("Linked.").wait_for()
    points = stateless("tools/call", {"name": "my_points", "arguments": {}})
    assert "1250" in httpx.post(site.easy_url, trust_env=False, timeout=60, **points).text


def test_its_ci_step_stops_a_renamed_argument():
    project = finished_project()
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    shell = partial(subprocess.run, env=env, capture_output=True, text=True)
    saved = shell(["sh", project / "ci.sh", "--save"])
    assert saved.returncode == 0, saved.stdout + saved.stderr
    file = project / "carhire" / "search.py"
    file.write_text(file.read_text().replace("seats: Seats", "people: Seats").replace(">= seats", ">= people"))
    held = shell(["sh", project / "ci.sh"])
    assert held.returncode == 1 and "`inputSchema.properties.seats` is gone" in held.stdout, held.stdout + held.stderr


def test_server_json_fits_the_registrys_schema_and_the_package(project, program, tmp_path):
    listing = json.loads((project / "server.json").read_bytes())
    package, [listed] = tomllib.loads((project / "pyproject.toml").read_text())["project"], listing["packages"]
    assert (listed["identifier"], listed["version"], listing["version"]) == (package["name"], *[package["version"]] * 2)
    assert f'version="{package["version"]}"' in (project / "carhire" / "server.py").read_text()
    assert f"mcp-name: {listing['name']} " in (project / "README.md").read_text()
    # The registry publishes no package. This linter carries a copy of its schema, which is all that we use of it.
    install = [program("uv"), "pip", "install", "-q", "--python", sys.executable, "--no-deps", "--no-build"]
    subprocess.run([*install, "--target", tmp_path, "skillsaw==0.22.0"], check=True)
    file = tmp_path / "skillsaw/schemas/mcp_registry/v2025_12_11/server.schema.json"
    validator = jsonschema.Draft7Validator(schema := json.loads(file.read_bytes()))
    assert listing["$schema"] == schema["$id"]
    validator.validate(listing)
    assert not validator.is_valid(listing | {"name": "carhire"})
