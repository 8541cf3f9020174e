"""What a store may add to `Store`, and what happens with one that doesn't. Call these functions."""

from collections.abc import Sequence

from semcache.driver import Driver, Flow
from semcache.stores.base import Store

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
