"""The work that no call waits for: embedding results' items, and queries that were put off."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from semcache.semantic.index.buckets import Address, Buckets, Neighbour
from semcache.semantic.load_limit import LoadLimit
from semcache.semantic.matcher import Matcher
from semcache.semantic.models.embedding import joined
from semcache.semantic.words import topic_words
from semcache.support import forks

PAUSE = 0.02  # seconds between looks at the load


class Backlog:
    """The neighbours wait in their buckets, so limits, lifetimes and purges apply to them."""

    def __init__(
        self,
        buckets: Buckets,
        limit: LoadLimit,
        idle: Callable[[], bool],
        share: Callable[[Neighbour], None],
    ) -> None:
        """`share` sends the vectors of a neighbour's items to the other workers."""
        self._buckets, self._limit, self._idle, self._share = buckets, limit, idle, share
        self._matchers: dict[str, Matcher] = {}  # by model signature
        self._closed = False
        self._searches = False  # then hits depend on this work, so it doesn't wait for a lull
        self.threaded = True  # otherwise its owner calls `finish` between calls
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._working = threading.Lock()
        self._waiting: dict[Future[None], Address] = {}
        self._hurry = threading.Event()  # cuts a pause short

    def know(self, matcher: Matcher) -> None:
        """Call this before adding a matcher's neighbours, and `wake` afterwards."""
        self._matchers.setdefault(matcher.model_signature, matcher)
        self._searches |= matcher.settings.search

    def close(self) -> None:
        self._closed = True

    def wake(self) -> None:
        if self.threaded and self._pending() and self._working.acquire(blocking=False):
            threading.Thread(target=self._work, name="semcache-backlog", daemon=True).start()

    def when_read(self, address: Address) -> Future[None]:
        """Done once every item of a bucket has been embedded. Cancel it to stop waiting."""
        self._waiting[done := Future[None]()] = address
        self._hurry.set()
        if self.threaded:
            self.wake()
        else:
            self.finish()
        return done

    def finish(self) -> None:
        """Do all the work now, on this thread."""
        while self._buckets.has_unfinished and self._step(embed=True):
            pass
        self._tell_waiting()

    def _tell_waiting(self) -> None:
        for done, address in list(self._waiting.items()):
            if done.cancelled() or not self._buckets.has_unread_passages(address):
                del self._waiting[done]
                if done.set_running_or_notify_cancel():
                    done.set_result(None)

    def _pending(self) -> bool:
        return bool(self._buckets.has_unfinished or self._waiting) and not self._closed

    def _work(self) -> None:
        try:
            while self._pending():
                embed = self._limit.can_embed and (self._searches or self._idle())
                worked = self._limit.can_read and self._step(embed)
                self._tell_waiting()
                if worked:
                    time.sleep(0)  # hands over the GIL, for which a caller would wait 5 ms
                elif self._pending():
                    self._hurry.wait(PAUSE)
                    self._hurry.clear()
        finally:
            self._working.release()
        self.wake()  # for one that came as this was ending

    def _step(self, embed: bool) -> bool:
        """Finish one neighbour. False if there is none."""
        if neighbour := self._buckets.take_unfinished(embed):
            with suppress(Exception):  # a caller that meets the same failure reports it
                self._finish(neighbour)
        return neighbour is not None

    def _finish(self, neighbour: Neighbour) -> None:
        if (address := neighbour.address) is None:
            return
        matcher = self._matchers[address.model]
        if neighbour.terms is None:
            with self._limit.spending():
                self._buckets.complete(neighbour, terms=matcher.digest(neighbour.texts))
            return
        unshared, neighbour.unshared = neighbour.unshared, False
        try:
            self._embed(address, matcher, neighbour)
        except Exception:
            self._buckets.discard([neighbour])  # its entry still serves exact repeats
            raise
        if unshared:
            self._share(neighbour)

    def _embed(self, address: Address, matcher: Matcher, neighbour: Neighbour) -> None:
        if not neighbour.vector:
            if (embeddings := matcher.embed_all(neighbour.texts)) is None:
                return self._buckets.discard([neighbour])
            self._buckets.complete(neighbour, vector=joined(embeddings))
        for passage in neighbour.passages:
            if (text := passage.text) is not None and not self._closed:
                words = f" {' '.join(topic_words(text))} "
                self._buckets.complete_passage(address, passage, matcher.embed_passage(text), words)
