"""This process's neighbours, in buckets: thread-safe, bounded, and shedding as it is used."""

import random
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from semcache.stores.base import Owner
from semcache.support import forks

if TYPE_CHECKING:
    from semcache.semantic.index.shortlists import Index

UNINDEXED = 32  # up to here, scoring every row is cheaper than keeping an index
SWEEP = 4  # live neighbours that the expiry sweep passes for each search or insert
SWEEP_LIMIT = 32  # and the most expired ones that it removes
SCANS = 4  # of one search, while expired neighbours crowd the others out
EVICTION_SAMPLE = 8
IDLE_CURSORS = 1024


class Address(msgspec.Struct, frozen=True, gc=False):
    """Names a bucket."""

    name: str  # `Query.bucket`
    model: str  # the matcher's fingerprint


class Neighbour(msgspec.Struct, gc=False, eq=False):
    """An earlier call. The garbage collector skips these, so that many of them stall nobody."""

    key: str
    texts: tuple[str, ...]
    vector: bytes
    expires_at: float
    owner: Owner
    # The rest belongs to `Buckets`.
    address: Address | None = None  # None while it is in no bucket
    row: int = 0  # in its bucket
    slot: int = 0  # in the list of all neighbours
    used: int = 0


class Candidate(NamedTuple):
    neighbour: Neighbour
    similarity: float


class _Bucket(msgspec.Struct, gc=False):
    address: Address
    cursor: str | None  # how far its feed has been read
    rows: list[Neighbour] = []
    by_key: dict[str, Neighbour] = {}
    index: "Index | None" = None

    def add(self, neighbour: Neighbour) -> None:
        neighbour.address, neighbour.row = self.address, len(self.rows)
        self.rows.append(neighbour)
        self.by_key[neighbour.key] = neighbour
        if self.index:
            self.index.add([neighbour.vector])
        self._refit()

    def remove(self, neighbour: Neighbour) -> None:
        if self.index:
            self.index.remove(neighbour.row)
        last = self.rows.pop()
        if last is not neighbour:
            self.rows[neighbour.row], last.row = last, neighbour.row
        del self.by_key[neighbour.key]
        neighbour.address = None
        self._refit()

    def _refit(self) -> None:
        """Switch the kind of index as the bucket grows and shrinks."""
        from semcache.semantic.index.shortlists import build

        size = len(self.rows)
        if size in self.index.suits if self.index else size <= UNINDEXED:
            return
        self.index = build([row.vector for row in self.rows]) if size > UNINDEXED else None
        self.by_key = dict(self.by_key)  # a dict never gives memory back

    def shortlist(self, vector: bytes) -> list[Neighbour]:
        return [self.rows[row] for row in self.index.search(vector)] if self.index else self.rows[:]


class Buckets:
    """Most methods wait for a lock, so an event loop calls them through a thread."""

    def __init__(self, limit: int, clock: Callable[[], float]) -> None:
        self._limit = limit
        self._clock = clock
        self._random = random.Random(0)
        self._reset()
        forks.watch(self)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._buckets: dict[Address, _Bucket] = {}
        self._models: set[str] = set()
        self._all: list[Neighbour] = []
        # Where emptied buckets had read to, lest their dead records be loaded again.
        self._idle: OrderedDict[Address, str] = OrderedDict()
        self._hand = self._ticks = 0

    def after_fork(self) -> None:
        if self._lock.locked():  # a thread that no longer exists was part way through a change
            self._reset()

    def __len__(self) -> int:
        return len(self._all)

    def add(self, address: Address, neighbour: Neighbour) -> None:
        now = self._clock()
        with self._lock:
            self._sweep(now)
            bucket = self._buckets.get(address)
            if bucket and (known := bucket.by_key.get(neighbour.key)):
                # A key fixes its texts, so only the lifetime and the caller can be news.
                if neighbour.expires_at >= known.expires_at:
                    known.expires_at, known.owner = neighbour.expires_at, neighbour.owner
                self.touch(known)
                return
            if len(self._all) >= self._limit:
                self._evict()
            if address not in self._buckets:
                self._buckets[address] = _Bucket(address, self._idle.pop(address, None))
                self._models.add(address.model)
            self._buckets[address].add(neighbour)
            neighbour.slot = len(self._all)
            self._all.append(neighbour)
            self.touch(neighbour)

    def nearest(self, address: Address, vector: bytes, fields: int, count: int) -> list[Candidate]:
        """The most similar unexpired neighbours, best first."""
        from semcache.semantic.index.shortlists import score

        now = self._clock()
        with self._lock:
            self._sweep(now)
            rows = self._shortlist(address, vector, now)
        if not rows:
            return []
        scores = score([row.vector for row in rows], vector, fields)
        best = sorted(range(len(rows)), key=scores.__getitem__, reverse=True)[:count]
        return [Candidate(rows[i], scores[i]) for i in best]

    def _shortlist(self, address: Address, vector: bytes, now: float) -> list[Neighbour]:
        for _ in range(SCANS):
            bucket = self._buckets.get(address)
            rows = bucket.shortlist(vector) if bucket else []
            live = [row for row in rows if row.expires_at > now]
            for expired in [row for row in rows if row.expires_at <= now]:
                self._remove(expired)
            if 2 * len(live) >= len(rows):
                break
        return live

    def touch(self, neighbour: Neighbour) -> None:
        """Note a use. Takes no lock, as a lost tick does no harm."""
        neighbour.used = self._ticks = self._ticks + 1

    def sample(self) -> Neighbour | None:
        """Any neighbour of any bucket. Takes no lock."""
        try:
            return self._random.choice(self._all)
        except IndexError:
            return None

    def discard(self, neighbours: Iterable[Neighbour]) -> None:
        for neighbour in neighbours:
            with self._lock:  # one at a time, so that searches get their turn
                if neighbour.address:
                    self._remove(neighbour)

    def drop(self, address: Address) -> None:
        """Forget a bucket, and how far its feed was read."""
        with self._lock:
            bucket = self._buckets.get(address)
            rows = bucket.rows[::-1] if bucket else []
        self.discard(rows)
        self.set_cursor(address, None)

    def forget(self, names: Sequence[str]) -> None:
        for model in list(self._models):
            for name in names:
                self.drop(Address(name, model))

    def purge(self, owner: Owner) -> None:
        self.discard(row for row in self._all[::-1] if owner.covers(row.owner))

    def cursor(self, address: Address) -> str | None:
        """Takes no lock: at worst some records are read twice."""
        bucket = self._buckets.get(address)
        return bucket.cursor if bucket else self._idle.get(address)

    def set_cursor(self, address: Address, cursor: str | None) -> None:
        with self._lock:
            if bucket := self._buckets.get(address):
                bucket.cursor = cursor
            else:
                self._park(address, cursor)

    def _park(self, address: Address, cursor: str | None) -> None:
        self._idle.pop(address, None)
        if cursor is not None:
            self._idle[address] = cursor
            if len(self._idle) > IDLE_CURSORS:
                self._idle.popitem(last=False)

    def _remove(self, neighbour: Neighbour, *, evicted: bool = False) -> None:
        assert neighbour.address
        bucket = self._buckets[neighbour.address]
        bucket.remove(neighbour)
        last = self._all.pop()
        if last is not neighbour:
            self._all[neighbour.slot], last.slot = last, neighbour.slot
        if not bucket.rows:
            del self._buckets[bucket.address]
            # An evicted bucket is still good, so its next visitor reads the feed from the start.
            self._park(bucket.address, None if evicted else bucket.cursor)

    def _next(self) -> Neighbour:
        """Move the hand, which circles over every bucket, visited or not."""
        self._hand = (self._hand - 1) % len(self._all)
        return self._all[self._hand]

    def _sweep(self, now: float) -> None:
        passed = removed = 0
        while self._all and passed < SWEEP and removed < SWEEP_LIMIT:
            if (neighbour := self._next()).expires_at > now:
                passed += 1
            else:
                self._remove(neighbour)
                removed += 1

    def _evict(self) -> None:
        sample = [self._next() for _ in range(EVICTION_SAMPLE)]
        self._remove(min(sample, key=lambda neighbour: neighbour.used), evicted=True)
