"""The two stages that search mode adds to the pipeline. Both look at a candidate's result."""

from semcache.driver import Driver
from semcache.semantic.fit import Fit
from semcache.semantic.index.buckets import Candidate
from semcache.semantic.index.passages import Passage
from semcache.semantic.lookup import Lookup, Match, Refusal
from semcache.semantic.search_mode.relevance import Contest, look_alike
from semcache.semantic.search_mode.retries import Given, RecentSearches
from semcache.semantic.words import topic_words

_NO_TEXT = Refusal("no_items", "its result has no text that the model can read")
_PENDING = Refusal("items_pending", "the items of recent results are still being embedded")
_RETRY = Refusal("retry", "its session was just given this result, and has reworded the search")


class SearchStages:
    """The stages for one call. It keeps what they can reuse from one candidate to the next."""

    def __init__(self, recent: RecentSearches) -> None:
        self._recent = recent
        self._elsewhere: list[Given] = []  # the session's searches, as a shared store has them
        self._contest: Contest | None = None

    async def relevant(self, io: Driver, lookup: Lookup, match: Match) -> Refusal | None:
        """The cached result must suit the new query, unless the guard finds the two the same."""
        assert match.found
        settings, neighbour = lookup.query.settings, match.candidate.neighbour
        verdict = match.verdicts[0]  # search mode has one text field
        is_same_query = verdict.level == "same" and settings.guard
        fetched_at = match.found.entry.fetched_at

        if neighbour.fetched_at != fetched_at:  # it was refreshed, or stored by another worker
            lookup.neighbours.queue_items(lookup.matcher, neighbour, match.found)
        if not self._elsewhere:
            self._elsewhere = await self._recent.elsewhere(io, lookup.query.asker)
        if is_same_query and not lookup.judged:  # a judge wants the fit even so
            return None
        if not await lookup.neighbours.passages_ready(io, lookup.nearby, neighbour):
            return _PENDING
        if neighbour.fetched_at != fetched_at:  # its new items are not in the bucket yet
            return _PENDING
        result = _result(lookup, match)
        if not any(passage.vector for passage in result):
            return None if is_same_query else _NO_TEXT

        fit = match.fit = await self._fit(io, lookup, match, result)
        if is_same_query:
            return None
        assert self._contest
        if why := look_alike(self._contest.words, topic_words(match.texts[0]), verdict, fit):
            return Refusal("look_alike", why)
        if fit.score < 0:
            return Refusal("less_relevant", fit.describe())
        match.grounds = "relevant"
        if not settings.verifier or lookup.judged:  # otherwise the verifier must still agree
            match.doubt = None
        return None

    async def not_retry(self, io: Driver, lookup: Lookup, match: Match) -> Refusal | None:
        """A reworded search must bring its session at least one item that it wasn't just given."""
        recent = self._recent.recent(lookup.query.asker, self._elsewhere)
        if not recent or any(given.key == lookup.query.key for given in recent):
            return None  # an exact repeat is no rewording
        if any(match.key in (given.key, given.source) for given in recent):
            return _RETRY
        result = {passage for passage in _result(lookup, match) if passage.text or passage.words}
        if result and result <= self._seen(lookup):
            return _RETRY
        return None

    async def _fit(
        self, io: Driver, lookup: Lookup, match: Match, result: tuple[Passage, ...]
    ) -> Fit:
        """Measure the result against the other items of its bucket.

        An item whose entries have all died must not beat the result. So if the result loses, look
        up the latest entry that holds the winner, and measure again if that entry is dead.
        """
        nearby, neighbours = lookup.nearby, lookup.neighbours
        while True:
            if self._contest is None or nearby.passages is None:
                nearest = await neighbours.nearest_passages(io, nearby)
                self._contest = Contest(
                    text=lookup.texts[0],
                    vector=nearby.vector,
                    nearest=nearest,
                    candidates=[each for each in nearby.candidates if each.neighbour.address],
                    seen=self._seen(lookup),
                )
            fit = self._contest.fit(match.candidate, result, match.verdicts[0])
            rival = self._contest.best_rival(result) if fit.score < 0 else None
            if rival is None:
                return fit
            holders = neighbours.buckets.find(nearby.address, list(rival.holders)[-1:])
            if not holders or holders[0] in nearby.loaded or not nearby.loads_left:
                return fit
            if await lookup.live(io, Candidate(holders[0], 0.0)):
                return fit
            nearby.passages = None  # the dead entry has left the bucket, so rank the items again

    def _seen(self, lookup: Lookup) -> set[Passage]:
        """Return the items of this bucket that the session was recently given."""
        recent = self._recent.recent(lookup.query.asker, self._elsewhere)
        keys = [key for given in recent for key in (given.key, given.source) if key]
        sources = lookup.neighbours.buckets.find(lookup.nearby.address, keys)
        return {passage for source in sources for passage in source.passages}


def _result(lookup: Lookup, match: Match) -> tuple[Passage, ...]:
    """Return the candidate's items, cut to the number that the new call asks for."""
    return match.candidate.neighbour.passages[: lookup.query.limit]
