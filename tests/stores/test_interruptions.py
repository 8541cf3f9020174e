"""What may happen to a store at any moment: a garbage collection, or a clock that is set back."""

import gc
import time

import pytest

from semcache.driver import SYNC, run
from semcache.errors import StoreError
from semcache.options import Options
from semcache.stores import outages
from semcache.stores.base import Entry, Owner
from semcache.stores.opening import open_store
from semcache.stores.resilient import Resilient
from tests.harness import Clock
from tests.servers import eventually
from tests.stores.test_outages import Flaky

TOKEN, OTHER, KEY, LOCK = "a1:b:orders", "a1:n:", "a1:e:1", "a1:f:1"


@pytest.fixture(params=["memory", "sqlite"])
def url(request, tmp_path):
    return None if request.param == "memory" else f"sqlite:///{tmp_path}/cache.db"


class Abandoned:
    """A write in a reference cycle, which ends its lease when it is collected."""

    def __init__(self, store):
        self.store, self.cycle = store, self
        run(store.lease(SYNC, [TOKEN], "writer", 600))

    def __del__(self):
        run(self.store.release(SYNC, [TOKEN], "writer", 0))


def test_a_lease_ends_though_its_write_is_collected_inside_a_change_that_fails(url):
    armed = []

    def clock():  # both stores ask the time while they hold their locks
        if armed:
            armed.clear()
            gc.collect()
        return time.time()

    store = open_store(url, Options(store_timeout=10), clock)
    inner = getattr(store, "inner", store)
    write = [Abandoned(store)]
    armed.append(write.clear())
    with pytest.raises(TypeError):
        run(inner.stamp(SYNC, [OTHER], "no lifetime") if not url else _failing_change(inner))
    assert not armed
    eventually(lambda: run(store.stamp(SYNC, [TOKEN], 600)))
    store.close()


def _failing_change(store):
    return store.lease(SYNC, [OTHER], "another", "no length")


def test_a_collected_write_leaves_a_running_change_alone():
    armed = []
    store = open_store(None, Options(), lambda: (armed and gc.collect(), 0.0)[1])
    write = [Abandoned(store)]
    run(store.release(SYNC, [TOKEN], "writer", 0))  # as a renewal that came late would
    stamps = run(store.stamp(SYNC, [TOKEN], 600))
    gc.disable()
    try:
        armed.append(write.clear())
        assert run(store.put(SYNC, KEY, Entry(b"", stamps, 0, 1, Owner("")), 600))
    finally:
        gc.enable()
    assert run(store.stamp(SYNC, [TOKEN], 600)) != stamps


def test_a_grace_period_keeps_its_length_when_the_clock_is_set_back(url):
    clock = Clock()
    store = open_store(url, Options(store_timeout=10), clock)
    run(store.release(SYNC, [TOKEN], "writer", 30))
    clock.now -= 3600
    for step in (0, 29):
        clock.now += step
        assert run(store.stamp(SYNC, [TOKEN], 600)) is None
    clock.now += 2
    assert run(store.stamp(SYNC, [TOKEN], 600))
    store.close()


def test_so_does_the_lock_of_a_dead_worker(tmp_path):
    clock = Clock()
    store = open_store(f"sqlite:///{tmp_path}/cache.db", Options(store_timeout=10), clock)
    assert run(store.lock(SYNC, LOCK, "dead", 5))
    clock.now -= 3600
    assert not run(store.lock(SYNC, LOCK, "next", 5))
    clock.now += 6
    assert run(store.lock(SYNC, LOCK, "next", 5))
    store.close()


def test_hits_resume_if_the_clock_is_set_back_after_an_overflow(monkeypatch):
    monkeypatch.setattr(outages, "MAX_SPACES", 0)
    clock, flaky = Clock(), Flaky()
    store = Resilient(flaky, Options(), clock)
    flaky.down = True
    run(store.delete(SYNC, [TOKEN]))
    flaky.down = False
    clock.now -= 3600

    def caches():
        clock.now += 0.001
        try:
            run(store.put(SYNC, KEY, Entry(b"", {}, clock.now, 0, Owner("")), 600))
            return run(store.get(SYNC, KEY))
        except StoreError:
            return None

    eventually(caches)
    store.close()
