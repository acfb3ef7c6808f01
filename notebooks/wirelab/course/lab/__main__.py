"""`python -m jupyterlab`, a second sooner."""

from runpy import run_module

from wirelab.processes.imports import import_jsonschema

import_jsonschema()
run_module("jupyterlab", run_name="__main__")
