"""That `pytest --nbval` proves what it claims to, and that the lessons run in awkward places."""

import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import nbformat
import pytest

from tests.course import CHECK, LESSONS, ROOT, code_cells, lesson
from wirelab import solution

each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
WINDOW_COLUMNS = 97  # 1,280 pixels, with the file browser open
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def copy_of_checkout(folder):
    names = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    for name in names.splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    return folder


def nbval(checkout, *arguments, python=sys.executable, **variables):
    command = [python, "-m", "pytest", "-q", "--nbval", *arguments]
    return subprocess.run(command, cwd=checkout, env=os.environ | variables, capture_output=True, text=True)


def own_code(checkout):
    return os.pathsep.join(str(checkout / folder) for folder in ("notebooks", "servers"))


@each_lesson
def test_every_cell_was_run_in_order_and_none_is_exempt(path):
    cells = code_cells(path)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    for cell in cells:
        assert not re.search("nbval|raises", str(cell.metadata))
        assert not re.search("NBVAL_|PYTEST_VALIDATE", cell.source)
        assert not [output for output in cell.outputs if output.get("name") == "stderr" or "ename" in output]


@each_lesson
def test_no_output_names_the_machine_it_was_run_on(path):
    assert not re.findall(r"site-packages|\.venv/|/(?:home|Users|root|work)/", path.read_text(encoding="utf-8"))


@each_lesson
def test_cells_listings_and_solutions_fit_a_laptops_window(path):
    code = []
    for cell in code_cells(path):
        code += [cell.source, *(repr(solution(number)) for number in CHECK.findall(cell.source))]
        code += [output.data["text/plain"] for output in cell.outputs if "text/markdown" in output.get("data", {})]
    assert [line for line in "\n".join(code).splitlines() if len(line) > WINDOW_COLUMNS] == []


@pytest.mark.parametrize("path", [*LESSONS, *PAGES], ids=lambda path: path.name)
def test_links_within_the_project_lead_somewhere(path):
    text = path.read_text(encoding="utf-8")
    if path in LESSONS:
        text = "\n".join(cell.source for cell in nbformat.reads(text, 4).cells if cell.cell_type == "markdown")
    targets = {(path.parent / link).resolve() for link in re.findall(r"\]\((?!https?:|attachment:|#)([^)#]+)", text)}
    assert [target for target in targets if not target.exists()] == []
    if path in LESSONS:
        assert not re.findall(r"\[`[^`]*`\]\(", text)  # JupyterLab does not colour code as a link
        # A learner's copy has only the other lessons beside it.
        assert set(LESSONS[LESSONS.index(path) + 1 :][:1]) <= targets <= set(LESSONS)


@pytest.mark.slow
def test_changing_a_price_fails_lesson_05(tmp_path):
    checkout = copy_of_checkout(tmp_path)
    flights = checkout / "data" / "flights.csv"
    flights.write_bytes(flights.read_bytes().replace(b"Economy,12,120.00", b"Economy,12,121.00", 1))
    result = nbval(checkout, f"notebooks/{lesson('05').name}", PYTHONPATH=own_code(checkout))
    assert result.returncode == 1 and "Cell outputs differ" in result.stdout and "121.0" in result.stdout


@pytest.mark.slow
def test_two_at_a_time_with_8001_taken_a_dead_proxy_and_an_awkward_folder(tmp_path):
    checkout = copy_of_checkout(tmp_path / "le mie lezioni è già")
    with ExitStack() as stack:
        with suppress(OSError):  # taken already, which serves as well
            stack.enter_context(socket.create_server(("127.0.0.1", 8001)))
        dead = stack.enter_context(socket.socket())
        dead.bind(("127.0.0.1", 0))
        proxies = dict.fromkeys(["http_proxy", "HTTP_PROXY", "ALL_PROXY"], f"http://127.0.0.1:{dead.getsockname()[1]}")
        variables = proxies | {"no_proxy": "", "NO_PROXY": "", "PYTHONPATH": own_code(checkout)}
        result = nbval(checkout, "-n", "2", "notebooks", **variables)
    assert result.returncode == 0, result.stdout[-8000:]
