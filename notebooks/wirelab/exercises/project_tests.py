"""The learner's own tests, run on their server and on copies of it with a bug planted in each."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from wirelab.course.verdicts import NotAttempted, NotYet
from wirelab.processes.scratch import new_folder
from wirelab.project import STARTER
from wirelab.wire.quoting import brief

SECONDS = 90
BUGS = {
    "order": "lists the dearest train first",
    "missing": "leaves out the last train",
    "silent": "answers an unknown city with an empty list",
}


def bugs_missed(project: Path) -> list[str]:
    """What the tests fail to notice. They must first pass on the server as it is, and reach its `cerca_treni`."""
    starter = (STARTER / "tests.py.in").read_bytes().split()
    if all(file.read_bytes().split() == starter for file in project.glob("test*.py")):
        raise NotAttempted
    (sound, *spoiled, sound_again), output = _pytest(project, "", *BUGS, "")
    if not _passed(sound):
        summary = re.search(r"(?m)^(FAILED|ERROR) .*", output)
        error = None if summary and summary[1] == "FAILED" else re.search(r"(?m)^E +(.*(?:Error|Exception).*)", output)
        said = error[1] if error else summary[0] if summary else output.strip()[-300:]
        raise NotYet(f"your tests must first pass on your own server. pytest says `{brief(said, 300)}`.")
    if not (sound / ".reached").exists():
        count = re.findall(r"(?m)^(\d+ \w+.*) in \d", output)
        raise NotYet(
            f"pytest says `{''.join(count[:1])}`, but no test that it ran reached `cerca_treni` through a client, "
            'which is where the bugs are planted. Use `call("cerca_treni", ...)`, in functions named `test_...`.'
        )
    if not _passed(sound_again):
        # Something outlived a run, such as a table in DuckDB's default connection, so those failures prove nothing.
        spoiled = [copy for bug in BUGS for copy in _pytest(project, bug)[0]]
    return [words for words, copy in zip(BUGS.values(), spoiled, strict=True) if _passed(copy)]


def _passed(copy: Path) -> bool:
    return (copy / ".passed").exists()


def _copy_with(project: Path, bug: str) -> Path:
    """A copy of the project whose server has this bug. A call of its `cerca_treni` creates the file .reached."""
    copy = new_folder("trials")
    shutil.copytree(project, copy, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "__pycache__", "*venv*"))
    witness, server = copy / ".reached", copy / "trains.py"
    plant = f"from wirelab.exercises.faults import plant\nplant({bug!r}, {str(witness)!a})\n"
    server.write_text(f"{plant}exec({server.read_bytes()!r})", encoding="ascii")
    return copy


def _pytest(project: Path, *bugs: str) -> tuple[list[Path], str]:
    """Run the tests in a copy with each of these bugs, in one process. Returns the copies, and what pytest said."""
    copies, log = [_copy_with(project, bug) for bug in bugs], new_folder("logs") / "pytest.log"
    command = [sys.executable, "-P", "-u", "-X", "utf8", "-m", "wirelab.exercises.pytest_runs", *map(str, copies)]
    env = os.environ | {"COLUMNS": "200"}  # pytest cuts its summary to fit
    try:
        with log.open("wb") as file:
            subprocess.run(command, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file, timeout=SECONDS)
    except subprocess.TimeoutExpired as error:
        if not _passed(copies[0]):
            where = f"a copy of your server that {BUGS[bugs[0]]}" if bugs[0] else "your own server"
            raise NotYet(f"your tests were still running after {SECONDS} seconds, on {where}.") from error
    return copies, log.read_text(encoding="utf-8", errors="replace")
