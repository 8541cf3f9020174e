"""Going through a store's entries in short steps."""

from collections.abc import Callable
from typing import Any, Self

import msgspec

from semcache.driver import Driver
from semcache.freshness import resources
from semcache.keys import digests
from semcache.stores.base import Entry, Owner, Store

STEP = 200

Held = tuple[str, Entry, bool]  # the key, the entry, and whether its stamps are current


class EntryInfo(msgspec.Struct):
    """One stored result. Times are in seconds."""

    key: str
    tool: str | None
    tenant: str | None  # of the caller whose call fetched it
    user: str | None
    age: float
    ttl_remaining: float
    size: int  # bytes of the result
    valid: bool  # neither expired nor invalidated; its probes are not taken
    resources: list[str]
    result: Any = None  # only if asked for


class Pages:
    """With `resource`, only what a write to it would invalidate, in any tenant or as `public:`."""

    def __init__(self, io: Driver, store: Store, owner: Owner, resource: str | None) -> None:
        self._io, self._store, self._owner = io, store, owner
        self._reaches = resources.reach(owner.namespace, resource) if resource is not None else None
        self._cursor, self._done = None, False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[Held]:
        if self._done:
            raise StopAsyncIteration
        await self._io.sleep(0)  # a store in memory never suspends by itself
        found, cursor = await self._store.scan(self._io, self._owner, self._cursor, STEP)
        self._cursor, self._done = cursor, cursor is None
        return [held for held in found if self._reaches is None or self._reaches(held[1].stamps)]


def describe(held: Held, now: float, decode: Callable[[bytes], Any] | None) -> EntryInfo:
    key, entry, current = held
    whose, left = entry.owner, entry.expires_at - now
    paths = resources.held(entry.stamps, digests.space(whose.namespace, None))
    about = whose.tool, whose.tenant, whose.user, now - entry.fetched_at, max(left, 0.0)
    info = EntryInfo(key, *about, len(entry.payload), current and left > 0, paths)
    try:
        info.result = decode(entry.payload) if decode else None
    except Exception:
        info.result = "(its classes are not loaded in this process)"
    return info
