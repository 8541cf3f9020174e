"""The in-process store: least recently used goes first, within a bound in bytes."""

import os
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence

import msgspec

from semcache import forks
from semcache.driver import Driver
from semcache.stores.base import Entry, Owner, Stale, Stamps, Stats

# What Python's objects add to the bytes that we can count, by tracemalloc.
_ITEM_OVERHEAD = 300
_ENTRY_OVERHEAD = 400
_STAMP_OVERHEAD = 120


class _Item(msgspec.Struct, gc=False):
    value: Entry | str  # an entry, or a token's value
    size: int
    until: float


class MemoryStore:
    """Entries and tokens share one queue. Evicting a token is safe, since its entries then miss."""

    shared = False

    def __init__(self, max_bytes: int, clock: Callable[[], float]) -> None:
        self._max_bytes = max_bytes
        self._clock = clock
        self._items: OrderedDict[str, _Item] = OrderedDict()
        self._bytes = 0
        # A writer can't die apart from this store, so a lease lasts until it is released.
        self._leases: dict[str, set[str]] = {}
        self._graces: OrderedDict[str, float] = OrderedDict()
        self._lock = threading.RLock()  # collecting an abandoned write may release its lease
        forks.watch(self)

    def after_fork(self) -> None:
        # Another thread may have been half-way through a change, or through a write.
        self._lock = threading.RLock()
        self._leases = {}
        self._bytes = sum(item.size for item in self._items.values())

    async def get(self, io: Driver, key: str) -> Entry | Stale | None:
        with self._lock:
            item = self._items.get(key)
            if item is None or type(entry := item.value) is not Entry:
                return None
            self._items.move_to_end(key)
            changed = self._changed(entry.stamps)
            if changed is None:
                return entry
            self._remove(key)
            return Stale(changed)

    async def stamp(self, io: Driver, tokens: Sequence[str], ttl: float) -> Stamps | None:
        with self._lock:
            now = self._clock()
            if any(name in self._leases or self._graces.get(name, now) > now for name in tokens):
                return None
            stamps = {}
            for name in tokens:
                item = self._items.get(name)
                if item is None:
                    item = self._add(name, os.urandom(8).hex(), 0, now)
                item.until = max(item.until, now + ttl)
                self._items.move_to_end(name)
                stamps[name] = str(item.value)
            self._shed(now)
            return stamps

    async def put(self, io: Driver, key: str, entry: Entry, ttl: float) -> bool:
        size = len(entry.payload) + _ENTRY_OVERHEAD
        size += sum(len(name) + _STAMP_OVERHEAD for name in entry.stamps)
        with self._lock:
            old = await self.get(io, key)
            newer = isinstance(old, Entry) and old.fetched_at > entry.fetched_at
            if newer or size > self._max_bytes or self._changed(entry.stamps) is not None:
                return False
            now = self._clock()
            self._remove(key)
            self._add(key, entry, size, now + ttl)
            for name in entry.stamps:
                self._items[name].until = max(self._items[name].until, now + ttl)
                self._items.move_to_end(name)
            self._shed(now)
            return key in self._items

    async def delete(self, io: Driver, names: Sequence[str]) -> None:
        with self._lock:
            for name in names:
                self._remove(name)

    async def lease(self, io: Driver, tokens: Sequence[str], holder: str, seconds: float) -> None:
        with self._lock:
            for name in tokens:
                self._remove(name)
                self._leases.setdefault(name, set()).add(holder)

    async def release(self, io: Driver, tokens: Sequence[str], holder: str, grace: float) -> None:
        with self._lock:
            now = self._clock()
            for name in tokens:
                self._remove(name)
                holders = self._leases.get(name, set())
                holders.discard(holder)
                if not holders:
                    self._leases.pop(name, None)
                if grace:
                    self._graces[name] = max(self._graces.pop(name, now), now + grace)
            while self._graces and next(iter(self._graces.values())) <= now:
                self._graces.popitem(last=False)

    async def purge(self, io: Driver, owner: Owner) -> int:
        with self._lock:
            entries = [(key, item) for key, item, whose in self._entries() if owner.covers(whose)]
            for key, _ in entries:
                self._remove(key)
            return len(entries)

    async def stats(self, io: Driver, namespace: str) -> Stats:
        with self._lock:
            now = self._clock()
            live = [
                (item.size, whose.tool or "")
                for _, item, whose in self._entries()
                if whose.namespace == namespace and item.until > now
            ]
        by_tool = dict(Counter(tool for _, tool in live))
        return Stats(len(live), sum(size for size, _ in live), entries_by_tool=by_tool)

    def close(self) -> None:
        pass

    def _entries(self) -> list[tuple[str, _Item, Owner]]:
        items = self._items.items()
        return [(key, it, it.value.owner) for key, it in items if isinstance(it.value, Entry)]

    def _changed(self, stamps: Stamps) -> str | None:
        items = self._items
        for name, value in stamps.items():
            token = items.get(name)
            if token is None or token.value != value:
                return name
            items.move_to_end(name)
        return None

    def _add(self, name: str, value: Entry | str, size: int, until: float) -> _Item:
        item = self._items[name] = _Item(value, size + len(name) + _ITEM_OVERHEAD, until)
        self._bytes += item.size
        return item

    def _remove(self, name: str) -> None:
        item = self._items.pop(name, None)
        if item is not None:
            self._bytes -= item.size

    def _shed(self, now: float) -> None:
        while self._items:
            name, oldest = next(iter(self._items.items()))
            if self._bytes <= self._max_bytes and oldest.until > now:
                return
            self._remove(name)
