"""Runs the recipes in this folder on their real frameworks, with scripted models.

Each test file needs the package that it is named for. `make test-recipes` gives each its own
environment, since their dependencies conflict.
"""

import os
import socket
import sys
from pathlib import Path

import pytest

RECIPES = Path(__file__).parent

# Who calls which tool on order 7, what they get, and how the cache answers.
SCRIPT = [
    ("ann", "get_order", "open", "miss"),
    ("ann", "get_order", "open", "hit"),
    ("bob", "get_order", "shipped", "miss"),
    ("bob", "get_order", "shipped", "hit"),
    ("ann", "cancel_order", "done", "write"),
    ("ann", "get_order", "cancelled", "miss"),
    ("ann", "get_order", "cancelled", "hit"),
]

os.environ.update(OTEL_SDK_DISABLED="true", CREWAI_DISABLE_TELEMETRY="true")
os.environ.update(CREWAI_TRACING_ENABLED="false", CREWAI_DISABLE_VERSION_CHECK="true")


@pytest.fixture(autouse=True)
def recipes(tmp_path, monkeypatch):
    """Import the recipes anew for each test, and keep the frameworks off the network."""

    def refuse(*arguments):
        raise OSError("these tests use no network")

    for recipe in [RECIPES / "shop.py", *RECIPES.glob("with_*.py")]:
        monkeypatch.delitem(sys.modules, recipe.stem, raising=False)
    monkeypatch.syspath_prepend(RECIPES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)


@pytest.fixture
def check(recipes, caplog):
    """`await check(ask)`, where `await ask(user, tool)` runs an agent that calls that tool."""
    from shop import cache

    async def run_script(ask):
        events = []
        cache.on_event(events.append)
        for user, tool, answer, outcome in SCRIPT:
            assert answer in await ask(user, tool)
            assert [(event.tool, event.outcome) for event in events] == [(tool, outcome)]
            events.clear()
        assert [record.message for record in caplog.records if record.name == "semcache"] == []

    return run_script
