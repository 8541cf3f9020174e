"""Which wordings have had the same result, and which have not. This outlives their entries."""

import threading

from cachetools import LRUCache

from semcache.stores.base import Owner
from semcache.support import forks

MOST_PAIRS = 50_000

Call = tuple[str, Owner]  # its key, which holds its scope, and who made it


class Agreements:
    def __init__(self, limit: int = MOST_PAIRS) -> None:
        self._limit = limit
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._pairs: LRUCache[tuple[str, str], tuple[bool, Owner, Owner]] = LRUCache(self._limit)

    def __len__(self) -> int:
        return len(self._pairs)

    def agreed(self, a: str, b: str) -> bool | None:
        """None if the calls with these keys were never compared."""
        with self._lock:
            known = self._pairs.get((a, b) if a < b else (b, a))
        return known[0] if known else None

    def note(self, a: Call, b: Call, agreed: bool) -> None:
        """A disagreement stands, since two questions can agree by chance."""
        pair = min(a[0], b[0]), max(a[0], b[0])
        with self._lock:
            known = self._pairs.get(pair)
            self._pairs[pair] = (agreed and (known is None or known[0]), a[1], b[1])

    def purge(self, owner: Owner) -> None:
        with self._lock:
            for pair, (_, *owners) in list(self._pairs.items()):
                if any(map(owner.covers, owners)):
                    del self._pairs[pair]
