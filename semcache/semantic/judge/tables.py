"""Bounded in-memory tables of what the judges know about calls, by cache key."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from cachetools import LRUCache

from semcache.stores.base import Owner
from semcache.support import forks

MOST_PAIRS = 50_000

V = TypeVar("V")


class Table(Generic[V]):
    """A thread-safe LRU cache whose rows have owners, so that `purge` can remove them.

    `limit` bounds the sum of the rows' sizes. A forked child starts with an empty table.
    """

    def __init__(self, limit: int, size: Callable[[V], int] = lambda _: 1) -> None:
        self._limit, self._size = limit, size
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._rows: LRUCache[str, tuple[V, tuple[Owner, ...]]]
        self._rows = LRUCache(self._limit, lambda row: self._size(row[0]))

    def get(self, key: str) -> V | None:
        with self._lock:
            return self._rows[key][0] if key in self._rows else None

    def put(self, key: str, value: V, *owners: Owner) -> None:
        with self._lock:
            self._rows[key] = value, owners

    def purge(self, owner: Owner) -> None:
        with self._lock:
            for key, (_, owners) in list(self._rows.items()):
                if any(map(owner.covers, owners)):
                    del self._rows[key]


class Agreements(Table[bool]):
    """Which pairs of calls have had the same result, and which not. It outlives their entries."""

    def agreed(self, a: str, b: str) -> bool | None:
        """Return whether the calls with these keys agreed, or None if they were never compared."""
        return self.get(min(a, b) + max(a, b))

    def note(self, a: str, b: str, agreed: bool, *owners: Owner) -> None:
        """Record a comparison. A disagreement is final, since two questions can agree by chance."""
        self.put(min(a, b) + max(a, b), agreed and self.agreed(a, b) is not False, *owners)
