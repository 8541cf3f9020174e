"""Flights and semantic hits between real processes, on each shared store."""

import os
import signal
import time

import pytest

from semcache import Cache
from semcache.flows import single_flight
from tests.semantic.tier_support import Worker
from tests.stores.processes import FORK, finish, started


@pytest.fixture
def cache(shared_url):
    patience = {"store_timeout": 10, "flight_timeout": 600}  # only an expired lock frees a follower
    with Cache(shared_url, tenant="acme", user="ann", **patience) as cache:
        cache.declare("get", ttl=600, reads=["orders"])
        yield cache


def test_four_processes_run_the_tool_once(cache, monkeypatch):
    monkeypatch.setattr(single_flight, "LOCK_SECONDS", 600)
    barrier, runs = FORK.Barrier(4), FORK.Value("i")

    def slow():
        with runs.get_lock():
            runs.value += 1
        time.sleep(0.2)
        return "result"

    def work():
        barrier.wait()
        assert cache.call("get", {}, slow) == "result"

    finish(*(started(work) for _ in range(4)))
    assert runs.value == 1


def test_a_follower_takes_over_from_a_killed_leader(cache, monkeypatch):
    monkeypatch.setattr(single_flight, "LOCK_SECONDS", 0.3)
    leader = started(cache.call, "get", {}, lambda: os.kill(os.getpid(), signal.SIGKILL))
    leader.join(120)
    assert leader.exitcode == -signal.SIGKILL
    finish(started(cache.call, "get", {}, lambda: "follower"))
    assert cache.call("get", {}, pytest.fail) == "follower"


def test_a_new_process_gets_semantic_hits_without_embedding_the_cache(shared_url):
    def first():
        Worker(shared_url, store_timeout=10).find("refunds 0")

    def second():
        worker = Worker(shared_url, store_timeout=10)
        answers = [worker.find(text) for text in ("refunds 0", "refunds 5", "refunds 80")]
        assert answers == ["refunds 0", "refunds 0", "refunds 80"]
        assert [event.tier for event in worker.events] == ["exact", "semantic", None]
        assert "refunds 0" not in worker.embedder.texts

    finish(started(first))
    finish(started(second))


def test_a_child_forked_after_warm_up_and_its_parent_share_neighbours(shared_url):
    worker = Worker(shared_url, store_timeout=10)

    def child():
        assert worker.find("refunds 6") == "refunds 0"
        worker.find("shipping 0")

    with worker.cache:
        assert worker.find("refunds 0") == worker.find("refunds 5")
        finish(started(child))
        assert worker.find("shipping 5") == "shipping 0"
