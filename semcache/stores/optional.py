"""What a store may add to `Store`, and what happens with one that doesn't. Call these functions."""

from collections.abc import Sequence
from typing import Any

from semcache.driver import Driver, Flow
from semcache.errors import StoreError
from semcache.stores.base import Owner, Scanned, Store

MAX_MARKS = 64  # a token that more writers than this have suspended at once is deleted


def suspend(
    store: Store, io: Driver, tokens: Sequence[str], holder: str, seconds: float
) -> Flow[None]:
    """Like `lease`, but put this holder's mark on the tokens rather than delete them.

    Entries miss while a token of theirs has a mark, and are kept. Deleting the token is final,
    and so is the mark of a holder whose lease runs out.
    """
    return getattr(store, "suspend", store.lease)(io, tokens, holder, seconds)


def resume(store: Store, io: Driver, tokens: Sequence[str], holder: str) -> Flow[None]:
    """Take off this holder's marks and end its lease, in one step. `release` would delete."""
    if hasattr(store, "resume"):
        flow: Flow[None] = store.resume(io, tokens, holder)
        return flow
    return store.release(io, tokens, holder, 0.0)


def scan(store: Store, io: Driver, owner: Owner, cursor: Any, count: int) -> Flow[Scanned]:
    """Look at about `count` items, and give the entries among them that `owner` covers.

    Start with no cursor and go on until it is None again; a step may find nothing. An entry that
    is held throughout comes at least once, even if invalidated or expired. None counts as used.
    """
    if not hasattr(store, "scan"):
        raise StoreError("this store can't list its entries: it has no `scan` method")
    flow: Flow[Scanned] = store.scan(io, owner, cursor, count)
    return flow


def can_scan(store: Store) -> bool:
    return hasattr(getattr(store, "inner", store), "scan")


async def feeds(store: Store, io: Driver, owner: Owner) -> list[str]:
    """Name the feeds that have a record which `owner` covers. May scan."""
    return list(await store.feeds(io, owner)) if hasattr(store, "feeds") else []
