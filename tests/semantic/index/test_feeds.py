import asyncio
import collections
import threading

import msgspec
import pytest

from semcache.driver import SYNC, run
from semcache.semantic.index import feeds, neighbours
from semcache.stores.base import Owner
from tests.semantic.tier_support import Angles, Worker, caller


@pytest.fixture
def start(shared_url):
    """Starts one more worker on the same store."""
    workers = []

    def start(**options):
        workers.append(Worker(shared_url, store_timeout=10, **options))
        return workers[-1]

    yield start
    for worker in workers:
        worker.cache.close()


def watch(worker, method):
    """The results of a store method from now on."""
    store, results = worker.cache._runtime.store, []
    original = getattr(store, method)

    async def watched(io, name, *args):
        result = await original(io, name, *args)
        if ":service:" not in name:  # the feed of switches
            results.append(result)
        return result

    setattr(store, method, watched)
    return results


async def test_a_new_worker_hits_without_embedding_the_cache_again(start, mode):
    first = start()
    for number in range(5):
        await caller(first, mode == "async")(f"t{number} 0")
    second = start()
    assert await caller(second, mode == "async")("t3 1") == "t3 0"
    assert second.embedder.texts == ["t3 1"]


def test_only_the_visited_bucket_is_read_and_each_record_once(start):
    first, second = start(), start()
    pages = watch(second, "read")
    first.find("a 0", page=2)
    for topic in "abc":
        first.find(f"{topic} 0")
        assert second.find(f"{topic} 1") == f"{topic} 0"
    second.find("a 2")
    assert [len(page.records) for page in pages] == [1, 1, 1, 0]
    assert len(second.buckets) == 3


def test_a_write_by_one_worker_ends_the_hits_of_another(start):
    first, second = start(), start()
    first.find("a 0")
    assert second.find("a 1") == "a 0"
    first.cache.invalidate("")
    assert second.find("a 1") == "a 1"
    assert first.find("a 2") == "a 1"


def test_store_round_trips_are_bounded_among_dead_neighbours(start):
    worker = start(semantic={"verifier": lambda a, b: False})
    for number in range(12):
        worker.find(f"a 0 {number}")
    worker.cache.invalidate("")
    gets = watch(worker, "get")
    worker.find("a 1")
    assert len(gets) <= neighbours.SHARED_LOADS + 2  # and the exact tier's own


def test_a_purge_reaches_other_workers_and_spares_other_users(start):
    ann, bob, reader = start(), start(user="bob"), start(user="cy")
    ann.find("a 0")
    bob.find("b 0")
    reader.find("a 1")
    ann.cache.purge(user="ann")
    assert reader.find("b 1") == "b 0"
    assert (len(reader.buckets), reader.buckets.sample().texts) == (1, ("b 0",))


def test_an_ended_session_leaves_no_records(start):
    worker = start(policy={"scope": "session"})
    with worker.cache.session(tenant="acme", user="ann"):
        worker.find("a 0")
        assert worker.cache.stats().records == 1
    assert worker.cache.stats().records == 0


def test_tenants_of_a_public_tool_share_no_text(start):
    start(policy={"scope": "public"}).find("a 0")
    other = start(policy={"scope": "public"}, tenant="other")
    assert other.find("a 1") == "a 1"
    assert other.last.reason == "no_neighbour"


def test_vectors_of_another_model_are_skipped(start):
    start().find("a 0")
    assert start(semantic={"model": Angles("newer")}).find("a 1") == "a 1"


def test_bad_records_are_skipped(start):
    first, second = start(), start()
    first.find("a 0")
    good = first.buckets.sample()
    fields = [1, good.address.model, "key", good.texts, good.vector, good.expires_at, good.owner]
    not_a_number = b"\xff" * len(good.vector)
    changes = [(0, 2), (3, []), (4, b"short"), (4, not_a_number), (5, float("nan")), (5, "soon")]
    bad = [msgspec.msgpack.encode([*fields[:at], new, *fields[at + 1 :]]) for at, new in changes]
    whole = msgspec.msgpack.encode(fields)
    store = first.cache._runtime.store
    for record in [*bad, b"\xc1", whole[:-9], whole.replace(b"key", b"\xff\xfe\xfd")]:
        run(store.append(SYNC, good.address.name, record, Owner(""), 100, 100))
    first.find("b 0")
    assert (second.find("b 1"), len(second.buckets)) == ("b 0", 2)


def test_an_evicted_bucket_is_loaded_again(start):
    worker = start(max_vectors=1)
    worker.find("a 0", page=1)
    worker.find("a 1", page=1)
    worker.find("b 0", page=2)
    assert worker.find("a 2", page=1) == "a 0"


def test_a_long_feed_is_finished_in_the_background(start, monkeypatch):
    first, second = start(), start()
    for number in range(20):
        first.find(f"t{number} 0")
    monkeypatch.setattr(feeds, "PAGE", 3)
    monkeypatch.setattr(feeds, "PAGES_AWAITED", 2)
    before = set(threading.enumerate())
    assert second.find("t0 1") == "t0 0"
    for thread in set(threading.enumerate()) - before:
        if thread.name == "semcache-flow":
            thread.join(30)
    assert len(second.buckets) == 20


async def test_concurrent_searches_of_a_new_worker_load_each_record_once(start):
    first, second = start(), start()
    for number in range(16):
        first.find(f"t{number} 0")
    pages = watch(second, "read")
    results = await asyncio.gather(*(second.afind(f"t{number} 1") for number in range(16)))
    assert results == [f"t{number} 0" for number in range(16)]
    loads = collections.Counter(record for page in pages for record in page.records)
    assert set(loads.values()) == {1}
