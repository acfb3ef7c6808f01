"""The course's toolkit: it starts servers, shows and explains exchanges, and checks exercises."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `wirelab --help` and each background server start quickly.
_MODULES = {
    "background": ["start_server", "start_service", "start_services", "stop_all"],
    "checking": ["check", "hint", "solution"],
    "client": ["open_session", "stateless"],
    "curl": ["curl_command"],
    "diagnosis": ["explain"],
    "scratch": ["new_folder", "scratch_folder"],
    "source": ["show_source"],
    "view": ["show"],
    "wire": ["answer", "live", "messages"],
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'wirelab' has no attribute {name!r}")
    return getattr(import_module(f"wirelab.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
