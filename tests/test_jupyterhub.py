"""A class on a real JupyterHub, configured by docs/jupyterhub_config.py. Add -s to see what a learner costs."""

import csv
import json
import os
import re
import secrets
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import takewhile
from statistics import mean

import httpx
import nbformat
import psutil
import pytest
import websocket
from jupyter_client.session import Session

from tests.apps import choose_a_seat, nosy_outcomes
from tests.course import LESSONS, ROOT, code_cells, lesson, masks
from tests.lab import Lab, browser_page
from tests.test_commands import run
from tests.waiting import wait_until
from wirelab.course.checking import find

pytestmark = pytest.mark.outside
CONFIG = ROOT / "docs" / "jupyterhub_config.py"
NAMES = [f"learner{n}" for n in range(10)]
PASSWORD = secrets.token_urlsafe(16)
PATIENCE = 400
WHEREABOUTS = """import os
print(json.dumps({
    "lab": os.getppid(), "kernel": os.getpid(), "service": flights.pid,
    "home": os.path.expanduser("~"), "folder": os.getcwd(), "data": str(flights.data_dir),
    "ports": [server.port for server in (flights, hotels, second)],
}))"""


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def family(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


@contextmanager
def running_hub(jupyterhub, folder, **variables):
    public, private, proxy = free_ports(3)
    options = [
        f"--JupyterHub.port={public}",
        f"--JupyterHub.hub_port={private}",
        f"--ConfigurableHTTPProxy.api_url=http://127.0.0.1:{proxy}",
        "--Spawner.args=--allow-root",  # tests often run in a container
        "--Spawner.args=--LabApp.expose_app_in_browser=True",
    ]
    log = folder / "hub.log"
    with log.open("wb") as output:
        environment = os.environ | {"CLASS_PASSWORD": PASSWORD} | variables
        hub = subprocess.Popen(
            [jupyterhub, "-f", CONFIG, *options], cwd=folder, env=environment, stdout=output, stderr=output
        )
    try:
        wait_until(lambda: hub.poll() is not None or "JupyterHub is now running" in log.read_text())
        assert hub.poll() is None, log.read_text()
        yield f"http://127.0.0.1:{public}", hub.pid
    finally:
        started = family(hub.pid) if hub.poll() is None else []
        hub.terminate()
        with suppress(subprocess.TimeoutExpired):
            hub.wait(120)
        for process in started:
            with suppress(psutil.NoSuchProcess):
                process.kill()


class Learner:
    """Does through the Hub's public address what a browser would."""

    def __init__(self, url, name, stack):
        self.name = name
        self.web = stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=PATIENCE))

    def xsrf(self):
        return self.web.cookies.get("_xsrf", path="/hub/")

    def log_in(self, password):
        self.web.get("/hub/login")
        form = {"username": self.name, "password": password, "_xsrf": self.xsrf()}
        return self.web.post("/hub/login", data=form).status_code

    def open_lesson(self, notebook):
        assert self.log_in(PASSWORD) == 302
        self.web.get("/hub/spawn", follow_redirects=True)
        me = f"/hub/api/users/{self.name}"
        token = self.web.post(f"{me}/tokens", params={"_xsrf": self.xsrf()}).raise_for_status().json()["token"]
        key = {"Authorization": f"token {token}"}
        wait_until(lambda: not self.web.get(me, headers=key).json()["pending"])
        assert self.lands_on() == LESSONS[0].name

        api = f"/user/{self.name}/api"
        cells = self.web.get(f"{api}/contents/{notebook}", headers=key).raise_for_status().json()["content"]["cells"]
        self.sources = [cell["source"] for cell in cells if cell["cell_type"] == "code"]
        session = {"path": notebook, "name": notebook, "type": "notebook", "kernel": {"name": "python3"}}
        kernel = self.web.post(f"{api}/sessions", headers=key, json=session).raise_for_status().json()["kernel"]["id"]
        self.kernel, self.key = kernel, key

    def lands_on(self):
        landing = self.web.get("/hub/", follow_redirects=True).raise_for_status()
        return landing.url.path.removeprefix(f"/user/{self.name}/lab/tree/")

    def connect(self, path):
        address = str(self.web.base_url.copy_with(scheme="ws", path=f"/user/{self.name}/{path}"))
        return closing(websocket.create_connection(address, PATIENCE, header=self.key, http_no_proxy=["127.0.0.1"]))

    def answer(self, exercise, answer):
        """Run the cells above an exercise, then this answer, and return the verdict."""
        above = takewhile(lambda source: f'check("{exercise}"' not in source, self.sources)
        return shown(self.run(*above, answer)[-1], {})["text/plain"]

    def type_in_terminal(self, line):
        """What the terminal shows by the time that the command has ended."""
        name = self.web.post(f"/user/{self.name}/api/terminals", headers=self.key).raise_for_status().json()["name"]
        with self.connect(f"terminals/websocket/{name}") as terminal:
            terminal.send(json.dumps(["stdin", f"{line}; exit\r"]))
            messages = takewhile(lambda message: message[0] != "disconnect", map(json.loads, terminal))
            return "".join(text for kind, text in messages if kind == "stdout")

    def run(self, *sources):
        """Each cell's outputs."""
        with self.connect(f"api/kernels/{self.kernel}/channels") as channel:
            return [list(execute(channel, source)) for source in sources]


def execute(channel, source):
    request = Session().msg("execute_request", {"code": source, "silent": False}) | {"channel": "shell"}
    channel.send(json.dumps(request, default=str))
    while True:
        message = json.loads(channel.recv())
        if message["parent_header"].get("msg_id") != request["msg_id"]:
            continue
        if message["content"].get("execution_state") == "idle":
            return
        if message["msg_type"] in ("stream", "execute_result", "display_data", "error"):
            yield nbformat.v4.output_from_msg(message)


def shown(outputs, patterns):
    """A cell's outputs, by stream or media type, with what truly varies masked."""
    found = {}
    for output in outputs:
        assert output.output_type != "error", "\n".join(output.traceback)
        for kind, text in (output.get("data") or {output.name: output.text}).items():
            found[kind] = found.get(kind, "") + text
    for pattern, replacement in patterns.items():
        found = {kind: re.sub(pattern, replacement, text) for kind, text in found.items()}
    return found


def report_memory(hub, places):
    labs = [family(at["lab"]) for at in places]
    parts = {
        "a learner": labs,
        "their JupyterLab": [lab[:1] for lab in labs],
        "their kernel": [[psutil.Process(at["kernel"])] for at in places],
        "one service": [[psutil.Process(at["service"])] for at in places],
        "the Hub and its proxy": [set(family(hub)).difference(*labs)],
    }
    for measure in ("pss", "rss") if psutil.LINUX else ("rss",):
        for part, groups in parts.items():
            size = mean(sum(getattr(process.memory_full_info(), measure) for process in group) for group in groups)
            print(f"{measure} of {part}: {size / 1e6:.0f} MB")


def test_ten_learners_take_the_booking_lesson_at_once(program, tmp_path):
    program("configurable-http-proxy")
    booking, folder = lesson("13"), tmp_path.resolve()
    (folder / "learners.txt").write_text("\n".join(NAMES))
    work = folder / "homes" / NAMES[0] / "my-lessons" / LESSONS[0].name
    work.parent.mkdir(parents=True)
    work.write_text("yesterday's work")

    with running_hub(program("jupyterhub"), folder) as (url, hub), ExitStack() as stack:
        for name, password in [(NAMES[0], ""), (NAMES[0], "not the password"), ("stranger", PASSWORD)]:
            assert Learner(url, name, stack).log_in(password) == 403
        learners = [Learner(url, name, stack) for name in NAMES]

        def everyone(action):
            with ThreadPoolExecutor(len(learners)) as pool:
                return list(pool.map(action, learners))

        everyone(lambda learner: learner.open_lesson(booking.name))
        runs = everyone(lambda learner: learner.run(*learner.sources))
        expected = [shown(cell.outputs, masks(booking)) for cell in code_cells(booking)]
        for cells in runs:
            assert [shown(outputs, masks(booking)) for outputs in cells] == expected

        places = everyone(lambda learner: json.loads(shown(learner.run(WHEREABOUTS)[0], {})["stdout"]))
        homes = [folder / "homes" / name for name in NAMES]
        assert [(at["home"], at["folder"]) for at in places] == [(str(h), str(h / "my-lessons")) for h in homes]
        assert len({at["data"] for at in places}) == len(NAMES)
        sockets = [found for process in family(hub) for found in process.net_connections()]
        listening = [found.laddr for found in sockets if found.status == psutil.CONN_LISTEN]
        assert {address.ip for address in listening} == {"127.0.0.1"}
        ports = {port for at in places for port in at["ports"]}
        assert len(ports) == 3 * len(NAMES) and ports <= {address.port for address in listening}
        report_memory(hub, places)
    assert work.read_text() == "yesterday's work"


def test_three_learners_do_different_exercises_and_the_teacher_sees_which(program, tmp_path):
    program("configurable-http-proxy")
    (tmp_path / "learners.txt").write_text("ada\ngrace\nlinus")
    work = [
        ("ada", "00.1", find("00.1").solution, "Correct."),
        ("grace", "03.1", find("03.1").solution, "Correct."),
        ("linus", "00.1", find("00.1").solution.replace('"Roma"', '"Milano"'), "Not yet:"),
    ]
    with running_hub(program("jupyterhub"), tmp_path, WIRELAB_MODEL="the-teachers") as (url, _), ExitStack() as stack:
        for name, exercise, answer, verdict in work:
            learner = Learner(url, name, stack)
            learner.open_lesson(lesson(exercise[:2]).name)
            loaded = "print('wirelab.course.kernel' in get_ipython().extension_manager.loaded)"
            assert shown(learner.run(loaded)[0], {}) == {"stdout": "True\n"}
            assert learner.answer(exercise, answer).startswith(verdict)
            assert learner.lands_on() == lesson(exercise[:2]).name
        seen = learner.type_in_terminal("pwd; printenv WIRELAB_MODEL; wirelab progress")
        assert "homes/linus/my-lessons\r\nthe-teachers\r\n" in seen and "? 00.1" in seen
        settings = learner.web.get(
            "/user/linus/lab/api/settings/@jupyterlab/notebook-extension:tracker", headers=learner.key
        )
        assert settings.json()["schema"]["properties"]["kernelShutdown"]["default"] is True
        assert "Mermaid" in learner.web.get("/user/linus/custom/custom.css").text

    sheet = csv.DictReader(
        run("wirelab", "progress", "homes", "--csv", cwd=tmp_path, encoding="utf-8-sig").stdout.splitlines()
    )
    touched = {
        row.pop("learner"): {n: state for n, state in row.items() if state != "untouched"} for row in list(sheet)
    }
    assert touched == {"ada": {"00.1": "done"}, "grace": {"03.1": "done"}, "linus": {"00.1": "tried"}}
    assert run("wirelab", "progress", "homes", cwd=tmp_path).stdout.split()[-4:] == ["00.1", "1", "1", "linus"]


def test_behind_the_hub_a_click_in_an_app_reaches_the_server_and_a_nosy_app_gets_nothing(program, tmp_path):
    program("configurable-http-proxy")
    (tmp_path / "learners.txt").write_text("ada")
    with running_hub(program("jupyterhub"), tmp_path) as (url, hub), browser_page(program("chromium")) as page:
        page.goto(url)
        page.get_by_label("Username").fill("ada")
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        page.wait_for_selector(".jp-Notebook .jp-Cell")
        lab = Lab(page, url, hub)
        lab.wait_until_idle()
        lab.open(lesson("24"))
        lab.run_all()
        choose_a_seat(lab, "2F")
        assert "_xsrf" in page.evaluate("document.cookie")
        assert nosy_outcomes(lab.output("page=nosy")) == ["refused"] * 4


@pytest.mark.parametrize(
    ("roster", "password", "says"),
    [("ada", "", "CLASS_PASSWORD"), ("", PASSWORD, "learners.txt")],
    ids=["password", "learners"],
)
def test_the_hub_does_not_start_without(program, tmp_path, roster, password, says):
    (tmp_path / "learners.txt").write_text(roster)
    command = [program("jupyterhub"), "-f", CONFIG, "--show-config"]
    environment = os.environ | {"CLASS_PASSWORD": password}
    ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=PATIENCE)
    assert ended.returncode != 0 and says in ended.stderr
