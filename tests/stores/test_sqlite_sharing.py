"""One SQLite file under several processes, threads and event loops."""

import asyncio
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from semcache import Cache
from semcache.stores.sqlite import database
from tests.servers import eventually
from tests.stores.processes import FORK, finish, started


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/cache.db"


def shop(url, **options):
    # A process that the machine starves while it holds a lock must not look like an outage.
    events, options = [], {"store_timeout": 10, **options}
    cache = Cache(url, tenant="acme", user="ann", on_event=events.append, **options)
    cache.declare("get", ttl=600, reads=["orders/{id}"])
    cache.declare("set", writes=["orders/{id}"])
    return cache, events


def test_busy_processes_see_no_outage_and_no_stale_result(url):
    versions, barrier = FORK.RawArray("q", 8), FORK.Barrier(4)

    def work(process):
        barrier.wait()  # so that they also race to create the file
        cache, events = shop(url, max_bytes=300_000)

        def loop(mine):
            for n in range(1, 21):
                cache.call("set", {"id": mine}, lambda n=n: versions.__setitem__(mine, n))
                for order in (mine, (mine + n) % 8, mine):
                    begun = versions[order]  # the write before this one has certainly returned
                    got = cache.call("get", {"id": order}, lambda order=order: versions[order])
                    assert got >= begun - (order != mine)

        with ThreadPoolExecutor() as pool:
            list(pool.map(loop, [2 * process, 2 * process + 1]))
        assert not [e for e in events if "store_error" in (e.reason, e.not_stored)]
        assert any(event.outcome == "hit" for event in events)
        assert not cache._runtime.store.pending

    finish(*(started(work, process) for process in range(4)))


def test_a_child_goes_on_sharing_the_file_after_its_parent_closes_it(url):
    cache, _ = shop(url)
    asyncio.run(cache.acall("get", {"id": 1}, lambda: "old"))
    ready, changed = FORK.Event(), FORK.Event()

    def child():
        assert asyncio.run(cache.acall("get", {"id": 1}, lambda: "missed")) == "old"
        ready.set()
        assert changed.wait(60)
        assert cache.call("get", {"id": 1}, lambda: "new") == "new"

    process = started(child)
    assert ready.wait(60)
    cache.invalidate("orders/2")
    cache.close()
    with shop(url)[0] as other:
        other.invalidate("orders/1")
        changed.set()
        finish(process)
        assert other.call("get", {"id": 1}, lambda: "missed") == "new"


def test_forking_while_other_threads_use_the_file(url):
    cache, _ = shop(url)
    stop = threading.Event()

    def busy():
        while not stop.is_set():
            cache.call("get", {"id": 0}, lambda: 0)
            cache.invalidate("orders/0")

    def child(n):
        cache.call("get", {"id": n}, lambda: n)

    with cache, ThreadPoolExecutor() as pool:
        working = pool.submit(busy)
        try:
            finish(*(started(child, n) for n in range(1, 5)))
        finally:
            stop.set()
        working.result()
        assert [cache.call("get", {"id": n}, lambda: None) for n in range(1, 5)] == [1, 2, 3, 4]


async def test_a_waiting_write_blocks_neither_the_loop_nor_hits(url, tmp_path):
    cache, _ = shop(url)
    await cache.acall("get", {"id": 1}, lambda: "old")
    with cache, closing(sqlite3.connect(tmp_path / "cache.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        writing = asyncio.create_task(cache.acall("set", {"id": 1}, lambda: None))
        for _ in range(20):
            assert await cache.acall("get", {"id": 1}, lambda: "missed") == "old"
        assert not writing.done()
        other.rollback()
        await writing
        assert not cache._runtime.store.pending
        assert await cache.acall("get", {"id": 1}, lambda: "new") == "new"


def test_a_held_lock_is_an_outage_only_once_it_is_stuck(url, tmp_path, monkeypatch, caplog):
    cache, events = shop(url, store_timeout=0.01)
    cache.call("get", {"id": 0}, lambda: "old")
    with cache, closing(sqlite3.connect(tmp_path / "cache.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        for _ in range(3):
            assert cache.call("get", {"id": 1}, lambda: "ran") == "ran"
            assert cache.call("get", {"id": 0}, lambda: "missed") == "old"
        assert not caplog.messages

        monkeypatch.setattr(database, "PATIENT", 0.01)
        assert cache.call("get", {"id": 1}, lambda: "ran") == "ran"
        assert events[-1].reason == "store_error"
        cache.invalidate("orders/0")
        assert cache.call("get", {"id": 0}, lambda: "new") == "new"

        other.rollback()
        eventually(lambda: cache.call("get", {"id": 1}, lambda: 1) and events[-1].tier)
        with shop(url)[0] as second:
            assert second.call("get", {"id": 0}, lambda: "new") == "new"
