"""Processes that were forked from one memory store."""

import os

import pytest

from semcache import Cache
from tests.harness import Harness
from tests.stores.processes import finish, started


@pytest.fixture
def app(mode):
    app = Harness(mode, tenant="acme", user="u1")
    app.cache.declare("get", ttl=600, reads=["orders/{id}"])
    app.cache.declare("put", writes=["orders/{id}"])
    app.cache.declare("put_latest", writes=["orders/{@result}"])
    return app


def refresh(cache):
    with cache.refresh():
        cache.call("get", {"id": 1}, lambda: "new")


@pytest.mark.parametrize(
    "change",
    [
        lambda cache: cache.call("put", {"id": 1}, lambda: None),
        lambda cache: cache.call("put_latest", {}, lambda: 1),
        lambda cache: cache.invalidate("orders/1"),
        lambda cache: cache.purge(user="u1"),
        lambda cache: finish(started(cache.invalidate, "orders/1")),
        refresh,
    ],
)
async def test_a_childs_change_reaches_its_parent(app, change):
    await app.call("get", {"id": 1}, "old")
    if not (child := os.fork()):  # unlike a daemonic process, it may have children
        try:
            change(app.cache)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert await app.call("get", {"id": 1}, "new") == "new"
    assert await app.call("get", {"id": 1}, "unasked") == "new"


async def test_other_entries_go_on_hitting(app):
    await app.call("get", {"id": 2}, "kept")
    finish(started(app.cache.call, "put", {"id": 1}, lambda: None))
    assert await app.call("get", {"id": 2}, "unasked") == "kept"


@pytest.mark.parametrize("write", [lambda: "Error: timed out", lambda: os._exit(0)])
async def test_reads_wait_out_a_sibling_that_timed_out_or_died(app, write):
    finish(started(app.cache.call, "put", {"id": 1}, write))
    await app.call("get", {"id": 1}, "old")
    assert app.last.reason == "write_in_progress"
    app.clock.now += 31
    await app.call("get", {"id": 1}, "new")
    assert await app.call("get", {"id": 1}, "unasked") == "new"


def test_a_read_that_raced_a_siblings_write_is_not_kept():
    cache = Cache(tenant="acme", user="u1")
    cache.declare("get", ttl=600)
    cache.call("get", {}, lambda: finish(started(cache.invalidate, "")) or "old")
    assert cache.call("get", {}, lambda: "new") == "new"
