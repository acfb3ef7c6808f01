"""The course without its checkout: installed from a wheel, and from a git URL."""

import shutil
import subprocess
import sys

import pytest

from tests.course import FIRST_RELEASE, LESSONS, ROOT
from tests.test_lessons import copy_of_checkout, nbval

pytestmark = pytest.mark.outside


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def a_wheel(checkout, program):
    run(program("uv"), "build", checkout)  # by way of the source archive
    return next(checkout.glob("dist/*.whl"))


def a_git_url(checkout, program):
    git = [program("git"), "-C", checkout, "-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    for command in (["init"], ["add", "."], ["commit", "-m", "The course"]):
        run(*git, *command)
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize(
    ("source", "python", "lessons"),
    [(a_wheel, "python3.14", LESSONS), (a_git_url, sys.executable, LESSONS[-2:])],
    ids=["a wheel, on Python 3.14", "a git URL"],
)
def test_the_course_opens_and_the_lessons_and_tools_run(tmp_path, monkeypatch, program, source, python, lessons):
    pytest.importorskip("playwright")
    from tests.lab import open_lab

    checkout, scripts = copy_of_checkout(tmp_path / "checkout"), tmp_path / "env" / "bin"
    run(program("uv"), "venv", "--python", program(python), scripts.parent)
    install = [program("uv"), "pip", "install", "--compile-bytecode", "--python", scripts / "python"]
    run(*install, source(checkout, program))
    for folder in ("notebooks", "servers", "data"):
        shutil.rmtree(checkout / folder)
    monkeypatch.chdir(tmp_path)

    with open_lab(tmp_path, program("chromium"), python=scripts / "python") as lab:
        lab.open(LESSONS[-1])
        lab.run_all()
        code = [cell for cell in lab.cells() if cell["cell_type"] == "code" and cell["source"]]
        assert code[-1]["execution_count"] == len(code)
        assert not [output for cell in code for output in cell["outputs"] if output["output_type"] == "error"]
    assert sorted(path.name for path in (tmp_path / "lessons").glob("*.ipynb")) == [path.name for path in LESSONS]

    wirelab, serve = scripts / "wirelab", [scripts / "travel-mcp", "serve", "flights", "--stdio", "--data-dir", "data"]
    run(wirelab, "doctor")
    assert "cerca_voli" in run(wirelab, "doctor", "--", wirelab, "tap", "heard.jsonl", "--", *serve)
    timeline = subprocess.run([wirelab, "read", "heard.jsonl"], capture_output=True, text=True)
    assert "tools/list" in timeline.stdout

    # A learner's copies have no outputs to compare, so take the package's own.
    run(*install, "nbval", "pytest-xdist")
    shutil.copytree(next(scripts.parent.rglob("_lessons")), checkout / "installed")
    result = nbval(checkout, *(f"installed/{path.name}" for path in lessons), python=scripts / "python")
    assert result.returncode == 0, result.stdout[-8000:]


def test_installing_from_git_again_upgrades_the_first_release(tmp_path, program):
    """pip keeps what is installed if the version is the same, whatever the commit."""
    run(sys.executable, "-m", "venv", env := tmp_path / "env")
    run(program("git"), "archive", "--output", first := tmp_path / "first.tar", FIRST_RELEASE, cwd=ROOT)
    latest = a_git_url(copy_of_checkout(tmp_path / "checkout"), program)
    for source, lessons in (first, 18), (latest, len(LESSONS)):
        run(env / "bin" / "pip", "install", "--no-deps", source)
        assert len(list(env.glob("lib/*/site-packages/wirelab/_lessons/*.ipynb"))) == lessons
