"""The checks that an earlier call must pass to answer a new one.

A stage returns a `Refusal`, which is final, or None to hand the candidate on. A stage that is
merely unsure leaves a doubt on the match, which search mode, the verifier or the judge may settle.
"""

from collections.abc import Sequence
from typing import NamedTuple

from semcache.driver import Driver
from semcache.reasons import Reason
from semcache.semantic.comparators import is_empty
from semcache.semantic.index.buckets import Candidate, Neighbour
from semcache.semantic.lookup import SKIP, Lookup, Match, Refusal, Stage, Wording
from semcache.semantic.matcher import Matcher, reaches
from semcache.semantic.search_mode.retries import RecentSearches
from semcache.semantic.search_mode.stages import SearchStages
from semcache.semantic.settings import Semantic
from semcache.stores.base import Owner

MOST_VERIFIED = 3  # candidates that a verifier sees in one search


async def threshold(io: Driver, wording: Wording, match: Match) -> Refusal | None:
    """The texts must be similar enough. A judge may also consider slightly less similar ones."""
    settings, similarity = wording.matcher.settings, match.candidate.similarity
    if reaches(similarity, settings.threshold):
        return None
    match.doubt = Refusal("below_threshold", f"below the threshold of {settings.threshold:g}")
    if wording.judged and reaches(similarity, settings.floor):
        return None
    return match.doubt


async def not_reported(io: Driver, lookup: Lookup, match: Match) -> Refusal | None:
    """A match that the program has reported as wrong is never made again."""
    if (lookup.query.key, match.key) in lookup.barred:
        return Refusal("reported_wrong", "this match was reported as wrong")
    return None


async def guard(io: Driver, wording: Wording, match: Match) -> Refusal | None:
    """The guard compares the wording by rule. Its veto on any field is final."""
    settings = wording.matcher.settings
    match.verdicts = list(map(wording.matcher.compare, wording.texts, match.texts))
    for verdict in match.verdicts:
        if verdict.level == "different":
            return Refusal(verdict.reason, verdict.detail)
        if verdict.level == "unsure" and (settings.guard or settings.verifier):
            match.doubt = match.doubt or Refusal(verdict.reason, verdict.detail)
    if wording.judged or settings.verifier or settings.search:
        return None  # each of them can settle a doubt
    return match.doubt


async def entry(io: Driver, lookup: Lookup, match: Match) -> Refusal | None:
    """Load the candidate's result. Its entry must pass every check that an exact hit does."""
    match.found = await lookup.live(io, match.candidate)
    if match.found is None:
        return SKIP
    return Refusal(match.found.unfit) if match.found.unfit else None


async def not_empty(io: Driver, lookup: Lookup, match: Match) -> Refusal | None:
    """The result must not be empty: whoever rewords a fruitless call hopes for something else."""
    assert match.found
    return Refusal("empty_result", "its result is empty") if is_empty(match.found.content) else None


async def verifier(io: Driver, wording: Wording, match: Match) -> Refusal | None:
    """Ask a second model about each field that the guard is unsure of."""
    matcher = wording.matcher
    if match.doubt is None or matcher.settings.verifier is None:
        return None
    pairs = []
    for new, old, verdict in zip(wording.texts, match.texts, match.verdicts, strict=True):
        if verdict.level == "unsure":
            if (needed := await matcher.score_needed(io, new, old, verdict)) is None:
                return Refusal(verdict.reason, verdict.detail)
            pairs.append((new, old, needed))
    if wording.verified == MOST_VERIFIED:
        return match.doubt
    wording.verified += 1
    for new, old, needed in pairs:
        score = await matcher.verify(io, new, old, wording.patience)
        if score is None:
            return Refusal("verifier_failed", "the verifier failed or was too slow")
        if score < needed:
            detail = f"the verifier scored it {score:.2f}, and it needs {needed:g}"
            return Refusal("verifier_refused", detail)
    match.doubt = None
    return None


def in_order(settings: Semantic, recent: RecentSearches, screen: Stage | None) -> Sequence[Stage]:
    """Return the stages for one call, the cheapest first.

    A judge gives `screen`, a stage that drops the candidates it has no use for before they cost
    the guard or the store any work. A judge also asks the verifier itself, about its best match.
    """
    stages: list[Stage] = [threshold, not_reported]
    if screen:
        stages.append(screen)
    stages += [guard, entry, not_empty]
    if settings.search:
        search_mode = SearchStages(recent)
        stages += [search_mode.relevant, search_mode.not_retry]
    if settings.verifier and not screen:
        stages.append(verifier)
    return stages


class Decision(NamedTuple):
    """Whether one text would be served for another, and why."""

    accept: bool
    reason: Reason
    detail: str  # plain words that may quote the texts


async def check_pair(
    io: Driver, matcher: Matcher, new: tuple[str, ...], old: tuple[str, ...], similarity: float
) -> Decision:
    """Put two texts through the stages that need no result, for `explain` and `calibrate`."""
    wording = Wording(texts=new, matcher=matcher)
    stand_in = Neighbour(key="", texts=old, vector=b"", expires_at=0.0, owner=Owner(""))
    match = Match(Candidate(stand_in, similarity))
    for stage in (threshold, guard, verifier):
        if refusal := await stage(io, wording, match):
            return Decision(False, refusal.reason, refusal.detail or "")
    if match.doubt:  # only search mode leaves one, and it would need the result to settle it
        return Decision(False, match.doubt.reason, match.doubt.detail or "")
    if wording.verified:
        return Decision(True, "similar", "the verifier accepted it")
    detail = "the guard saw no difference" if matcher.settings.guard else ""
    return Decision(True, "similar", detail)
