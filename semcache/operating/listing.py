"""Listing a store's entries page by page, for `cache.entries`, the CLI and purges."""

from collections.abc import Callable
from typing import Any, Self

import msgspec

from semcache.driver import Driver
from semcache.freshness import resources
from semcache.keys import digests
from semcache.stores.base import Entry, Owner, Store

PAGE_SIZE = 200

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
    """An async iterator over pages of the entries that `owner` covers.

    With `resource`, it gives only the entries that a write to that path would invalidate, in any
    tenant or under `public:`.
    """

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
        found, cursor = await self._store.scan(self._io, self._owner, self._cursor, PAGE_SIZE)
        self._cursor, self._done = cursor, cursor is None
        return [held for held in found if self._reaches is None or self._reaches(held[1].stamps)]


def describe(held: Held, now: float, decode: Callable[[bytes], Any] | None) -> EntryInfo:
    """Return the public description of an entry. With `decode`, it includes the result."""
    key, entry, current = held
    owner, left = entry.owner, entry.expires_at - now
    info = EntryInfo(
        key=key,
        tool=owner.tool,
        tenant=owner.tenant,
        user=owner.user,
        age=now - entry.fetched_at,
        ttl_remaining=max(left, 0.0),
        size=len(entry.payload),
        valid=current and left > 0,
        resources=resources.held(entry.stamps, digests.space(owner.namespace, None)),
    )
    try:
        info.result = decode(entry.payload) if decode else None
    except Exception:
        info.result = "(its classes are not loaded in this process)"
    return info
