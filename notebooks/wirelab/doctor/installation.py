"""`wirelab doctor` with no server named: is the course properly installed?"""

import shutil
import site
import sys
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from pkgutil import iter_modules

from packaging.requirements import Requirement

from wirelab.course.folders import holds_originals, usual_folder
from wirelab.course.syllabus import lessons
from wirelab.doctor.report import Report, Wrong

REINSTALL = "Install the course again: `python -m pip install -r requirements.txt`."


def _packages() -> str:
    try:
        for needed in map(Requirement, metadata.requires("mcp-wire-lab") or []):
            if needed.marker is None or needed.marker.evaluate({"extra": ""}):
                found = metadata.version(needed.name)
                if not needed.specifier.contains(found, prereleases=True):
                    raise Wrong(f"{needed.name} is {found}, and the course needs {needed.specifier}. {REINSTALL}")
    except metadata.PackageNotFoundError as error:
        raise Wrong(f"{error.name} is not installed. {REINSTALL}") from error
    return ", ".join(f"{name} {metadata.version(name)}" for name in ("mcp", "httpx", "duckdb", "jupyterlab"))


def _kernel(report: Report) -> str:
    from jupyter_client.kernelspec import get_kernel_spec  # only once _packages has found Jupyter

    spec = get_kernel_spec("python3")
    python = Path(spec.argv[0])
    # Jupyter reads a bare "python" as its own. Folders are compared, since every venv links to one program.
    if python.is_absolute() and python.parent.resolve() != Path(sys.executable).parent.resolve():
        text = f"outside `wirelab start`, Jupyter's python3 kernel runs {python}, which is not the course's Python."
        report.add("warning", f"{text} To use the lessons elsewhere, move {spec.resource_dir} aside.", "")
        return "`wirelab start` runs this Python"
    return "python3 runs this Python"


def _hiding_files() -> None:
    """A notebook imports from its own folder before it looks among the installed packages."""
    home = Path(__file__).parents[2]
    installed = [*site.getsitepackages(), site.getusersitepackages(), str(home)]
    for folder in (Path.cwd(), usual_folder().resolve()):
        if not holds_originals(folder) and any(folder.glob("*.ipynb")):
            for _, name, is_package in iter_modules([str(folder)]):
                if name in sys.stdlib_module_names or PathFinder.find_spec(name, installed):
                    raise Wrong(
                        f"{folder / (name if is_package else f'{name}.py')} hides the real `{name}` from what runs "
                        "beside it. Rename it, and restart the kernel."
                    )


def _service(kind: str, report: Report) -> str:
    # Only once _packages has found all that these import.
    from wirelab.doctor.judgement import examine
    from wirelab.doctor.over_http import HttpLine, address
    from wirelab.processes import background

    try:
        server = background.start_service(kind, name=f"The doctor's {kind} service", quiet=True)
    except background.StartError as error:
        raise Wrong(str(error)) from error
    its_own = Report(remarks=report.remarks)
    try:
        offers = examine(HttpLine(address(server.url), {}, its_own))
    finally:
        server.stop()
    return f"{background.SERVICES[kind][0]} starts{' and answers' if offers else ''}"


def check_set_up(report: Report) -> None:
    rows = report.rows
    rows.append(("Python", f"{sys.version.split()[0]}, at {sys.executable}"))
    _hiding_files()
    rows.append(("Packages", _packages()))
    rows.append(("Kernel", _kernel(report)))
    if not lessons():
        raise Wrong(f"the lessons are missing. {REINSTALL}")
    rows.append(("Lessons", f"{len(lessons())} found"))
    for kind in ("flights", "hotels"):
        rows.append((kind.capitalize(), _service(kind, report)))
    if not (curl := shutil.which("curl")):
        raise Wrong("curl is not on the PATH, and some lessons run it. Install it, then open a new terminal.")
    rows.append(("curl", curl))
