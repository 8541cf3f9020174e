"""Finding the earlier calls that resemble a query, and adding new ones.

This is what the rest of the tier uses of the index. It embeds the query, reads what other workers
have added (`feeds.py`), searches the bucket (`buckets.py`), and leaves to `backlog.py` whatever no
caller needs to wait for.
"""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

from semcache.driver import SYNC, Driver, run
from semcache.options import Options
from semcache.semantic.index.backlog import EmbeddingBacklog
from semcache.semantic.index.buckets import BucketAddress, Buckets, Candidate, Neighbour, candidates
from semcache.semantic.index.feeds import Feeds
from semcache.semantic.index.passages import Passage
from semcache.semantic.index.rows import ranked
from semcache.semantic.items import Item, items_of
from semcache.semantic.load_limit import LoadLimit, tool_seconds
from semcache.semantic.matcher import Matcher, reaches
from semcache.semantic.models.embedding import Embedding, joined
from semcache.semantic.query import Found, LoadEntry, Query
from semcache.semantic.thread_pools import REMOTE_THREADS, THREADS, ThreadPools
from semcache.stores.base import Entry, Owner, SharedStore, Store

CANDIDATES = 16  # the nearest neighbours that one search considers
RIVALS = 24  # in search mode, a result is measured against this many items nearest to the query
SHARED_LOADS = 6  # the most entries that one search loads from a shared store
# Once the index is this large, each insert looks up a few entries to find dead neighbours.
CLEAN_ABOVE = 1024
CLEANING_LOOKUPS = 8  # the most for one insert
LONGEST_ON_LOOP = 500  # characters; parsing a longer text would stall an event loop
# A search by vector may well miss, so it queues for the model for only this share of its tool's
# time. A call that has found a neighbour by its terms is likely to hit, so it may use all of it.
BLIND_SHARE = 0.25
LONE_WAIT = 2.0  # seconds that a lone caller waits for its bucket's items to be embedded
SEEDED_WAIT = 600.0  # and that any caller waits if the cache has a `seed`, so that runs repeat


class Unsupported(Exception):
    """The model can't represent one of the query's texts."""


@dataclass(slots=True)
class Nearby:
    """The state of one query's search in the index, which is filled in step by step."""

    address: BucketAddress
    loads_left: int  # how many more candidates' entries may be loaded
    terms: int | None = None  # `Matcher.hash_terms`
    embeddings: list[Embedding] = field(default_factory=list)
    vector: bytes = b""
    candidates: list[Candidate] = field(default_factory=list)  # at any similarity, best first
    loaded: dict[Neighbour, Found | None] = field(default_factory=dict)  # None for a dead entry
    passages: dict[Passage, float] | None = None  # in search mode, the nearest items' cosines
    waited: bool = False  # it has already waited in vain for items to be embedded
    caught_up: bool = False  # it has read the bucket's feed


def _embed(query: Query, matcher: Matcher, nearby: Nearby) -> None:
    """Fill in the query's vector and terms, where they are missing. Blocks."""
    if not nearby.vector:
        if (embeddings := matcher.embed_all(query.texts)) is None:
            raise Unsupported
        nearby.embeddings, nearby.vector = embeddings, joined(embeddings)
    if nearby.terms is None:
        nearby.terms = matcher.hash_terms(query.texts)


def _passages(items: Sequence[Item]) -> tuple[Passage, ...]:
    return tuple(Passage.of(item.text) for item in items)


def _compare_ahead(query: Query, matcher: Matcher, found: list[Candidate]) -> None:
    """Run the guard on this thread, so that the event loop finds its verdicts cached."""
    for neighbour, similarity in found[: query.settings.tried]:
        if not reaches(similarity, query.settings.floor):
            return
        if matcher.reads_as_same(query.texts, neighbour.texts) and not query.settings.max_error:
            return
        time.sleep(0)  # hands the GIL to the loop, which would otherwise wait 5 ms for it


class Neighbours:
    """One cache's index of earlier calls. The methods that search raise `Busy` or `Unsupported`."""

    def __init__(self, store: Store, options: Options, clock: Callable[[], float]) -> None:
        self._store = store
        self.threads = local = ThreadPools(THREADS)
        self._remote = remote = ThreadPools(REMOTE_THREADS)
        self.limit = LoadLimit()
        self.buckets = Buckets(options.max_vectors, clock)
        self.backlog = EmbeddingBacklog(
            self.buckets, self.limit, lambda: local.idle and remote.idle, self._share
        )
        self._repeatable = options.seed is not None
        self._feeds = None
        if store.shared:
            shared = cast(SharedStore, store)
            self._feeds = Feeds(shared, self.buckets, local, self.backlog, options, clock)

    def begin(self, query: Query, matcher: Matcher) -> Nearby:
        """Return the empty state for a new query's search."""
        address = BucketAddress(query.bucket, matcher.model_signature)
        return Nearby(address, loads_left=SHARED_LOADS if self._feeds else CANDIDATES)

    async def with_terms(
        self, io: Driver, query: Query, matcher: Matcher, nearby: Nearby
    ) -> list[Neighbour] | None:
        """Return the neighbours that have the query's terms, newest first, with no embedding.

        The guard would accept no others. Return None if only a search by vector can find them.
        """
        if not matcher.by_terms or sum(map(len, query.texts)) > LONGEST_ON_LOOP:
            return None
        if self._feeds and not matcher.vector_bytes:
            return None
        self.limit.admit(query)  # this lookup runs on the caller's thread, so no queue limits it
        with self.limit.spending():
            nearby.terms = matcher.hash_terms(query.texts)
        await self._catch_up(io, query, matcher, nearby)
        found = self.buckets.with_terms(nearby.address, nearby.terms)
        return found and [
            each for each in found if each.key != query.key
        ]  # its own key just missed

    async def score(
        self, io: Driver, query: Query, matcher: Matcher, nearby: Nearby, some: list[Neighbour]
    ) -> list[Candidate]:
        """Embed the query and rank only these neighbours, of which one is likely to be served."""

        def rank() -> list[Candidate]:
            _embed(query, matcher, nearby)
            for neighbour in some:
                if not neighbour.vector and (embeddings := matcher.embed_all(neighbour.texts)):
                    self.buckets.complete(neighbour, vector=joined(embeddings))
                    self.buckets.settle()
            embedded = [neighbour for neighbour in some if neighbour.vector]
            return candidates(ranked(embedded, nearby.vector, len(query.texts)))

        return await self._threads_for(matcher).run_within(io, tool_seconds(query), rank)

    async def find(self, io: Driver, query: Query, matcher: Matcher, nearby: Nearby) -> None:
        """Embed the query, and rank its whole bucket into `nearby.candidates`."""
        within = partial(
            self._threads_for(matcher).run_within, io, BLIND_SHARE * tool_seconds(query)
        )
        if self._feeds and not matcher.vector_bytes:  # records are checked against that size
            await within(partial(_embed, query, matcher, nearby))
        await self._catch_up(io, query, matcher, nearby)

        def rank() -> None:
            self._rank(query, matcher, nearby)
            if query.settings.search and (self._in_a_crowd or not self._is_behind(nearby)):
                self._find_passages(nearby)
            if io.is_async and query.settings.guard:
                _compare_ahead(query, matcher, nearby.candidates)

        await within(rank)

    def rank_later(
        self, query: Query, matcher: Matcher, nearby: Nearby
    ) -> Future[Nearby | Exception] | None:
        """Start to embed and rank a query while its tool runs. Return None if too busy for it."""
        if not self.limit.can_embed:
            return None
        job = partial(self._ranking, query, matcher, nearby)
        return self._threads_for(matcher).start(job)

    async def rank_now(
        self, io: Driver, query: Query, matcher: Matcher, nearby: Nearby
    ) -> Nearby | Exception:
        """Embed and rank a query for which `rank_later` did not, and wait for that."""
        job = partial(self._ranking, query, matcher, nearby)
        return await self._threads_for(matcher).run_within(io, math.inf, job)

    def _ranking(self, query: Query, matcher: Matcher, nearby: Nearby) -> Nearby | Exception:
        """Return a copy of `nearby` with its whole bucket ranked, or what went wrong. Blocks."""
        copy = replace(nearby, loaded={}, loads_left=self.begin(query, matcher).loads_left)
        try:
            self._rank(query, matcher, copy)
            _compare_ahead(query, matcher, copy.candidates[:1])
        except Exception as error:  # as a result: nobody may come to read it
            return error
        return copy

    def _rank(self, query: Query, matcher: Matcher, nearby: Nearby) -> None:
        _embed(query, matcher, nearby)
        best = self.buckets.nearest(nearby.address, nearby.vector, len(query.texts), CANDIDATES)
        nearby.candidates = [each for each in best if each.neighbour.key != query.key]

    def queue_items(self, matcher: Matcher, neighbour: Neighbour, found: Found) -> None:
        """Give the backlog the items of a neighbour's current result, to be embedded."""
        self.backlog.know(matcher)
        items = items_of(found.content, matcher.settings.items)
        self.buckets.set_result(neighbour, _passages(items), found.entry.fetched_at)
        self.backlog.wake()

    async def passages_ready(self, io: Driver, nearby: Nearby, neighbour: Neighbour) -> bool:
        """Return True if enough items are embedded for a candidate's result to be checked.

        A lone caller waits until all the items of the bucket are embedded, so that its outcome
        seldom depends on timing. With many callers that wait would never end, as they keep adding
        items. Then nobody waits, and it is enough that the candidate's own items are embedded.
        """
        if not self._is_behind(nearby):
            return True
        if self._in_a_crowd:
            return all(passage.text is None for passage in neighbour.passages)
        if nearby.waited:
            return False
        done = self.backlog.when_embedded(nearby.address)
        nearby.waited = not await io.wait(done, SEEDED_WAIT if self._repeatable else LONE_WAIT)
        done.cancel()
        nearby.passages = None
        return not nearby.waited

    @property
    def _in_a_crowd(self) -> bool:
        """Whether calls overlap. With a `seed`, every caller is treated as if it were alone."""
        return self.limit.crowded and not self._repeatable

    def _is_behind(self, nearby: Nearby) -> bool:
        """Return True if some of the bucket's items have yet to be embedded."""
        return self.buckets.has_pending_passages(nearby.address)

    async def nearest_passages(self, io: Driver, nearby: Nearby) -> dict[Passage, float]:
        """Return the bucket's items that are nearest to the query, with their cosines."""
        if nearby.passages is None:
            await self.threads.run(io, self._find_passages, nearby)
        return nearby.passages or {}

    def _find_passages(self, nearby: Nearby) -> None:
        nearby.passages = self.buckets.nearest_passages(nearby.address, nearby.vector, RIVALS)

    def _threads_for(self, matcher: Matcher) -> ThreadPools:
        return self._remote if matcher.may_be_remote else self.threads

    async def _catch_up(self, io: Driver, query: Query, matcher: Matcher, nearby: Nearby) -> None:
        """Read what other workers have added to the bucket, once for each query."""
        if self._feeds and not nearby.caught_up:
            nearby.caught_up = True
            await self._feeds.catch_up(io, nearby.address, matcher)

    async def live(
        self, io: Driver, nearby: Nearby, candidate: Candidate, load_entry: LoadEntry
    ) -> Found | None:
        """Return a candidate's entry, or None if it is dead or the query's look-ups are spent.

        Each entry is looked up only once, and a dead one's neighbour leaves the index.
        """
        neighbour = candidate.neighbour
        if neighbour not in nearby.loaded and nearby.loads_left > 0:
            nearby.loads_left -= 1
            found = await load_entry(neighbour.key)
            if found is None or found.entry.approximate:  # matches must not drift along a chain
                found = None
                self.buckets.shed(neighbour)
            else:
                neighbour.expires_at = found.entry.expires_at  # it may have been refreshed
            nearby.loaded[neighbour] = found
        return nearby.loaded.get(neighbour)

    async def add(
        self,
        io: Driver,
        query: Query,
        matcher: Matcher,
        nearby: Nearby,
        entry: Entry,
        items: Sequence[Item] | None,
    ) -> Neighbour:
        """Make the call a neighbour with what is known of it. The backlog works out the rest.

        `items` are those of its result, in search mode.
        """
        new = Neighbour(
            key=query.key,
            texts=query.texts,
            vector=nearby.vector,
            expires_at=entry.expires_at,
            owner=query.owner,
            terms=nearby.terms if matcher.by_terms else 0,
        )
        if items is not None:
            new.passages = _passages(items)
            new.fetched_at = entry.fetched_at
            new.unshared = True
        self.backlog.know(matcher)
        self.buckets.add(nearby.address, new)
        self.backlog.wake()
        if self._feeds:
            await self._feeds.publish(io, nearby.address, new)
        if len(self.buckets) > CLEAN_ABOVE and self.limit.can_parse:
            await self._shed_dead(io)
        return new

    def _share(self, neighbour: Neighbour) -> None:
        """Send the vectors of a neighbour's items to the other workers."""
        if self._feeds:
            run(self._feeds.publish_passages(SYNC, neighbour))

    def complete(self, neighbour: Neighbour, ranking: Future[Nearby | Exception]) -> None:
        """Keep the vector of a ranking that ended after its caller had gone."""
        if not ranking.cancelled() and isinstance(nearby := ranking.result(), Nearby):
            self.buckets.complete(neighbour, nearby.terms, nearby.vector)

    async def _shed_dead(self, io: Driver) -> None:
        """Drop neighbours whose entries were invalidated or evicted, in any bucket.

        Only the store knows which they are, so each insert asks about a random one, and goes on
        while they are dead. Under steady churn that keeps about half of them alive, or more.
        """
        for _ in range(CLEANING_LOOKUPS):
            neighbour = self.buckets.sample()
            if not neighbour or isinstance(await self._store.get(io, neighbour.key), Entry):
                return
            self.buckets.shed(neighbour)

    async def forget(self, io: Driver, names: Sequence[str]) -> None:
        """Drop these buckets, and their feeds in the store."""
        await self.threads.run(io, self.buckets.forget, names)
        if self._feeds:
            await self._store.delete(io, names)

    def purge(self, owner: Owner) -> None:
        self.buckets.purge(owner)

    def close(self) -> None:
        self.backlog.close()
