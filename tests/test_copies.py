"""A learner's copies: `wirelab start`, upgrades, and `wirelab reset`."""

import os
import shutil
import subprocess

import nbformat
import pytest

from tests.course import FIRST_RELEASE, LESSONS, ROOT, kernel, lesson
from tests.test_commands import run
from wirelab.cli import copy_missing, lessons
from wirelab.course import syllabus
from wirelab.course.copies import left_off, update
from wirelab.course.progress import remember


@pytest.fixture
def folder(tmp_path):
    copy_missing(tmp_path / "my-lessons")
    return tmp_path / "my-lessons"


@pytest.fixture
def originals(tmp_path, monkeypatch):
    """Originals that a test may rewrite, as the next release would."""
    folder = tmp_path / "originals"
    folder.mkdir()
    for path in LESSONS:
        shutil.copy(path, folder)
    monkeypatch.setattr(syllabus, "ORIGINALS", folder)
    return folder


def texts(path):
    return [cell.source for cell in nbformat.read(path, 4).cells]


def add_cell(folder, number, source, **more):
    path = folder / lesson(number).name
    notebook = nbformat.read(path, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(source, **more))
    nbformat.write(notebook, path)
    return path


def test_a_copy_has_the_text_and_none_of_the_outputs(folder):
    assert lessons() == LESSONS
    for original in LESSONS:
        notebook = nbformat.read(folder / original.name, 4)
        nbformat.validate(notebook)
        assert texts(folder / original.name) == texts(original)
        assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_start_copies_what_is_missing_and_reset_keeps_the_old_copy(tmp_path):
    folder = tmp_path / "my-lessons"
    folder.mkdir()
    mine = folder / lesson("03").name
    mine.write_text("my work")
    assert run("wirelab", "--version", cwd=tmp_path).returncode == 0  # an option of JupyterLab's, which then exits
    assert sorted(path.name for path in folder.iterdir()) == [path.name for path in LESSONS]
    assert mine.read_text() == "my work"

    assert run("wirelab", "reset", "3", cwd=tmp_path).returncode == 0
    mine.write_text("more work")
    assert run("wirelab", "reset", "03", cwd=folder).returncode == 0
    mine.write_text("yet more")
    (folder / "project").mkdir()
    in_a_terminal = os.environ | {"JUPYTER_SERVER_ROOT": str(folder)}
    assert run("wirelab", "reset", "03", cwd=folder / "project", env=in_a_terminal).returncode == 0
    assert texts(mine) == texts(lesson("03"))
    assert [path.read_text() for path in sorted(folder.glob("*.old-*"))] == ["my work", "more work", "yet more"]


def test_start_knows_its_own_folder_from_one_with_a_stray_lesson(folder, tmp_path):
    assert f"are in {folder.resolve()}\n" in run("wirelab", "--version", cwd=folder).stdout
    downloads = tmp_path / "downloads"
    downloads.mkdir()
    shutil.copy(lesson("03"), downloads)
    run("wirelab", "--version", cwd=downloads)
    assert sorted(path.name for path in downloads.iterdir()) == [lesson("03").name, "my-lessons"]


def test_an_upgrade_replaces_unedited_copies_and_names_the_others(folder, originals):
    edited = add_cell(folder, "03", "mine = 1")
    add_cell(folder, "04", "")  # as Shift+Enter in the last cell does
    add_cell(folder, "05", "mine = 1")
    work = edited.read_bytes()
    assert update(folder) == []
    for release in ("second", "third"):
        for number in ("02", "03", "04"):
            add_cell(originals, number, release)
        replaced, newer = update(folder)
        assert replaced.endswith(": 02, 04.") and "newer text of 03. " in newer
        assert [texts(folder / lesson(number).name)[-1] for number in ("02", "04")] == [release] * 2
        assert edited.read_bytes() == work


@pytest.mark.parametrize("content", ["", "[]", '{"cells": 3}', '{"cells": [], "metadata": {"wirelab": 1}}', "\udcff"])
def test_an_upgrade_leaves_a_damaged_copy_alone(folder, originals, content):
    damaged = folder / lesson("03").name
    damaged.write_bytes(os.fsencode(content))
    add_cell(originals, "03", "new")
    assert update(folder) == [] and left_off(folder).number == "00"
    assert damaged.read_bytes() == os.fsencode(content)


def test_a_folder_from_before_copies_were_stamped_keeps_its_answers(tmp_path, originals, program):
    folder = tmp_path / "released"
    folder.mkdir()
    for path in LESSONS[:18]:
        command = [program("git"), "show", f"{FIRST_RELEASE}:notebooks/{path.name}"]
        shown = subprocess.run(command, cwd=ROOT, capture_output=True)
        if shown.returncode:
            pytest.skip("needs the repository's history")
        (folder / path.name).write_bytes(shown.stdout)
        add_cell(originals, path.name[:2], "new")
    answered = add_cell(folder, "05", "answer = 42")
    work = answered.read_bytes()
    assert "newer text of 05. " in update(folder)[-1]
    assert answered.read_bytes() == work and left_off(folder).number == "05"
    assert [path.name for path in LESSONS if texts(folder / path.name) != texts(originals / path.name)] == [
        answered.name
    ]


def test_it_reopens_the_lesson_last_worked_in_or_checked(folder, monkeypatch):
    assert left_off(folder).number == "00"
    os.utime(add_cell(folder, "09", "mine = 1"), (1000, 1000))
    assert left_off(folder).number == "09"
    os.utime(add_cell(folder, "04", "", execution_count=1), (2000, 2000))
    assert left_off(folder).number == "04"
    monkeypatch.setenv("JPY_SESSION_NAME", str(folder / "scratch.ipynb"))
    remember("07.1", "wrong")
    assert left_off(folder).number == "07"


def test_neither_reset_nor_an_upgrade_touches_a_checkouts_originals(folder):
    checkout = folder.rename(folder.with_name("notebooks"))
    (checkout / "wirelab").mkdir()
    (checkout / "wirelab" / "cli.py").touch()
    (checkout / lesson("04").name).unlink()
    before = {path: path.stat().st_mtime_ns for path in checkout.iterdir()}
    elsewhere = os.environ | {"PYTHONSAFEPATH": "1"}  # or `-m` would find that empty package
    for arguments, cwd in [([], checkout), (["."], checkout), (["notebooks"], checkout.parent)]:
        result = run("wirelab", "reset", "03", *arguments, cwd=cwd, env=elsewhere)
        assert result.returncode == 1 and "originals" in result.stderr
    assert "originals" in update(checkout)[0]
    assert {path: path.stat().st_mtime_ns for path in checkout.iterdir()} == before


def test_reset_leaves_an_open_lesson_where_it_is(folder):
    mine = add_cell(folder, "03", "mine = 1")
    work = mine.read_bytes()
    with kernel(folder, env=os.environ | {"JPY_SESSION_NAME": str(mine)}):
        assert "is open in JupyterLab" in run("wirelab", "reset", "03", folder).stdout
        assert "Restored" in run("wirelab", "reset", "04", folder).stdout
    [fresh] = folder.glob("*.fresh-*")
    assert mine.read_bytes() == work and texts(fresh) == texts(lesson("03"))
