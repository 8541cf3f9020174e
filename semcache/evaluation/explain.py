"""Explains why two texts would or wouldn't share a result, and which setting would change that."""

import json
import math
import string
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from semcache.cache import Cache
from semcache.driver import SYNC, run
from semcache.events import Event
from semcache.reasons import Reason
from semcache.semantic.guard import Verdict
from semcache.semantic.matcher import LONGEST_TEXT, Matcher, reaches
from semcache.semantic.models.nli import score_needed
from semcache.semantic.settings import Semantic
from semcache.semantic.stages import Decision, check_pair

# Differences that a tool's own terms can explain, unlike one of number or negation.
_OF_WORDS = ("words_differ", "name_differs", "identifier_differs", "form_differs", "no_rules")
_SEARCH_ADVICE = {
    "unsure": "Give the first text's result with --result to see whether it would be served.",
    "refused": "In service, the other results in the cache count too, for it or against it.",
}
_LONGEST_SYNONYM = 4  # words
_PATIENCE = 60.0  # seconds, so that a cold start doesn't change what the verifier says


@dataclass(frozen=True)
class StageOutcome:
    """What one stage of matching made of the two texts."""

    name: str
    outcome: Literal["passed", "unsure", "refused", "off", "not asked"]
    detail: str


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Whether the second text would hit, each stage's part in that, and what to change."""

    hit: bool
    reason: Reason  # the code of the first stage that refused
    similarity: float | None = None
    embedded: list[str] = field(default_factory=list)  # the two texts as the model saw them
    stages: list[StageOutcome]
    advice: list[str] = field(default_factory=list)


def explain(a: str, b: str, settings: Semantic, result: Any = None) -> Explanation:
    """Put two texts through the stages that serve hits. A judge's learning is left out.

    `result` is what the tool returned for `a`. Search mode needs it.
    """
    if a == b:
        return Explanation(
            hit=True, reason="exact", stages=[StageOutcome("exact", "passed", "equal texts")]
        )
    exact = StageOutcome("exact", "refused", "the texts are not identical")
    if max(len(a), len(b)) > LONGEST_TEXT:
        stage = StageOutcome(
            "similarity", "refused", f"a text has over {LONGEST_TEXT:,} characters"
        )
        return Explanation(hit=False, reason="text_unsupported", stages=[exact, stage])
    matcher = Matcher(settings.model_copy(update={"verifier_timeout": _PATIENCE}))
    similarity, verdict = _similarity(matcher, a, b), matcher.compare(a, b)
    decision = _decide(matcher, a, b, similarity)
    search = None
    if settings.search:
        decision, search = _search_stage(decision, verdict, settings, (a, b), result)
    stages = [
        exact,
        _similarity_stage(similarity, settings.threshold),
        _guard_stage(verdict, settings),
        *([search] if search else []),
        _verifier_stage(decision, verdict, settings),
        _judge_stage(decision, verdict, similarity, settings),
    ]
    if search and search.outcome in ("unsure", "refused"):
        advice = [_SEARCH_ADVICE[search.outcome]]
    elif decision.accept:
        advice = list(_to_refuse(verdict, similarity or 0, settings))
    else:
        advice = list(_to_accept(matcher, a, b, verdict, similarity)) or ["No setting would help."]
    embedded = [matcher.rewrite(a), matcher.rewrite(b)]
    return Explanation(
        hit=decision.accept,
        reason=decision.reason,
        similarity=similarity,
        embedded=embedded,
        stages=stages,
        advice=advice,
    )


def _similarity(matcher: Matcher, a: str, b: str) -> float | None:
    ours, theirs = matcher.embed(a), matcher.embed(b)
    return min(float(ours.vector @ theirs.vector), 1.0) if ours and theirs else None


def _decide(matcher: Matcher, a: str, b: str, similarity: float | None) -> Decision:
    if similarity is None:
        return Decision(False, "text_unsupported", "")
    return run(check_pair(SYNC, matcher, (a,), (b,), similarity))


def _similarity_stage(similarity: float | None, threshold: float) -> StageOutcome:
    if similarity is None:
        why = "a text is empty, too long for the model, or has characters unknown to it"
        return StageOutcome("similarity", "refused", why)
    if reaches(similarity, threshold):
        return StageOutcome(
            "similarity", "passed", f"{similarity:.3f} meets the threshold of {threshold:g}"
        )
    return StageOutcome(
        "similarity", "refused", f"{similarity:.3f} is below the threshold of {threshold:g}"
    )


def _guard_stage(verdict: Verdict, settings: Semantic) -> StageOutcome:
    if not settings.guard:
        return StageOutcome("guard", "off", "")
    if verdict.level == "same":
        return StageOutcome("guard", "passed", verdict.detail)
    if verdict.level == "unsure":
        return StageOutcome("guard", "unsure", f"{verdict.detail} ({verdict.reason})")
    return StageOutcome("guard", "refused", f"{verdict.detail} ({verdict.reason}), which is final")


def _search_stage(
    decision: Decision, verdict: Verdict, settings: Semantic, texts: tuple[str, str], result: Any
) -> tuple[Decision, StageOutcome]:
    """Store the result for the first text in a real cache, and ask it the second."""
    if verdict.level == "different" or decision.reason in ("below_threshold", "text_unsupported"):
        return decision, StageOutcome("search", "not asked", "an earlier stage decided")
    if result is None and verdict.level == "same" and settings.guard:
        return decision, StageOutcome("search", "not asked", "the guard's word is enough")
    if result is None:
        undecided = Decision(False, "result_needed", "")
        return undecided, StageOutcome("search", "unsure", "it depends on the cached result")
    events: list[Event] = []
    plain = {"max_error": None, "judge": None, "shadow": False, "verifier_timeout": _PATIENCE}
    with Cache(on_event=events.append, explain=True, seed=0) as cache:
        semantic = settings.model_copy(update={**plain, "fields": ("text",)})
        cache.declare("explain", ttl=_PATIENCE * 60, semantic=semantic, cache_if=lambda _: True)
        cache.load_models()
        for text in texts:
            with cache.session(tenant="explain", user="explain"):
                cache.call("explain", {"text": text}, lambda: result)
    event = events[-1]
    hit, detail = event.outcome == "hit", (event.explanation or "").partition("; ")[0]
    detail = detail.partition(", ")[2].removeprefix("and ").removeprefix("refused: ") or detail
    stage = StageOutcome("search", "passed" if hit else "refused", detail)
    return Decision(hit, event.reason, detail), stage


def _verifier_stage(decision: Decision, verdict: Verdict, settings: Semantic) -> StageOutcome:
    if not settings.verifier:
        return StageOutcome("verifier", "off", "")
    if decision.reason.startswith("verifier_"):
        return StageOutcome("verifier", "refused", decision.detail)
    if verdict.level == "unsure" and decision.accept:
        return StageOutcome("verifier", "passed", decision.detail)
    if verdict.level == "unsure" and decision.reason == verdict.reason:
        return StageOutcome(
            "verifier", "not asked", "it is known to overlook this kind of difference"
        )
    return StageOutcome("verifier", "not asked", "an earlier stage decided")


def _is_candidate(verdict: Verdict, similarity: float | None, settings: Semantic) -> bool:
    """Return True if a pair is close enough to be put before a judge."""
    least = settings.threshold if settings.search else settings.candidate_threshold
    return verdict.level != "different" and reaches(similarity or 0, least)


def _judge_stage(
    decision: Decision, verdict: Verdict, similarity: float | None, settings: Semantic
) -> StageOutcome:
    if not settings.max_error:
        return StageOutcome("judge", "off", "")
    if decision.accept or _is_candidate(verdict, similarity, settings):
        return StageOutcome(
            "judge", "unsure", "it may decide otherwise, by what it learns from results"
        )
    return StageOutcome("judge", "not asked", "it sees nothing vetoed or under candidate_threshold")


def _to_refuse(verdict: Verdict, similarity: float, settings: Semantic) -> Iterator[str]:
    """Yield the settings that would turn this hit into a miss."""
    if not settings.guard:
        yield "guard = true would check the wording as well."
    elif verdict.level != "same":
        yield "Without the verifier it would miss."
    if similarity < 0.999:
        yield f"threshold = {math.floor(similarity * 1000 + 2) / 1000:g} would make it a miss."
    elif settings.guard and verdict.level == "same":
        if settings.keywords or settings.synonyms:
            yield "Without keywords or synonyms it might miss."
        yield "No threshold would part these. If they differ, match this tool exactly."


def _to_accept(
    matcher: Matcher, a: str, b: str, verdict: Verdict, similarity: float | None
) -> Iterator[str]:
    """Yield the settings that would turn this miss into a hit. Each sure claim was tried."""
    settings = matcher.settings
    if similarity is None:
        if a.strip() and b.strip():
            yield "Another model may read it; `semcache models` lists a multilingual one."
        return
    lower = f"threshold = {math.floor(similarity * 100) / 100:g}"
    is_low = not reaches(similarity, settings.threshold)
    if is_low and similarity >= 0.01 and _decide(matcher, a, b, 1.0).accept:
        yield f"{lower} would make it a hit; `semcache calibrate` shows whether that is safe."

    def hits(**changes: Any) -> bool:
        changed = Matcher(settings.model_copy(update={**changes, "calibrated_on": None}))
        return _decide(changed, a, b, _similarity(changed, a, b)).accept

    if not settings.keywords and hits(keywords=True):
        yield "keywords = true would make it a hit, if the tool ignores word order."
    elif verdict.reason in _OF_WORDS and (group := _unshared(matcher, a, b)):
        synonyms = (*settings.synonyms, group)
        setting = f"synonyms = {json.dumps([group], ensure_ascii=False)}"
        if hits(synonyms=synonyms):
            yield f"{setting} would make it a hit, if the tool takes them alike."
        elif not settings.keywords and hits(synonyms=synonyms, keywords=True):
            yield f"{setting} with keywords = true would make it a hit."
    if verdict.level == "unsure" and _is_candidate(verdict, similarity, settings):
        if not settings.verifier and score_needed(a, b, verdict.reason) is not None:
            yield f'verifier = "nli"{f" with {lower}" if is_low else ""} would ask a second model.'
        if not settings.search:
            yield "search = true would check the cached result, if the tool ranks items."
        if not settings.max_error:
            yield "max_error = 0.05 would let the judge learn whether such pairs agree."


def _unshared(matcher: Matcher, a: str, b: str) -> tuple[str, ...]:
    """Return the words that each text has and the other lacks, if they could be synonyms."""
    phrases = []
    for text, other in ((a, b), (b, a)):
        shared, own = set(matcher.terms(other)), set(matcher.terms(text))
        words = [word.strip(string.punctuation) for word in text.split()]
        places = [at for at, word in enumerate(words) if own & set(matcher.terms(word)) - shared]
        if not places or places[-1] - places[0] >= _LONGEST_SYNONYM or len(places) == len(words):
            return ()
        phrases.append(" ".join(words[places[0] : places[-1] + 1]))
    are_codes = all(any(map(str.isdigit, phrase)) for phrase in phrases)
    return () if are_codes else tuple(phrases)
