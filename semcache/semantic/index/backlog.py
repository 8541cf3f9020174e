"""Finishing neighbours in the background, while callers leave time for it.

A call may become a neighbour before its terms have been parsed or its text has been embedded.
In search mode, the items of its result have to be embedded too.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from semcache.semantic.index.buckets import BucketAddress, Buckets, Neighbour
from semcache.semantic.load_limit import LoadLimit
from semcache.semantic.matcher import Matcher
from semcache.semantic.models.embedding import joined
from semcache.semantic.words import topic_words
from semcache.support import forks
from semcache.support.loops import BackgroundLoop

PAUSE = 0.02  # seconds between looks at the load


class EmbeddingBacklog:
    """Works through the unfinished neighbours, newest first.

    It has no queue of its own. They wait in their buckets, so that size limits, lifetimes and
    purges apply to them.
    """

    def __init__(
        self,
        buckets: Buckets,
        limit: LoadLimit,
        idle: Callable[[], bool],
        share: Callable[[Neighbour], None],
    ) -> None:
        """`idle` says whether no caller is using a model.

        `share` sends the vectors of a neighbour's items to the other workers.
        """
        self._buckets, self._limit, self._idle, self._share = buckets, limit, idle, share
        self._matchers: dict[str, Matcher] = {}  # by model signature
        self._closed = False
        self._searches = False  # search mode's hits need this work, so it can't wait for a lull
        self.threaded = True  # otherwise its owner calls `finish` between calls
        self._loop = BackgroundLoop(self._turn, name="semcache-backlog")
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._waiting: dict[Future[None], BucketAddress] = {}  # from `when_embedded`
        self._hurry = threading.Event()  # cuts a pause short

    def know(self, matcher: Matcher) -> None:
        """Register a matcher. Do so before adding its neighbours, and call `wake` afterwards."""
        self._matchers.setdefault(matcher.model_signature, matcher)
        self._searches |= matcher.settings.search

    def close(self) -> None:
        self._closed = True

    def wake(self) -> None:
        """Start the background work, if there is any."""
        if self.threaded and self._pending():
            self._loop.wake()

    def when_embedded(self, address: BucketAddress) -> Future[None]:
        """Return a future that is done once all of a bucket's items are embedded.

        Cancel it to stop waiting.
        """
        done: Future[None] = Future()
        self._waiting[done] = address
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
            if done.cancelled() or not self._buckets.has_pending_passages(address):
                del self._waiting[done]
                if done.set_running_or_notify_cancel():
                    done.set_result(None)

    def _pending(self) -> bool:
        return bool(self._buckets.has_unfinished or self._waiting) and not self._closed

    def _turn(self) -> float | None:
        """One turn of the loop: do one step if the load allows, and otherwise pause."""
        if not self._pending():
            return None
        embed = self._limit.can_embed and (self._searches or self._idle())
        worked = self._limit.can_parse and self._step(embed)
        self._tell_waiting()
        if not worked and self._pending():
            self._hurry.wait(PAUSE)
            self._hurry.clear()
        return 0.0

    def _step(self, embed: bool) -> bool:
        """Work on one neighbour, embedding only if allowed. Return False if there is none."""
        if neighbour := self._buckets.take_unfinished(embed):
            with suppress(Exception):  # a caller that meets the same failure reports it
                self._finish(neighbour)
        return neighbour is not None

    def _finish(self, neighbour: Neighbour) -> None:
        """Parse a neighbour's terms or, if it has them, embed whatever lacks a vector."""
        if (address := neighbour.address) is None:
            return
        matcher = self._matchers[address.model]
        if neighbour.terms is None:
            with self._limit.spending():
                self._buckets.complete(neighbour, terms=matcher.hash_terms(neighbour.texts))
            return
        unshared, neighbour.unshared = neighbour.unshared, False
        try:
            self._embed(address, matcher, neighbour)
        except Exception:
            self._buckets.discard([neighbour])  # its entry still serves exact repeats
            raise
        if unshared:
            self._share(neighbour)

    def _embed(self, address: BucketAddress, matcher: Matcher, neighbour: Neighbour) -> None:
        if not neighbour.vector:
            if (embeddings := matcher.embed_all(neighbour.texts)) is None:
                return self._buckets.discard([neighbour])
            self._buckets.complete(neighbour, vector=joined(embeddings))
        for passage in neighbour.passages:
            if (text := passage.text) is not None and not self._closed:
                words = f" {' '.join(topic_words(text))} "
                self._buckets.complete_passage(address, passage, matcher.embed_passage(text), words)
