"""The lessons, in order, as syllabus.toml lists them."""

import json
import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside an installed package, or beside it in a checkout.
ORIGINALS = _PACKAGE / "_lessons" if (_PACKAGE / "_lessons").is_dir() else _PACKAGE.parent


class Lesson(NamedTuple):
    file: str
    title: str
    part: str
    outcome: str
    minutes: int

    @property
    def number(self) -> str:
        return self.file[:2]

    @property
    def original(self) -> Path:
        return ORIGINALS / self.file

    def notebook(self) -> dict[str, Any]:
        return dict(json.loads(self.original.read_bytes()))

    def exercises(self) -> list[str]:
        """The numbers that its cells check."""
        code = "\n".join("".join(cell["source"]) for cell in self.notebook()["cells"] if cell["cell_type"] == "code")
        return list(dict.fromkeys(re.findall(rf'\bcheck\(\s*"({self.number}\.\d+)"', code)))


@cache
def _listing() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def syllabus() -> tuple[Lesson, ...]:
    return tuple(Lesson(**entry) for entry in _listing()["lesson"])


def short_paths() -> dict[str, list[Lesson]]:
    """A goal, and the few lessons that reach it."""
    by_number = {lesson.number: lesson for lesson in syllabus()}
    return {goal: [by_number[number] for number in numbers] for goal, numbers in _listing()["paths"].items()}


def lessons() -> list[Path]:
    """The original notebooks."""
    return [lesson.original for lesson in syllabus() if lesson.original.is_file()]
