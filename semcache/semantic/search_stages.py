"""The two stages of search mode, which look at a candidate's result."""

from semcache.driver import Driver
from semcache.semantic import relevance
from semcache.semantic.index.buckets import Candidate
from semcache.semantic.index.passages import Passage
from semcache.semantic.lookup import Lookup, Match, Refusal
from semcache.semantic.words import topic_words

_NO_TEXT = Refusal("no_items", "its result has no text that the model can read")
_PENDING = Refusal("items_pending", "the items of recent results are still being embedded")


async def relevant(io: Driver, lookup: Lookup, match: Match) -> Refusal | None:
    """The cached result must suit the new query, unless the guard finds the two the same."""
    assert match.found
    settings, neighbour, verdict = (
        lookup.query.settings,
        match.candidate.neighbour,
        match.verdicts[0],
    )
    if neighbour.fetched_at != match.found.entry.fetched_at:  # refreshed, or by another worker
        lookup.neighbours.read_result(lookup.matcher, neighbour, match.found)
    lookup.elsewhere = lookup.elsewhere or await lookup.recent.elsewhere(io, lookup.query.asker)
    if verdict.level == "same" and settings.guard and not lookup.judged:
        return None
    if not await lookup.neighbours.passages_read(io, lookup.nearby, neighbour):
        return _PENDING
    if neighbour.fetched_at != match.found.entry.fetched_at:  # its new items are not in yet
        return _PENDING
    result = _result(lookup, match)
    if not any(passage.vector for passage in result):
        return None if verdict.level == "same" and settings.guard else _NO_TEXT

    fit = match.fit = await _fit(io, lookup, match, result)
    if verdict.level == "same" and settings.guard:
        return None
    assert lookup.contest
    if why := relevance.look_alike(lookup.contest.words, topic_words(match.texts[0]), verdict, fit):
        return Refusal("look_alike", why)
    if fit.score < 0:
        return Refusal("less_relevant", fit.describe())
    match.grounds = "relevant"
    if not settings.verifier or lookup.judged:
        match.doubt = None
    return None


async def not_retry(io: Driver, lookup: Lookup, match: Match) -> Refusal | None:
    """A reworded search must bring its session at least one item that it wasn't just given."""
    recent = lookup.recent.recent(lookup.query.asker, lookup.elsewhere)
    if not recent or any(given.key == lookup.query.key for given in recent):
        return None  # an exact repeat is no rewording
    result = {passage for passage in _result(lookup, match) if passage.text or passage.words}
    was_given = any(match.key in (given.key, given.source) for given in recent)
    if was_given or (result and result <= _seen(lookup)):
        return Refusal(
            "retry", "its session was just given this result, and has reworded the search"
        )
    return None


async def _fit(
    io: Driver, lookup: Lookup, match: Match, result: tuple[Passage, ...]
) -> relevance.Fit:
    """Run the query against the bucket. An item whose entries have died must not beat a result."""
    nearby, neighbours = lookup.nearby, lookup.neighbours
    while True:
        if lookup.contest is None or nearby.passages is None:
            nearest = await neighbours.nearest_passages(io, nearby)
            alive = [each for each in nearby.candidates if each.neighbour.address]
            lookup.contest = relevance.Contest(
                lookup.texts[0], nearby.vector, nearest, alive, _seen(lookup)
            )
        fit = lookup.contest.fit(match.candidate, result, match.verdicts[0])
        rival = lookup.contest.best_rival(result) if fit.score < 0 else None
        holders = neighbours.buckets.find(nearby.address, list(rival.holders)[-1:] if rival else [])
        if not holders or holders[0] in nearby.fetched or not nearby.fetches:
            return fit
        if await lookup.live(io, Candidate(holders[0], 0.0)):
            return fit
        nearby.passages = None


def _result(lookup: Lookup, match: Match) -> tuple[Passage, ...]:
    """The candidate's items that this call would get."""
    return match.candidate.neighbour.passages[: lookup.query.limit]


def _seen(lookup: Lookup) -> set[Passage]:
    """The items of this bucket that the session was recently given."""
    recent = lookup.recent.recent(lookup.query.asker, lookup.elsewhere)
    keys = [key for given in recent for key in (given.key, given.source) if key]
    sources = lookup.neighbours.buckets.find(lookup.nearby.address, keys)
    return {passage for source in sources for passage in source.passages}
