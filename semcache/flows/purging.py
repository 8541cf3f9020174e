"""`cache.purge`: erasing the data of a tenant, user, tool or resource from all that holds it.

That is its own entries, the workflows that were built on them, the query text in the semantic
tier's buckets, and the results in idempotency records.
"""

from collections.abc import Callable, Iterable

import msgspec

from semcache.driver import Driver
from semcache.freshness import resources
from semcache.idempotency.records import Records
from semcache.operating.listing import Pages
from semcache.stores import names
from semcache.stores.base import Entry, Owner, Store

Reaches = Callable[[Iterable[str]], bool]  # whether a read with these tokens depends on a resource


class Purged(msgspec.Struct):
    """What a purge deleted."""

    entries: int
    buckets: set[str]  # those that were deleted whole, which a running index must drop too


async def purge(
    io: Driver,
    store: Store,
    records: Records,
    owner: Owner,
    resource: str | None,
    local_buckets: Iterable[str] = (),
) -> Purged:
    """Erase what `owner` covers, or with `resource` only the part of it that depends on that.

    `local_buckets` are the owner's buckets in this process, which a store in memory can't list.
    """
    reaches = None if resource is None else resources.reach(owner.namespace, resource)
    scan = _PurgeScan(owner, reaches)
    everything = owner == Owner(owner.namespace)
    if resource is not None and owner.tenant is not None and not (owner.user or owner.tool):
        # Invalidate first, so that a read which is running stores nothing after the purge.
        tokens = resources.tokens_of(owner.namespace, owner.tenant, resource)
        await store.delete(io, tokens)
    if resource is not None or not everything:
        # Whatever was built on an entry may belong to any other caller.
        async for page in Pages(io, store, Owner(owner.namespace), None):
            for key, entry, _ in page:
                scan.see(key, entry)
    keys, buckets = scan.found()
    if resource is not None:
        known = [*local_buckets, *await store.feeds(io, owner)]
        buckets.update(name for name in known if scan.may_hold_resource(name))
    if keys or buckets:
        await store.delete(io, [*keys, *buckets])
    # The store purges by owner. For a resource it is given an owner that matches nothing, since it
    # must still scrub its files of what was deleted above.
    nobody = Owner(owner.namespace, tool="\0")
    purged_by_store = await store.purge(io, owner if resource is None else nobody)
    await records.erase_results(io, owner, reaches)
    return Purged(entries=len(keys) + purged_by_store, buckets=buckets)


class _PurgeScan:
    """Works out what to delete in one pass over the entries, keeping only their names."""

    def __init__(self, owner: Owner, reaches: Reaches | None) -> None:
        self._owner, self._reaches = owner, reaches
        self._matched: set[str] = set()  # the keys of the entries that the purge names
        self._buckets: dict[str, str] = {}  # by key: the bucket to delete if that entry goes
        self._built_on: dict[str, list[str]] = {}  # by a workflow's key: its steps' reuse tokens
        self._fixed: dict[str, bool] = {}  # by bucket: whether arguments name all its resources

    def see(self, key: str, entry: Entry) -> None:
        """Take note of one entry."""
        # A workflow holds its steps' results, so a purge of a step's tool covers it too.
        tools = [entry.owner.tool, *(tool for (tool, _, _), _ in entry.steps)]
        owners = [msgspec.structs.replace(entry.owner, tool=tool) for tool in tools]
        is_covered = any(map(self._owner.covers, owners))
        if is_covered and (self._reaches is None or self._reaches(entry.stamps)):
            self._matched.add(key)
        if entry.steps:
            self._built_on[key] = [name for name in entry.stamps if names.is_reuse_token(name)]
        if entry.bucket:
            fixed = self._fixed.get(entry.bucket, True)
            self._fixed[entry.bucket] = fixed and not entry.late_resources
            # A store purges its owner's own text from a bucket, and leaves the rest.
            if self._reaches or not self._owner.covers(entry.owner):
                self._buckets[key] = entry.bucket

    def found(self) -> tuple[set[str], set[str]]:
        """Return the entries to delete, and the buckets that hold their text."""
        gone = set(map(names.reuse_token, self._matched))
        built = {key for key, tokens in self._built_on.items() if not gone.isdisjoint(tokens)}
        keys = self._matched | built
        return keys, {self._buckets[key] for key in keys if key in self._buckets}

    def may_hold_resource(self, feed: str) -> bool:
        """Return True if a feed is a bucket that may hold the text of a read of the resource.

        Text outlives its entry, so a bucket is cleared of doubt only if an entry shows what its
        calls read.
        """
        return names.is_bucket(feed) and not self._fixed.get(feed)
