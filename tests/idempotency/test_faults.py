"""Idempotency keys when processes die, calls are cancelled and stores fail."""

import asyncio
import gc
import itertools
import multiprocessing
import os
import signal
import sqlite3
import sys
import threading
import time
from contextlib import closing
from functools import partial

import pytest

from semcache import Cache, ConfigError, IdempotencyError, StoreError
from semcache.stores.redis import attempts
from tests.harness import Clock
from tests.servers import DURABLE, Server, eventually

FORK = multiprocessing.get_context("fork")


def opened(store=None, **options):
    return Cache(store, tenant="acme", user="ann", **options)


def pay(cache, execute=pytest.fail, key="k"):
    return cache.call("pay", {}, execute, idempotency_key=key)


def apay(cache, execute=pytest.fail):
    return cache.acall("pay", {}, execute, idempotency_key="k")


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path, *DURABLE) as server:
        yield server


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/cache.db"


def test_racing_processes_run_each_key_once(shared_url):
    runs, barrier = FORK.Array("i", 10), FORK.Barrier(3)

    def charge(key):
        with runs.get_lock():
            runs[key] += 1
        return key

    def work():
        with opened(shared_url) as cache:
            barrier.wait()
            for key in range(10):
                assert pay(cache, lambda key=key: charge(key), key) == key

    workers = [FORK.Process(target=work, daemon=True) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(60)
    assert [worker.exitcode for worker in workers] == [0] * 3
    assert list(runs) == [1] * 10


def test_a_crash_in_the_middle_of_a_write_is_reported(shared_url):
    clock = Clock()

    def crash():
        pay(opened(shared_url, clock=clock), lambda: os.kill(os.getpid(), signal.SIGKILL))

    worker = FORK.Process(target=crash)
    worker.start()
    worker.join(60)
    assert worker.exitcode == -signal.SIGKILL
    with opened(shared_url, clock=clock, flight_timeout=0.01) as cache:
        with pytest.raises(IdempotencyError, match="still running"):
            pay(cache)
        clock.now += 31
        with pytest.raises(IdempotencyError, match="never finished, so its outcome is unknown"):
            pay(cache)
        cache.resolve("pay", "k", applied=False)
        assert pay(cache, lambda: "paid") == "paid"


def test_a_long_write_keeps_its_claim(url):
    clock = Clock()

    def state():
        with pytest.raises(IdempotencyError) as caught:
            pay(cache)
        return caught.value.reason

    def charge():
        clock.now += 3600
        return eventually(lambda: state() == "idempotency_in_progress")

    with opened(url, clock=clock, lease=0.1, flight_timeout=0.01) as cache:
        assert pay(cache, charge) is pay(cache) is True


async def test_a_write_that_is_cancelled_as_it_returns_keeps_its_result(shared_url):
    def charge():
        task.cancel()
        return "paid"

    with opened(shared_url) as cache:
        task = asyncio.create_task(apay(cache, charge))
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await apay(cache) == "paid"


@pytest.mark.parametrize("turns", [1, 2, 3, 5, 8, 13, 40, None])
async def test_a_cancelled_write_frees_its_key_only_if_it_never_started(url, turns):
    started = asyncio.Event()

    async def charge():
        started.set()
        await asyncio.Event().wait()

    with opened(url) as cache:
        task = asyncio.create_task(apay(cache, charge))
        await (started.wait() if turns is None else asyncio.sleep(0))
        for _ in range(turns or 0):
            await asyncio.sleep(0)
        while task.cancel():  # again and again, as a cancel scope does
            await asyncio.sleep(0)
        if started.is_set():
            with pytest.raises(IdempotencyError, match="raised CancelledError"):
                await apay(cache)
        else:
            assert await apay(cache, lambda: "paid") == "paid"


def test_a_write_that_the_cache_refuses_frees_its_key(server, url):
    with opened(server.url, idempotency_store=url, on_outage="refuse") as cache:
        server.stop()
        with pytest.raises(StoreError, match="the store can't be reached"):
            pay(cache)
        server.start()
    with opened(idempotency_store=url) as cache:
        assert pay(cache, lambda: "paid") == "paid"


def test_a_store_error_from_the_tool_itself_does_not_free_its_key(url):
    def charge():
        raise StoreError("from a nested write")

    with opened(url) as cache:
        with pytest.raises(StoreError):
            pay(cache, charge)
        with pytest.raises(IdempotencyError, match="unknown"):
            pay(cache)


def test_an_unreachable_idempotency_store_refuses_only_keyed_writes(server):
    server.stop()
    with opened(idempotency_store=server.url.replace("//", "//:hunter2@")) as cache:
        with pytest.raises(StoreError, match="pay was not run") as caught:
            pay(cache)
        assert "hunter2" not in str(caught.value)
        assert pay(cache, lambda: "paid", key=None) == "paid"


def test_a_claim_that_timed_out_is_taken_back(server, monkeypatch):
    monkeypatch.setattr(attempts, "_LEAST_TIMEOUT", 0.5)
    with opened(idempotency_store=server.url) as cache:
        pay(cache, lambda: None, key="connects")
        with server.frozen(), pytest.raises(StoreError):
            pay(cache)
        assert pay(cache, lambda: "paid") == "paid"


def test_an_outcome_reaches_a_store_that_was_down(server, caplog):
    with opened(idempotency_store=server.url) as cache:
        assert pay(cache, lambda: server.stop() or "paid") == "paid"
        assert "has yet to reach the idempotency store" in caplog.text
        server.start()
        eventually(server.client.keys)
        assert pay(cache) == "paid"


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-ttl"])
def test_a_redis_that_evicts_is_no_idempotency_store(server, policy):
    with opened(server.url, store_timeout=10) as cache:
        server.client.config_set("maxmemory-policy", policy)
        assert pay(cache, lambda: "no limit yet", key="first") == "no limit yet"
        server.client.config_set("maxmemory", "50mb")
        with pytest.raises(ConfigError, match=r"evicts keys.*idempotency_store"):
            pay(cache)
        assert pay(cache, key="first") == "no limit yet"
        server.client.config_set("maxmemory-policy", "noeviction")
        assert pay(cache, lambda: "paid") == "paid"


@pytest.mark.parametrize(
    ("settings", "warnings"),
    [
        (["user default on nopass ~* +@all -info"], ["refuses INFO"]),
        (["appendonly yes"], []),
    ],
)
def test_a_redis_that_cannot_be_checked_is_warned_of_once(tmp_path, caplog, settings, warnings):
    with Server(tmp_path, *settings) as server, opened(idempotency_store=server.url) as cache:
        for key in "ab":
            pay(cache, time.time, key)
        assert [0 < server.client.ttl(key) <= 86_400 for key in server.client.keys("*")] == [
            True
        ] * 2
    assert len(caplog.messages) == len(warnings)
    assert all(warning in caplog.text for warning in warnings)


def test_a_redis_that_forgets_on_a_restart_must_be_accepted(tmp_path):
    with Server(tmp_path) as server:
        with opened(idempotency_store=server.url) as cache:
            with pytest.raises(ConfigError, match=r"appendonly.*idempotency_may_forget"):
                pay(cache)
            with pytest.raises(ConfigError, match="appendonly"):
                asyncio.run(apay(cache))
        with opened(idempotency_store=server.url, idempotency_may_forget=True) as cache:
            assert pay(cache, lambda: "paid") == "paid"
        with opened(idempotency_store=server.url) as cache:
            assert pay(cache) == "paid"


def test_the_idempotency_store_follows_the_users_own_client(server):
    with opened(server.client, store_timeout=10) as cache:
        assert pay(cache, threading.get_ident) == pay(cache)


def test_a_damaged_record_is_an_unknown_outcome(url, tmp_path):
    with opened(url) as cache:
        pay(cache, lambda: "paid")
        with closing(sqlite3.connect(tmp_path / "cache.idempotency.db")) as db, db:
            db.execute("UPDATE attempts SET record = substr(record, 1, 40)")
        with pytest.raises(IdempotencyError, match="damaged"):
            pay(cache)
        cache.resolve("pay", "k", applied=False)
        assert pay(cache, lambda: "again") == "again"


def test_eviction_spares_the_idempotency_store_and_expired_keys_are_removed(url, tmp_path):
    clock = Clock()
    with opened(url, clock=clock, max_bytes=1, idempotency_ttl=100) as cache:
        cache.declare("get", ttl=60)
        pay(cache, lambda: "paid")
        for n in range(40):
            cache.call("get", {"n": n}, lambda: "x" * 20_000)
        assert cache.stats().entries < 40
        assert pay(cache) == "paid"
        clock.now += 101
        pay(cache, lambda: None, key="next")
    with closing(sqlite3.connect(tmp_path / "cache.idempotency.db")) as db:
        assert db.execute("SELECT count(*) FROM attempts").fetchone() == (1,)


def test_the_idempotency_store_cannot_be_the_caches_own_file(url):
    message = "not a semcache idempotency"
    with opened(url, idempotency_store=url) as cache, pytest.raises(ConfigError, match=message):
        pay(cache)


def test_a_collected_write_leaves_the_store_to_another_thread(url, monkeypatch):
    with opened(url) as cache:
        cache.declare("pay", writes=[])
        loop, started = asyncio.new_event_loop(), asyncio.Event()
        flow = apay(cache, lambda: started.set() or loop.create_future())
        loop.create_task(flow)
        loop.run_until_complete(started.wait())
        loop.close()
        records, threads = cache._writer.idempotency.records.attempts, []
        swap = records.swap
        monkeypatch.setattr(
            records, "swap", lambda *given: threads.append(threading.get_ident()) or swap(*given)
        )
        flow.close()  # as the collector would, perhaps inside the store's own lock
        assert threading.get_ident() not in threads
        with pytest.raises(IdempotencyError, match="raised GeneratorExit"):
            pay(cache)


@pytest.mark.filterwarnings("ignore")
def test_no_interrupt_leaves_a_claim_renewed_or_lets_a_key_run_twice(url):
    def interrupt(frame, event, argument):
        if event in ("call", "c_return") and next(countdown) == 0:
            raise KeyboardInterrupt

    runs = []
    with opened(url, flight_timeout=0.001, clock=(clock := Clock())) as cache:
        cache.declare("pay", writes=[])
        pay(cache, int, "warm")
        for point in itertools.count():
            countdown = itertools.count(point, -1)
            try:
                sys.setprofile(interrupt)
                pay(cache, partial(runs.append, point), point)
            except KeyboardInterrupt:
                pass
            finally:
                sys.setprofile(None)
            if next(countdown) >= 0:
                break
        gc.collect()
        assert point > 100
        assert not cache._writer.idempotency._renewer._held
        clock.now += 3600
        for key in range(point):
            try:
                pay(cache, partial(runs.append, key), key)
            except IdempotencyError as error:
                assert error.reason == "idempotency_unknown"
    assert len(runs) == len(set(runs))
