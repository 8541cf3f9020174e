"""Counting what became of labelled pairs into a sweep of thresholds."""

from collections import defaultdict
from collections.abc import Sequence

from semcache.evaluation.calibrate import advice, selection
from semcache.evaluation.calibrate.advice import Budget
from semcache.evaluation.calibrate.results import Example, Group, Row, Sweep
from semcache.evaluation.calibrate.scoring import Outcome

EXAMPLES = 10


def group(
    modes: dict[str, list[Outcome]],
    mode: str,
    threshold: float,
    model_signature: str | None,
    budget: Budget,
) -> Group:
    """`mode` and `threshold` are the configured ones."""
    sweeps = {name: _sweep(outcomes, threshold, budget) for name, outcomes in modes.items()}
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
        mode=mode,
        modes=sweeps,
        model_signature=model_signature,
        advice=advice.words(sweeps[mode], mode, budget),
        check=advice.check(_row(outcomes, threshold, budget), budget),
        shown_at=at,
        false_hits=_examples([one for one in mistakes if not one.pair.same], at),
        misses=_examples([one for one in mistakes if one.pair.same], at),
        kinds={kind: _row(members, at, budget) for kind, members in kinds.items()},
        outcomes=outcomes,
    )


def _row(outcomes: Sequence[Outcome], threshold: float, budget: Budget) -> Row:
    same = sum(one.pair.same for one in outcomes)
    hits = [one.pair.same for one in outcomes if one.hits(threshold)]
    right, wrong = hits.count(True), hits.count(False)
    different = len(outcomes) - same
    # Without different pairs nothing could have gone wrong, which proves nothing.
    bound = selection.upper_bound(right, wrong, 1 - budget.confidence) if different else 1.0
    hit_rate, error_rate = right / same if same else None, wrong / len(hits) if hits else None
    return Row(threshold, right, wrong, hit_rate, error_rate, bound, same, different)


def _sweep(outcomes: Sequence[Outcome], in_force: float, budget: Budget) -> Sweep:
    rows = [_row(outcomes, each, budget) for each in sorted({*selection.THRESHOLDS, in_force})]
    if not rows[0].different:
        return Sweep(rows, None, None, in_force)
    evidence = [(row.right, row.wrong) for row in rows]
    return advice.sweep(rows, evidence, len(outcomes), in_force, budget)


def _examples(mistakes: Sequence[Outcome], threshold: float) -> list[Example]:
    def example(one: Outcome) -> Example:
        reason, detail = one.reason, one.detail
        if reason == "below_threshold" or (one.accepted and not one.hits(threshold)):
            reason, detail = "below_threshold", f"below the threshold of {threshold:g}"
        return Example(one.pair.a, one.pair.b, one.pair.line, one.similarity, reason, detail)

    return [example(one) for one in mistakes[:EXAMPLES]]
