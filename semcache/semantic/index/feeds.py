"""Neighbours between processes: one feed in the shared store for each bucket."""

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
from semcache.semantic.index.backlog import Backlog
from semcache.semantic.index.buckets import Address, Buckets, Neighbour
from semcache.semantic.index.passages import Passage
from semcache.semantic.matcher import RULES_DIGEST, Matcher
from semcache.semantic.workers import Workers
from semcache.stores.base import Entry, Owner, Page, SharedStore
from semcache.support import forks

PAGE = 256
PAGES_AWAITED = 16  # a search waits for this many; a longer feed is finished in the background
FEW = 16  # records that are taken in without a trip to a thread
ABANDONED = 30.0  # seconds after which a silent reader is replaced, as when its loop was stopped


class SharedPassage(msgspec.Struct, array_like=True, gc=False):
    digest: bytes
    vector: bytes
    words: str


class Record(msgspec.Struct, array_like=True, gc=False):
    version: Literal[1]
    model: str
    key: str
    texts: tuple[str, ...]
    vector: bytes  # empty if its writer was too busy to embed
    expires_at: float
    owner: Owner
    terms: int | None = None
    rules: bytes = b""  # by which the terms were read
    # In search mode a second record follows, once the result's items have been embedded.
    fetched_at: float | None = None
    passages: list[SharedPassage] = []


_decoder = msgspec.msgpack.Decoder(Record)


def _record(address: Address, neighbour: Neighbour) -> Record:
    return Record(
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


def _neighbour(record: Record) -> Neighbour:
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


class Feeds:
    def __init__(
        self,
        store: SharedStore,
        buckets: Buckets,
        workers: Workers,
        backlog: Backlog,
        options: Options,
        clock: Callable[[], float],
    ) -> None:
        self._store = store
        self._buckets = buckets
        self._workers = workers
        self._backlog = backlog
        self._options = options
        self._clock = clock
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._readers: dict[Address, tuple[Future[None], float]] = {}

    async def publish(self, io: Driver, address: Address, new: Neighbour) -> None:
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

    async def _append(self, io: Driver, address: Address, record: Record) -> None:
        if (ttl := record.expires_at - self._clock()) > 0:
            data, limit = msgspec.msgpack.encode(record), self._options.max_vectors
            await self._store.append(io, address.name, data, record.owner, ttl, limit)

    async def catch_up(self, io: Driver, address: Address, matcher: Matcher) -> None:
        """Load the records that this process hasn't seen. Concurrent searches share one reader."""
        reader = self._readers.get(address)
        if reader and time.monotonic() < reader[1]:
            await io.wait(reader[0], self._options.store_timeout)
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
        self, io: Driver, address: Address, matcher: Matcher, done: Future[None]
    ) -> None:
        try:
            with suppress(Exception):  # the next search carries on, and reports a store's failure
                while await self._read(io, address, matcher):
                    self._readers[address] = (done, time.monotonic() + ABANDONED)
        finally:
            self._readers.pop(address, None)

    async def _read(self, io: Driver, address: Address, matcher: Matcher) -> bool:
        """Read some pages, and say whether there may be more."""
        cursor = self._buckets.cursor(address)
        for _ in range(PAGES_AWAITED):
            page = await self._store.read(io, address.name, cursor, PAGE)
            if page.restarted or len(page.records) > FEW:
                await self._workers.run(io, self._apply, address, page, matcher)
                await self._workers.run(io, self._buckets.settle)
            elif page.records or page.cursor != cursor:
                self._apply(address, page, matcher)
            cursor = page.cursor
            if len(page.records) < PAGE:
                return False
        return True

    def _apply(self, address: Address, page: Page, matcher: Matcher) -> None:
        if page.restarted:
            self._buckets.drop(address)
        now, fields = self._clock(), len(matcher.settings.fields)
        self._backlog.know(matcher)
        for data in page.records:
            try:
                record = _decoder.decode(data)
            except (msgspec.DecodeError, UnicodeDecodeError):
                continue
            if (record.model, len(record.texts)) != (address.model, fields):
                continue
            if len(record.vector) not in (0, fields * matcher.vector_bytes):
                continue
            if any(len(each.vector) not in (0, matcher.vector_bytes) for each in record.passages):
                continue
            if not now < record.expires_at < math.inf:
                continue
            if record.rules != RULES_DIGEST or not matcher.settings.guard:
                record.terms = None if matcher.by_terms else 0
                if matcher.reads_chinese(record.texts):  # the vector was made from other terms
                    record.terms, record.vector = matcher.digest(record.texts), b""
            # One wild vector would spoil the index of the whole bucket.
            vectors = record.vector + b"".join([each.vector for each in record.passages])
            if (np.abs(np.frombuffer(vectors, np.float32)) < 1.01).all():
                self._buckets.add(address, _neighbour(record))
        self._buckets.set_cursor(address, page.cursor)
        self._backlog.wake()
