"""The shape of the two packages: imports point one way, and name only what is declared."""

import ast
import re
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions

import jedi
import pytest

import wirelab
from tests.course import ROOT

MODULES = {
    ".".join(path.relative_to(ROOT / folder).with_suffix("").parts).removesuffix(".__init__"): path
    for folder in ("notebooks", "servers")
    for package in ("wirelab", "travel_mcp")
    for path in (ROOT / folder / package).rglob("*.py")
}


def imported_by(module):
    """Wherever the import stands, in a function too."""
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_no_imports_run_in_a_circle_or_from_the_servers_to_the_course():
    graph = {module: set(imported_by(module)) & MODULES.keys() for module in MODULES}
    TopologicalSorter(graph).prepare()
    assert not {name for module in graph if "travel_mcp" in module for name in graph[module] if "wirelab" in name}


def test_every_package_that_is_imported_is_declared():
    def plain(name):
        return re.sub("[-_.]", "-", re.match(r"[\w.-]+", name)[0]).lower()

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    declared, providers = set(map(plain, project["dependencies"])), packages_distributions()
    providers |= dict.fromkeys(["pywintypes", "win32api", "win32con", "win32file", "win32job"], ["pywin32"])
    packages = {name.partition(".")[0] for module in MODULES for name in imported_by(module)}
    packages -= {*sys.stdlib_module_names, *MODULES}
    assert {name for name in packages if not declared & set(map(plain, providers.get(name, [name])))} == set()


@pytest.mark.parametrize("name", wirelab.__all__)
def test_an_editor_finds_the_signature_of_each_export(name):
    [signature] = jedi.Script(
        f"import wirelab\nwirelab.{name}(", project=jedi.Project(ROOT / "notebooks")
    ).get_signatures()
    assert signature.name == name and callable(getattr(wirelab, name))
