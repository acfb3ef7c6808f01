"""Run lessons and store their outputs: python -m tests.refresh [NN ...]"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient

from tests.course import LESSONS, forget_model_settings
from wirelab.display.widgets import drop_views


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    with TemporaryDirectory() as folder:
        client = NotebookClient(notebook, record_timing=False, coalesce_streams=True, timeout=300)
        client.execute(cwd=folder)
    drop_views(notebook)
    notebook.metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"},
        "language_info": {"name": "python"},
    }
    nbformat.write(notebook, path)


if __name__ == "__main__":
    forget_model_settings()
    for lesson in LESSONS:
        if not sys.argv[1:] or lesson.name[:2] in sys.argv[1:]:
            started = time.perf_counter()
            refresh(lesson)
            print(f"{lesson.name:<36} {time.perf_counter() - started:5.1f} s")
