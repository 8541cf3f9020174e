"""The latest writes of this process, to say which of them may explain a miss or a stale hit."""

import threading
from collections.abc import Iterable

from cachetools import LRUCache

from semcache.support import forks

MAX_KEPT = 10_000


class RecentWrites:
    def __init__(self) -> None:
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()  # a finaliser may write while it is held
        self._tools: LRUCache[str, str] = LRUCache(MAX_KEPT)  # by token
        self._times: LRUCache[tuple[str, str], float] = LRUCache(MAX_KEPT)  # by space and tool

    def add(self, space: str, tool: str, tokens: Iterable[str], now: float) -> None:
        with self._lock:
            self._times[space, tool] = now
            self._tools.update(dict.fromkeys(tokens, tool))

    def forget(self, tokens: Iterable[str]) -> None:
        """These tokens have been made anew, or deleted by something that has no name."""
        with self._lock:
            for token in tokens:
                self._tools.pop(token, None)

    def that_deleted(self, token: str) -> str | None:
        with self._lock:
            return self._tools.get(token)

    def since(self, space: str, moment: float) -> list[str]:
        with self._lock:
            times = list(self._times.items())
        return sorted(tool for (where, tool), when in times if where == space and when >= moment)
