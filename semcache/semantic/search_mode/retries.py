"""Remembering each session's latest searches, so that a retry is not served the same result.

An agent that rewords a search which it has just made wants something else. A session that can be
resumed may go on in another worker, so on a shared store its record is kept there too.
"""

import contextlib
from collections.abc import Callable
from typing import Literal, cast

import msgspec
from cachetools import LRUCache

from semcache.driver import Driver
from semcache.semantic.models.threads import ForkSafeLock
from semcache.semantic.query import Asker
from semcache.stores.base import Owner, SharedStore, Store

# A search counts as recent while it is among its session's last few, and no older than this.
RECENT_SEARCHES = 4
RECENT_SECONDS = 120.0
MOST_SESSIONS = 10_000  # that one process remembers
_PAGE = 256  # a store trims a feed only roughly


class Given(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """The record of which result one search was given. Keys are hashes, so it holds no text."""

    version: Literal[1]
    time: float
    key: str  # the call's own
    source: str | None  # the entry that it was served or, as a retry, refused


_decode = msgspec.msgpack.Decoder(Given).decode


class RecentSearches:
    """The latest searches of each session, in memory and, if need be, in the shared store."""

    def __init__(self, store: Store, clock: Callable[[], float]) -> None:
        self._store = cast(SharedStore, store) if store.shared else None
        self._clock = clock
        self._here: LRUCache[str, tuple[Given, ...]] = LRUCache(MOST_SESSIONS)
        self._lock = ForkSafeLock()

    async def note(
        self, io: Driver, asker: Asker, owner: Owner, key: str, source: str | None
    ) -> None:
        """Record that the search under `key` was answered, perhaps by the entry at `source`."""
        given = Given(version=1, time=self._clock(), key=key, source=source)
        with self._lock:
            self._here[asker.name] = (*self._here.get(asker.name, ()), given)[-RECENT_SEARCHES:]
        if self._store and asker.resumable:
            record = msgspec.msgpack.encode(given)
            with contextlib.suppress(Exception):  # the call has its result, whatever the store does
                await self._store.append(
                    io, asker.name, record, owner, RECENT_SECONDS, RECENT_SEARCHES
                )

    async def elsewhere(self, io: Driver, asker: Asker | None) -> list[Given]:
        """Read the session's searches from the store, if it may have run in other workers."""
        if not (self._store and asker and asker.resumable):
            return []
        page = await self._store.read(io, asker.name, None, _PAGE)
        return [_decode(record) for record in page.records[-RECENT_SEARCHES:]]

    def recent(self, asker: Asker | None, elsewhere: list[Given]) -> list[Given]:
        """Return the session's recent searches: those made here, and those of `elsewhere`."""
        with self._lock:
            here = self._here.get(asker.name, ()) if asker else ()
        since = self._clock() - RECENT_SECONDS
        return [given for given in (*elsewhere, *here) if given.time > since]
