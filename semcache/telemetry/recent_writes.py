"""The latest writes of this process, to say which of them may explain a miss or a stale hit."""

import threading
from collections.abc import Iterable

from cachetools import LRUCache

from semcache.support import forks

MAX_KEPT = 10_000


class RecentWrites:
    """Remembers which write tool deleted each token, and when each tool last wrote to a tenant.

    A `space` is the hash of a tenant that starts each of its names in the store.
    """

    def __init__(self) -> None:
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()  # a finaliser may write while it is held
        self._tools: LRUCache[str, str] = LRUCache(MAX_KEPT)  # by token
        self._times: LRUCache[tuple[str, str], float] = LRUCache(MAX_KEPT)  # by space and tool

    def add(self, space: str, tool: str, tokens: Iterable[str], now: float) -> None:
        """Note that a write tool has deleted these tokens."""
        with self._lock:
            self._times[space, tool] = now
            self._tools.update(dict.fromkeys(tokens, tool))

    def forget(self, tokens: Iterable[str]) -> None:
        """Stop blaming a write for these tokens, as they were made anew or deleted by no tool."""
        with self._lock:
            for token in tokens:
                self._tools.pop(token, None)

    def that_deleted(self, token: str) -> str | None:
        """Return the write tool that deleted this token, if it ran in this process."""
        with self._lock:
            return self._tools.get(token)

    def since(self, space: str, moment: float) -> list[str]:
        """Return the tools that have written to a tenant's data since this moment."""
        with self._lock:
            times = list(self._times.items())
        return sorted(tool for (where, tool), when in times if where == space and when >= moment)
