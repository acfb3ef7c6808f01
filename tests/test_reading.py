"""The reading edition, built by its command and read in Chromium at a phone's width."""

import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import groupby
from urllib.parse import unquote, urldefrag

import nbformat
import pytest

from reading import mermaid
from tests.course import LESSONS, ROOT, exercises
from wirelab.course.checking import find
from wirelab.course.syllabus import syllabus

pytestmark = pytest.mark.outside

PHONE = 390
SURVEY = """async () => {
    const all = selector => [...document.querySelectorAll(selector)];
    all("details").forEach(drawer => drawer.open = true);
    return {
        links: all("a[href]").map(link => link.href),
        ids: all("[id]").map(element => element.id),
        pictures: all("article img").filter(picture => picture.naturalWidth).length,
        broken: all("img").filter(picture => !picture.naturalWidth).map(picture => picture.src.slice(0, 200)),
        diagrams: all("figure.diagram svg[id]").filter(svg => svg.checkVisibility() && svg.textContent).length,
        hints: all(".fold.hint > div").map(hint => hint.textContent.trim()),
        solutions: all(".fold.solution pre").map(solution => solution.textContent.trim()),
        width: document.documentElement.scrollWidth,
    };
}"""


def copy_of_checkout(folder):
    """With a page of docs that nothing lists, and whatever Mermaid has been fetched."""
    for name in ("docs", "notebooks", "reading", "servers"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("dist", "wirelab", "my-*"))
    for page in ROOT.glob("*.md"):
        shutil.copy(page, folder)
    (folder / "docs" / "new.md").write_text("# A new page\n", encoding="utf-8")
    return folder


def build(checkout):
    command = [sys.executable, "-m", "reading"]
    return subprocess.run(command, cwd=checkout, capture_output=True, encoding="utf-8")


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


class Reader:
    """Visits pages, and notes each fault. A request to another host is stopped before it is sent."""

    def __init__(self, page, folder, url):
        self.page, self.folder, self.url, self.faults = page, folder, url, []
        page.route(lambda address: not address.startswith(url), self.stop)
        page.on("response", lambda reply: reply.status < 400 or self.faults.append(f"missing file: {reply.url}"))
        page.on("pageerror", lambda error: self.faults.append(f"script failed: {error.message}"))

    def stop(self, route):
        self.faults.append(f"request outside the site: {route.request.url}")
        route.abort()

    def visit(self, name):
        self.page.goto(self.url + name)
        self.page.evaluate("typeof drawn === 'undefined' || drawn.catch(() => {})")
        return self.page.evaluate(SURVEY) | {"undrawn": self.page.locator("figure.diagram > pre").count()}

    def survey(self, names):
        """What each page holds, and what is wrong with them."""
        self.faults = []
        pages = {name: self.visit(name) for name in names}
        for name, page in pages.items():
            self.faults += [f"missing picture: {address}" for address in page["broken"]]
            self.faults += [f"missing diagram: {name}"] * page["undrawn"]
            self.faults += [f"wider than a phone: {name}"] * (page["width"] > PHONE)
            for link in {link for link in page["links"] if link.startswith(self.url.removesuffix("reading/dist/"))}:
                target, anchor = map(unquote, urldefrag(link.removeprefix(self.url)))
                if not (self.folder / target).is_file():
                    self.faults.append(f"dead link: {target}, in {name}")
                elif anchor and anchor not in pages[target]["ids"]:
                    self.faults.append(f"dead anchor: {target}#{anchor}, in {name}")
        return pages, self.faults


@pytest.fixture(scope="module")
def reader(tmp_path_factory, program):
    """The site is served from a sub-path."""
    playwright = pytest.importorskip("playwright.sync_api")
    pytest.importorskip("myst_nb")
    from tests.lab import CHROMIUM_FLAGS

    chromium, _ = program("chromium"), mermaid.ARCHIVE.exists() or program("npm")
    checkout = copy_of_checkout(tmp_path_factory.mktemp("checkout"))
    built = build(checkout)
    assert built.returncode == 0, built.stderr
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=checkout)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with playwright.sync_playwright() as driver:
            browser = driver.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
            page = browser.new_page(viewport={"width": PHONE, "height": 844})
            page.set_default_timeout(120_000)
            yield Reader(page, checkout / "reading" / "dist", f"http://127.0.0.1:{server.server_port}/reading/dist/")
        server.shutdown()


def test_every_page_is_whole(reader):
    pages, faults = reader.survey(path.relative_to(reader.folder).as_posix() for path in reader.folder.rglob("*.html"))
    assert faults == []
    assert {f"docs/{path.stem}.html" for path in (ROOT / "docs").glob("*.md")} < pages.keys()
    for path in LESSONS:
        page, cells = pages[f"notebooks/{path.stem}.html"], nbformat.read(path, 4).cells
        prose = "".join(cell.source for cell in cells if cell.cell_type == "markdown")
        plots = sum("image/png" in output.get("data", {}) for cell in cells for output in cell.get("outputs", []))
        assert page["diagrams"] == prose.count("```mermaid"), path.name
        assert page["pictures"] >= plots + prose.count("!["), path.name
        assert page["hints"] == [find(number).hint.replace("`", "") for number in exercises(path)]
        assert page["solutions"] == [find(number).solution for number in exercises(path)]


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ('<a href="gone.html">x</a>', "dead link"),
        ('<a href="/index.html">x</a>', "dead link"),
        ('<a href="#gone">x</a>', "dead anchor"),
        ('<img src="data:image/png;base64,AAAA">', "missing picture"),
        ('<figure class="diagram"><pre>flowchart ]</pre></figure>', "missing diagram"),
        ('<script src="gone.js"></script>', "missing file"),
        ('<script src="{other_host}_static/tables.js"></script>', "request outside the site"),
        ('<div style="width:400px">x</div>', "wider than a phone"),
    ],
)
def test_the_survey_finds(reader, damage, fault):
    damaged = reader.folder / "damaged.htm"
    scripts = '<script src="_static/mermaid/mermaid.tiny.js"></script><script src="_static/diagrams.js"></script>'
    body = damage.format(other_host=reader.url.replace("127.0.0.1", "localhost")) + scripts * ("figure" in damage)
    damaged.write_text(f'<!doctype html><link rel="icon" href="data:,">{body}', encoding="utf-8")
    _, faults = reader.survey([damaged.name])
    assert fault in {found.partition(":")[0] for found in faults}


def test_the_front_page_has_the_two_commands_and_leads_to_everything(reader):
    reader.page.goto(reader.url)
    commands = reader.page.locator("article pre").all_inner_texts()[:2]
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [command.strip() for command in commands] == [rest.split("\n")[0] for rest in readme.split("```sh\n")[1:3]]
    expected = []
    for part, lessons in groupby(syllabus(), lambda lesson: lesson.part):
        expected += [part, *(f"{lesson.number} · {lesson.title}" for lesson in lessons)]
    navigation = reader.page.locator(".sidebar-tree :is(.caption-text, a)").all_text_contents()
    assert navigation[: len(expected) + 1] == [*expected, "Docs"] and "A new page" in navigation


def test_a_reader_finds_a_lesson_and_opens_a_drawer_and_a_hint(reader):
    page = reader.page
    page.goto(reader.url)
    page.locator(".nav-overlay-icon").click()
    page.get_by_placeholder("Search").fill("Mcp-Session-Id")
    page.keyboard.press("Enter")
    page.get_by_text("Search finished").wait_for()
    assert "01 · The data layer" not in page.locator("#search-results").inner_text()
    page.locator("#search-results").get_by_role("link", name="03 · Open a session").first.click()
    page.wait_for_url("**/03_*")
    for title, inside in [("curl for bash", "curl -i"), ("Hint for 03.1", "json.loads"), ("Solution to 03.1", "def ")]:
        drawer = page.locator("details", has_text=title).first
        content = drawer.locator("> :not(summary)")
        assert not content.is_visible()
        drawer.locator("summary").click()
        assert content.is_visible() and inside in content.inner_text()


def test_a_warning_fails_the_build_and_leaves_the_last_site(reader, tmp_path):
    shutil.copytree(reader.folder.parent, tmp_path / "reading")
    (tmp_path / "README.md").write_text("# Title\n\nSee [this](gone.md).\n\nThe end.\n", encoding="utf-8")
    failed = build(tmp_path)
    assert failed.returncode == 1 and "gone.md" in failed.stderr
    assert (tmp_path / "reading" / "dist" / "docs" / "new.html").exists()


def test_mermaid_that_is_missing_or_altered_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(mermaid, "ARCHIVE", tmp_path / "mermaid.tgz")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match="no npm to fetch it"):
        mermaid.unpack(tmp_path / "site")
    mermaid.ARCHIVE.write_bytes(b"something else")
    with pytest.raises(SystemExit, match="does not have the checksum"):
        mermaid.unpack(tmp_path / "site")
    assert not (tmp_path / "site").exists()
