"""The store for one machine: a SQLite file that its processes share, within a bound in bytes."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from sqlite3 import Connection
from typing import TypeVar

from semcache.driver import Driver
from semcache.errors import StoreError
from semcache.options import MEGABYTE, Options
from semcache.stores.base import Entry, Owner, Page, Scanned, Stale, Stamps, Stats
from semcache.stores.names import is_switches
from semcache.stores.records import encode_entry
from semcache.stores.sqlite import items, restores
from semcache.stores.sqlite.database import Database, Work
from semcache.stores.sqlite.file import PAGE, path_of

T = TypeVar("T")

_LEAST_BYTES = 64 * PAGE  # an empty file and its log take about a third of this
_INDEX_BYTES = 8 * PAGE  # the -shm file
# Hits are noted in memory, and reach the eviction queue with the next miss or after this long.
_NOTE_SECONDS = 1.0
_NOTES = 512  # the most names that are noted at a time


class SQLiteStore:
    """Implements `SharedStore`, with one transaction for each operation.

    Every time, a lease's included, is on the cache's clock, which the processes must share.
    """

    shared = True

    def __init__(self, url: str, options: Options, clock: Callable[[], float]) -> None:
        self._clock = clock
        path = path_of(url)
        self.spool_folder = path.with_name(f"{path.name}-owed")
        max_bytes = max(options.max_bytes, _LEAST_BYTES)
        wal_bytes = min(max_bytes // 4, 8 * MEGABYTE)
        self._budget = (max_bytes - wal_bytes - _INDEX_BYTES) // PAGE  # pages in the file
        # A lock's holder may lose the processor for a while, which a server's client never sees.
        self._db = Database(
            path, items.SCHEMA, patience=4 * options.store_timeout, wal_bytes=wal_bytes
        )
        self._restores = restores.RestoreCheck()
        self._used: set[str] = set()
        self._noted_at = time.monotonic()
        with suppress(StoreError):  # a wrong file is an error; a locked or damaged one, an outage
            self._db.open()

    async def get(self, io: Driver, key: str) -> Entry | Stale | None:
        def look(db: Connection) -> tuple[Entry | Stale | None, bool]:
            found = items.entry(db, key)
            return found, isinstance(found, Entry) and restores.was_restored(db, last)

        last = self._restores.last
        found, restored = await self._db.read(io, look)
        if restored:
            await self.delete(io, [])  # any invalidation empties a restored file
            return None
        if isinstance(found, Entry):
            self._note([key, *found.stamps])
            if time.monotonic() - self._noted_at > _NOTE_SECONDS:
                self._noted_at = time.monotonic()
                await self._db.write_if_free(io, self._growing(lambda db, now: None))
        return found

    async def stamp(self, io: Driver, tokens: Sequence[str], ttl: float) -> Stamps | None:
        def issue(db: Connection, now: float) -> Stamps | None:
            if items.is_held(db, tokens, now):
                return None
            stamps = items.tokens(db, tokens)
            # With time to spare, the next misses find their tokens without a write.
            items.touch(db, stamps, now + 2 * ttl)
            for name in set(tokens) - stamps.keys():
                value = os.urandom(items.TOKEN_BYTES)
                items.add(db, "token", name, value, now + 2 * ttl)
                stamps[name] = value.hex()
            return stamps

        if not tokens:
            return {}
        # A token that exists is under no lease, since taking one deletes or suspends it.
        found = await self._db.read(io, lambda db: items.tokens(db, tokens, self._clock() + ttl))
        if len(found) < len(set(tokens)):
            return await self._db.write_or(io, self._growing(issue), None)
        self._note(tokens)
        return found

    async def put(self, io: Driver, key: str, entry: Entry, ttl: float) -> bool:
        def keep(db: Connection, now: float) -> bool:
            old = items.entry(db, key)
            newer = isinstance(old, Entry) and old.fetched_at > entry.fetched_at
            if newer or items.changed(db, entry.stamps) is not None:
                return False
            items.add(db, "entry", key, record, now + ttl, entry.owner)
            items.touch(db, entry.stamps, now + ttl)
            return True

        record = encode_entry(entry)
        return self._fits(record) and await self._db.write_or(io, self._growing(keep), False)

    async def delete(self, io: Driver, names: Sequence[str]) -> None:
        await self._invalidate(io, lambda db: items.remove(db, names), durable=True)

    async def lease(self, io: Driver, tokens: Sequence[str], holder: str, seconds: float) -> None:
        await self._invalidate(io, self._holding(tokens, holder, seconds), durable=True)

    async def release(self, io: Driver, tokens: Sequence[str], holder: str, grace: float) -> None:
        # If a power cut loses this, the lease and its deletions are still there.
        await self._invalidate(io, self._holding(tokens, holder, grace), durable=False)

    async def suspend(self, io: Driver, tokens: Sequence[str], holder: str, seconds: float) -> None:
        await self._invalidate(io, self._marking(tokens, holder, seconds, on=True), durable=True)

    async def resume(self, io: Driver, tokens: Sequence[str], holder: str) -> None:
        await self._invalidate(io, self._marking(tokens, holder, 0, on=False), durable=False)

    async def lock(self, io: Driver, name: str, holder: str, seconds: float) -> bool:
        def take(db: Connection) -> bool:
            now = self._clock()
            if items.is_held(db, [name], now, but_by=holder):
                return False
            items.hold(db, [name], holder, now, seconds)
            return True

        return await self._db.write_or(io, take, True)  # a second fetch is better than a wait

    async def unlock(self, io: Driver, name: str, holder: str) -> None:
        await self._db.write_or(
            io, lambda db: items.hold(db, [name], holder, self._clock(), 0), None
        )

    async def append(
        self, io: Driver, feed: str, record: bytes, owner: Owner, ttl: float, limit: int
    ) -> None:
        if self._fits(record):
            work = self._growing(
                lambda db, now: items.append(db, feed, record, owner, now + ttl, limit)
            )
            if is_switches(feed):
                await self._db.write(io, work, durable=True)
            else:
                await self._db.write_or(io, work, None)

    async def read(self, io: Driver, feed: str, cursor: str | None, count: int) -> Page:
        return await self._db.read(
            io, lambda db: items.page(db, feed, cursor, count, self._clock())
        )

    async def purge(self, io: Driver, owner: Owner) -> int:
        count = await self._invalidate(io, lambda db: items.purge(db, owner), durable=True)
        try:
            # A token's name spells its resource, which may be someone's address.
            await self.delete(io, list(await self._db.read(io, items.unheld_tokens, scan=True)))
            await self._db.scrub(io)
        except StoreError as error:
            raise StoreError(
                f"the entries are deleted, but their text may be on disk; purge again ({error})"
            ) from error
        return count

    async def stats(self, io: Driver, namespace: str) -> Stats:
        now = self._clock()
        return await self._db.read(io, lambda db: items.stats(db, namespace, now), scan=True)

    async def scan(self, io: Driver, owner: Owner, cursor: str | None, count: int) -> Scanned:
        return await self._db.read(
            io, lambda db: items.scan(db, owner, cursor or "", count), scan=True
        )

    async def feeds(self, io: Driver, owner: Owner) -> list[str]:
        return await self._db.read(io, lambda db: items.feeds(db, owner), scan=True)

    def close(self) -> None:
        self._db.close()

    async def _invalidate(self, io: Driver, work: Work[T], *, durable: bool) -> T:
        """Commit a change that must not be lost, and count it so that a restore is noticed."""

        def counted(db: Connection) -> tuple[restores.WriteCount, T]:
            return self._restores.count_write(db, self._clock()), work(db)

        count, result = await self._db.write(io, counted, patient=True, durable=durable)
        self._restores.committed(count)
        return result

    def _fits(self, record: bytes) -> bool:
        """Return True unless the record would take more than half of the file."""
        return len(record) <= self._budget * PAGE // 2

    def _holding(self, tokens: Sequence[str], holder: str, seconds: float) -> Work[None]:
        """Return a transaction that deletes tokens, and has their lease end in `seconds`."""

        def work(db: Connection) -> None:
            items.remove(db, tokens)
            items.hold(db, list(tokens), holder, self._clock(), seconds)

        return work

    def _marking(self, tokens: Sequence[str], holder: str, seconds: float, on: bool) -> Work[None]:
        """Return a transaction that marks or unmarks tokens, with a lease for `seconds`."""

        def work(db: Connection) -> None:
            items.mark(db, tokens, holder, on)
            items.hold(db, list(tokens), holder, self._clock(), seconds)

        return work

    def _growing(self, add: Callable[[Connection, float], T]) -> Work[T]:
        """Return a transaction that runs `add`, and then evicts rows to stay within the budget."""

        def work(db: Connection) -> T:
            now, before = self._clock(), items.pages(db)
            self._save_notes(db)
            result = add(db, now)
            items.shed(db, now, self._budget, before)
            return result

        return work

    def _note(self, names: Iterable[str]) -> None:
        """Remember that these rows were used, without the write that would slow a hit down."""
        if len(self._used) < _NOTES:
            self._used.update(names)

    def _save_notes(self, db: Connection) -> None:
        used, self._used = self._used, set()
        if used:
            items.touch(db, used.copy())  # another thread may still be adding to it
