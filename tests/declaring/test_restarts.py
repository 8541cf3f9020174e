"""On a lasting store, a restart hits unless the program's code or settings have changed."""

import json
import os
import subprocess
import sys

import pytest

from semcache import Cache

HELPERS = """
"A docstring with old words."
import functools, json
with open("settings.json") as file: ACCOUNT = json.load(file)
def log(function): return lambda: function()
@log
@functools.lru_cache
def rate(): return 1  # old words
"""

APP = """
import functools, json, os, sqlite3, sys, threading
import httpx2, pydantic, redis
import helpers
from helpers import ACCOUNT
from semcache import Cache

class Settings(pydantic.BaseModel): key: pydantic.SecretStr
class Config: NAME = ACCOUNT
class Client:
    def __init__(self, account): self.account, self.lock, self.calls = account, threading.Lock(), 0
    def get(self):
        self.calls += 1
        return self.account
def lazily():
    import later
    return later.RATE
@functools.cache
def load(): return open("settings.json").read()
load()
def counting():
    global count
    count += 1
    table["reads"].append(count)
    return table["row"]

count, table, config = 0, {"reads": [], "row": "open"}, {"name": ACCOUNT}
settings, client = Settings(key=ACCOUNT), Client(ACCOUNT)
http, keys = httpx2.Client(headers={"key": ACCOUNT}), redis.Redis(username=ACCOUNT)
database, memory = sqlite3.connect(ACCOUNT + ".db"), sqlite3.connect(":memory:")
TOOLS = {
    "dict": lambda: config["name"],
    "class": lambda: Config.NAME,
    "module": lambda: helpers.ACCOUNT,
    "settings": lambda: settings.key.get_secret_value(),
    "client": lambda: client.get(),
    "method": client.get,
    "http": lambda: http.headers["key"],
    "redis": lambda: keys.get_connection_kwargs()["username"],
    "sqlite": lambda: database.total_changes,
    "variable": lambda: os.environ["REGION"],
    "computed variable": lambda: os.getenv("region".upper()),
    "helper": lambda: helpers.rate(),
    "lazy import": lazily,
    "state": counting,
    "memoised": lambda: load(),
    "opaque": lambda: memory.total_changes,
}
hits = []
cache = Cache("sqlite:///cache.db", tenant="t", user="u", ignore_settings=["TRACE"])
cache.on_event(lambda event: event.outcome == "hit" and hits.append(event.tool))
for name, tool in TOOLS.items():
    cache.read(ttl=600, name=name)(tool)()
print(json.dumps(sorted(TOOLS.keys() - hits)))
"""

OF_THE_ACCOUNT = ["class", "client", "dict", "http", "method", "module", "redis", "settings"]


def test_what_a_restart_misses(tmp_path):
    def run(**variables):
        environment = {**os.environ, "REGION": "eu", **variables}
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        done = subprocess.run([sys.executable, "-B", "app.py"], check=True, **options)
        assert "opaque: its results are kept for this process only" in done.stderr
        return set(json.loads(done.stdout)) - {"opaque"}, done.stderr

    files = {"app.py": APP, "helpers.py": HELPERS, "later.py": "RATE = 1", "settings.json": '"a"'}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    everything, _ = run()

    (tmp_path / "helpers.py").write_text("\n\n" + HELPERS.replace("old words", "new"))
    missed, warnings = run(HOSTNAME="another", WORKER_ID="2", TRACE="1")
    assert (missed, len(warnings.splitlines())) == (set(), 1)

    missed, warnings = run(REGION="us")
    assert {"variable", "computed variable"} <= missed
    assert not missed & {"dict", "class", "state"}
    assert "REGION" in next(line for line in warnings.splitlines() if line.startswith("variable"))

    (tmp_path / ".env").write_text("REGION=us")
    (tmp_path / "settings.json").write_text('"b"')
    assert run()[0] >= {*OF_THE_ACCOUNT, "sqlite", "memoised", "variable"}

    (tmp_path / "later.py").write_text("RATE = 2")
    assert run()[0] == everything


@pytest.mark.parametrize("policy", [{}, {"version": 1}])
def test_a_variable_that_the_tool_names_counts_with_a_version_too(tmp_path, monkeypatch, policy):
    for account in "aba":
        monkeypatch.setenv("ACCOUNT", account)
        with Cache(f"sqlite:///{tmp_path}/c.db", tenant="t", user="u") as cache:
            tool = cache.read(ttl=60, name="get", **policy)(lambda: os.environ["ACCOUNT"])
            assert tool() == account
    assert cache.ledger.total.hits == 1
