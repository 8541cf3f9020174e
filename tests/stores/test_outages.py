"""The wrapper around shared stores, on a store whose faults the test controls."""

import logging
import os
import subprocess
import sys
import threading
import time

import pytest

from semcache.driver import SYNC, run
from semcache.errors import StoreError
from semcache.options import Options
from semcache.stores import outages, recovery
from semcache.stores.base import Entry, Owner
from semcache.stores.memory import MemoryStore
from semcache.stores.outages import Backlog
from semcache.stores.resilient import Resilient
from tests.servers import eventually

TOKEN, KEY = "a1:b:orders", "a1:e:1"


class Flaky:
    """A user's shared store. `before` and `after` see each call, and may raise or wait."""

    shared = True

    def __init__(self):
        self.memory = MemoryStore(2**24, time.time)
        self.down = False
        self.before = self.after = lambda name, *args: None

    def _method(name):
        async def method(self, io, *args):
            self.before(name, *args)
            if self.down:
                raise OSError("no route to flaky://ann:hunter2@host")
            result = await getattr(self.memory, name)(io, *args) if "lock" not in name else True
            self.after(name, *args)
            return result

        return method

    get, stamp, put, delete = map(_method, ["get", "stamp", "put", "delete"])
    lease, release, lock, unlock = map(_method, ["lease", "release", "lock", "unlock"])
    suspend, resume = map(_method, ["suspend", "resume"])
    purge, stats, scan, feeds = map(_method, ["purge", "stats", "scan", "feeds"])

    def close(self):
        pass


@pytest.fixture
def flaky():
    return Flaky()


@pytest.fixture
def store(flaky):
    store = Resilient(flaky, Options())
    yield store
    flaky.down = False
    store.close()


def fill(store, tokens=(TOKEN,)):
    stamps = run(store.stamp(SYNC, tokens, 600))
    assert run(store.put(SYNC, KEY, Entry(b"old", stamps, 1.0, 2.0, Owner("")), 600))


def serves(store):
    try:
        return isinstance(run(store.get(SYNC, KEY)), Entry)
    except StoreError:
        return False


def fail_in_background(name, *args):
    if threading.current_thread() is not threading.main_thread():
        raise OSError("not yet")


def owe(store, flaky, names):
    flaky.down = True
    run(store.delete(SYNC, names))
    flaky.down = False


def test_nothing_is_served_or_stamped_until_the_backlog_is_applied(store, flaky):
    fill(store)
    flaky.before = fail_in_background
    owe(store, flaky, [TOKEN])
    assert store.pending and serves(flaky) and not serves(store)
    with pytest.raises(StoreError):
        run(store.stamp(SYNC, [TOKEN], 600))
    flaky.before = lambda *_: None
    eventually(lambda: not store.pending)
    assert not serves(flaky)


@pytest.mark.parametrize("applied_meanwhile", [False, True])
def test_a_debt_in_another_space_stops_a_hit(store, flaky, applied_meanwhile):
    flaky.shard = lambda space: space
    store = Resilient(flaky, Options())
    fill(store, ["public:b:news"])
    flaky.before = fail_in_background
    owe(store, flaky, ["public:b:news"])

    def apply_once_read(name, *args):
        if name == "get" and applied_meanwhile:
            flaky.before = lambda *_: None
            eventually(lambda: not store.pending)

    flaky.after = apply_once_read
    assert not serves(store)
    flaky.before = lambda *_: None
    store.close()


def test_a_debt_added_while_its_twin_is_being_sent_is_sent_too(store, flaky):
    applied, go_on = threading.Event(), threading.Event()

    def hold_the_reply(name, *args):
        if name == "delete" and not applied.is_set():
            applied.set()
            go_on.wait(30)

    flaky.after = hold_the_reply
    owe(store, flaky, [TOKEN])
    assert applied.wait(30)
    fill(flaky)  # another worker caches, and then we write again
    owe(store, flaky, [TOKEN])
    go_on.set()
    eventually(lambda: not store.pending)
    assert not serves(flaky)


def test_a_lease_whose_reply_was_lost_is_still_released(store, flaky):
    def lose_the_reply(name, *args):
        if name == "lease":
            flaky.down = True
            raise TimeoutError

    flaky.after = lose_the_reply
    run(store.lease(SYNC, [TOKEN], "writer", 600))
    run(store.release(SYNC, [TOKEN], "writer", 0))
    flaky.down = False
    eventually(lambda: not store.pending)
    assert run(flaky.stamp(SYNC, [TOKEN], 600))


def test_a_grace_period_outlasts_an_outage(store, flaky):
    flaky.down = True
    run(store.lease(SYNC, [TOKEN], "writer", 600))
    run(store.release(SYNC, [TOKEN], "writer", 600))
    flaky.down = False
    eventually(lambda: not store.pending)
    assert run(flaky.stamp(SYNC, [TOKEN], 600)) is None


def test_an_interrupted_release_is_owed(store, flaky):
    def interrupt(name, *args):
        flaky.before = lambda *_: None
        raise KeyboardInterrupt

    fill(store)
    flaky.before = interrupt
    with pytest.raises(KeyboardInterrupt):
        run(store.release(SYNC, [TOKEN], "writer", 0))
    eventually(lambda: not serves(flaky))


def test_the_backlog_is_bounded_and_forgets_nothing(monkeypatch):
    monkeypatch.setattr(outages, "MAX_NAMES", 100)
    monkeypatch.setattr(outages, "MAX_SPACES", 100)
    backlog = Backlog()
    backlog.add([TOKEN], "abandoned", 600)
    for number in range(3 * outages.MAX_NAMES):
        backlog.add([f"{number % 7}:b:{number}"], f"writer{number}")
    debts = {space: debt for space, _, debt in backlog.debts()}
    assert len(list(backlog.debts())) == 8
    assert debts["a1"].names == ("a1:n:", "a1:b:")
    assert debts["a1"].until > time.monotonic() > debts["0"].until
    for item in backlog.debts():
        backlog.settle(*item)
    backlog.add([TOKEN])
    assert [debt.names for _, _, debt in backlog.debts()] == [(TOKEN,)]
    for number in range(outages.MAX_SPACES + 1):
        backlog.add([f"{number}:n:"])
    assert not backlog.spaces and backlog.affects("any")


@pytest.mark.parametrize(("spaces", "spared"), [(100, True), (2, False)])
def test_a_full_backlog_invalidates_more(flaky, shops, monkeypatch, spaces, spared):
    monkeypatch.setattr(outages, "MAX_NAMES", 10)
    monkeypatch.setattr(outages, "MAX_SPACES", spaces)
    writer, reader = shops(flaky), shops(flaky)
    for tenant in "abcd":
        reader.warm(tenant=tenant)
    flaky.down = True
    for tenant in "abc":
        for item in ["pen", *range(5)]:
            writer.add(item, tenant)
    flaky.down = False
    for tenant in "abc":
        writer.warm(tenant=tenant)
        reader.warm(tenant=tenant)
    assert reader.hits(tenant="d") == spared


def test_each_outage_has_one_warning_with_no_password(flaky, shops, caplog):
    caplog.set_level(logging.INFO, "semcache")
    shop = shops(flaky)
    for outage in (1, 2):
        flaky.down = True
        for _ in range(10):
            shop.add()
            assert not shop.hits()
        flaky.down = False
        shop.warm()
        levels = [record.levelname for record in caplog.records]
        assert (levels.count("WARNING"), levels.count("INFO")) == (outage, outage)
    assert "hunter2" not in caplog.text


def test_writes_stop_waiting_for_a_silent_store(store, flaky):
    waits = []
    flaky.before = lambda name, *_: (waits.append(name), time.sleep(0.03))
    flaky.down = True
    for _ in range(20):
        run(store.release(SYNC, [TOKEN], "writer", 600))

    assert waits.count("release") <= 3


def test_probing_stops_when_nobody_calls(store, flaky, monkeypatch):
    monkeypatch.setattr(recovery, "IDLE_SECONDS", 0.05)
    fill(store)
    flaky.down = True
    before = set(threading.enumerate())
    assert not serves(store)
    eventually(lambda: set(threading.enumerate()) <= before)
    flaky.down = False
    assert serves(store)


def test_a_forked_child_keeps_the_backlog_and_applies_it(store, flaky):
    fill(store)
    flaky.before = fail_in_background
    owe(store, flaky, [TOKEN])
    if (child := os.fork()) == 0:
        try:
            flaky.before = lambda *_: None
            assert not serves(store)
            eventually(lambda: not store.pending)
            os._exit(int(serves(flaky)))
        finally:
            os._exit(1)
    flaky.before = lambda *_: None
    assert os.waitpid(child, 0)[1] == 0


def test_exiting_with_a_backlog_ends_and_warns(server):
    server.stop()
    program = f"import semcache; semcache.Cache({server.url!r}).invalidate('a', tenant='t')"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.returncode == 0
    assert "never reached the store" in ended.stderr
