"""Choosing a hit with no judge: by the threshold, the guard and a verifier."""

from collections.abc import Container

from semcache.driver import Driver
from semcache.semantic.index.buckets import Candidate, Neighbour
from semcache.semantic.index.neighbours import Neighbours
from semcache.semantic.load_limit import tool_seconds
from semcache.semantic.lookup import Lookup
from semcache.semantic.matcher import reaches
from semcache.semantic.search import Found, Query, Search

VERIFIED = 3  # candidates that a verifier sees in one search


class Rules:
    """One query's choice. `barred` holds the pairs of keys that were reported wrong."""

    def __init__(
        self,
        neighbours: Neighbours,
        query: Query,
        lookup: Lookup,
        barred: Container[tuple[str, str]],
    ) -> None:
        self._neighbours, self._query, self._barred = neighbours, query, barred
        self._lookup, self._matcher = lookup, lookup.matcher

    async def choose(self, io: Driver) -> Search | None:
        """Embed only what the answer depends on. None is a miss that `explain` can describe."""
        query, matcher, nearby = self._query, self._matcher, self._lookup.nearby
        alike = await self._neighbours.with_terms(io, query, matcher, nearby)
        if alike and (search := await self._among(io, alike)).found:
            return search
        if alike is not None and not query.settings.verifier:
            return None  # the guard would refuse all the others
        await self._neighbours.find(io, query, matcher, nearby)
        return await self._best(io, nearby.candidates)

    async def _among(self, io: Driver, alike: list[Neighbour]) -> Search:
        """Choose among the neighbours that have the query's terms."""
        query, matcher, spending = self._query, self._matcher, self._neighbours.limit.spending
        with spending():
            certain = [
                Candidate(each, 1.0)
                for each in alike
                if matcher.embeds_alike(query.texts, each.texts, embedded=bool(each.vector))
            ]
        if (search := await self._best(io, certain)).found:
            return search
        with spending():
            same = [each for each in alike if matcher.reads_as_same(query.texts, each.texts)]
        if alive := [each for each in same if await self._live(io, Candidate(each, 0.0))]:
            scored = await self._neighbours.score(io, query, matcher, self._lookup.nearby, alive)
            return await self._best(io, scored)
        return search

    async def explain(self, io: Driver) -> Search:
        """Why the nearest live candidate was not served."""
        query = self._query
        for candidate in self._lookup.nearby.candidates:
            neighbour, similarity = candidate
            refusal = self._plain_refusal(candidate)
            if not await self._live(io, candidate):
                continue
            if not refusal:
                decision = await self._matcher.decide(io, query.texts, neighbour.texts, similarity)
                if decision.accept:  # it came while the tool was running
                    continue
                refusal = _answer(candidate, decision.reason, decision.detail)
            return refusal
        return Search("no_neighbour")

    async def _best(self, io: Driver, candidates: list[Candidate]) -> Search:
        """Serve the first candidate that is accepted and alive, or say why none is."""
        query, self._lookup.nearby.candidates = self._query, candidates
        refused: list[tuple[Candidate, Search]] = []
        verified = 0
        for candidate in candidates:
            neighbour, similarity = candidate
            if refusal := self._plain_refusal(candidate):
                refused.append((candidate, refusal))
                continue
            # The cheaper check goes first: the guard, then the store, then a verifier.
            if query.settings.verifier:
                if verified == VERIFIED:
                    break
                if not await self._live(io, candidate):
                    continue
            decision = await self._matcher.decide(
                io, query.texts, neighbour.texts, similarity, within=tool_seconds(query)
            )
            verified += decision.reason.startswith("verifier_")
            if not decision.accept:
                refused.append((candidate, _answer(candidate, decision.reason, decision.detail)))
            elif found := await self._live(io, candidate):
                self._neighbours.buckets.touch(neighbour)
                return Search("similar", found, neighbour.key, similarity)
        # Only a live candidate is described: a dead one's text may have been purged.
        for candidate, refusal in refused:
            if await self._live(io, candidate):
                return refusal
        return Search("no_neighbour")

    def _plain_refusal(self, candidate: Candidate) -> Search | None:
        """One that takes no look at the texts."""
        if not reaches(candidate.similarity, self._query.settings.threshold):
            return _answer(candidate, "below_threshold", None)
        if (self._query.key, candidate.neighbour.key) in self._barred:
            return _answer(candidate, "reported_wrong", "this match was reported as wrong")
        return None

    async def _live(self, io: Driver, candidate: Candidate) -> Found | None:
        return await self._neighbours.live(io, self._lookup.nearby, candidate, self._lookup.fetch)


def _answer(candidate: Candidate, reason: str, detail: str | None) -> Search:
    why = detail and detail.split("refused: ", 1)[-1]  # the core adds the similarity
    return Search(reason, None, candidate.neighbour.key, candidate.similarity, why)
