"""Sparing a process the slow parts of an import."""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

_GRAMMARS = "rfc3987_syntax"


def import_jsonschema() -> None:
    """The SDK's client imports it for its first result. It then works as ever, but takes a tenth of the time.

    Beside Jupyter it imports forty parsers, which only a check of the format `iri` needs. They can wait for one.
    """
    if _GRAMMARS in sys.modules or not find_spec(_GRAMMARS):
        return
    sys.modules[_GRAMMARS] = later = ModuleType(_GRAMMARS)
    vars(later)["is_valid_syntax"] = lambda term, text: import_module(_GRAMMARS).is_valid_syntax(term, text)
    try:
        import_module("jsonschema")
    finally:
        del sys.modules[_GRAMMARS]
