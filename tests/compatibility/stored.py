"""The program whose stores are kept here, for every later release to open.

A folder that has been released is never made again. A new release adds its own, as `stored_0_3`
does. This makes only the common part of one:

    python -m tests.compatibility.stored NAME
"""

import contextlib
import shutil
import sys
import tempfile
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

from semcache import Cache, Semantic
from tests.servers import DURABLE, PATIENT, Server

HERE = Path(__file__).parent
NOW = 1_800_000_000.0
TTL = 3e9  # Redis counts a vector's lifetime on its own clock, so these last for 95 years

ORDER = {"lines": [("pen", 2)], "total": Decimal("3.50"), "at": datetime(2026, 1, 2, tzinfo=UTC)}
READS = {  # a tool's arguments and its result
    "order": ({"id": 7}, ORDER),
    "cart": ({"sort": None, "page": 1.5}, {"é", b"\x00"}),
    "rate": ({"pair": ["EUR", "USD"]}, 1.08),
    "search": ({"query": "refund policy"}, ["Refunds take five days."]),
}


class Letters:
    """An embedder that will never change."""

    fingerprint = "letters"

    def embed(self, text):
        return [float(text.count(letter)) for letter in "abcdefghijklmnopqrstuvwxyz"]


def opened(url):
    cache = Cache(url, clock=lambda: NOW, namespace="shop", idempotency_ttl=TTL, grace=0)
    cache.declare("order", ttl=TTL, reads=["orders/{id}"])
    cache.declare("cart", ttl=TTL, scope="session", reads=["carts/{@user}"])
    cache.declare("rate", ttl=TTL, scope="public", reads=["public:rates"])
    semantic = Semantic("query", model=Letters(), guard=False, threshold=0.9)
    cache.declare("search", ttl=TTL, scope="tenant", reads=["docs"], semantic=semantic)
    cache.declare("pay", writes=["payments"], idempotency_key="key")
    return cache


def caller(cache):
    return cache.session(tenant="acme", user="ann", id="chat-1", vary={"locale": "fr"})


def summary(cache, answer):
    @cache.workflow(name="summary", ttl=TTL)
    def summarise():
        cache.call("order", {"id": 7}, lambda: None)
        return answer

    return summarise


def time_out():
    raise TimeoutError


def fill(url):
    with opened(url) as cache, caller(cache):
        for tool, (arguments, result) in READS.items():
            cache.call(tool, arguments, lambda result=result: result)
        summary(cache, "two pens")()
        cache.call("pay", {"key": "paid", "amount": 5}, lambda: ("receipt", 1))
        with contextlib.suppress(TimeoutError):
            cache.call("pay", {"key": "timed out", "amount": 5}, time_out)


def save_snapshot(server, folder):
    for key in server.client.scan_iter():
        server.client.persist(key)
    server.client.save()
    shutil.copy(server.folder / "dump.rdb", folder)


def make(folder):
    folder.mkdir()
    fill(f"sqlite:///{folder}/cache.sqlite")
    with tempfile.TemporaryDirectory() as scratch, Server(scratch, *DURABLE) as server:
        fill(server.url + PATIENT)
        save_snapshot(server, folder)


if __name__ == "__main__":
    make(HERE / sys.argv[1])
