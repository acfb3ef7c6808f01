"""Installing a project with no network."""

import os
import site
import sysconfig
import venv
from pathlib import Path

import installer
from hatchling.builders.wheel import WheelBuilder
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile
from installer.utils import get_launcher_kind

from wirelab.display.markup import PlainError
from wirelab.processes.scratch import new_folder


def build(project: Path) -> Path:
    """The project's wheel, in a scratch folder."""
    try:
        [wheel] = WheelBuilder(str(project)).build(directory=str(new_folder("wheels")))
    except (OSError, TypeError, ValueError) as error:
        raise PlainError(f"hatchling could not build {project}: {error}") from error
    return Path(wheel)


def install(wheel: Path) -> Path:
    """The carhire command, in a new environment that borrows this one's packages instead of downloading them."""
    home = new_folder("environments")
    venv.create(home, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": str(home), "platbase": str(home)})
    borrowed = "".join(f"import site; site.addsitedir({folder!a})\n" for folder in site.getsitepackages())
    Path(paths["purelib"], "borrowed.pth").write_text(borrowed, encoding="ascii")
    scripts, suffix = Path(paths["scripts"]), sysconfig.get_config_var("EXE")
    destination = SchemeDictionaryDestination(paths, str(scripts / f"python{suffix}"), get_launcher_kind())
    with WheelFile.open(wheel) as source:
        installer.install(source, destination, {})
    return scripts / f"carhire{suffix}"
