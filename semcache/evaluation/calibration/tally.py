"""Counting outcomes into sweeps, and saying what they mean."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from semcache.evaluation.calibration import selection
from semcache.evaluation.calibration.results import MODE_NAMES, Check, Example, Group, Row, Sweep
from semcache.evaluation.calibration.scoring import Outcome
from semcache.support.validation import Settings, Share
from semcache.support.words import counted, percent

EXAMPLES = 10


class Budget(Settings):
    max_error: Share
    confidence: Share


def group(
    modes: dict[str, list[Outcome]],
    mode: str,
    threshold: float,
    fingerprint: str | None,
    budget: Budget,
) -> Group:
    """`mode` and `threshold` are the configured ones."""
    sweeps = {name: _sweep(outcomes, budget) for name, outcomes in modes.items()}
    outcomes, best = modes[mode], sweeps[mode].recommended
    at = best.threshold if best else threshold
    kinds = defaultdict(list)
    for one in outcomes:
        kinds[one.pair.kind or "(none)"].append(one)
    if not any(one.pair.kind for one in outcomes):
        kinds.clear()
    # The more similar, the harder a mistake is to mend by moving the threshold.
    mistakes = [one for one in outcomes if one.hits(at) != one.pair.same]
    mistakes.sort(key=lambda one: -(one.similarity or -1))
    return Group(
        mode,
        sweeps,
        fingerprint,
        _advice(sweeps[mode], mode, budget),
        _check(_row(outcomes, threshold, budget), budget),
        at,
        {kind: _row(members, at, budget) for kind, members in kinds.items()},
        _examples([one for one in mistakes if not one.pair.same], at),
        _examples([one for one in mistakes if one.pair.same], at),
        outcomes,
    )


def _row(outcomes: Sequence[Outcome], threshold: float, budget: Budget) -> Row:
    same = sum(one.pair.same for one in outcomes)
    hits = [one.pair.same for one in outcomes if one.hits(threshold)]
    right, wrong = hits.count(True), hits.count(False)
    different = len(outcomes) - same
    # Without different pairs nothing could have gone wrong, which proves nothing.
    bound = selection.upper_bound(right, wrong, 1 - budget.confidence) if different else 1.0
    hit_rate, error_rate = right / same if same else None, wrong / len(hits) if hits else None
    return Row(threshold, same, different, right, wrong, hit_rate, error_rate, bound)


def _sweep(outcomes: Sequence[Outcome], budget: Budget) -> Sweep:
    rows = [_row(outcomes, threshold, budget) for threshold in selection.THRESHOLDS]
    if not rows[0].different:
        return Sweep(rows, None, None)
    test = [(row.right, row.wrong) for row in rows], budget.max_error, budget.confidence
    rows = [replace(row, bound=b) for row, b in zip(rows, selection.bounds(*test), strict=True)]
    if (best := selection.choose(*test)) is not None:
        return Sweep(rows, rows[best], None)
    growth = selection.growth_needed(*test)
    return Sweep(rows, None, _rounded_up(len(outcomes) * (growth - 1)) if growth else None)


def _rounded_up(number: float) -> int:
    step: int = 10 ** max(1, len(str(int(number))) - 2)
    return math.ceil(number / step) * step


def _figures(row: Row) -> str:
    return (
        f"{row.right:,} of {counted(row.same, 'same pair')} hit and {row.wrong:,} of "
        f"{counted(row.right + row.wrong, 'hit')} wrong"
    )


def _advice(sweep: Sweep, mode: str, budget: Budget) -> str:
    if best := sweep.recommended:
        return (
            f"Use a threshold of {best.threshold:.2f}, {MODE_NAMES[mode]}: {_figures(best)}. The "
            f"error rate is {percent(best.error_rate)}, and within {percent(budget.max_error)} "
            f"at {budget.confidence * 100:g}% confidence."
        )
    none = f"No threshold qualifies for an error rate within {percent(budget.max_error)}"
    first = sweep.rows[0]
    if not first.different or not first.same:
        lacking = "different" if first.same else "the same"
        return f"{none}: no pair is labelled as {lacking}. Add pairs of both labels."
    if sweep.more_pairs:
        return (
            f"{none} yet: there are too few hits to be sure. More pairs could help: about "
            f"{sweep.more_pairs:,} more like these, if the rates hold."
        )
    if not first.right:
        return f"{none}: no same pair hits. More pairs are unlikely to help; see why they miss."
    lowest = min(row.error_rate for row in sweep.rows if row.error_rate is not None)
    remedy = {"cosine": "the guard", "guard": "the verifier"}.get(mode, "another model")
    return (
        f"{none}: the lowest seen is {percent(lowest)}. More pairs are unlikely to help. "
        f"Try {remedy} or a larger budget, or keep to exact caching."
    )


def _check(row: Row, budget: Budget) -> Check:
    passed = row.bound <= budget.max_error
    if passed:
        verdict = "meets"
    elif (row.error_rate or 0) > budget.max_error:
        verdict = "does not meet"
    else:
        verdict = "has too few hits or different pairs here to show that it meets"
    message = (
        f"The threshold {row.threshold:g} {verdict} the budget of {percent(budget.max_error)}: "
        f"{_figures(row)}, so the error rate may be up to {percent(row.bound)}."
    )
    return Check(row, passed, message)


def _examples(mistakes: Sequence[Outcome], threshold: float) -> list[Example]:
    def example(one: Outcome) -> Example:
        reason, detail = one.reason, one.detail
        if reason == "below_threshold" or (one.accepted and not one.hits(threshold)):
            reason, detail = "below_threshold", f"below the threshold of {threshold:g}"
        return Example(one.pair.a, one.pair.b, one.pair.line, one.similarity, reason, detail)

    return [example(one) for one in mistakes[:EXAMPLES]]
