"""`wirelab start`"""

import os
import signal
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from wirelab.course import lab
from wirelab.course.copies import left_off, update
from wirelab.course.folders import DEFAULT_FOLDER, OURS, holds_originals, usual_folder


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "wirelab start [DIR] [JupyterLab options]"
    parser.add_argument("folder", metavar="DIR", nargs="?", type=Path, help="default: my-lessons")
    parser.set_defaults(command=[])


def _own_folder() -> Path:
    """One stray lesson, say among downloads, is no reason to fill a folder with the rest."""
    folder = usual_folder().resolve()
    return folder if folder.name == DEFAULT_FOLDER.name or (folder / OURS).is_dir() else DEFAULT_FOLDER


def run(options: Namespace) -> int:
    folder = (options.folder or _own_folder()).resolve()
    news = update(folder)
    print(f"Your lessons are in {folder}", *news, sep="\n", flush=True)
    command = [
        *(sys.executable, "-P", "-m", lab.__name__),
        f"--ServerApp.root_dir={folder}",
        f"--LabApp.default_url=/lab/tree/{left_off(folder).file}",
        *options.command,
    ]
    os.environ.update(lab.environment())
    if os.access(folder, os.W_OK) and not holds_originals(folder):
        # The course's open tabs must not take the place of those in the user's own JupyterLab.
        os.environ.setdefault("JUPYTERLAB_WORKSPACES_DIR", str(folder / OURS / "workspaces"))
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, lambda *_: None)  # JupyterLab hears Ctrl+C too, so let it end by itself
        return subprocess.call(command)
    else:
        os.execv(sys.executable, command)
