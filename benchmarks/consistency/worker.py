"""One worker of the history check, and the shared memory in which the workers keep score.

The back end is a version number for each item. A write raises it, and once the write has
returned it raises the item's floor. A read looks at the floors before it starts, so a version
below a floor is a stale result. One that was never committed counts as foreign.
"""

import asyncio
import fcntl
import logging
import mmap
import os
import random
import signal
import tempfile
import threading
import time
from collections import defaultdict

from benchmarks.consistency.controls import REMOVALS
from semcache import Cache
from semcache.driver import SYNC, run
from semcache.options import Options
from semcache.stores.opening import open_store

WORKERS, TENANTS, USERS, ITEMS = 4, 15, 2, 6
PUBLIC = TENANTS * ITEMS  # the item that belongs to no tenant
UNREPORTED = PUBLIC + 1  # the item whose changes only a probe can see
UNCOMMITTED = 2**62  # the version that a transaction sees of an item that it wrote
COUNTS = (
    *("operations", "reads", "hits", "writes", "stale", "foreign"),
    *("killed_writes", "unacknowledged_writes", "stale_after_unacknowledged"),
    *("killed_in_transaction", "killed_before_naming", "served_on_error"),
)
PADDING = "x" * 500


def _numbers(count):
    """Return an array of integers in memory that forked processes share."""
    return memoryview(mmap.mmap(-1, 8 * count)).cast("q")


class World:
    """The true versions and the counts. It is made before forking, and outlives any worker."""

    def __init__(self):
        self.versions = _numbers(UNREPORTED + 1)
        self.floors = _numbers(UNREPORTED + 1)  # of writes that the store acknowledged
        self.all_floors = _numbers(UNREPORTED + 1)
        self.limit = _numbers(1)  # workers pause at this many operations
        self.upsets = _numbers(1)  # odd while the store may lose a lease
        self._counts = {name: _numbers(WORKERS) for name in COUNTS}
        self._lock = tempfile.TemporaryFile()  # noqa: SIM115 (a file lock dies with its holder)

    def count(self, name, worker):
        self._counts[name][worker] += 1

    def total(self, name):
        return sum(self._counts[name])

    def lift(self, numbers, items, values=None):
        """Raise some numbers to `values`, or by one."""
        fcntl.lockf(self._lock, fcntl.LOCK_EX)
        for at, item in enumerate(items):
            numbers[item] = max(numbers[item], values[at]) if values else numbers[item] + 1
        lifted = [numbers[item] for item in items]
        fcntl.lockf(self._lock, fcntl.LOCK_UN)
        return lifted


def disable_leases(store):
    """Make a write delete its tokens before and after it runs, but not hold them meanwhile."""
    store.lease = lambda io, tokens, holder, seconds: store.delete(io, tokens)


def disable_stamps(store):
    """Make a read take its stamps when its result is stored, not before it is fetched."""
    put = store.put

    async def put_with_new_stamps(io, key, entry, ttl):
        entry.stamps.update(await store.stamp(io, list(entry.stamps), ttl) or {})
        return await put(io, key, entry, ttl)

    store.put = put_with_new_stamps


# The controls that alter a store. Those that alter the cache are in controls.py.
DOUBLES = {"leases": disable_leases, "stamps": disable_stamps}


class Worker:
    """One process, which makes random calls through its own cache and checks each result."""

    def __init__(self, world, number, url, seed, settings):
        self.world, self.number, self.settings = world, number, settings
        self.random = random.Random(seed)
        self.own_floors = [0] * (UNREPORTED + 1)  # a process's writes bind it, acknowledged or not
        self.loop = asyncio.new_event_loop()
        self.store = open_store(url, Options(), time.time).inner
        if settings.disable in DOUBLES:
            DOUBLES[settings.disable](self.store)
        elif settings.disable:
            setattr(*REMOVALS[settings.disable])
        self.acknowledged, self.uncommitted = defaultdict(list), None
        for name in ("lease", "suspend", "release"):
            self._watch(name)
        # The tools hold their own worker, but all read one world, and so must share entries.
        self.cache = Cache(
            self.store,
            lease=2.0,
            flight_timeout=0.05,
            ignore_settings=["self"],
            # Otherwise the end of a session would make up for the missing transaction.
            autocommit=settings.disable == "transactions",
        )
        self._declare()

    def _watch(self, name):
        """Wrap a method of the store, to note the tokens for which it succeeded."""
        method = getattr(self.store, name)

        async def watched(io, tokens, *rest):
            mine = threading.current_thread() is threading.main_thread()
            await method(io, tokens, *rest)
            if mine:
                self.acknowledged[name] += tokens

        setattr(self.store, name, watched)

    def _declare(self):
        cache = self.cache

        @cache.read(ttl=600, reads=["items/{item}"])
        def get_item(item):
            return self._fetch([self.first + item], self.user)

        @cache.read(ttl=600, reads=["items/{item}"])
        async def get_item_async(item):
            return self._fetch([self.first + item], self.user)

        @cache.read(ttl=600, scope="tenant", reads=["items"])
        def list_items():
            return self._fetch(range(self.first, self.first + ITEMS), None)

        @cache.read(ttl=600, scope="public", reads=["public:news"])
        def news():
            return self._fetch([PUBLIC], None)

        @cache.read(ttl=600, reads=["items/{@result.item}"])
        def find_item(item):
            return {"item": item, "rows": self._fetch([self.first + item], self.user)}

        @cache.read(ttl=600, reads=[])
        def look_up(item):
            rows = self._fetch([self.first + item], self.user)
            cache.depend(f"items/{item}")
            return rows

        @cache.read(ttl=600, reads=[], probe=lambda arguments: self.world.versions[UNREPORTED])
        def probed():
            return self._fetch([UNREPORTED], None)

        @cache.read(ttl=0.05, stale_if_error=600, reads=["items/{item}"])
        def unreliable(item):
            if self.random.random() < 0.5:
                self.failed = self.fetched = True
                raise ConnectionError
            return self._fetch([self.first + item], self.user)

        get = {"argument": "method", "one_of": ["GET"]}

        @cache.read(ttl=600, reads=["items/{item}"], writes=["items/{item}"], read_if=get)
        def request(item, method="GET"):
            items = [self.first + item]
            return self._fetch(items, self.user) if method == "GET" else self._commit(items)

        @cache.workflow(ttl=600)
        def digest(item):
            return look_up(item) + probed()

        @cache.workflow(ttl=600)
        def summary(item):
            return get_item(item) + news()

        @cache.write(writes=["items/{item}"])
        def set_item(item):
            return self._commit([self.first + item])

        @cache.write(writes=["items/{item}"])
        async def set_item_async(item):
            return self._commit([self.first + item])

        @cache.write()
        def set_all():
            return self._commit(range(self.first, self.first + ITEMS))

        @cache.write(writes=["public:news"])
        def publish():
            return self._commit([PUBLIC])

        @cache.write(writes=["items/{@result.item}"])
        def set_by_result(item):
            written = self._commit([self.first + item], "killed_before_naming")
            return {"item": item if self.random.random() < 0.9 else None, "written": written}

        @cache.write(writes=["items/{item}"])
        def stage(item):
            self.uncommitted = self.first + item

        def transact(item):
            with cache.transaction():
                stage(item)
                get_item(item)
                list_items()
                self.uncommitted = None
                return self._commit([self.first + item], "killed_in_transaction")

        wait, share = self.loop.run_until_complete, self.settings.write_share
        # Each is a weight, a check, a call, and the items that a read's result must hold.
        self.operations = [
            (30 * (1 - share), self._read, get_item, "one"),
            (7 * (1 - share), self._read, lambda item: find_item(item)["rows"], "one"),
            (7 * (1 - share), self._read, look_up, "one"),
            (7 * (1 - share), self._read, request, "one"),
            (7 * (1 - share), self._read, unreliable, "one"),
            (4 * (1 - share), self._read, lambda item: probed(), "unreported"),
            (3 * (1 - share), self._read, digest, "one and unreported"),
            (10 * (1 - share), self._read, lambda item: wait(get_item_async(item)), "one"),
            (8 * (1 - share), self._read, lambda item: list_items(), "all"),
            (7 * (1 - share), self._read, lambda item: news(), "news"),
            (10 * (1 - share), self._read, summary, "one and news"),
            (25 * share, self._write, set_item, None),
            (20 * share, self._write, lambda item: set_by_result(item)["written"], None),
            (15 * share, self._write, transact, None),
            (10 * share, self._write, lambda item: request(item, "PUT"), None),
            (10 * share, self._change_unreported, None, None),
            (15 * share, self._write, lambda item: wait(set_item_async(item)), None),
            (4 * share, self._write, lambda item: set_all(), None),
            (1 * share, self._write, lambda item: publish(), None),
        ]

    def work(self):
        logging.disable(logging.WARNING)
        world, parent = self.world, os.getppid()
        weights = [operation[0] for operation in self.operations]
        while os.getppid() == parent:
            if world.total("operations") >= world.limit[0]:
                time.sleep(0.01)
                continue
            # Skewed, so that the workers often meet on one item.
            tenant = int(TENANTS * self.random.random() ** self.settings.skew)
            item = int(ITEMS * self.random.random() ** self.settings.skew)
            self.first, self.user = tenant * ITEMS, f"u{self.random.randrange(USERS)}"
            _, check, call, shape = self.random.choices(self.operations, weights)[0]
            with self.cache.session(tenant=f"t{tenant}", user=self.user):
                check(call, item, shape)
            self._count("operations")

    def _count(self, name):
        self.world.count(name, self.number)

    def _dawdle(self):
        """Sometimes pause for a moment, so that the workers interleave in many ways."""
        if self.random.random() < 0.2:
            time.sleep(self.random.random() * 0.004)

    def _fetch(self, items, user):
        self.fetched = True
        rows = [[item, user, self.world.versions[item], PADDING] for item in items]
        for row in rows:
            row[2] = UNCOMMITTED if row[0] == self.uncommitted else row[2]
        # Now and then long enough for whole writes to come and go.
        time.sleep(0.03) if self.random.random() < 0.05 else self._dawdle()
        return rows

    def _read(self, call, item, shape):
        """Make a read, and count its result as foreign or stale if it is."""
        world = self.world
        parts = {
            "one": [(self.first + item, self.user)],
            "all": [(self.first + number, None) for number in range(ITEMS)],
            "news": [(PUBLIC, None)],
            "unreported": [(UNREPORTED, None)],
        }
        wanted = [row for part in shape.split(" and ") for row in parts[part]]
        floors = {at: max(world.floors[at], self.own_floors[at]) for at, _ in wanted}
        all_floors = {at: world.all_floors[at] for at, _ in wanted}
        self.fetched = self.failed = False
        try:
            rows = call(item)
        except ConnectionError:
            assert self.failed
            return
        self._count("reads")
        if self.failed:
            self._count("served_on_error")
        if not self.fetched:
            self._count("hits")
        if [(at, user) for at, user, version, _ in rows if version != UNCOMMITTED] != wanted:
            self._count("foreign")
        elif any(version < floors[at] for at, _, version, _ in rows):
            self._count("stale")
        elif any(version < all_floors[at] for at, _, version, _ in rows):
            self._count("stale_after_unacknowledged")

    def _write(self, call, item, _):
        self.acknowledged.clear()
        self.upsets = self.world.upsets[0]
        items, versions = call(item)
        self._settle(
            items, versions, bool(self.acknowledged["release"]) or self.settings.disable in REMOVALS
        )

    def _change_unreported(self, *_):
        self._settle([UNREPORTED], self.world.lift(self.world.versions, [UNREPORTED]), True)

    def _commit(self, items, death=None):
        """Raise the items' versions. Sometimes the process then dies, counted under `death`."""
        dies = self.random.random() < self.settings.kill_share
        time.sleep(0.02) if dies else self._dawdle()
        versions = self.world.lift(self.world.versions, items)
        if dies:
            # It never returns, but its lease must keep older results from being served.
            self._settle(items, versions, self._kept_its_lease(death == "killed_before_naming"))
            if death:
                self._count(death)
            self._count("killed_writes")
            self._count("operations")
            os.kill(os.getpid(), signal.SIGKILL)
        self._dawdle()
        return items, versions

    def _kept_its_lease(self, suspends):
        """Return True if the store still holds the dying write's lease, and so must honour it."""
        tokens = self.acknowledged["lease"] + self.acknowledged["suspend"]
        if self.settings.disable in REMOVALS:
            return True  # the server is left alone, so nothing is excused
        if not self.acknowledged["lease"] or (suspends and not self.acknowledged["suspend"]):
            return False
        if self.upsets == self.world.upsets[0] and self.upsets % 2 == 0:
            return True
        try:  # an eviction or a restart may have taken it, so look
            return all(run(self.store.stamp(SYNC, [token], 1.0)) is None for token in tokens)
        except Exception:
            return False

    def _settle(self, items, versions, acknowledged):
        """Record a finished write, by raising the floors below which a read is stale."""
        world = self.world
        self._count("writes")
        if acknowledged:
            world.lift(world.floors, items, versions)
        else:
            self._count("unacknowledged_writes")
        world.lift(world.all_floors, items, versions)
        for item, version in zip(items, versions, strict=True):
            self.own_floors[item] = version
