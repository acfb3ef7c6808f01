"""Apps in real JupyterLab. With WIRELAB_PICTURES=1, this also stores lesson 24's screenshot and the README's."""

import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files

import nbformat
import pytest

from tests import app_server
from tests.apps import SEAT_MAP, SERVERS_RECORD, choose_a_seat, inside, nosy_outcomes, pictures, store
from tests.course import lesson
from tests.lab import open_lab
from tests.waiting import wait_until
from wirelab.course.checking import find

pytestmark = pytest.mark.outside
NOSY = (files("wirelab.props.seats") / "nosy.html").read_text(encoding="utf-8")
# Every other way out that we know of. Each asks for a path of its own, and the last takes the frame away.
RESTLESS = """<img src="ADDRESS/img"><script async src="ADDRESS/script"></script><iframe src="ADDRESS/frame"></iframe>
<link rel="stylesheet" href="ADDRESS/style"><video src="ADDRESS/media"></video><object data="ADDRESS/object"></object>
<form action="ADDRESS/form" target="sink"></form><iframe name="sink"></iframe>
<iframe srcdoc="<img src='ADDRESS/nested'>"></iframe>
<button onclick="location = 'ADDRESS/leave'">Leave</button>
<script>
  const call = {jsonrpc: "2.0", id: 1, method: "tools/call", params: {name: "show"}};
  for (const attempt of [
    () => navigator.sendBeacon("ADDRESS/beacon"),
    () => new WebSocket("ADDRESS/socket".replace("http", "ws")),
    () => document.forms[0].submit(),
    () => open("ADDRESS/window"),
    () => top.location = "ADDRESS/top",
    () => parent.document.write("<img src='ADDRESS/proxy'>"),
    () => top.postMessage({...call, method: "past/the/proxy"}, "*"),
    () => parent.postMessage({method: "ui/notifications/sandbox-resource-ready", params: {html: "", policy: ""}}, "*"),
    () => parent.postMessage({...call, method: "the/end"}, "*"),
  ]) try { attempt() } catch {}
</script>"""
IMPORT = "from wirelab.apps import Host"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("apps")


@pytest.fixture(scope="module")
def lab(folder, program):
    with open_lab(folder, program("chromium"), width=1340, height=1040) as opened:
        yield opened


@pytest.fixture(scope="module")
def run(lab, folder):
    """run(source) runs a cell in a notebook that has imported `Host`, and returns its output area."""
    path = folder / "lessons" / "mine.ipynb"
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(IMPORT)], metadata=kernel), path)

    def run(source):
        if lab.page.evaluate("jupyterapp.shell.currentWidget.context.path") != path.name:
            lab.command("docmanager:open", path=path.name)  # `open` would wait for the lesson to be saved
            lab.wait_until_idle()
        return lab.rerun(IMPORT, f"{IMPORT}\n{source}")

    return run


@pytest.fixture
def listener():
    """A loopback address, and the `paths` that it has been asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.add(self.path)
            self.send_response(200)
            self.end_headers()

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.address = set(), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def opening(page, listener, csp=None, options=""):
    command = app_server.command(text=page.replace("ADDRESS", listener.address), _meta={"ui": {"csp": csp}})
    return f"host = Host({command!r}{options})\napp = host.open('show')\napp"


def rows(output):
    return [
        " ".join(text.split()) for text in output.locator(".wirelab-app > div > details > summary").all_inner_texts()
    ]


def test_in_a_learners_copy_of_the_lesson_clicks_reach_the_server(lab, folder):
    lab.open(lesson("24"))
    lab.run_all()
    choose_a_seat(lab, "2F")
    opened, labelled = pictures(lab)
    assert len(opened) < 200_000 and len(labelled) < 80_000
    if os.environ.get("WIRELAB_PICTURES"):
        store(opened, labelled)
    lab.output(SERVERS_RECORD)  # the screenshot is under it
    assert lab.page.get_by_alt_text("A screenshot of the app").evaluate("img => img.naturalWidth") > 600

    output = lab.output(SEAT_MAP)
    output.get_by_text("Mcp-Name: scegli_posto", exact=True).wait_for()
    frame, page = (part.bounding_box()["height"] for part in (output.locator("iframe"), inside(output).locator("body")))
    assert frame == pytest.approx(page, abs=1)
    for theme, ink in (("Dark", "255, 255, 255"), ("Light", "0, 0, 0")):
        lab.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        inside(output).locator(f'html[style*="color-scheme: {theme.lower()}"]').wait_for()
        assert ink in inside(output).locator("h1").evaluate("heading => getComputedStyle(heading).color")

    lab.rerun('%%writefile "{folder}/bags.py"', find("24.2").solution)
    lab.rerun('check("24.2"').get_by_text("Correct.").wait_for()
    bags = inside(lab.rerun("verdict.outcome"))
    bags.get_by_text("20 kg: 36 euros").wait_for()
    bags.get_by_label("Kilos").focus()
    for _ in range(10):  # faster than the replies come
        lab.page.keyboard.press("ArrowLeft", delay=10)
    bags.get_by_text("10 kg: 6 euros").wait_for()
    bags.get_by_role("button").click()
    bags.get_by_text("Added a bag of 10 kg.").wait_for()
    for theme in ("Dark", "Light"):
        lab.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        bags.locator(f'html[style*="color-scheme: {theme.lower()}"]').wait_for()

    lab.command("docmanager:save")
    saved = (folder / "lessons" / lesson("24").name).read_text(encoding="utf-8")
    assert "the app of cerca_posti appears here" in saved and "widget-view" not in saved


def test_an_official_example_runs_unchanged_over_stdio(run, program):
    command = [program("mcp-budget-allocator-server"), "--stdio"]
    output = run(f"host = Host({command!r})\nhost.open('get-budget-data')")
    sliders = inside(output).locator("input[type=range]")
    sliders.nth(4).wait_for()  # one for each category in the tool's result
    assert "Marketing" in inside(output).locator("body").inner_text()
    sliders.first.fill("60")
    inside(output).get_by_text("60.0%").wait_for()
    assert not [row for row in rows(output) if "app → host" in row and "error" in row]
    run("host.close()")


def test_a_nosy_app_gets_nothing(lab, run, listener):
    output = run(opening(NOSY, listener))
    assert nosy_outcomes(output) == ["refused"] * 4
    assert "_xsrf" in lab.page.evaluate("document.cookie")
    assert listener.paths == set()
    assert [row for row in rows(output) if "paga_posto" in row and "server" in row] == []


def test_with_the_walls_taken_down_the_same_app_gets_everything(lab, run, listener):
    proxy = (files("wirelab.apps") / "sandbox.html").read_text(encoding="utf-8")
    script = "html => URL.createObjectURL(new Blob([html], {type: 'text/html'}))"
    same_origin = lab.page.evaluate(script, proxy.replace("allow-forms", "allow-same-origin"))
    careless = opening(NOSY, listener, {"connectDomains": [listener.address]}, ", rule=lambda *anything: True")
    patch = f"from unittest.mock import patch\nwith patch('wirelab.apps.frame.SANDBOX', {same_origin!r}):"
    output = run(f"{careless}\n{patch}\n    display(app)")
    assert nosy_outcomes(output) == ["GOT IT"] * 4
    assert listener.paths == {"/"}
    assert [row for row in rows(output) if "paga_posto" in row and "server" in row]


@pytest.mark.parametrize("declares", [False, True], ids=["smuggled", "declared"])
def test_only_a_declared_origin_is_reached_in_any_other_way(lab, run, listener, declares):
    address = listener.address
    origins = [address, address.replace("http", "ws")]
    tricks = ["*", "http:", f"https://a.example {address}", f"https://a.example; img-src {address}", "'self'"]
    tricks += [f'"><img src="{address}/markup">']
    csp = dict.fromkeys(["connectDomains", "resourceDomains", "frameDomains"], origins if declares else tricks)
    output = run(opening(RESTLESS, listener, csp))
    output.locator("summary", has_text="the/end").wait_for()
    loads = {"/img", "/script", "/frame", "/style", "/media", "/nested", "/beacon", "/socket"} if declares else set()
    wait_until(lambda: listener.paths >= loads)
    inside(output).get_by_text("Leave").click()
    inside(output).get_by_text("Leave").wait_for(state="detached")
    assert listener.paths == (loads | {"/leave"} if declares else set())
    assert not [row for row in rows(output) if "proxy" in row or "sandbox" in row]
    assert (address if declares else "no address. Ignored") in output.locator(".wirelab-app > div").first.inner_text()


def test_a_flood_is_refused_and_the_app_is_heard_again_afterwards(run, listener):
    page = """<body><script>
      const ping = id => parent.postMessage({jsonrpc: "2.0", id, method: "ping"}, "*");
      let answered = 0, refused = 0;
      onmessage = ({data}) => {
        if (data.id === "after") return document.body.append(data.result && refused ? "Refused, then heard" : "No");
        refused += "error" in data;
        if (++answered === 2000) ping("after");
      };
      for (let id = 0; id < 2000; id++) ping(id);
    </script>"""
    assert inside(run(opening(page, listener))).get_by_text(re.compile("^(No|Refused)")).inner_text() != "No"


def test_names_stay_text_a_huge_message_is_refused_and_closing_says_goodbye(lab, run, listener):
    page = """<body><script>
      const send = message => parent.postMessage({jsonrpc: "2.0", ...message}, "*");
      onmessage = ({data}) => data.id === "big" && document.body.append(`big ${data.error.code}.`);
      const markup = "<img src=ADDRESS/markup>";
      send({method: "ui/notifications/initialized"});
      send({id: markup, method: markup, params: {name: markup}});
      send({id: "big", method: "ping", params: {text: "x".repeat(2e6)}});
    </script>"""
    uri = f"ui://<img src={listener.address}/uri>"
    listing = {"tools/list": {"tools": [{"name": "show", "_meta": {"ui": {"resourceUri": uri}}}]}}
    command = app_server.command(listing, text=page.replace("ADDRESS", listener.address))
    output = run(f"host = Host({command!r})\nhost.open('show')")
    inside(output).get_by_text("big -32000.").wait_for()
    output.locator("summary", has_text="/markup>").wait_for()
    assert uri in output.inner_text() and not output.locator("img").count() and listener.paths == set()

    lab.page.evaluate(
        "jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute({code: 'host.close()'}).done"
    )
    output.get_by_text("This app has been closed.").wait_for()
    assert "ui/resource-teardown" in rows(output)[-1] and not output.locator("iframe").count()
