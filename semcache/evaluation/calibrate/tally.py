"""Counts the outcomes of labelled pairs at each threshold."""

from collections import defaultdict
from collections.abc import Sequence

from semcache.evaluation.calibrate import advice, binomial, selection
from semcache.evaluation.calibrate.advice import ErrorLimit
from semcache.evaluation.calibrate.results import Group, Mistake, Row, Sweep
from semcache.evaluation.calibrate.scoring import PairOutcome

EXAMPLES = 10  # of false hits, and of misses


def group(
    modes: dict[str, list[PairOutcome]],
    mode: str,
    threshold: float,
    model_signature: str | None,
    budget: ErrorLimit,
) -> Group:
    """Sweep the thresholds in every mode. `mode` and `threshold` are the configured ones."""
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


def _row(outcomes: Sequence[PairOutcome], threshold: float, budget: ErrorLimit) -> Row:
    """Count the hits at one threshold, with the bound that holds if no other is tried."""
    same = sum(one.pair.same for one in outcomes)
    hits = [one.pair.same for one in outcomes if one.hits(threshold)]
    right, wrong = hits.count(True), hits.count(False)
    different = len(outcomes) - same
    # Without different pairs nothing could have gone wrong, which proves nothing.
    bound = binomial.upper_bound(right, wrong, 1 - budget.confidence) if different else 1.0
    return Row(
        threshold=threshold,
        right=right,
        wrong=wrong,
        hit_rate=right / same if same else None,
        error_rate=wrong / len(hits) if hits else None,
        bound=bound,
        same=same,
        different=different,
    )


def _sweep(outcomes: Sequence[PairOutcome], in_force: float, budget: ErrorLimit) -> Sweep:
    rows = [_row(outcomes, each, budget) for each in sorted({*selection.THRESHOLDS, in_force})]
    if not rows[0].different:
        return Sweep(rows, recommended=None, more_pairs=None, in_force=in_force)
    evidence = [(row.right, row.wrong) for row in rows]
    return advice.sweep(rows, evidence, len(outcomes), in_force, budget)


def _examples(mistakes: Sequence[PairOutcome], threshold: float) -> list[Mistake]:
    def example(one: PairOutcome) -> Mistake:
        reason, detail = one.reason, one.detail
        if reason == "below_threshold" or (one.accepted and not one.hits(threshold)):
            reason, detail = "below_threshold", f"below the threshold of {threshold:g}"
        return Mistake(
            a=one.pair.a,
            b=one.pair.b,
            line=one.pair.line,
            similarity=one.similarity,
            reason=reason,
            detail=detail,
        )

    return [example(one) for one in mistakes[:EXAMPLES]]
