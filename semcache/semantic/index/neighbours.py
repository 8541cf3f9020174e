"""From a query to the earlier calls that resemble it, in this process or another."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import cast

from semcache.driver import Driver
from semcache.options import Options
from semcache.semantic import guard
from semcache.semantic.index.buckets import Address, Buckets, Candidate, Neighbour
from semcache.semantic.index.feeds import Feeds
from semcache.semantic.matcher import Matcher, reaches
from semcache.semantic.models.embedding import Embedding
from semcache.semantic.search import Fetch, Found, Query
from semcache.semantic.workers import Workers
from semcache.stores.base import Entry, Owner, SharedStore, Store

CANDIDATES = 16
SHARED_FETCHES = 6  # round trips for one search; a store in memory can afford every candidate
PROBE_ABOVE = 1024  # fewer neighbours than this are not worth a round trip to shed
PROBES = 8


@dataclass(slots=True)
class Nearby:
    """A query's embeddings, and its candidates at any similarity, best first."""

    address: Address
    embeddings: list[Embedding]
    vector: bytes
    fetches: int  # how many more candidates may be looked up
    candidates: list[Candidate] = field(default_factory=list)
    fetched: dict[Neighbour, Found | None] = field(default_factory=dict)


def _read_ahead(query: Query, candidates: list[Candidate]) -> None:
    """Parse, in this thread, the texts that the guard will compare on the event loop.

    Parsing is most of the guard's work, and it remembers what it has parsed.
    """
    for neighbour, similarity in candidates:
        if not reaches(similarity, query.settings.threshold):
            return
        verdicts = map(guard.compare, query.texts, neighbour.texts)
        if all(verdict.level == "same" for verdict in verdicts):
            return
        time.sleep(0)  # hands the GIL to the loop, which would otherwise wait 5 ms for it


class Neighbours:
    def __init__(self, store: Store, options: Options, clock: Callable[[], float]) -> None:
        self._store = store
        self.workers = Workers()
        self.buckets = Buckets(options.max_vectors, clock)
        self._feeds = None
        if store.shared:
            shared = cast(SharedStore, store)
            self._feeds = Feeds(shared, self.buckets, self.workers, options, clock)

    async def find(self, io: Driver, query: Query, matcher: Matcher) -> Nearby | None:
        """Embed the query and rank its bucket. None if the model can't represent a text."""

        def rank(nearby: Nearby | None) -> Nearby | None:
            if nearby:
                nearby.candidates = self._rank(nearby, query)
                if io.is_async and query.settings.guard:
                    _read_ahead(query, nearby.candidates)
            return nearby

        if matcher.may_be_remote:  # waiting for a service takes no core, so callers needn't queue
            nearby = await io.offload(self._embed, query, matcher)
        elif self._feeds:
            nearby = await self.workers.run(io, self._embed, query, matcher)
        else:  # one trip to a thread rather than two
            return await self.workers.run(io, lambda: rank(self._embed(query, matcher)))
        if nearby and self._feeds:
            await self._feeds.catch_up(io, nearby.address, len(query.texts), len(nearby.vector))
        return await self.workers.run(io, rank, nearby)

    def _embed(self, query: Query, matcher: Matcher) -> Nearby | None:
        embeddings = []
        for text in query.texts:
            if (embedding := matcher.embed(text)) is None:
                return None
            embeddings.append(embedding)
        address = Address(query.bucket, matcher.fingerprint)
        vector = b"".join(embedding.vector.tobytes() for embedding in embeddings)
        return Nearby(address, embeddings, vector, SHARED_FETCHES if self._feeds else CANDIDATES)

    def _rank(self, nearby: Nearby, query: Query) -> list[Candidate]:
        ranked = self.buckets.nearest(nearby.address, nearby.vector, len(query.texts), CANDIDATES)
        return [each for each in ranked if each.neighbour.key != query.key]  # that has just missed

    async def live(
        self, io: Driver, nearby: Nearby, candidate: Candidate, fetch: Fetch
    ) -> Found | None:
        """A candidate's entry, looked up once. None if it is dead or the look-ups are spent."""
        neighbour = candidate.neighbour
        if neighbour not in nearby.fetched and nearby.fetches > 0:
            nearby.fetches -= 1
            found = await fetch(neighbour.key)
            if found is None or found.entry.approximate:  # matches must not drift along a chain
                found = None
                await self.workers.run(io, self.buckets.discard, [neighbour])
            else:
                neighbour.expires_at = found.entry.expires_at  # it may have been refreshed
            nearby.fetched[neighbour] = found
        return nearby.fetched.get(neighbour)

    async def add(self, io: Driver, query: Query, nearby: Nearby, entry: Entry) -> None:
        neighbour = Neighbour(query.key, query.texts, nearby.vector, entry.expires_at, query.owner)
        await self.workers.run(io, self.buckets.add, nearby.address, neighbour)
        if self._feeds:
            await self._feeds.publish(io, nearby.address, neighbour)
        if len(self.buckets) > PROBE_ABOVE:
            await self._shed_dead(io)

    async def _shed_dead(self, io: Driver) -> None:
        """Drop neighbours whose entries were invalidated or evicted, in any bucket.

        Only the store knows which they are, so each insert asks about a random one, and goes on
        while they are dead. Under steady churn that keeps about half of them alive, or more.
        """
        dead: list[Neighbour] = []
        while len(dead) < PROBES and (neighbour := self.buckets.sample()):
            if isinstance(await self._store.get(io, neighbour.key), Entry):
                break
            dead.append(neighbour)
        if dead:
            await self.workers.run(io, self.buckets.discard, dead)

    async def forget(self, io: Driver, names: Sequence[str]) -> None:
        await self.workers.run(io, self.buckets.forget, names)
        if self._feeds:
            await self._store.delete(io, names)

    def purge(self, owner: Owner) -> None:
        self.buckets.purge(owner)

    def close(self) -> None:
        self.workers.close()
