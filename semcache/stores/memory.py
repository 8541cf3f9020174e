"""The default store, which keeps entries and tokens in this process's memory.

It implements `Store` (see `base.py`) with one ordered dict. An entry points straight at its
tokens, and deleting a token sets its `gone` flag. So a hit is one lookup and a look at a few flags.

Memory is bounded by `max_bytes`, with second-chance (CLOCK) eviction. A hit only flags what it
used, and so takes no lock. An item that reaches the front of the queue with that flag goes to the
back, and one without it is evicted. That is safe for a token too, since its entries then miss.

Everything about `_siblings` applies only after the process has forked; see `siblings.py`.
"""

import os
import threading
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from semcache.driver import Driver
from semcache.stores.base import MAX_MARKS, Entry, Owner, Scanned, Stale, Stamps, Stats
from semcache.stores.finalisers import collector
from semcache.stores.siblings import Siblings
from semcache.support import forks

# The bytes that Python's objects add to those of the data, as measured by tracemalloc.
_ITEM_OVERHEAD = 340
_ENTRY_OVERHEAD = 600
_STAMP_OVERHEAD = 120

_SWEEP = 2  # idle items that one eviction pass may step over to reach expired ones


class _Item(msgspec.Struct, gc=False):
    """An entry or a token, as the store holds it."""

    name: str
    value: Entry | str  # an entry, or a token's value
    size: int  # in bytes
    until: float  # when it expires
    tokens: "Sequence[_Item]" = ()  # those of an entry's stamps
    used: bool = False  # since it last went to the back of the queue
    gone: bool = False  # it was removed, or it is a token that is suspended for now
    marks: frozenset[str] = frozenset()  # the holders that have suspended it
    version: int = 0  # of its name among forked processes, when it was made


class _Grace(NamedTuple):
    """The time after a lease during which its token is still not issued."""

    until: float
    seconds: float


class MemoryStore:
    """The store of `Cache()` and `memory://`. `Store` says what each public method does."""

    shared = False

    def __init__(self, max_bytes: int, clock: Callable[[], float]) -> None:
        self._max_bytes = max_bytes
        self._clock = clock
        self._items: OrderedDict[str, _Item] = OrderedDict()  # by name; evicted from the front
        self._bytes = 0
        # The holders of each leased token. A writer can't die apart from this store, so a lease
        # needs no expiry and lasts until it is released.
        self._leases: dict[str, set[str]] = {}
        self._graces: OrderedDict[str, _Grace] = OrderedDict()
        # Calls of `release` that are yet to be applied, as (tokens, holder, time, grace).
        self._released: deque[tuple[Sequence[str], str, float, float]] = deque()
        self._lock = threading.RLock()
        self._siblings: Siblings | None = None  # until this process forks
        self._purges = 0  # the latest among siblings that this process has followed
        forks.prepare(self)
        forks.watch(self)

    def before_fork(self) -> None:
        """Set up the table through which parent and child will see each other's writes."""
        if not self._siblings:
            siblings = Siblings()
            self._siblings = self._siblings or siblings  # another thread may be forking too

    def after_fork(self) -> None:
        """Recover in the child, where another thread may have been half-way through a change."""
        self._lock = threading.RLock()
        for name in self._leases:
            self._remove(name)
        self._leases = {}
        self._bytes = sum(item.size for item in self._items.values())

    async def get(self, io: Driver, key: str) -> Entry | Stale | None:
        item = self._items.get(key)
        if item is None or type(entry := item.value) is not Entry:
            return None
        if self._siblings and not self._follow_siblings(self._siblings, item):
            return None
        for token in item.tokens:
            if token.gone:
                with self._lock:
                    is_only_suspended = self._items.get(token.name) is token
                    if not item.gone and not is_only_suspended:
                        self._remove(key)
                # A token may expire along with its entries, which is no invalidation.
                return Stale(token.name) if item.until > self._clock() else None
            token.used = True
        item.used = True
        return entry

    async def stamp(self, io: Driver, tokens: Sequence[str], ttl: float) -> Stamps | None:
        with self._lock:
            self._apply_releases()
            now = self._clock()
            if any(name in self._leases or self._in_grace(name, now) for name in tokens):
                return None
            self._drop_overwritten(tokens)
            stamps = {}
            for name in tokens:
                token = self._items.get(name)
                if token is None:
                    token = self._add(name, os.urandom(8).hex(), size=_item_size(name), until=now)
                self._keep(token, now + ttl)
                stamps[name] = str(token.value)
            self._evict(now, room=0)
            # Last, since a sibling marks its lease before it changes the versions.
            if self._siblings and self._siblings.is_leased(tokens, now):
                return None
            return stamps

    async def put(self, io: Driver, key: str, entry: Entry, ttl: float) -> bool:
        # A copy, since an encoder's output may sit in a buffer half as large again.
        entry = msgspec.structs.replace(entry, payload=bytes(memoryview(entry.payload)))
        size = _item_size(key) + _entry_size(entry)
        with self._lock:
            if self._siblings:
                self._follow_purges(self._siblings)
            self._drop_overwritten(entry.stamps)
            old = await self.get(io, key)
            holds_newer = isinstance(old, Entry) and old.fetched_at > entry.fetched_at
            if holds_newer or size > self._max_bytes or not self._are_current(entry.stamps):
                return False
            now = self._clock()
            tokens = tuple(self._items[name] for name in entry.stamps)
            for token in tokens:
                self._keep(token, now + ttl)
            self._remove(key)
            self._evict(now, room=size)
            self._add(key, entry, size=size, until=now + ttl, tokens=tokens)
            return not any(token.gone for token in tokens)  # making room may have evicted one

    async def delete(self, io: Driver, names: Sequence[str]) -> None:
        if self._siblings:
            self._siblings.delete(names)
        with self._lock:
            for name in names:
                self._remove(name)

    async def lease(self, io: Driver, tokens: Sequence[str], holder: str, seconds: float) -> None:
        if self._siblings:
            self._siblings.lease(tokens, holder, self._clock() + seconds)
        with self._lock:
            for name in tokens:
                self._remove(name)
                self._leases.setdefault(name, set()).add(holder)

    async def release(self, io: Driver, tokens: Sequence[str], holder: str, grace: float) -> None:
        if self._siblings:
            self._siblings.release(tokens, holder, self._clock() + grace if grace else 0.0)
        self._released.append((tokens, holder, self._clock(), grace))
        # The garbage collector may have interrupted a change in this thread. The release then
        # waits for the next call of `stamp`.
        if not collector.running:
            with self._lock:
                self._apply_releases()

    async def suspend(self, io: Driver, tokens: Sequence[str], holder: str, seconds: float) -> None:
        if self._siblings:  # their table has no marks, so the write reaches all of the parent
            return await self.lease(io, tokens, holder, seconds)
        with self._lock:
            for name in tokens:
                self._leases.setdefault(name, set()).add(holder)
                if token := self._items.get(name):
                    token.gone, token.marks = True, token.marks | {holder}
                    if len(token.marks) > MAX_MARKS:
                        self._remove(name)

    async def resume(self, io: Driver, tokens: Sequence[str], holder: str) -> None:
        if collector.running or self._siblings:
            return await self.release(io, tokens, holder, 0.0)
        with self._lock:
            for name in tokens:
                if (token := self._items.get(name)) and holder in token.marks:
                    token.marks -= {holder}
                    token.gone = bool(token.marks)
                else:
                    self._remove(name)
                self._end_lease(name, holder)

    async def purge(self, io: Driver, owner: Owner) -> int:
        with self._lock:
            if self._siblings:
                self._follow_purges(self._siblings)
                self._purges = self._siblings.purge()
            keys = [item.name for item, whose in self._entries() if owner.covers(whose)]
            for key in keys:
                self._remove(key)
            return len(keys)

    async def stats(self, io: Driver, namespace: str) -> Stats:
        with self._lock:
            now = self._clock()
            live = [
                (item.size, whose.tool or "")
                for item, whose in self._entries()
                if whose.namespace == namespace and item.until > now
            ]
        by_tool = dict(Counter(tool for _, tool in live))
        return Stats(
            entries=len(live), bytes=sum(size for size, _ in live), entries_by_tool=by_tool
        )

    async def scan(self, io: Driver, owner: Owner, cursor: Any, count: int) -> Scanned:
        # The cursor is the names as they were at the start, and how far the scan has come.
        names, start = cursor or (self._names(), 0)
        end = start + count
        found = []
        for item in map(self._items.get, names[start:end]):
            if item and isinstance(entry := item.value, Entry) and owner.covers(entry.owner):
                is_valid = not any(token.gone for token in item.tokens)
                found.append((item.name, entry, is_valid))
        next_cursor = (names, end) if end < len(names) else None
        return found, next_cursor

    async def feeds(self, io: Driver, owner: Owner) -> list[str]:
        return []

    def close(self) -> None:
        pass

    def _follow_siblings(self, siblings: Siblings, item: _Item) -> bool:
        """Apply what forked processes have done to this entry. Return False if it is gone."""
        self._follow_purges(siblings)
        if any(each.version != siblings.version(each.name) for each in (item, *item.tokens)):
            with self._lock:
                self._drop_overwritten([each.name for each in (item, *item.tokens)])
        return not item.gone

    def _follow_purges(self, siblings: Siblings) -> None:
        """Drop all entries if a sibling has purged, since the table doesn't say whose it purged."""
        if (latest := siblings.purges) != self._purges:
            with self._lock:
                for item, _ in self._entries():
                    self._remove(item.name)
                self._purges = latest

    def _drop_overwritten(self, names: Iterable[str]) -> None:
        """Remove those of these items that a sibling has deleted."""
        if siblings := self._siblings:
            for name in names:
                if (item := self._items.get(name)) and item.version != siblings.version(name):
                    self._remove(name)

    def _entries(self) -> list[tuple[_Item, Owner]]:
        """Return each item that is an entry, with its owner."""
        items = filter(None, map(self._items.get, self._names()))
        return [(item, item.value.owner) for item in items if isinstance(item.value, Entry)]

    def _names(self) -> list[str]:
        # The plain dict's keys are copied in one quick step, which no other thread can interrupt.
        return list(dict.keys(self._items))

    def _are_current(self, stamps: Stamps) -> bool:
        return all(
            (token := self._items.get(name)) and token.value == value and not token.gone
            for name, value in stamps.items()
        )

    def _apply_releases(self) -> None:
        while self._released:
            tokens, holder, now, grace = self._released.popleft()
            for name in tokens:
                self._remove(name)
                self._end_lease(name, holder)
                if grace:
                    earlier = self._graces.pop(name, _Grace(until=now, seconds=0))
                    self._graces[name] = max(earlier, _Grace(until=now + grace, seconds=grace))
            while self._graces and next(iter(self._graces.values())).until <= now:
                self._graces.popitem(last=False)

    def _in_grace(self, name: str, now: float) -> bool:
        grace = self._graces.get(name)
        if grace is None:
            return False
        if grace.until > now + grace.seconds:  # the clock was set back
            self._graces[name] = grace._replace(until=now + grace.seconds)
        return grace.until > now

    def _end_lease(self, name: str, holder: str) -> None:
        holders = self._leases.get(name, set())
        holders.discard(holder)
        if not holders:
            self._leases.pop(name, None)

    def _keep(self, token: _Item, until: float) -> None:
        """Keep a token at least until then, and send it to the back of the eviction queue."""
        token.until, token.used = max(token.until, until), True
        self._items.move_to_end(token.name)

    def _add(
        self, name: str, value: Entry | str, size: int, until: float, tokens: Sequence[_Item] = ()
    ) -> _Item:
        version = self._siblings.version(name) if self._siblings else 0
        item = _Item(name, value, size, until, tokens, version=version)
        self._items[name] = item
        self._bytes += item.size
        return item

    def _remove(self, name: str) -> None:
        item = self._items.get(name)
        if item is not None:
            item.gone = True
            del self._items[name]
            self._bytes -= item.size

    def _evict(self, now: float, room: int) -> None:
        """Drop what has expired at the front, and enough else to leave `room` bytes free."""
        chances = len(self._items)  # hits in other threads must not keep this going
        # While there is room to spare, move past a few idle items, to reach expired ones behind.
        passes = _SWEEP if 2 * self._bytes < self._max_bytes else 0
        while self._items:
            oldest = next(iter(self._items.values()))
            if oldest.until > now and oldest.used and chances:
                oldest.used, chances = False, chances - 1
                self._items.move_to_end(oldest.name)
            elif oldest.until <= now or self._bytes + room > self._max_bytes:
                self._remove(oldest.name)
            elif passes:
                passes -= 1
                self._items.move_to_end(oldest.name)
            else:
                return


def _item_size(name: str) -> int:
    return len(name) + _ITEM_OVERHEAD


def _entry_size(entry: Entry) -> int:
    """Estimate the bytes that an entry takes in memory, apart from the item that holds it."""
    size = len(entry.payload) + _ENTRY_OVERHEAD
    size += sum(len(name) + _STAMP_OVERHEAD for name in entry.stamps)
    size += sum(sum(map(len, probe)) + 2 * _STAMP_OVERHEAD for probe in entry.probes)
    size += len(entry.steps) * _STAMP_OVERHEAD
    return size + len(entry.code or "") + len(entry.bucket or "")
