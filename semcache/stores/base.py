"""The protocol that every store implements, and the records that pass through it.

A store keeps results, and knows which of them a write has made stale. Three ideas do that:

- A *token* is a random value under a name that stands for a resource, such as `orders/7`.
  `freshness/resources.py` says which tokens a read or a write concerns.
- A *stamp* is a copy of a token's value. A read takes its stamps before it runs the tool, and
  they are stored in its entry. The entry is served only while each token still has that value.
- A *lease* is a running write's hold on its tokens. Taking it deletes them, and none is issued
  again until it ends, so no read can store what it saw half-way through the write.

For a read of `orders/7` and then a write to it, the calls are:

    stamps = stamp(tokens)    the read is about to run its tool
    put(key, entry)           the entry holds those stamps
    get(key)                  an Entry: a hit
    lease(tokens, holder)     the write begins, and `stamp` now returns None
    release(tokens, holder)   the write has ended
    get(key)                  Stale: a token that is issued again has a new value

A missing token is a miss, so a store may evict any entry or token at any time.

Methods are flows (see `semcache.driver`), so a store has one body for sync and async callers.
A store raises when it fails, and its caller decides what that means.
"""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import msgspec

from semcache.driver import Driver

# Each token's name, and the value that it had before the fetch.
Stamps = dict[str, str]
# A tool that an entry was built on: its name, a hash of its version and paths, and its fingerprint.
StepTool = tuple[str, bytes, str | None]

MAX_STAMPS = 10_000  # of an entry in a shared store, where each hit checks them all in one step
MAX_MARKS = 64  # a token that more writers than this have suspended at once is deleted

# The bits of `Entry.flags`.
LATE_RESOURCES = 1  # it depends on resources that its arguments don't name, as through `depend`
COMPLETE_STAMPS = 2  # it holds every token that a write now deletes; see `stores/migration.py`


class Owner(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Whose call produced a record. It is also the filter of `purge`, `scan` and `feeds`."""

    namespace: str
    tenant: str | None = None
    user: str | None = None
    tool: str | None = None

    def covers(self, other: "Owner") -> bool:
        """Return True if `other` agrees with this filter on every field that is set here."""
        return (
            self.namespace == other.namespace
            and self.tenant in (None, other.tenant)
            and self.user in (None, other.user)
            and self.tool in (None, other.tool)
        )


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One stored result, with all that is needed to decide whether it may be served.

    A store checks only the stamps. The cache checks the rest, and times are on its clock.

    Fields are stored by position, so their order is fixed. There is no room for another: the
    Redis scripts read MessagePack's short array, which holds 15. A new fact is a bit of `flags`.
    """

    payload: bytes  # the encoded result
    stamps: Stamps
    fetched_at: float  # when the tool began
    expires_at: float
    owner: Owner
    fetch_seconds: float = 0.0  # how long the tool took, which each hit saves
    cost: float = 0.0  # what the tool cost, which each hit saves too
    approximate: bool = False  # one of its steps was a semantic hit
    code: str | None = None  # made of the tool's fingerprint and the call's context
    # For each probe: its tool's name, its encoded arguments and the version that it reported.
    probes: tuple[tuple[str, bytes, bytes], ...] = ()
    # For each tool that it was built on: the time of the oldest fetch that it used.
    steps: tuple[tuple[StepTool, float], ...] = ()
    bucket: str | None = None  # the feed that holds its semantic text, for a purge by resource
    limit: int | None = None  # the most items that its call asked for, if its tool has a `limit`
    private_to: str | None = None  # the open session whose uncommitted writes it may show
    flags: int | bool = 0  # a stored True is the lowest bit

    @property
    def late_resources(self) -> bool:
        return bool(self.flags & LATE_RESOURCES)


class Stale(msgspec.Struct, frozen=True):
    """What `get` returns for an entry that was invalidated."""

    token: str  # one of its tokens that has changed or gone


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


# What one step of a scan returns: a list of (key, entry, whether its stamps hold), and a cursor.
Scanned = tuple[list[tuple[str, Entry, bool]], Any]


@runtime_checkable
class Store(Protocol):
    """What the cache needs of any store. `stores/memory.py` is the simplest one to read.

    Every `ttl` is in seconds. A `holder` is a random name for one write.
    """

    shared: bool  # True if other processes can use it, which makes it a `SharedStore`

    async def get(self, io: Driver, key: str) -> Entry | Stale | None:
        """Return the entry if all its stamps are current, in one round trip.

        Return `Stale` if one of them is not, and None if there is no entry.
        """

    async def stamp(self, io: Driver, tokens: Sequence[str], ttl: float) -> Stamps | None:
        """Return these tokens' values, or None if any of them is under a lease.

        A missing token is created with a random value. All are kept for at least `ttl`.
        """

    async def put(self, io: Driver, key: str, entry: Entry, ttl: float) -> bool:
        """Keep an entry, and its tokens, for `ttl`. Return True if it was stored.

        Store nothing if its stamps are no longer current, or if the key holds a valid entry
        with a later `fetched_at`.
        """

    async def delete(self, io: Driver, names: Sequence[str]) -> None:
        """Remove entries, tokens or feeds. Leases stay."""

    async def lease(self, io: Driver, tokens: Sequence[str], holder: str, seconds: float) -> None:
        """Delete these tokens and stop them being issued for `seconds`, in one step.

        The holder calls it again to renew the lease.
        """

    async def release(self, io: Driver, tokens: Sequence[str], holder: str, grace: float) -> None:
        """Delete these tokens, and end this holder's lease after `grace` seconds."""

    async def suspend(self, io: Driver, tokens: Sequence[str], holder: str, seconds: float) -> None:
        """Take a lease as `lease` does, but put the holder's mark on the tokens and keep them.

        This is for a write that learns only from its result what it has changed. Entries miss
        while a token of theirs has a mark, and hit again after `resume`. A marked token that is
        deleted stays deleted, and a mark whose holder has died is never taken off.

        A store may simply call `lease`, which costs only hits.
        """

    async def resume(self, io: Driver, tokens: Sequence[str], holder: str) -> None:
        """Take off this holder's marks and end its lease, in one step.

        Delete any of the tokens that lacks the mark. A store whose `suspend` calls `lease` calls
        `release` here, with no grace.
        """

    async def purge(self, io: Driver, owner: Owner) -> int:
        """Remove all entries and feed records that `owner` covers, and count the entries."""

    async def stats(self, io: Driver, namespace: str) -> Stats:
        """Count what the store holds for a namespace. Like `purge`, it may scan everything."""

    async def scan(self, io: Driver, owner: Owner, cursor: Any, count: int) -> Scanned:
        """Look at about `count` items, and return the entries among them that `owner` covers.

        The first cursor is None, and so is the one that the last step returns. A step may find
        nothing. An entry that is held throughout comes at least once, even if it is invalidated
        or has expired. Being scanned doesn't count as a use for eviction.
        """

    async def feeds(self, io: Driver, owner: Owner) -> list[str]:
        """Name the feeds that have a record which `owner` covers. Only a shared store has any."""

    def close(self) -> None:
        """Close the store's connections and files."""


class SharedStore(Store, Protocol):
    """What a store adds so that processes can work together: locks and feeds.

    A lock elects the one process that runs a tool (single-flight). A feed is an append-only log,
    through which workers pass each other vectors, labels, switches and counts.
    """

    async def lock(self, io: Driver, name: str, holder: str, seconds: float) -> bool:
        """Take or renew a lock that expires. Return False if another holder has it."""

    async def unlock(self, io: Driver, name: str, holder: str) -> None:
        """Give up a lock, if this holder still has it."""

    async def append(
        self, io: Driver, feed: str, record: bytes, owner: Owner, ttl: float, limit: int
    ) -> None:
        """Add a record, kept for `ttl`, to a feed that holds about its last `limit` records."""

    async def read(self, io: Driver, feed: str, cursor: str | None, count: int) -> Page:
        """Return up to `count` records after `cursor`, oldest first, skipping trimmed ones."""
