"""Sharing neighbours between the processes that use one store.

Each bucket has a *feed* in the store, which is an append-only list of records. A process appends a
record for each call that it stores, and reads the new records before it searches the bucket.
"""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context
from typing import Literal

import msgspec
import numpy as np

from semcache.driver import Driver
from semcache.options import Options
from semcache.semantic.index.backlog import EmbeddingBacklog
from semcache.semantic.index.buckets import BucketAddress, Buckets, Neighbour
from semcache.semantic.index.passages import Passage
from semcache.semantic.matcher import RULES_DIGEST, Matcher
from semcache.semantic.thread_pools import ThreadPools
from semcache.stores.base import Entry, Owner, Page, SharedStore
from semcache.support import forks

PAGE = 256  # records that are read in one round trip
PAGES_AWAITED = 16  # a search waits for this many; a longer feed is finished in the background
FEW = 16  # records that are taken in without a trip to a thread
ABANDONED = 30.0  # seconds after which a silent reader is replaced, as when its loop was stopped


class SharedPassage(msgspec.Struct, array_like=True, gc=False):
    """A result's item inside a record. Its text is left out."""

    digest: bytes
    vector: bytes
    words: str


class NeighbourRecord(msgspec.Struct, array_like=True, gc=False):
    """A neighbour as a feed stores it.

    A record that an earlier release stored may end early, and the defaults stand for the rest. So
    add a field only at the end, and with a default.
    """

    version: Literal[1]
    model: str  # the model signature
    key: str
    texts: tuple[str, ...]
    vector: bytes  # empty if its writer was too busy to embed
    expires_at: float
    owner: Owner
    terms: int | None = None  # `Matcher.hash_terms`, if its writer had parsed them
    rules: bytes = b""  # the writer's `RULES_DIGEST`
    # In search mode a second record follows, once the result's items have been embedded.
    fetched_at: float | None = None
    passages: list[SharedPassage] = []


_decoder = msgspec.msgpack.Decoder(NeighbourRecord)


def _record(address: BucketAddress, neighbour: Neighbour) -> NeighbourRecord:
    return NeighbourRecord(
        version=1,
        model=address.model,
        key=neighbour.key,
        texts=neighbour.texts,
        vector=neighbour.vector,
        expires_at=neighbour.expires_at,
        owner=neighbour.owner,
        terms=neighbour.terms,
        rules=RULES_DIGEST,
    )


def _neighbour(record: NeighbourRecord) -> Neighbour:
    return Neighbour(
        key=record.key,
        texts=record.texts,
        vector=record.vector,
        expires_at=record.expires_at,
        owner=record.owner,
        terms=record.terms,
        passages=tuple(Passage(p.digest, None, p.vector, p.words) for p in record.passages),
        fetched_at=record.fetched_at,
    )


def _is_sound(
    record: NeighbourRecord, address: BucketAddress, matcher: Matcher, now: float
) -> bool:
    """Return True if a record is unexpired, of this model, and has vectors of the right size."""
    fields = len(matcher.settings.fields)
    return (
        record.model == address.model
        and len(record.texts) == fields
        and len(record.vector) in (0, fields * matcher.vector_bytes)
        and all(len(each.vector) in (0, matcher.vector_bytes) for each in record.passages)
        and now < record.expires_at < math.inf
    )


class Feeds:
    """Writes this process's neighbours to the store, and reads those of the others."""

    def __init__(
        self,
        store: SharedStore,
        buckets: Buckets,
        threads: ThreadPools,
        backlog: EmbeddingBacklog,
        options: Options,
        clock: Callable[[], float],
    ) -> None:
        self._store = store
        self._buckets = buckets
        self._threads = threads
        self._backlog = backlog
        self._options = options
        self._clock = clock
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        # For each feed that is being read: when its first pages are in, and when to give up on it.
        self._readers: dict[BucketAddress, tuple[Future[None], float]] = {}

    async def publish(self, io: Driver, address: BucketAddress, new: Neighbour) -> None:
        """Append a new neighbour to its bucket's feed."""
        await self._append(io, address, _record(address, new))

    async def publish_passages(self, io: Driver, neighbour: Neighbour) -> None:
        """Publish a neighbour again, with its items. They share its entry's owner and expiry."""
        address, passages = neighbour.address, neighbour.passages
        if address is None or any(passage.text is not None for passage in passages):
            return
        record = _record(address, neighbour)
        record.fetched_at = neighbour.fetched_at
        record.passages = [SharedPassage(each.digest, each.vector, each.words) for each in passages]
        # This is some time after the fetch, and must not bring back what a purge has erased.
        if isinstance(await self._store.get(io, neighbour.key), Entry):
            await self._append(io, address, record)
            if await self._store.get(io, neighbour.key) is None:
                await self._store.delete(io, [address.name])

    async def _append(self, io: Driver, address: BucketAddress, record: NeighbourRecord) -> None:
        if (ttl := record.expires_at - self._clock()) > 0:
            data, limit = msgspec.msgpack.encode(record), self._options.max_vectors
            await self._store.append(io, address.name, data, record.owner, ttl, limit)

    async def catch_up(self, io: Driver, address: BucketAddress, matcher: Matcher) -> None:
        """Load the records that this process hasn't seen. Concurrent searches share one reader."""
        if reader := self._readers.get(address):
            its_pages, abandoned_at = reader
            if time.monotonic() < abandoned_at:
                await io.wait(its_pages, self._options.store_timeout)
                return
        done: Future[None] = Future()
        self._readers[address] = (done, time.monotonic() + ABANDONED)
        more = False
        try:
            more = await self._read(io, address, matcher)
        finally:
            done.set_result(None)
            if not more:
                self._readers.pop(address, None)
        if more:
            io.spawn(self._finish(io, address, matcher, done), Context())

    async def _finish(
        self, io: Driver, address: BucketAddress, matcher: Matcher, done: Future[None]
    ) -> None:
        """Read the rest of a long feed, in the background."""
        try:
            with suppress(Exception):  # the next search carries on, and reports a store's failure
                while await self._read(io, address, matcher):
                    self._readers[address] = (done, time.monotonic() + ABANDONED)
        finally:
            self._readers.pop(address, None)

    async def _read(self, io: Driver, address: BucketAddress, matcher: Matcher) -> bool:
        """Read some pages, and return True if there may be more."""
        cursor = self._buckets.cursor(address)
        for _ in range(PAGES_AWAITED):
            page = await self._store.read(io, address.name, cursor, PAGE)
            if page.restarted or len(page.records) > FEW:
                await self._threads.run(io, self._apply, address, page, matcher)
                await self._threads.run(io, self._buckets.settle)
            elif page.records or page.cursor != cursor:
                self._apply(address, page, matcher)
            cursor = page.cursor
            if len(page.records) < PAGE:
                return False
        return True

    def _apply(self, address: BucketAddress, page: Page, matcher: Matcher) -> None:
        """Add a page's records to the bucket, and skip any that are malformed."""
        if page.restarted:  # some records were erased, as by a purge
            self._buckets.drop(address)
        now = self._clock()
        self._backlog.know(matcher)
        for data in page.records:
            try:
                record = _decoder.decode(data)
            except (msgspec.DecodeError, UnicodeDecodeError):
                continue
            if not _is_sound(record, address, matcher, now):
                continue
            # Terms that were parsed by other rules can't be trusted, so they are parsed again.
            if record.rules != RULES_DIGEST or not matcher.settings.guard:
                record.terms = None if matcher.by_terms else 0
                if matcher.reads_chinese(record.texts):  # the vector was made from other terms
                    record.terms, record.vector = matcher.hash_terms(record.texts), b""
            # One wild vector would spoil the index of the whole bucket.
            vectors = record.vector + b"".join([each.vector for each in record.passages])
            if (np.abs(np.frombuffer(vectors, np.float32)) < 1.01).all():
                self._buckets.add(address, _neighbour(record))
        self._buckets.set_cursor(address, page.cursor)
        self._backlog.wake()
