"""Keeps a run of the whole suite short, without changing what any test does."""

import gc
import os
import sys

import pytest

# The idle threads of numerical libraries spin by default, on the core that another test needs.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

LARGE_IMPORT = 300  # modules
_frozen_modules = 0


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes over 15 seconds, and so runs first")


def pytest_collection_modifyitems(items):
    """Start the slow tests first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Exempt imported libraries from garbage collection.

    With PyTorch and the agent frameworks loaded, a full collection takes about a second otherwise.
    """
    global _frozen_modules
    if len(sys.modules) > _frozen_modules + LARGE_IMPORT:
        _frozen_modules = len(sys.modules)
        gc.collect()
        gc.freeze()
