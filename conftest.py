"""Makes `pytest --nbval` strict and self-contained, from whichever folder it is run."""

import gc
import os

import nbval.kernel
import pytest
from nbval.plugin import IPyNbFile

from tests.course import forget_model_settings, kernel_manager, masks

collect_ignore = ["my-lessons"]


def pytest_xdist_auto_num_workers(config):
    """The lessons and the quick tests share the cores. A worker, its kernel and its servers take up to 1 GB."""
    return min(os.cpu_count() or 1, 4) if config.option.nbval else 0


def pytest_configure(config):
    forget_model_settings()
    os.environ.pop("PYTEST_ADDOPTS", None)  # already read; lesson 16 runs a pytest of its own
    nbval.kernel.KernelManager = kernel_manager
    config.option.nbval_current_env = True
    config.option.nbval_cell_timeout = 300
    if getattr(config.option, "dist", "no") == "load":
        config.option.dist = "loadfile"  # a lesson's cells share one kernel


def pytest_collectstart(collector):
    if isinstance(collector, IPyNbFile):
        collector.sanitize_patterns.update(masks(collector.path))


def pytest_collection_finish():
    gc.freeze()  # or every collection of garbage would walk all that the tests have imported


def _is_what_windows_lacks(report):
    return os.name == "nt" and "Skipped: Windows" in str(report.longrepr)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("WIRELAB_NO_SKIPS") and not _is_what_windows_lacks(report):
        report.outcome = "failed"
        report.longrepr = f"Skipped, which WIRELAB_NO_SKIPS forbids: {report.longrepr}"
    return report
