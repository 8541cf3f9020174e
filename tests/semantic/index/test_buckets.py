import gc
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from semcache.semantic.index import shortlists
from semcache.semantic.index.buckets import BucketAddress, Buckets, Neighbour
from semcache.semantic.models.embedding import unit
from semcache.stores.base import Owner

HERE, OWNER = BucketAddress("space:v:here", "model"), Owner("", "acme")


def vectors(count, dimensions=64, seed=0):
    return unit(np.random.default_rng(seed).standard_normal((count, dimensions)))


def add(buckets, key, vector, expires_at=1e9, address=HERE):
    neighbour = Neighbour(str(key), (f"text {key}",), vector.tobytes(), expires_at, OWNER)
    buckets.add(address, neighbour)
    return neighbour


def nearest(buckets, vector, address=HERE):
    found = buckets.nearest(address, vector.tobytes(), 1, 1)
    return int(found[0].neighbour.key) if found else None


def test_rows_keep_their_keys_as_the_index_changes_kind_both_ways():
    rng, data = random.Random(0), vectors(5000)
    buckets, held, kinds = Buckets(10_000, lambda: 0), {}, []

    def check():
        kind = type(buckets._buckets[HERE].rows.index)
        kinds.extend([kind] if kinds[-1:] != [kind] else [])
        if rng.random() < 0.1:
            key = rng.choice(list(held))
            assert nearest(buckets, data[key]) == key

    for key, vector in enumerate(data):
        held[key] = add(buckets, key, vector)
        if key % 3 == 2:
            buckets.discard([held.pop(rng.choice(list(held)))])
        check()
    for key in rng.sample(list(held), len(held) - 1):
        buckets.discard([held.pop(key)])
        check()
    assert kinds == [type(None), shortlists.Flat, shortlists.Binary, shortlists.Flat, type(None)]


# A drift to a new topic is the worst case: the planes still pass through the old topic's middle.
@pytest.mark.parametrize(("drifts", "recall"), [(False, 0.99), (True, 0.98)])
def test_a_large_bucket_of_look_alikes_finds_what_a_flat_search_finds(drifts, recall):
    count, now = 9000, [0]
    topics = vectors(2, 384, seed=1)[np.arange(count) * 2 // count * drifts]
    data = unit(topics + 0.2 * vectors(count, 384))  # any two of a topic score about 0.96
    buckets = Buckets(count, lambda: now[0])
    for key, vector in enumerate(data):
        now[0] = key
        add(buckets, key, vector, expires_at=key + 4000)
    queries = unit(data[-300:] + 0.25 * vectors(300, 384, seed=2))
    flat = (queries @ data[-4000:].T).argmax(axis=1) + count - 4000
    found = sum(nearest(buckets, query) == key for query, key in zip(queries, flat, strict=True))
    assert found >= recall * len(queries)


def test_the_limit_holds_over_all_buckets_and_spares_what_is_used():
    buckets, data = Buckets(100, lambda: 0), vectors(1000)
    favourite = add(buckets, 0, data[0])
    for key in range(1, 1000):
        add(buckets, key, data[key], address=BucketAddress(f"bucket {key // 3}", "model"))
        buckets.touch(favourite)
        assert len(buckets) <= 100
    assert nearest(buckets, data[0]) == 0
    assert sum(len(bucket.rows.members) for bucket in buckets._buckets.values()) == 100


def test_a_limit_of_one_keeps_the_latest():
    buckets, data = Buckets(1, lambda: 0), vectors(3)
    for key, vector in enumerate(data):
        add(buckets, key, vector)
    assert (len(buckets), nearest(buckets, data[0])) == (1, 2)


def test_buckets_that_nobody_visits_again_expire():
    now, (vector,) = [0], vectors(1)
    buckets = Buckets(1_000_000, lambda: now[0])
    for now[0] in range(5000):
        address = BucketAddress(f"tenant {now[0]}", "model")
        add(buckets, now[0], vector, now[0] + 100, address)
        buckets.set_cursor(address, "cursor")
        assert len(buckets._buckets) == len(buckets) < 150
    assert len(buckets._idle) <= 1024


def test_a_crowd_that_expired_at_once_hides_no_live_neighbour():
    now, (vector, other) = [0], vectors(2)
    buckets = Buckets(10_000, lambda: now[0])
    add(buckets, 0, unit(vector + 0.3 * other))
    for key in range(1, 150):
        add(buckets, key, vector, expires_at=10)
    now[0] = 10
    assert nearest(buckets, vector) == 0


def test_a_key_is_held_once_with_its_latest_lifetime():
    now, (vector,) = [0], vectors(1)
    buckets = Buckets(10, lambda: now[0])
    for expires_at in (10, 30, 20):
        add(buckets, 7, vector, expires_at)
    now[0] = 25
    assert (len(buckets), nearest(buckets, vector)) == (1, 7)


def test_models_do_not_share_a_bucket_and_forget_drops_them_all():
    buckets, other = Buckets(10, lambda: 0), BucketAddress(HERE.name, "other")
    add(buckets, 1, vectors(1, 8)[0])
    add(buckets, 2, vectors(1, 16)[0], address=other)
    assert nearest(buckets, vectors(1, 16)[0], other) == 2
    buckets.forget([HERE.name])
    assert len(buckets) == 0


def test_searches_are_right_during_inserts_and_removals():
    buckets, data = Buckets(10_000, lambda: 0), vectors(4000)

    def work(key):
        neighbour = add(buckets, key, data[key])
        found = nearest(buckets, data[key])
        buckets.discard([neighbour] if key % 4 == 0 else [])
        return found

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4000))) == list(range(4000))


def test_small_buckets_cost_under_4_kb_a_vector():
    buckets, data = Buckets(10_000, lambda: 0), vectors(2000, 384)
    gc.collect()
    tracemalloc.start()
    try:
        for key, vector in enumerate(data):
            add(buckets, f"{key:090}", vector, address=BucketAddress(f"{key // 2:090}", "model"))
        used, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 1536 < used / len(buckets) < 4096


def test_changes_do_not_wait_for_a_search_and_are_made_after_it():
    buckets, data = Buckets(10, lambda: 0), vectors(2)
    old = add(buckets, 0, data[0])
    with buckets._locked():
        add(buckets, 1, data[1])
        buckets.shed(old)
    assert [neighbour.key for neighbour in buckets._all] == ["1"]


def test_terms_and_vectors_stay_in_step_whatever_order_they_come_and_go_in():
    rng, data, buckets, made = random.Random(0), vectors(1500), Buckets(60, lambda: 0), []
    for key, vector in enumerate(data):
        known = rng.choice([b"", vector.tobytes()]), 1e9, OWNER, rng.choice([None, key % 40 + 1])
        made.append(Neighbour(str(key), ("text",), *known))
        buckets.add(HERE, made[-1])
        late = rng.randrange(max(0, key - 20), key + 1)
        buckets.complete(made[late], vector=rng.choice([b"", data[late].tobytes()]))
        for each in list(buckets._unparsed) if key % 3 == 0 else ():
            buckets.complete(each, terms=int(each.key) % 40 + 1)
        if key % 4 == 0:
            buckets.shed(rng.choice(made[-50:]))
        held = [each for each in made if each.address]
        found = buckets.with_terms(HERE, key % 40 + 1)
        if any(each.vector and each.terms is None for each in held):
            assert found is None
        else:
            assert set(found) == {each for each in held if each.terms == key % 40 + 1}
        assert (nearest(buckets, data[late]) == late) == (
            made[late] in held and made[late].vector != b""
        )
    buckets.purge(OWNER)
    assert not (buckets._buckets or buckets.has_unfinished)


def test_a_child_forked_during_a_change_starts_empty_and_unlocked():
    buckets, data = Buckets(10, lambda: 0), vectors(2)
    add(buckets, 0, data[0])
    buckets._lock.acquire()
    buckets.after_fork()
    add(buckets, 1, data[1])
    assert (len(buckets), nearest(buckets, data[0])) == (1, 1)
