"""Makes `0.3/`: what release 0.3 stores, for every later release to open.

It replaces the folder, so never run it once that release is out:

    python -m tests.compatibility.stored_0_3

    base/          the stores of the program in `stored`, as in 0.1 and 0.2
    features/      a SQLite file and a Redis snapshot with what is new in 0.3
    calls.jsonl    a recording of a search tool
    semcache.toml  the calibration that `semcache calibrate` wrote from that recording
    judge.json     a saved judge
"""

import shutil
import subprocess
import sys
import tempfile

from semcache import Cache, Semantic
from semcache.freshness.resources import tokens_of
from semcache.stores.spool import Spool
from tests.compatibility import stored
from tests.compatibility.stored import HERE, NOW, TTL, Letters
from tests.semantic.judge.support import trained
from tests.servers import PATIENT, Server

FOLDER = HERE / "0.3"

QUERY = "How do I reset my password?"
REWORDED = "forgot password, need a reset link to log in"
PAGES = [
    {"id": "reset", "text": "If you forgot your password and can't log in, request a reset link."},
    {"id": "help", "text": "Ask support about a password or an account."},
    {"id": "refunds", "text": "Return an item to get your money back."},
]
SEARCHES = [{"query": query, "shelf": shelf} for shelf in range(10) for query in (QUERY, REWORDED)]
CONFIG = """[tools.search]
ttl = 60
scope = "tenant"
semantic = { fields = ["query"], search = true }
"""


def opened(url):
    cache = Cache(url, clock=lambda: NOW, namespace="shop")
    # With no guard, whose rules change between releases and are part of a vector's signature.
    search = Semantic("query", search=True, model=Letters(), guard=False)
    cache.declare("search", ttl=TTL, scope="tenant", reads=["docs"], limit="top_k", semantic=search)
    nested = Semantic("args.query", model=Letters(), guard=False, threshold=0.9)
    cache.declare("ask", ttl=TTL, scope="tenant", reads=["docs"], semantic=nested)
    cache.declare("rate", ttl=TTL, scope="public")
    cache.declare("stock", ttl=TTL, reads=["stock"])
    return cache


def versioned(cache, answer):
    """A decorated tool, whose entry has a code. With `version`, edits here don't change it."""

    @cache.read(name="versioned", ttl=TTL, reads=["docs"], version="1")
    def tool(page):
        return answer()

    return tool


def fill(url):
    with opened(url) as cache:
        cache.load_models()
        with cache.session(tenant="acme", user="ann"):
            cache.call("search", {"query": QUERY, "top_k": 3}, lambda: PAGES)
            cache.call("ask", {"args": {"query": "refund policy"}}, lambda: "Five days.")
            cache.call("rate", {}, lambda: 1.08)
            versioned(cache, lambda: "text")(1)
        with cache.session(tenant="owed", user="bob"):
            cache.call("stock", {}, lambda: 3)


def make_features(folder):
    folder.mkdir()
    fill(f"sqlite:///{folder}/cache.sqlite")
    # An invalidation that the store refused, and whose process has since ended.
    Spool(folder / "cache.sqlite-owed").add(tokens_of("shop", "owed", "stock"), None, 0.0)
    with tempfile.TemporaryDirectory() as scratch, Server(scratch) as server:
        fill(server.url + PATIENT)
        stored.save_snapshot(server, folder)


def record_and_calibrate(folder):
    with Cache(clock=lambda: NOW, record=folder / "calls.jsonl") as cache:
        cache.declare("search", ttl=60, scope="tenant")
        for number, arguments in enumerate(SEARCHES):
            with cache.session(tenant="acme", user="ann", id=f"chat-{number}"):
                cache.call("search", arguments, lambda: PAGES[:2])
    (folder / "calls.jsonl.key").unlink()  # which only appending to the recording needs
    (folder / "semcache.toml").write_text(CONFIG)
    command = [sys.executable, "-m", "semcache", "calibrate", folder / "calls.jsonl"]
    subprocess.run([*command, "--write", folder / "semcache.toml", "--max-error=0.3"], check=True)


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    stored.make(FOLDER / "base")
    make_features(FOLDER / "features")
    record_and_calibrate(FOLDER)
    trained().cache.save_judge("ask", FOLDER / "judge.json")
