"""Rewrite the tables of lessons from the syllabus: python -m tests.tables"""

import re
from functools import partial
from itertools import groupby

import nbformat

from tests.course import ROOT
from wirelab.course.syllabus import short_paths, syllabus

PATHS = "| Short path | Lessons | Minutes |"


def lesson_rows():
    for lesson in syllabus():
        yield lesson.number, f"[{lesson.title}](notebooks/{lesson.file})", lesson.outcome, lesson.minutes


def part_rows():
    for part, group in groupby(syllabus(), lambda lesson: lesson.part):
        lessons = list(group)
        ends = dict.fromkeys([lessons[0].number, lessons[-1].number])
        yield part, " to ".join(ends), sum(lesson.minutes for lesson in lessons)


def path_rows(folder=""):
    for goal, lessons in short_paths().items():
        links = ", ".join(f"[{lesson.number}]({folder}{lesson.file})" for lesson in lessons)
        yield goal, links, sum(lesson.minutes for lesson in lessons)


TABLES = {
    "README.md": {"| | Lesson | You leave able to | Minutes |": lesson_rows, PATHS: partial(path_rows, "notebooks/")},
    "docs/teaching.md": {"| Part | Lessons | Minutes |": part_rows},
    "notebooks/00_start_here.ipynb": {PATHS: path_rows},
}


def with_rows(text, heading, rows):
    body = "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)
    text, found = re.subn(rf"({re.escape(heading)}\n.*\n)(\|.*\n)*", lambda match: match[1] + body, text)
    assert found == 1, f"There should be one table that is headed {heading}"
    return text


def rewritten(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    for heading, rows in TABLES[page].items():
        if page.endswith(".ipynb"):
            notebook = nbformat.reads(text, 4)
            [cell] = [cell for cell in notebook.cells if heading in cell.source]
            cell.source = with_rows(cell.source, heading, rows())
            text = nbformat.writes(notebook) + "\n"
        else:
            text = with_rows(text, heading, rows())
    return text


if __name__ == "__main__":
    for page in TABLES:
        (ROOT / page).write_text(rewritten(page), encoding="utf-8", newline="\n")
