"""Scores labelled pairs with the same matcher that serves hits."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from semcache.driver import SYNC, run
from semcache.evaluation.calibrate.pairs import Pair
from semcache.evaluation.calibrate.selection import THRESHOLDS
from semcache.reasons import Reason
from semcache.semantic.matcher import Matcher, reaches
from semcache.semantic.models.embedding import Vectors
from semcache.semantic.settings import Semantic
from semcache.semantic.stages import check_pair

_PATIENCE = 60.0  # seconds, so that a busy machine doesn't change what the built-in verifier says
_BATCH = 500  # pairs


class PairOutcome(NamedTuple):
    """What became of a pair at the lowest threshold.

    With the guard alone, a refused pair has the similarity of its texts as they were written.
    """

    pair: Pair
    similarity: float | None  # None if the model can't represent one of the texts
    accepted: bool
    reason: Reason
    detail: str

    def hits(self, threshold: float) -> bool:
        """Return True if the pair would be a hit at this threshold."""
        return self.accepted and reaches(self.similarity or 0, threshold)


def mode_of(settings: Semantic) -> str:
    """Name the way in which these settings match: "cosine", "guard", "verifier" or "search"."""
    if settings.search:
        return "search"
    return "verifier" if settings.verifier else "guard" if settings.guard else "cosine"


def matchers(settings: Semantic) -> dict[str, Matcher]:
    """Return a matcher for each mode to compare, set to the lowest threshold of interest."""
    common = {"threshold": min(THRESHOLDS[0], settings.threshold), "calibrated_on": None}
    if settings.verifier == "nli":
        common["verifier_timeout"] = _PATIENCE
    changes = {
        "cosine": {"guard": False, "verifier": None},
        "guard": {"guard": True, "verifier": None},
        **({"verifier": {}} if settings.verifier else {}),
    }
    return {
        mode: Matcher(settings.model_copy(update=common | change))
        for mode, change in changes.items()
    }


def score(
    pairs: Sequence[Pair], modes: dict[str, Matcher], advance: Callable[[int], None]
) -> dict[str, list[PairOutcome]]:
    """Return each mode's outcomes, in the order of `pairs`. `advance` hears of the pairs done."""

    @functools.lru_cache(_BATCH * 40)
    def vector(matcher: Matcher, text: str) -> Vectors | None:
        embedding = matcher.embed(text)
        return embedding.vector if embedding else None

    def similarity(matcher: Matcher, pair: Pair) -> float | None:
        a, b = vector(matcher, pair.a), vector(matcher, pair.b)
        return None if a is None or b is None else float(a @ b)

    def measured(matcher: Matcher, batch: Sequence[Pair]) -> list[PairOutcome]:
        similarities = list(pool.map(functools.partial(similarity, matcher), batch))
        return list(map(functools.partial(_decide, matcher), batch, similarities))

    def screened(matcher: Matcher, plain: list[PairOutcome]) -> list[PairOutcome]:
        """Score the pairs with the guard, embedding again only those that it could accept."""
        best_cases = [_decide(matcher, one.pair, 1.0) for one in plain]
        passed = iter(measured(matcher, [one.pair for one in best_cases if one.accepted]))
        return [
            next(passed) if best.accepted else best._replace(similarity=one.similarity)
            for best, one in zip(best_cases, plain, strict=True)
        ]

    outcomes: dict[str, list[PairOutcome]] = {mode: [] for mode in modes}
    step = 10 if "verifier" in modes else _BATCH
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        for start in range(0, len(pairs), step):
            batch = pairs[start : start + step]
            plain = measured(modes["cosine"], batch)
            outcomes["cosine"] += plain
            outcomes["guard"] += screened(modes["guard"], plain)
            if "verifier" in modes:
                outcomes["verifier"] += measured(modes["verifier"], batch)
            advance(len(batch))
    return outcomes


def _decide(matcher: Matcher, pair: Pair, similarity: float | None) -> PairOutcome:
    if similarity is None:
        detail = "the model can't represent this text"
        return PairOutcome(
            pair, similarity=None, accepted=False, reason="text_unsupported", detail=detail
        )
    decision = run(check_pair(SYNC, matcher, (pair.a,), (pair.b,), similarity))
    return PairOutcome(
        pair,
        similarity=similarity,
        accepted=decision.accept,
        reason=decision.reason,
        detail=decision.detail,
    )
