"""Real JupyterLab in Chromium, opened by `wirelab start`."""

import os
import re
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


class Lab:
    def __init__(self, page, url, pid):
        self.page, self.url, self.pid = page, url, pid

    def command(self, name, **arguments):
        """With a time limit, since a command that opens a dialog waits for ever."""
        script = """async ([name, args]) => { await Promise.race([
            jupyterapp.commands.execute(name, args),
            new Promise((_, fail) => setTimeout(fail, 300_000, new Error(`${name} did not finish`))),
        ]) }"""
        self.page.evaluate(script, [name, arguments])

    def close_all(self):
        # Saving by hand while an autosave is on its way makes JupyterLab ask which to keep.
        self.page.wait_for_function("[...jupyterapp.shell.widgets('main')].every(tab => !tab.context?.model.dirty)")
        self.command("application:close-all")

    def open(self, lesson):
        self.close_all()
        self.command("docmanager:open", path=lesson.name)
        self.wait_until_idle()

    def wait_until_idle(self):
        self.page.wait_for_function(
            "jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )

    def run_all(self):
        self.command("notebook:run-all-cells")
        self.wait_until_idle()

    def cells(self):
        return self.page.evaluate("jupyterapp.shell.currentWidget.model.toJSON().cells")

    def select(self, index):
        self.page.evaluate("index => { jupyterapp.shell.currentWidget.content.activeCellIndex = index }", index)

    def type_and_run(self, index, source):
        """Replace a cell's text from the keyboard, run it, and return its output area."""
        cell = self.page.locator(".jp-Notebook:visible .jp-Cell").nth(index)
        cell.locator(".cm-content").first.click()
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(source)
        self.page.keyboard.press("Control+Enter")
        return cell.locator(".jp-OutputArea")

    def index_of(self, text):
        return next(n for n, cell in enumerate(self.cells()) if cell["cell_type"] == "code" and text in cell["source"])

    def output(self, text):
        """Scroll to the code cell that holds this text, and return its output area."""
        index = self.index_of(text)
        self.page.evaluate("index => jupyterapp.shell.currentWidget.content.scrollToItem(index)", index)
        cell = self.page.locator(f'.jp-Notebook:visible .jp-Cell[data-windowed-list-index="{index}"]')
        cell.evaluate("cell => cell.scrollIntoView()")
        return cell.locator(".jp-OutputArea")

    def rerun(self, text, source=None):
        """Run the code cell that holds this text, or a new source that holds it too."""
        index = self.index_of(text)
        if source:
            script = "([n, text]) => jupyterapp.shell.currentWidget.model.cells.get(n).sharedModel.setSource(text)"
            self.page.evaluate(script, [index, source])
        self.select(index)
        self.command("notebook:run-cell")
        return self.output(text)

    def type_in_terminal(self, line):
        self.command("launcher:create")
        self.page.locator(".jp-LauncherCard:visible", has_text="Terminal").click()
        self.page.locator(".jp-Terminal:visible .xterm-screen").click()
        self.page.keyboard.type(f"{line}\n")


@contextmanager
def browser_page(chromium, width=1280, height=900):
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(120_000)
        yield page


@contextmanager
def open_lab(folder, chromium, width=1280, height=900, python=sys.executable):
    """The course in `folder`/lessons, with settings of its own, so that every notebook opens untrusted."""
    tracker = folder / "settings" / "@jupyterlab" / "notebook-extension" / "tracker.jupyterlab-settings"
    tracker.parent.mkdir(parents=True, exist_ok=True)
    tracker.write_text('{"windowingMode": "none"}')
    token = secrets.token_hex(8)
    environment = os.environ | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(folder / "config"),
        "JUPYTER_DATA_DIR": str(folder / "jupyter"),
        "JUPYTERLAB_SETTINGS_DIR": str(folder / "settings"),
    }
    options = ["--no-browser", "--allow-root", "--port", "0", "--expose-app-in-browser"]
    log = folder / "lab.log"
    with log.open("wb") as output:
        command = [python, "-m", "wirelab", "start", folder / "lessons", *options]
        server = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 120
        while not (address := re.search(r"http://127\.0\.0\.1:[1-9]\d+", log.read_text())):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        with browser_page(chromium, width, height) as page:
            page.goto(f"{address[0]}/?token={token}")
            page.wait_for_selector(".jp-Notebook .jp-Cell")
            lab = Lab(page, address[0], server.pid)
            lab.wait_until_idle()
            yield lab
    finally:
        server.terminate()
        server.wait(60)
