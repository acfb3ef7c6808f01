"""The learner's project, my-cars. Each lesson adds files of its own, and each exercise is one of those files."""

import ast
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from textwrap import dedent

import httpx

from wirelab.course.copies import copy_if_missing
from wirelab.course.evidence import last_exception
from wirelab.display.source import LANGUAGES, Listing
from wirelab.exercises.own_requests import own_client
from wirelab.processes.background import Server, StartError, launch_server, start_server
from wirelab.processes.scratch import new_folder, scratch_folder

# The files in these two end in .in, because they are the learner's code and no part of this package.
FINISHED, STARTERS = (Path(__file__).resolve().with_name(name) for name in ("finished", "starters"))
MODULES = {
    19: "__init__ server partner search photos",
    20: "protected tokens users booking hires linking",
    21: "cli web guard cors",
}
FILES = {lesson: [f"carhire/{name}.py" for name in names.split()] for lesson, names in MODULES.items()}
FILES[21] += ["pyproject.toml", "README.md", "server.json", "nginx.conf", "ci.sh"]
OURS = "Ours ({})"
ENTRIES = {19: "carhire.server:create_server", 20: "carhire.protected:create_server", 21: "carhire.web:create_app"}


def _files(lesson: int) -> Iterator[tuple[int, str]]:
    return ((added, name) for added, names in FILES.items() if added <= lesson for name in names)


def _starter(name: str) -> Path:
    """A file that is no exercise starts out finished."""
    return starter if (starter := STARTERS / f"{name}.in").exists() else FINISHED / f"{name}.in"


def finished_text(name: str) -> str:
    return (FINISHED / f"{name}.in").read_text(encoding="utf-8")


def untouched(project: Path, name: str) -> bool:
    """Whether this is an exercise's file, and its code is still the starter's."""
    with suppress(OSError, SyntaxError, ValueError):
        theirs, starter = (ast.dump(ast.parse(home.read_bytes())) for home in (project / name, STARTERS / f"{name}.in"))
        return theirs == starter
    return False


def open_project(lesson: int, folder: Path | str = "my-cars") -> Path:
    """Copy in what is missing: this lesson's starters, and earlier lessons' files finished. Nothing is written over."""
    folder = Path(folder).resolve()
    for added, name in _files(lesson):
        copy_if_missing(_starter(name) if added == lesson else FINISHED / f"{name}.in", folder / name)
    if undone := [name for _, name in _files(lesson - 1) if untouched(folder, name)]:
        print(f"Still as an earlier lesson handed them out: {', '.join(undone)}.")
        print("Finish them there, or rename them and run this cell again to be given ours.")
    exercises = [name for name in FILES.get(lesson, []) if _starter(name).is_relative_to(STARTERS)]
    if ours := [name for name in exercises if (folder / name).read_bytes() == (FINISHED / f"{name}.in").read_bytes()]:
        print(f"These hold our answers already: {', '.join(ours)}.")
        print("To write one yourself, rename it and run this cell again.")
    return folder


def show_starter(name: str, *parts: str) -> Listing:
    """A file as it is handed out, or only these functions of it."""
    text = _starter(name).read_text(encoding="utf-8")
    if parts:
        nodes = {getattr(node, "name", ""): node for node in ast.walk(ast.parse(text))}
        text = "\n\n\n".join(dedent(ast.get_source_segment(text, nodes[part], padded=True) or "") for part in parts)
    return Listing(text, (LANGUAGES | {".toml": "toml", ".sh": "sh"}).get(Path(name).suffix, ""))


def finished_project() -> Path:
    """A throwaway copy of the project, with every exercise done."""
    return open_project(max(FILES) + 1, new_folder("projects"))


def rehearsal(name: str, text: str) -> Path:
    """A throwaway project, finished but for this file."""
    folder = finished_project()
    (folder / name).write_text(text, encoding="utf-8")
    return folder


def filled_in(project: Path, lesson: int) -> Path:
    """A throwaway copy of the learner's package, with our answer to each exercise that they have not begun."""
    folder = new_folder("projects")
    shutil.copytree(project / "carhire", folder / "carhire", ignore=shutil.ignore_patterns(".*", "__pycache__"))
    for _, name in _files(lesson):
        if untouched(folder, name):
            (folder / name).unlink()
        copy_if_missing(FINISHED / f"{name}.in", folder / name)
    return folder


def _reloader(name: str) -> Path:
    copy = scratch_folder(name) / "reloader.py"
    copy_if_missing(Path(__file__).with_name(copy.name), copy)
    return copy


def start_reloader(name: str) -> Server:
    """A process that serves whichever project is loaded into it."""
    return start_server(_reloader(name), name=name, quiet=True)


def load(server: Server, project: Path, lesson: int, env: dict[str, str]) -> None:
    """Serve the project as this lesson leaves it. If neither its files nor `env` have changed, it runs on."""
    saved = hashlib.sha256(b"\0".join(file.read_bytes() for file in sorted(project.glob("carhire/**/*.py"))))
    order = {"folder": str(project), "entry": ENTRIES[lesson], "saved": saved.hexdigest()}
    settings = {"env": {"CARHIRE_URL": server.url} | env}
    (scratch_folder(server.name) / "order.json").write_text(json.dumps(order | settings), encoding="utf-8")
    logged = len(server.log_text())
    try:
        loaded = own_client().post(f"{server.origin}/_reload")
    except httpx.TransportError as error:
        server.stop()  # it may be stuck for good
        raise StartError(f"{server.name} did not start.\nIts code never finished loading.") from error
    if loaded.is_error:
        raise StartError(f"{server.name} did not start.\n{loaded.text or last_exception(server.log_text()[logged:])}")


def serve(project: Path | str, lesson: int, name: str = "Yours") -> Server:
    """Serve a project as it was last saved, with this kernel's CARHIRE_... environment variables."""
    server = start_reloader(name)
    env = {key: value for key, value in os.environ.items() if key.startswith("CARHIRE_")}
    load(server, Path(project).resolve(), lesson, env)
    print(server)
    return server


_ours = cache(finished_project)


def warm_up(*lessons: int) -> None:
    """Launch the processes that `serve_ours` will want for these lessons, without waiting for them."""
    for name in map(OURS.format, lessons):
        launch_server(_reloader(name), name=name)


def serve_ours(lesson: int) -> Server:
    """Serve the project as it is when this lesson's exercises are done."""
    return serve(_ours(), lesson, OURS.format(lesson))
