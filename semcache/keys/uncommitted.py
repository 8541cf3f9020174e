"""The writes of an open session, which its request may yet commit or roll back.

A web framework often wraps a whole request in one database transaction, and doesn't tell the cache.
So what a session reads of its own writes is kept from other sessions, and theirs from it. When it
ends, its writes invalidate once more.
"""

import math
import os
from collections.abc import Collection, Iterable

from semcache.driver import Driver
from semcache.stores import names
from semcache.stores.base import Store

# A write that is older is taken to be committed, so that long sessions share entries again.
MAX_TRANSACTION_SECONDS = 300.0
MAX_TOKENS = 10_000  # past this, a session has written all of its tenant's data


class Uncommitted:
    """The writes of one `with cache.session(...)` block, which also count for those around it."""

    def __init__(self, around: "Uncommitted | None" = None, *, is_open: bool = True) -> None:
        self._is_open = is_open
        outer = (around, *around.outer) if around else ()
        self.outer: tuple[Uncommitted, ...] = tuple(block for block in outer if block._is_open)
        self.written: dict[str, float] = {}  # tokens, each with the time of its latest write
        self._id = ""
        self._store: Store | None = None

    def add(self, store: Store, tokens: Collection[str], now: float) -> None:
        """Note a write that has returned."""
        for block in (self, *self.outer):
            if block._is_open:
                block._store, block._id = store, block._id or os.urandom(8).hex()
                block.written.update(dict.fromkeys(tokens, now))
                if len(block.written) > MAX_TOKENS:
                    spaces = set(map(names.space_of, list(block.written)))
                    block.written = {root: now for space in spaces for root in names.roots(space)}

    def writer_of(self, stamps: Iterable[str], now: float) -> str | None:
        """Return the id of the innermost block that has lately written any of these tokens."""
        since = now - MAX_TRANSACTION_SECONDS
        for block in (self, *self.outer):
            if block.written and any(block.written.get(each, -math.inf) > since for each in stamps):
                return block._id
        return None

    async def end(self, io: Driver) -> None:
        """Invalidate what was read before the commit or the rollback."""
        self._is_open = False
        if store := self._store:
            # Unlike a deletion, a release never raises, and may be called by the collector.
            release = store.release(io, list(self.written), self._id, 0.0)
            await (io.protect(release) if store.shared else release)
        self.written, self.outer = {}, ()


OUTSIDE_SESSIONS = Uncommitted(is_open=False)
