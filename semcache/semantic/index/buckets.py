"""The in-memory index of earlier calls, grouped in buckets.

It is thread-safe, and holds at most `max_vectors` vectors. No thread cleans it: each search and
each insert removes a few expired neighbours, and an insert at the limit evicts a little-used one.
"""

import random
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import msgspec
from cachetools import FIFOCache

from semcache.semantic.index.passages import Passage, Passages
from semcache.semantic.index.rows import Rows
from semcache.stores.base import Owner
from semcache.support import forks

SWEEP = 4  # live neighbours that the expiry sweep passes for each search or insert
SWEEP_LIMIT = 32  # and the most expired ones that it removes
SCANS = 4  # the most scans in one search, while expired neighbours crowd the others out
SHORTLIST = 64  # neighbours that each scan after the first looks at
EVICTION_SAMPLE = 8  # of so many neighbours, the least recently used is evicted
IDLE_CURSORS = 1024  # empty buckets whose place in their feed is remembered
MOST_WITH_TERMS = 8  # among more neighbours with the same terms, vectors find the right one sooner
MOST_CHANGES = 4096  # that may wait for the lock


class BucketAddress(msgspec.Struct, frozen=True, gc=False):
    """Identifies a bucket. The vectors of different models never share one."""

    name: str  # `Query.bucket`
    model: str  # the model signature


class Neighbour(msgspec.Struct, gc=False, eq=False):
    """An earlier call. The garbage collector skips these, so that many of them stall nobody."""

    key: str
    texts: tuple[str, ...]
    vector: bytes  # empty until it is embedded
    expires_at: float
    owner: Owner
    terms: int | None = 0  # `Matcher.hash_terms`; None until its texts are parsed
    # In search mode: its result's items, best first, and when that result was fetched.
    passages: tuple[Passage, ...] = ()
    fetched_at: float | None = None
    unshared: bool = False  # its items have yet to be embedded and published in the feed
    # The rest belongs to `Buckets`.
    address: BucketAddress | None = None  # None while it is in no bucket
    row: int = 0  # in its bucket, if it has a vector
    slot: int = 0  # in the list of all neighbours
    used: int = 0  # the tick of its last use

    def is_as_new(self, fetched_at: float) -> bool:
        """Return True if it has the items of a result that was fetched then, or later."""
        return self.fetched_at is not None and self.fetched_at >= fetched_at


class Candidate(NamedTuple):
    """A neighbour, with its similarity to the query at hand."""

    neighbour: Neighbour
    similarity: float


def candidates(ranking: Iterable[tuple[Neighbour, float]]) -> list[Candidate]:
    """Turn a ranking into candidates. A cosine that was rounded past 1 becomes 1."""
    return [Candidate(neighbour, cosine if cosine < 1 else 1.0) for neighbour, cosine in ranking]


class _Bucket(msgspec.Struct, gc=False):
    """One bucket's neighbours, which can be found by key, by terms or by vector."""

    address: BucketAddress
    cursor: str | None  # how far its feed has been read
    by_key: dict[str, Neighbour] = {}
    # Nearly all terms belong to one neighbour, which is then kept bare to save memory.
    by_terms: dict[int, Neighbour | dict[Neighbour, None]] = {}
    unparsed: int = 0  # neighbours that have a vector, but no terms yet
    rows: Rows[Neighbour] = msgspec.field(default_factory=Rows)  # those with vectors
    passages: Passages | None = None  # in search mode

    def add(self, neighbour: Neighbour) -> None:
        neighbour.address = self.address
        self.by_key[neighbour.key] = neighbour
        self._list(neighbour)
        if neighbour.vector:
            self.rows.add(neighbour)

    def complete(self, neighbour: Neighbour, terms: int | None, vector: bytes) -> None:
        if neighbour.terms is None and terms is not None:
            self._unlist(neighbour)
            neighbour.terms = terms
            self._list(neighbour)
        if vector and not neighbour.vector:
            neighbour.vector = vector
            self.unparsed += neighbour.terms is None
            self.rows.add(neighbour)

    def remove(self, neighbour: Neighbour) -> None:
        del self.by_key[neighbour.key]
        neighbour.address = None
        self._unlist(neighbour)
        if neighbour.vector and self.rows.remove(neighbour):
            # A dict never gives memory back.
            self.by_key, self.by_terms = dict(self.by_key), dict(self.by_terms)

    def set_passages(self, neighbour: Neighbour, new: Sequence[Passage]) -> int:
        """Replace the items of a neighbour's result. Return the change in the bucket's count."""
        passages = self.passages = self.passages or Passages()
        before, old = len(passages.by_digest), neighbour.passages
        neighbour.passages = passages.hold(neighbour.key, new)
        passages.release(neighbour.key, [each for each in old if each not in neighbour.passages])
        return len(passages.by_digest) - before

    def _list(self, neighbour: Neighbour) -> None:
        """Enter a neighbour under its terms, or count it as unparsed. `_unlist` undoes this."""
        if neighbour.terms is None:
            self.unparsed += bool(neighbour.vector)
        elif neighbour.terms:
            known = self.by_terms.setdefault(neighbour.terms, neighbour)
            if isinstance(known, dict):
                known[neighbour] = None
            elif known is not neighbour:
                self.by_terms[neighbour.terms] = dict.fromkeys((known, neighbour))

    def _unlist(self, neighbour: Neighbour) -> None:
        if neighbour.terms is None:
            self.unparsed -= bool(neighbour.vector)
        elif neighbour.terms:
            known = self.by_terms[neighbour.terms]
            if isinstance(known, dict) and len(known) > 1:
                del known[neighbour]
            else:
                del self.by_terms[neighbour.terms]


class Buckets:
    """All the buckets of one cache, under one lock.

    A scan holds the lock for too long for an event loop to wait. So `add`, `complete`, `shed`,
    `set_result` and `set_cursor` queue their change for whichever thread has the lock, and
    `with_terms` takes none. A loop calls the other methods that search or change through a thread.
    """

    def __init__(self, limit: int, clock: Callable[[], float]) -> None:
        self._limit = limit
        self._clock = clock
        self._random = random.Random(0)
        self._reset()
        forks.watch(self)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._buckets: dict[BucketAddress, _Bucket] = {}
        self._models: set[str] = set()  # the signatures of all buckets so far
        self._all: list[Neighbour] = []  # in no order, for the sweep and for sampling
        self._passages = 0  # in all buckets
        # How far emptied buckets had read their feeds, so that dead records aren't loaded again.
        self._idle: FIFOCache[BucketAddress, str] = FIFOCache(IDLE_CURSORS)
        self._changes: deque[Callable[[], None]] = deque()  # waiting for the lock
        # The backlog's work, as ordered sets: neighbours that lack terms, or else vectors.
        self._unparsed: dict[Neighbour, None] = {}
        self._unembedded: dict[Neighbour, None] = {}
        self._hand = 0  # the place in `_all` that sweeping and eviction have reached
        self._ticks = 0  # counts uses, as a clock for eviction

    def after_fork(self) -> None:
        if self._lock.locked():  # a thread that no longer exists was part way through a change
            self._reset()

    def __len__(self) -> int:
        """Count the vectors of queries and of results' items, including those yet to be made."""
        return len(self._all) + self._passages

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Hold the lock, and make the queued changes both before and after the block."""
        with self._lock:
            self._make_changes()
            yield
        self._change()

    def _change(self, change: Callable[[], None] | None = None) -> None:
        """Make a change now, or leave it to the thread that has the lock, which may be scanning."""
        if change:
            self._changes.append(change)
        while self._changes and self._lock.acquire(blocking=len(self._changes) > MOST_CHANGES):
            try:
                self._make_changes()
            finally:
                self._lock.release()

    def _make_changes(self) -> None:
        while self._changes:
            self._changes.popleft()()

    def settle(self) -> None:
        """Wait until all changes so far have been made."""
        with self._locked():
            pass

    def add(self, address: BucketAddress, neighbour: Neighbour) -> None:
        """Add a neighbour, or update the one that already has its key."""
        self._change(partial(self._add, address, neighbour, self._clock()))

    def _add(self, address: BucketAddress, neighbour: Neighbour, now: float) -> None:
        self._sweep(now)
        bucket = self._buckets.get(address)
        if bucket and (known := bucket.by_key.get(neighbour.key)):
            # A key fixes its texts, so only the lifetime and the caller can have changed.
            if neighbour.expires_at >= known.expires_at:
                known.expires_at, known.owner = neighbour.expires_at, neighbour.owner
            fetched_at = neighbour.fetched_at
            # A feed also returns this process's own records, and older ones.
            if fetched_at is not None and (neighbour.unshared or not known.is_as_new(fetched_at)):
                self._set_result(known, neighbour.passages, fetched_at, neighbour.unshared)
            self._complete(known, neighbour.terms, neighbour.vector)
            self.touch(known)
            return
        if len(self) >= self._limit:
            self._evict()
        if address not in self._buckets:
            self._buckets[address] = _Bucket(address, self._idle.pop(address, None))
            self._models.add(address.model)
        self._buckets[address].add(neighbour)
        neighbour.slot = len(self._all)
        self._all.append(neighbour)
        self._queue(neighbour)
        self.touch(neighbour)
        if neighbour.fetched_at is not None:
            passages, neighbour.passages = neighbour.passages, ()
            self._set_result(neighbour, passages, neighbour.fetched_at, neighbour.unshared)

    def set_result(self, neighbour: Neighbour, new: Sequence[Passage], fetched_at: float) -> None:
        """Give a neighbour the items of the result that its entry holds now."""
        self._change(partial(self._set_result, neighbour, new, fetched_at, unshared=True))

    def _set_result(
        self, neighbour: Neighbour, new: Sequence[Passage], fetched_at: float, unshared: bool
    ) -> None:
        if neighbour.address:
            self._passages += self._buckets[neighbour.address].set_passages(neighbour, new)
            neighbour.fetched_at, neighbour.unshared = fetched_at, unshared
            self._queue(neighbour)
            while len(self) > self._limit:
                self._evict()

    def complete_passage(
        self, address: BucketAddress, passage: Passage, vector: bytes, words: str
    ) -> None:
        """Give one of a bucket's items its vector and its topic words."""
        with self._locked():
            if (bucket := self._buckets.get(address)) and bucket.passages:
                bucket.passages.complete(passage, vector, words)

    def has_pending_passages(self, address: BucketAddress) -> bool:
        """Return True if some of a bucket's items may have yet to be embedded. Takes no lock.

        Any queued change counts, as it may add some.
        """
        bucket = self._buckets.get(address)
        return bool(self._changes or (bucket and bucket.passages and bucket.passages.pending))

    def nearest_passages(
        self, address: BucketAddress, vector: bytes, count: int
    ) -> dict[Passage, float]:
        """Return the bucket's nearest items, with their cosines."""
        with self._locked():
            bucket = self._buckets.get(address)
            passages = bucket and bucket.passages
            return dict(passages.rows.nearest(vector, count)) if passages else {}

    def find(self, address: BucketAddress, keys: Iterable[str]) -> list[Neighbour]:
        """Return the bucket's neighbours with these keys. Takes no lock."""
        known = bucket.by_key if (bucket := self._buckets.get(address)) else {}
        return [neighbour for key in keys if (neighbour := known.get(key))]

    def complete(self, neighbour: Neighbour, terms: int | None = None, vector: bytes = b"") -> None:
        """Give a neighbour the terms or the vector that it lacks."""
        self._change(partial(self._complete, neighbour, terms, vector))

    def _complete(self, neighbour: Neighbour, terms: int | None, vector: bytes) -> None:
        if neighbour.address:
            self._buckets[neighbour.address].complete(neighbour, terms, vector)
            self._queue(neighbour)

    def _queue(self, neighbour: Neighbour) -> None:
        """File a neighbour under the work that the backlog still has to do for it, if any."""
        self._unparsed.pop(neighbour, None)
        self._unembedded.pop(neighbour, None)
        if neighbour.address and neighbour.terms is None:
            self._unparsed[neighbour] = None
        elif neighbour.address and (neighbour.unshared or not neighbour.vector):
            self._unembedded[neighbour] = None

    @property
    def has_unfinished(self) -> bool:
        """Whether the backlog may have any work to do."""
        return bool(self._unparsed or self._unembedded or self._changes)

    def take_unfinished(self, embed: bool) -> Neighbour | None:
        """Take the newest neighbour that lacks terms or, failing that and if `embed`, a vector."""
        with self._locked():
            queue = self._unembedded if embed and not self._unparsed else self._unparsed
            return queue.popitem()[0] if queue else None

    def with_terms(self, address: BucketAddress, terms: int) -> list[Neighbour] | None:
        """Return the unexpired neighbours with these terms, newest first. Takes no lock.

        Return None if only a search by vector can tell: some neighbours' terms are still unparsed,
        or too many have these terms.
        """
        if (bucket := self._buckets.get(address)) is None:
            return []
        unparsed, known = bucket.unparsed, bucket.by_terms.get(terms)
        found = [known] if isinstance(known, Neighbour) else known or ()
        if len(found) > MOST_WITH_TERMS or unparsed:
            return None
        now = self._clock()
        return [each for each in list(found)[::-1] if each.expires_at > now]

    def nearest(
        self, address: BucketAddress, vector: bytes, fields: int, count: int
    ) -> list[Candidate]:
        """Return the most similar unexpired neighbours, best first."""
        now = self._clock()
        with self._locked():
            self._sweep(now)
            for scan in range(SCANS):
                bucket = self._buckets.get(address)
                # A second scan looks further, as the nearest have expired together.
                wanted = SHORTLIST if scan else count
                found = bucket.rows.nearest(vector, wanted, fields) if bucket else []
                live = [pair for pair in found if pair[0].expires_at > now]
                if len(live) == len(found):
                    break
                for neighbour, _ in found:
                    if neighbour.expires_at <= now:
                        self._remove(neighbour)
        return candidates(live[:count])

    def touch(self, neighbour: Neighbour) -> None:
        """Mark a neighbour as recently used. Takes no lock, as a lost tick does no harm."""
        neighbour.used = self._ticks = self._ticks + 1

    def sample(self) -> Neighbour | None:
        """Return a random neighbour of any bucket. Takes no lock."""
        try:
            return self._random.choice(self._all)
        except IndexError:
            return None

    def shed(self, neighbour: Neighbour) -> None:
        """Remove a neighbour without waiting for the lock."""
        self._change(partial(self._remove, neighbour))

    def discard(self, neighbours: Iterable[Neighbour]) -> None:
        """Remove neighbours, and return only once they are gone."""
        for neighbour in neighbours:
            with self._locked():  # one at a time, so that searches get their turn
                self._remove(neighbour)

    def drop(self, address: BucketAddress) -> None:
        """Forget a bucket, and how far its feed was read."""
        with self._locked():
            bucket = self._buckets.get(address)
            rows = list(bucket.by_key.values()) if bucket else []
        self.discard(reversed(rows))
        self.set_cursor(address, None)

    def forget(self, names: Sequence[str]) -> None:
        """Drop the buckets with these names, for every model."""
        self.settle()
        for model in list(self._models):
            for name in names:
                self.drop(BucketAddress(name, model))

    def names(self, owner: Owner) -> set[str]:
        """Return the names of the buckets that hold any of this owner's neighbours."""
        covered = (row.address for row in self._all[::-1] if owner.covers(row.owner))
        return {address.name for address in covered if address}

    def purge(self, owner: Owner) -> None:
        """Remove all of this owner's neighbours."""
        self.settle()
        self.discard(row for row in self._all[::-1] if owner.covers(row.owner))

    def cursor(self, address: BucketAddress) -> str | None:
        """Return how far a bucket's feed was read. With no lock, at worst some is read twice."""
        if bucket := self._buckets.get(address):
            return bucket.cursor
        try:
            return self._idle[address]
        except KeyError:
            return None

    def set_cursor(self, address: BucketAddress, cursor: str | None) -> None:
        self._change(partial(self._set_cursor, address, cursor))

    def _set_cursor(self, address: BucketAddress, cursor: str | None) -> None:
        if bucket := self._buckets.get(address):
            bucket.cursor = cursor
        else:
            self._park(address, cursor)

    def _park(self, address: BucketAddress, cursor: str | None) -> None:
        """Keep the cursor of a bucket that has no neighbours."""
        self._idle.pop(address, None)
        if cursor is not None:
            self._idle[address] = cursor

    def _remove(self, neighbour: Neighbour, *, evicted: bool = False) -> None:
        if neighbour.address is None:
            return
        bucket = self._buckets[neighbour.address]
        if neighbour.passages:
            self._passages += bucket.set_passages(neighbour, ())
        bucket.remove(neighbour)
        self._queue(neighbour)
        last = self._all.pop()
        if last is not neighbour:
            self._all[neighbour.slot], last.slot = last, neighbour.slot
        if not bucket.by_key:
            del self._buckets[bucket.address]
            # An evicted bucket is still good, so its next visitor reads the feed from the start.
            self._park(bucket.address, None if evicted else bucket.cursor)

    def _next(self) -> Neighbour:
        """Return the next neighbour in a round over all buckets, even those that nobody visits."""
        self._hand = (self._hand - 1) % len(self._all)
        return self._all[self._hand]

    def _sweep(self, now: float) -> None:
        """Look at the next few neighbours, and remove those that have expired."""
        passed = removed = 0
        while self._all and passed < SWEEP and removed < SWEEP_LIMIT:
            if (neighbour := self._next()).expires_at > now:
                passed += 1
            else:
                self._remove(neighbour)
                removed += 1

    def _evict(self) -> None:
        """Remove the least recently used of the next few neighbours."""
        sample = [self._next() for _ in range(EVICTION_SAMPLE)]
        self._remove(min(sample, key=lambda neighbour: neighbour.used), evicted=True)
