"""The one way to a semantic hit: find candidates, pass each through the stages, and serve one."""

from semcache.driver import Driver
from semcache.reasons import Reason
from semcache.semantic import stages
from semcache.semantic.index.buckets import Candidate, Neighbour
from semcache.semantic.judge.choosing import Choice
from semcache.semantic.lookup import SKIP, Lookup, Match, Refusal
from semcache.semantic.query import Search
from semcache.semantic.search_mode.retries import RecentSearches


class Pipeline:
    """One call's search. Without a judge, the most similar candidate that passes is served."""

    def __init__(self, lookup: Lookup, recent: RecentSearches, judge: Choice | None = None) -> None:
        self._lookup, self._judge = lookup, judge
        screen = judge.screen if judge else None
        self._stages = stages.in_order(lookup.query.settings, recent, screen)
        self._refused: list[tuple[Match, Refusal]] = []

    async def run(self, io: Driver) -> Search | None:
        """Return a hit, or a miss that says why the nearest candidate was refused.

        Return None for a miss that is certain without an embedding. The caller can then embed the
        query while the tool runs, and get the reason from `describe_miss`.
        """
        lookup = self._lookup
        query, matcher, nearby = lookup.query, lookup.matcher, lookup.nearby
        if not self._judge:
            # Most rewordings that the guard accepts are found by their terms, with no embedding.
            alike = await lookup.neighbours.with_terms(io, query, matcher, nearby)
            if alike and (hit := await self._choose_by_terms(io, alike)):
                return hit
            if alike is not None and not query.settings.verifier:
                return None  # the guard would refuse all the others
        await lookup.neighbours.find(io, query, matcher, nearby)
        return await self._choose(io, nearby.candidates) or await self._nearest_refusal(io)

    async def describe_miss(self, io: Driver) -> Search:
        """Say why the nearest candidate was not served, once the bucket has been ranked."""
        for candidate in self._lookup.nearby.candidates:
            # A candidate that passes was added while the tool ran, and doesn't explain the miss.
            await self._passes(io, Match(candidate))
            if (search := await self._nearest_refusal(io)).source:
                return search
        return Search("no_neighbour")

    async def _choose_by_terms(self, io: Driver, alike: list[Neighbour]) -> Search | None:
        """Choose among the neighbours that have the query's terms, embedding only if need be."""
        lookup, matcher, texts = self._lookup, self._lookup.matcher, self._lookup.texts
        with lookup.neighbours.limit.spending():
            certain = [
                Candidate(each, 1.0)
                for each in alike
                if matcher.embeds_alike(texts, each.texts, embedded=bool(each.vector))
            ]
        if hit := await self._choose(io, certain):
            return hit
        with lookup.neighbours.limit.spending():
            same = [each for each in alike if matcher.reads_as_same(texts, each.texts)]
        if alive := [each for each in same if await lookup.live(io, Candidate(each, 0.0))]:
            scored = await lookup.neighbours.score(io, lookup.query, matcher, lookup.nearby, alive)
            return await self._choose(io, scored)
        return None

    async def _choose(self, io: Driver, candidates: list[Candidate]) -> Search | None:
        """Put the candidates through the stages, and pick one. Return None if all are refused."""
        self._lookup.nearby.candidates = candidates
        self._refused = []
        judge = self._judge
        if judge:
            judge.begin()
        for candidate in candidates[: self._lookup.query.settings.tried]:
            if await self._passes(io, match := Match(candidate)):
                if judge is None:
                    return self._serve(match, match.grounds)
                judge.admit(match)
        if judge is None:
            return None
        ruling = await judge.choose(io, [match for match, _ in self._refused if match.vetoed])
        if ruling is None:
            return None
        if ruling.action == "serve":
            return self._serve(ruling.match, ruling.reason)
        is_audit = ruling.action == "audit"
        search = ruling.match.answer(ruling.reason, ruling.detail, serve=is_audit)
        search.audit = is_audit
        return search

    async def _passes(self, io: Driver, match: Match) -> bool:
        """Return True if no stage refuses the match. A refusal is kept, to explain a miss."""
        for stage in self._stages:
            if refusal := await stage(io, self._lookup, match):
                self._refused.append((match, refusal))
                return False
        return True

    def _serve(self, match: Match, reason: Reason) -> Search:
        """Make a hit of a match. Nothing can refuse it now, so a judge spends its budget here."""
        self._lookup.neighbours.buckets.touch(match.candidate.neighbour)
        if self._judge:
            self._judge.spend(match)
        return match.answer(reason, match.fit and match.fit.describe(), serve=True)

    async def _nearest_refusal(self, io: Driver) -> Search:
        """Return a miss that gives the refusal of the most similar candidate.

        Only a live candidate is described, as a dead one's text may have been purged.
        """
        refused, self._refused = self._refused, []
        for match, refusal in refused:
            if refusal is not SKIP and await self._lookup.live(io, match.candidate):
                return match.answer(refusal.reason, refusal.detail)
        return Search("no_neighbour")
