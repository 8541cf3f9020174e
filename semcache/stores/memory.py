"""The in-process store: what is not in use goes first, within a bound in bytes."""

import os
import threading
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from semcache.driver import Driver
from semcache.stores.base import MAX_MARKS, Entry, Owner, Scanned, Stale, Stamps, Stats
from semcache.stores.finalisers import collector
from semcache.stores.siblings import Siblings
from semcache.support import forks

# What Python's objects add to the bytes that we can count, by tracemalloc.
_ITEM_OVERHEAD = 340
_ENTRY_OVERHEAD = 600
_STAMP_OVERHEAD = 120
_SWEEP = 2


class _Item(msgspec.Struct, gc=False):
    name: str
    value: Entry | str  # an entry, or a token's value
    size: int
    until: float
    tokens: "Sequence[_Item]" = ()  # those of an entry's stamps
    used: bool = False  # since it last went to the back of the queue
    gone: bool = False  # for good, unless it is a token that is only suspended
    marks: frozenset[str] = frozenset()  # the holders that have suspended it
    version: int = 0  # of its name among forked processes, when it was made


class MemoryStore:
    """Entries and tokens share one queue. Evicting a token is safe, since its entries then miss.

    A hit only marks what it used, so it takes no lock. What reaches the front of the queue with
    that mark goes to the back rather than out.
    """

    shared = False

    def __init__(self, max_bytes: int, clock: Callable[[], float]) -> None:
        self._max_bytes = max_bytes
        self._clock = clock
        self._items: OrderedDict[str, _Item] = OrderedDict()
        self._bytes = 0
        # A writer can't die apart from this store, so a lease lasts until it is released.
        self._leases: dict[str, set[str]] = {}
        self._graces: OrderedDict[str, tuple[float, float]] = OrderedDict()  # its end and length
        self._released: deque[tuple[Sequence[str], str, float, float]] = deque()
        self._lock = threading.RLock()
        self._siblings: Siblings | None = None  # until this process forks
        self._purges = 0  # the latest among siblings that this process has followed
        forks.prepare(self)
        forks.watch(self)

    def before_fork(self) -> None:
        if not self._siblings:
            siblings = Siblings()
            self._siblings = self._siblings or siblings  # another thread may be forking too

    def after_fork(self) -> None:
        # Another thread may have been half-way through a change, or through a write.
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
                    if not item.gone and self._items.get(token.name) is not token:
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
                token = self._items.get(name) or self._add(name, os.urandom(8).hex(), 0, now)
                self._keep(token, now + ttl)
                stamps[name] = str(token.value)
            self._shed(now, 0)
            # Last, since a sibling marks its lease before it changes the versions.
            if self._siblings and self._siblings.is_leased(tokens, now):
                return None
            return stamps

    async def put(self, io: Driver, key: str, entry: Entry, ttl: float) -> bool:
        # A copy, since an encoder's output may sit in a buffer half as large again.
        entry = msgspec.structs.replace(entry, payload=bytes(memoryview(entry.payload)))
        size = len(entry.payload) + _ENTRY_OVERHEAD
        size += sum(len(name) + _STAMP_OVERHEAD for name in entry.stamps)
        size += sum(sum(map(len, probe)) + 2 * _STAMP_OVERHEAD for probe in entry.probes)
        size += len(entry.code or "") + len(entry.bucket or "") + len(entry.steps) * _STAMP_OVERHEAD
        with self._lock:
            if self._siblings:
                self._follow_purges(self._siblings)
            self._drop_overwritten(entry.stamps)
            old = await self.get(io, key)
            newer = isinstance(old, Entry) and old.fetched_at > entry.fetched_at
            if newer or _size(key, size) > self._max_bytes or not self._current(entry.stamps):
                return False
            now = self._clock()
            tokens = tuple(self._items[name] for name in entry.stamps)
            for token in tokens:
                self._keep(token, now + ttl)
            self._remove(key)
            self._shed(now, _size(key, size))
            self._add(key, entry, size, now + ttl, tokens)
            return not any(token.gone for token in tokens)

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
        if not collector.running:  # or else the lease holds until the next stamp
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

    async def scan(self, io: Driver, owner: Owner, cursor: Any, count: int) -> Scanned:
        names, start = cursor or (self._names(), 0)
        found = [
            (item.name, entry, not any(token.gone for token in item.tokens))
            for item in map(self._items.get, names[start : start + count])
            if item and isinstance(entry := item.value, Entry) and owner.covers(entry.owner)
        ]
        return found, (names, start + count) if start + count < len(names) else None

    async def feeds(self, io: Driver, owner: Owner) -> list[str]:
        return []

    def close(self) -> None:
        pass

    def _follow_siblings(self, siblings: Siblings, item: _Item) -> bool:
        """Apply what forked processes have done to this entry. False if they removed it."""
        self._follow_purges(siblings)
        if any(each.version != siblings.version(each.name) for each in (item, *item.tokens)):
            with self._lock:
                self._drop_overwritten([each.name for each in (item, *item.tokens)])
        return not item.gone

    def _follow_purges(self, siblings: Siblings) -> None:
        """The table doesn't say whose entries a sibling has purged, so all of them go."""
        if (latest := siblings.purges) != self._purges:
            with self._lock:
                for key, _, _ in self._entries():
                    self._remove(key)
                self._purges = latest

    def _drop_overwritten(self, names: Iterable[str]) -> None:
        if siblings := self._siblings:
            for name in names:
                if (item := self._items.get(name)) and item.version != siblings.version(name):
                    self._remove(name)

    def _entries(self) -> list[tuple[str, _Item, Owner]]:
        items = filter(None, map(self._items.get, self._names()))
        return [(it.name, it, it.value.owner) for it in items if isinstance(it.value, Entry)]

    def _names(self) -> list[str]:
        # Out of order, which makes it one quick step that nothing can interrupt.
        return list(dict.keys(self._items))

    def _current(self, stamps: Stamps) -> bool:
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
                    self._graces[name] = max(self._graces.pop(name, (now, 0)), (now + grace, grace))
            while self._graces and next(iter(self._graces.values()))[0] <= now:
                self._graces.popitem(last=False)

    def _in_grace(self, name: str, now: float) -> bool:
        until, length = self._graces.get(name, (now, 0))
        if until > now + length:  # the clock was set back
            self._graces[name] = now + length, length
        return until > now

    def _end_lease(self, name: str, holder: str) -> None:
        holders = self._leases.get(name, set())
        holders.discard(holder)
        if not holders:
            self._leases.pop(name, None)

    def _keep(self, token: _Item, until: float) -> None:
        token.until, token.used = max(token.until, until), True
        self._items.move_to_end(token.name)

    def _add(
        self, name: str, value: Entry | str, size: int, until: float, tokens: Sequence[_Item] = ()
    ) -> _Item:
        version = self._siblings.version(name) if self._siblings else 0
        item = _Item(name, value, _size(name, size), until, tokens, version=version)
        self._items[name] = item
        self._bytes += item.size
        return item

    def _remove(self, name: str) -> None:
        item = self._items.get(name)
        if item is not None:
            item.gone = True
            del self._items[name]
            self._bytes -= item.size

    def _shed(self, now: float, room: int) -> None:
        """Drop what has expired at the front, and enough else to leave this many bytes free."""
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


def _size(name: str, size: int) -> int:
    return size + len(name) + _ITEM_OVERHEAD
