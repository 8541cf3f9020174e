"""What every store must do. Each test runs on each store, under both drivers."""

import asyncio
import time

import msgspec
import pytest

from semcache.driver import ASYNC, SYNC, run
from semcache.errors import ConfigError
from semcache.options import Options
from semcache.stores.base import MAX_MARKS, Entry, Owner, Stale, Store
from semcache.stores.opening import open_store
from tests.servers import eventually

# On three different masters of the test cluster.
A, B, PUBLIC = "a1", "b2", "c2"
KEY, FEED, LOCK = f"{A}:e:01", f"{A}:v:01", f"{A}:f:01"
ROOT, ORDERS, NEWS = f"{A}:n:", f"{A}:b:orders", f"{PUBLIC}:b:news"
ANN = Owner("app", "acme", "ann", "search")
LONG, SHORT = 600.0, 0.05


class Blocking:
    """A store whose flows are plain calls."""

    def __init__(self, store, io, finish):
        self._store, self._io, self._finish = store, io, finish

    def __getattr__(self, name):
        return lambda *args: self._finish(getattr(self._store, name)(self._io, *args))


@pytest.fixture(params=["sync", "async"])
def drive(request):
    if request.param == "sync":
        yield lambda store: Blocking(store, SYNC, run)
    else:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            yield lambda store: Blocking(store, ASYNC, runner.run)


@pytest.fixture
def s(store, drive):
    return drive(store)


@pytest.fixture
def shared(shared_store, drive):
    return drive(shared_store)


def entry(stamps, payload=b"result", fetched_at=100.0, owner=ANN):
    return Entry(payload, stamps, fetched_at, fetched_at + LONG, owner, 0.5, 0.01)


def fill(s, key=KEY, tokens=(ROOT, ORDERS, NEWS), **fields):
    made = entry(s.stamp(list(tokens), LONG), **fields)
    assert s.put(key, made, LONG)
    return made


def test_it_is_a_store(store):
    assert isinstance(store, Store)


def test_an_entry_comes_back_as_it_was_put(s):
    assert s.get(KEY) is None
    for size in (0, 255, 256, 65_535, 65_536, 1_000_000):
        made = fill(s, payload=(bytes(range(256)) * 4000)[:size])
        assert s.get(KEY) == made
    made = fill(s, tokens=(), owner=Owner("", None, "Zoë 🙂", None), fetched_at=101)
    assert s.get(KEY) == made


def test_stamps_hold_until_their_token_is_deleted(s):
    first = s.stamp([ROOT, NEWS], LONG)
    assert s.stamp([NEWS, ROOT], LONG) == first
    s.delete([NEWS])
    second = s.stamp([ROOT, NEWS], LONG)
    assert second[ROOT] == first[ROOT]
    assert second[NEWS] != first[NEWS]


@pytest.mark.parametrize("token", [ORDERS, NEWS])
def test_a_deleted_token_makes_an_entry_stale_for_good(s, token):
    fill(s)
    s.delete([token])
    assert s.get(KEY) == Stale(token)
    s.stamp([token], LONG)
    assert not isinstance(s.get(KEY), Entry)


def test_deleting_leaves_everything_else(s):
    made = fill(s)
    s.delete([])
    s.delete([f"{A}:b:orders/7", f"{B}:b:orders", f"{A}:e:02"])
    assert s.get(KEY) == made
    s.delete([KEY])
    assert s.get(KEY) is None


def test_names_are_only_text(s):
    odd = [f"{A}:n:{path}" for path in ("{b}", "}:{", "*", "a:b", "é", "'\"%")]
    made = fill(s, tokens=odd)
    assert s.get(KEY) == made
    s.delete([odd[1]])
    assert s.get(KEY) == Stale(odd[1])


def test_many_tokens_at_once(s):
    tokens = [f"{A}:b:items/{number}" for number in range(9000)]
    made = fill(s, tokens=tokens)
    assert s.get(KEY) == made
    s.lease(tokens, "writer", LONG)
    assert not isinstance(s.get(KEY), Entry)


@pytest.mark.parametrize("token", [ORDERS, NEWS])
def test_a_read_that_raced_a_write_is_not_stored(s, token):
    stamps = s.stamp([ORDERS, NEWS], LONG)
    s.delete([token])
    s.stamp([token], LONG)
    assert not s.put(KEY, entry(stamps), LONG)
    assert s.get(KEY) is None


def test_a_slow_fetch_does_not_replace_a_later_one(s):
    later = fill(s, fetched_at=200.0)
    assert not s.put(KEY, entry(later.stamps, b"earlier", 100.0), LONG)
    assert s.get(KEY) == later


@pytest.mark.parametrize("token", [ORDERS, NEWS])
def test_a_stale_entry_is_replaced_whatever_its_time(s, token):
    fill(s, fetched_at=200.0)
    s.delete([token])
    made = fill(s, fetched_at=100.0)
    assert s.get(KEY) == made


def test_an_entry_keeps_its_tokens_and_nothing_shortens_them(s):
    def kept():
        made = entry(s.stamp([ORDERS, NEWS], 4 * SHORT))
        return s.put(KEY, made, LONG) and made

    made = eventually(kept)  # on a busy machine the tokens may expire before the put
    s.stamp([ORDERS, NEWS], SHORT)
    s.put(f"{A}:e:02", made, SHORT)
    time.sleep(5 * SHORT)
    assert s.get(KEY) == made


def test_a_lease_invalidates_and_stops_stamps(s):
    made = fill(s)
    s.lease([ORDERS, NEWS], "writer", LONG)
    assert not isinstance(s.get(KEY), Entry)
    assert not s.put(KEY, made, LONG)
    s.delete([ORDERS, NEWS])
    assert s.stamp([ROOT, ORDERS], LONG) is None
    assert s.stamp([ROOT, NEWS], LONG) is None
    assert s.stamp([ROOT], LONG) == {ROOT: made.stamps[ROOT]}
    s.release([ORDERS, NEWS], "writer", 0)
    assert s.stamp([ORDERS, NEWS], LONG)


def test_each_writer_has_its_own_lease(s):
    s.lease([ORDERS], "one", LONG)
    s.lease([ORDERS], "two", LONG)
    s.lease([ORDERS], "two", LONG)
    s.release([ORDERS], "two", 0)
    assert s.stamp([ORDERS], LONG) is None
    s.release([ORDERS], "one", 0)
    assert s.stamp([ORDERS], LONG)


def test_releasing_invalidates_even_with_no_lease(s):
    fill(s)
    s.release([ORDERS], "writer", 0)
    assert s.get(KEY) == Stale(ORDERS)


def test_a_grace_period_holds_and_then_ends(s):
    s.lease([ORDERS, ROOT], "writer", LONG)
    s.release([ORDERS], "writer", SHORT)
    s.release([ROOT], "writer", LONG)
    s.release([NEWS], "one whose lease was lost", LONG)
    assert eventually(lambda: s.stamp([ORDERS], LONG))
    assert s.stamp([ROOT], LONG) is None
    assert s.stamp([NEWS], LONG) is None


def test_an_entrys_later_fields_are_kept_and_counted(s):
    plain = fill(s)
    before = s.stats("app").bytes
    made = msgspec.structs.replace(
        plain,
        code="c0de",
        bucket=FEED,
        probes=(("file", b"a" * 3000, b"\xff"),),
        steps=((("step", b"1", None), 99.5),),
    )
    assert s.put(KEY, made, LONG)
    assert s.get(KEY) == made
    assert s.stats("app").bytes > before + 3000


@pytest.mark.parametrize("token", [ROOT, NEWS])
def test_entries_miss_until_every_writer_has_resumed(s, token):
    made = fill(s)
    for holder in ("one", "two", "one"):
        s.suspend([token], holder, LONG)
    for holder in ("one", "two"):
        assert s.get(KEY) == Stale(token)
        assert s.stamp([token], LONG) is None
        assert not s.put(f"{A}:e:02", made, LONG)
        s.resume([token], holder)
    assert s.get(KEY) == made
    assert s.stamp(list(made.stamps), LONG) == made.stamps


def test_whatever_deletes_a_suspended_token_is_final(s):
    def crowd():
        holders = [str(number) for number in range(MAX_MARKS)]
        for holder in holders:
            s.suspend([ROOT], holder, LONG)
        for holder in holders:
            s.resume([ROOT], holder)

    for meanwhile in (
        lambda: s.delete([ROOT]),
        lambda: s.delete([ORDERS]),
        lambda: s.release([ROOT], "another", 0),
        lambda: s.release([ROOT], "writer", 0),
        lambda: s.resume([ROOT], "one whose mark was lost"),
        crowd,
    ):
        fill(s)
        s.suspend([ROOT], "writer", LONG)
        meanwhile()
        s.suspend([ROOT], "writer", LONG)
        s.resume([ROOT], "writer")
        assert not isinstance(s.get(KEY), Entry)


def test_a_missing_token_is_leased_by_suspending_it(s):
    s.suspend([ROOT], "writer", LONG)
    assert s.stamp([ROOT], LONG) is None
    s.resume([ROOT], "writer")
    assert s.stamp([ROOT], LONG)


def test_a_dead_writers_mark_invalidates(shared):
    fill(shared)
    shared.suspend([ROOT], "dead", SHORT)
    shared.suspend([ROOT], "alive", LONG)
    shared.resume([ROOT], "alive")
    eventually(lambda: shared.stamp([ROOT], LONG))
    assert shared.get(KEY) == Stale(ROOT)
    made = fill(shared)
    assert shared.get(KEY) == made


class Own:
    """A user's own store, which borrows its methods from one of ours."""

    def __init__(self, store, without=()):
        for name in dir(store):
            if name[0] != "_" and name not in without:
                setattr(self, name, getattr(store, name))


def test_a_store_that_lacks_methods_is_told_which(store):
    with pytest.raises(ConfigError, match="Own lacks suspend, resume, scan, feeds, which"):
        open_store(Own(store, ["suspend", "resume", "scan", "feeds"]), Options(), time.time)


def test_a_store_may_lease_in_place_of_suspending(store, drive):
    own = Own(store)
    own.suspend = store.lease
    own.resume = lambda io, tokens, holder: store.release(io, tokens, holder, 0.0)
    s = drive(open_store(own, Options(), time.time))
    fill(s)
    s.suspend([ROOT], "writer", LONG)
    assert s.stamp([ROOT], LONG) is None
    s.resume([ROOT], "writer")
    assert s.get(KEY) == Stale(ROOT)
    assert s.stamp([ROOT], LONG)


def test_nothing_is_resumed_while_a_deletion_is_owed(shared_store, drive):
    failing = Own(shared_store)
    failing.delete = lambda io, names: 1 / 0
    wrapped = open_store(failing, Options(), time.time)
    writer, other = drive(wrapped), drive(shared_store)
    made = fill(other)
    writer.suspend([ROOT], "writer", LONG)
    writer.resume([ROOT], "writer")
    assert other.get(KEY) == made
    writer.suspend([ROOT], "writer", LONG)
    writer.delete([ORDERS])
    writer.resume([ROOT], "writer")
    assert other.get(KEY) == Stale(ROOT)
    failing.delete = shared_store.delete
    eventually(lambda: not wrapped.pending)


OWNERS = [
    ANN,
    Owner("app", "acme", "ann", "weather"),
    Owner("app", "acme", "bob", "search"),
    Owner("app", "globex", "ann", "search"),
    Owner("app", None, None, "search"),
    Owner("other", "acme", "ann", "search"),
]
FILTERS = [
    (Owner("app"), {0, 1, 2, 3, 4}),
    (Owner("app", "acme"), {0, 1, 2}),
    (Owner("app", "acme", "ann"), {0, 1}),
    (Owner("app", tool="search"), {0, 2, 3, 4}),
    (Owner("app", ""), set()),
]


def test_purge_and_stats_go_by_owner(s):
    keys = [f"{(A, B, PUBLIC)[number % 3]}:e:0{number}" for number in range(len(OWNERS))]
    for owner, covered in FILTERS:
        for key, whose in zip(keys, OWNERS, strict=True):
            fill(s, key, owner=whose, payload=b"x" * 1000)
        stats = s.stats("app")
        assert (stats.entries, stats.entries_by_tool) == (5, {"search": 4, "weather": 1})
        assert 5000 <= stats.bytes < 15_000
        assert s.purge(owner) == len(covered)
        assert {number for number, key in enumerate(keys) if s.get(key) is None} == covered


def scanned(s, owner, count=3, between=lambda: None):
    found, cursor = s.scan(owner, None, count)
    while cursor is not None:
        between()
        more, cursor = s.scan(owner, cursor, count)
        found += more
    return {key: (held, valid) for key, held, valid in found}


def test_a_scan_goes_by_owner_and_shows_what_is_invalid(s):
    assert scanned(s, Owner("app")) == {}
    keys = [f"{(A, B, PUBLIC)[number % 3]}:e:0{number}" for number in range(len(OWNERS))]
    made = [
        fill(s, key, [f"{A}:b:{number}", NEWS][: number + 1], owner=whose, payload=b"x" * 270_000)
        for number, (key, whose) in enumerate(zip(keys, OWNERS, strict=True))
    ]
    s.delete([f"{A}:b:1"])
    s.suspend([f"{A}:b:2"], "writer", LONG)
    for owner, covered in FILTERS:
        expected = {keys[number]: (made[number], number not in (1, 2)) for number in covered}
        assert scanned(s, owner, 1000 if len(covered) > 4 else 3) == expected


def test_a_scan_takes_short_steps_and_misses_nothing_while_the_store_changes(s):
    keys = {f"{A}:e:{number}" for number in range(60)}
    for key in keys:
        fill(s, key, tokens=())
    assert len(s.scan(ANN, None, 5)[0]) < 20
    others = iter(range(1000))
    found = scanned(s, ANN, 10, lambda: fill(s, f"{A}:e:0{next(others)}"))
    assert keys <= found.keys()
    assert all(valid for _, valid in found.values())


def test_a_dead_writers_lease_ends_but_not_anothers(shared):
    shared.lease([ORDERS], "alive", LONG)
    shared.lease([ORDERS, NEWS], "dead", SHORT)
    assert eventually(lambda: shared.stamp([NEWS], LONG))
    assert shared.stamp([ORDERS], LONG) is None


def test_renewing_extends_a_lease(shared):
    shared.lease([ORDERS], "writer", SHORT)
    shared.lease([ORDERS], "writer", LONG)
    time.sleep(2 * SHORT)
    assert shared.stamp([ORDERS], LONG) is None


def test_an_entry_expires(shared):
    assert shared.put(KEY, entry({}), SHORT)
    eventually(lambda: shared.get(KEY) is None)


def test_a_lock_has_one_holder(shared):
    assert shared.lock(LOCK, "one", LONG)
    assert shared.lock(LOCK, "one", LONG)
    shared.unlock(LOCK, "two")
    assert not shared.lock(LOCK, "two", LONG)
    shared.unlock(LOCK, "one")
    assert shared.lock(LOCK, "two", SHORT)
    eventually(lambda: shared.lock(LOCK, "three", LONG))


def append(shared, records, owner=ANN, ttl=LONG, limit=1000):
    for record in records:
        shared.append(FEED, record, owner, ttl, limit)


def test_a_feed_is_read_in_pages(shared):
    empty = shared.read(FEED, None, 10)
    assert (empty.records, empty.restarted) == ([], False)
    append(shared, [b"a", b"", b"\x00\xff"])
    first = shared.read(FEED, empty.cursor, 2)
    second = shared.read(FEED, first.cursor, 2)
    third = shared.read(FEED, second.cursor, 2)
    append(shared, [b"d"])
    pages = [first, second, third, shared.read(FEED, third.cursor, 2)]
    assert [page.records for page in pages] == [[b"a", b""], [b"\x00\xff"], [], [b"d"]]
    assert not any(page.restarted for page in pages[1:])


def test_a_feed_keeps_its_last_records_and_a_slow_reader_skips_the_rest(shared):
    records = [b"%d" % number for number in range(300)]
    append(shared, records[:1], limit=20)
    cursor = shared.read(FEED, None, 10).cursor
    append(shared, records[1:], limit=20)
    kept = shared.read(FEED, cursor, 1000).records
    assert 20 <= len(kept) <= 150
    assert kept == records[-len(kept) :]


def test_records_expire_one_by_one(shared):
    append(shared, [b"stays"])
    append(shared, [b"goes", b"goes"], ttl=SHORT)
    append(shared, [b"stays too"])
    eventually(lambda: shared.read(FEED, None, 2).records == [b"stays", b"stays too"])


@pytest.mark.parametrize("refilled", [[], [b"new", b"newer"]])
def test_a_deleted_feed_restarts_its_readers(shared, refilled):
    append(shared, [b"old"])
    cursor = shared.read(FEED, None, 10).cursor
    shared.delete([FEED])
    append(shared, refilled)
    page = shared.read(FEED, cursor, 10)
    assert (page.records, page.restarted) == (refilled, True)
    assert not shared.read(FEED, page.cursor, 10).restarted


def test_purge_takes_records_out_of_feeds(shared):
    for owner, covered in FILTERS:
        shared.delete([FEED])
        for number, whose in enumerate(OWNERS):
            append(shared, [b"%d" % number], whose)
        cursor = shared.read(FEED, None, 10).cursor
        assert shared.stats("app").records == 5
        assert shared.purge(owner) == 0
        page = shared.read(FEED, cursor, 10)
        left = [b"%d" % number for number in range(6) if number not in covered]
        assert (page.records, page.restarted) == ((left, True) if covered else ([], False))


def test_purge_reaches_the_end_of_a_long_feed(shared):
    append(shared, [b"kept"], OWNERS[2])
    append(shared, [b"gone"] * 600)
    shared.purge(ANN)
    append(shared, [b"later"])
    assert shared.read(FEED, None, 2).records == [b"kept", b"later"]
