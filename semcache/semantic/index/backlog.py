"""Reading and embedding, when there is time, the neighbours that were added without that."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from semcache.semantic.index.buckets import Buckets, Neighbour
from semcache.semantic.load_limit import LoadLimit
from semcache.semantic.matcher import Matcher
from semcache.semantic.models.embedding import joined
from semcache.support import forks

PAUSE = 0.02  # seconds between looks at the load


class Backlog:
    """The neighbours wait in their buckets, so limits, lifetimes and purges apply to them."""

    def __init__(self, buckets: Buckets, limit: LoadLimit, idle: Callable[[], bool]) -> None:
        self._buckets, self._limit, self._idle = buckets, limit, idle
        self._matchers: dict[str, Matcher] = {}  # by fingerprint
        self._closed = False
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._working = threading.Lock()

    def know(self, matcher: Matcher) -> None:
        """Call this before adding a matcher's neighbours, and `wake` afterwards."""
        self._matchers.setdefault(matcher.fingerprint, matcher)

    def close(self) -> None:
        self._closed = True

    def wake(self) -> None:
        if self._pending() and self._working.acquire(blocking=False):
            threading.Thread(target=self._work, name="semcache-backlog", daemon=True).start()

    def _pending(self) -> bool:
        return self._buckets.has_unfinished and not self._closed

    def _work(self) -> None:
        try:
            while self._pending():
                embed = self._limit.can_embed and self._idle()
                if self._limit.can_read and (neighbour := self._buckets.take_unfinished(embed)):
                    with suppress(Exception):  # a caller that meets the same failure reports it
                        self._finish(neighbour)
                    time.sleep(0)  # hands over the GIL, for which a caller would wait 5 ms
                else:
                    time.sleep(PAUSE)
        finally:
            self._working.release()
        self.wake()  # for one that came as this was ending

    def _finish(self, neighbour: Neighbour) -> None:
        if (address := neighbour.address) is None:
            return
        matcher = self._matchers[address.model]
        if neighbour.terms is None:
            with self._limit.spending():
                self._buckets.complete(neighbour, terms=matcher.digest(neighbour.texts))
        elif embeddings := matcher.embed_all(neighbour.texts):
            self._buckets.complete(neighbour, vector=joined(embeddings))
        else:
            self._buckets.discard([neighbour])
