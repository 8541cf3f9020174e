"""The store protocol and the records that cross it.

Every name (see `names`) starts with its space, which a sharded store keeps on one shard.

Methods are flows (see `semcache.driver`), so a store has one body for sync and async callers.
A store raises when it fails; the callers decide what that means.
"""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import msgspec

from semcache.driver import Driver

Stamps = dict[str, str]  # token name to the random value that it had before the fetch
# A tool that an entry was built on: its name, a hash of its version and paths, and its fingerprint.
StepTool = tuple[str, bytes, str | None]
MAX_STAMPS = 10_000  # for an entry in a shared store, where each hit checks them all in one step


class Owner(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Whose call produced a record. Only `purge`, `stats` and `scan` look at it."""

    namespace: str
    tenant: str | None = None
    user: str | None = None
    tool: str | None = None

    def covers(self, other: "Owner") -> bool:
        """As a filter: whether `other` agrees on every field that is set here."""
        return (
            self.namespace == other.namespace
            and self.tenant in (None, other.tenant)
            and self.user in (None, other.user)
            and self.tool in (None, other.tool)
        )


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A stored result. Times are on the cache's clock, and the cache checks them itself."""

    payload: bytes
    stamps: Stamps
    fetched_at: float
    expires_at: float
    owner: Owner
    fetch_seconds: float = 0.0
    cost: float = 0.0
    approximate: bool = False
    # Fields are only ever appended, with defaults: a reader skips those that it doesn't know.
    code: str | None = None  # a fingerprint of the tool's code
    probes: tuple[tuple[str, bytes, bytes], ...] = ()
    steps: tuple[tuple[StepTool, float], ...] = ()  # each with the time of its oldest fetch
    bucket: str | None = None  # the feed that holds its semantic text, for a purge by resource
    limit: int | None = None  # the most items that its call asked for, if its tool has a `limit`
    private_to: str | None = None  # the open session whose uncommitted writes it may show
    late_resources: bool = False  # it has some that its arguments don't name


class Stale(msgspec.Struct, frozen=True):
    """An entry exists, but this one of its tokens has changed or gone."""

    token: str


class Page(msgspec.Struct, frozen=True):
    """The next records of a feed."""

    records: list[bytes]
    cursor: str | None  # pass it to the next `read`
    restarted: bool = False  # the feed was purged or replaced: forget what was read before


class Stats(msgspec.Struct):
    """What a store holds for one namespace."""

    entries: int = 0
    bytes: int = 0
    records: int = 0  # in feeds: vectors and the judges' evidence
    entries_by_tool: dict[str, int] = {}


# One step of a scan: each entry's key, the entry and whether its stamps hold; then a cursor.
Scanned = tuple[list[tuple[str, Entry, bool]], Any]


@runtime_checkable
class Store(Protocol):
    shared: bool  # other processes can use it, so it needs locks, feeds and lease renewal

    async def get(self, io: Driver, key: str) -> Entry | Stale | None:
        """The entry, if every one of its stamps is current. One round trip."""

    async def stamp(self, io: Driver, tokens: Sequence[str], ttl: float) -> Stamps | None:
        """These tokens' values, created at random where missing and kept for at least `ttl`.

        None if any of them is under a lease.
        """

    async def put(self, io: Driver, key: str, entry: Entry, ttl: float) -> bool:
        """Keep an entry, and its tokens, for `ttl`.

        False, with nothing stored, if its stamps are no longer current or a valid entry with a
        later `fetched_at` is there.
        """

    async def delete(self, io: Driver, names: Sequence[str]) -> None:
        """Remove entries, tokens or feeds. Leases stay."""

    async def lease(self, io: Driver, tokens: Sequence[str], holder: str, seconds: float) -> None:
        """Delete these tokens and stop them being issued, in one step. Again to renew."""

    async def release(self, io: Driver, tokens: Sequence[str], holder: str, grace: float) -> None:
        """Delete these tokens, and end this holder's lease after `grace` seconds."""

    async def purge(self, io: Driver, owner: Owner) -> int:
        """Remove all entries and records that `owner` covers, and count the entries. May scan."""

    async def stats(self, io: Driver, namespace: str) -> Stats:
        """May scan."""

    def close(self) -> None: ...


class SharedStore(Store, Protocol):
    """What a store with `shared = True` adds."""

    async def lock(self, io: Driver, name: str, holder: str, seconds: float) -> bool:
        """Take or renew an expiring lock. False if another holder has it."""

    async def unlock(self, io: Driver, name: str, holder: str) -> None: ...

    async def append(
        self, io: Driver, feed: str, record: bytes, owner: Owner, ttl: float, limit: int
    ) -> None:
        """Add a record, kept for `ttl`, to a feed that holds about its last `limit` records."""

    async def read(self, io: Driver, feed: str, cursor: str | None, count: int) -> Page:
        """Up to `count` records after `cursor`, oldest first. Trimmed ones are skipped."""
