"""Turns the hits at each threshold into a recommendation, and puts it into words."""

import math
from collections.abc import Sequence
from dataclasses import replace

from semcache.evaluation.calibrate import selection
from semcache.evaluation.calibrate.results import MODE_NAMES, Check, Row, Sweep
from semcache.support.validation import Settings, Share
from semcache.support.words import counted, percent

# What to try in each mode when too many hits are wrong at every threshold.
_REMEDIES = {
    "cosine": "Turn the guard on",
    "guard": "If the tool ranks items by relevance, set `search = true` and calibrate on a trace. "
    "If right results can differ, give `same_result`. Otherwise try `max_error`",
    "search": "If two results can be as useful with no item in common, give "
    '`same_result = "relevance"`',
    "verifier": "Try without the verifier",
}


class ErrorLimit(Settings):
    """The share of hits that may be wrong, and how sure we must be of keeping within it."""

    max_error: Share
    confidence: Share


def sweep(
    rows: Sequence[Row],
    evidence: selection.HitsByThreshold,
    size: int,
    in_force: float,
    budget: ErrorLimit,
) -> Sweep:
    """Bound each row's error rate, and recommend a threshold if one keeps within the budget.

    `evidence` is each row's independent right and wrong hits, from `size` pairs or calls.
    """
    max_error, confidence = budget.max_error, budget.confidence
    bounds = selection.bounds(evidence, max_error, confidence)
    rows = [replace(row, bound=bound) for row, bound in zip(rows, bounds, strict=True)]
    away = [round(abs(row.threshold - in_force), 6) for row in rows]
    if (best := selection.choose(evidence, max_error, confidence, away)) is not None:
        return Sweep(rows, recommended=rows[best], more_pairs=None, in_force=in_force)
    growth = selection.growth_needed(evidence, max_error, confidence)
    more = _rounded_up(size * (growth - 1)) if growth else None
    return Sweep(rows, recommended=None, more_pairs=more, in_force=in_force)


def _rounded_up(number: float) -> int:
    """Round up to two significant digits, or to tens."""
    step: int = 10 ** max(1, len(str(int(number))) - 2)
    return math.ceil(number / step) * step


def _figures(row: Row) -> str:
    """Give a row's right and wrong hits as a phrase."""
    if row.same is None:
        right = f"{counted(row.right, 'right hit')} in {row.calls:,} calls"
    else:
        right = f"{row.right:,} of {counted(row.same, 'same pair')} hit"
    return f"{right} and {row.wrong:,} of {counted(row.right + row.wrong, 'hit')} wrong"


def words(sweep: Sweep, mode: str, budget: ErrorLimit) -> str:
    """Say which threshold to use or, if none will do, whether hits are too few or too wrong."""
    if best := sweep.recommended:
        verb = "Keep the" if best.threshold == sweep.in_force else "Use a"
        return (
            f"{verb} threshold of {best.threshold:g}, {MODE_NAMES[mode]}: {_figures(best)}. The "
            f"error rate is {percent(best.error_rate)}, and within {percent(budget.max_error)} "
            f"at {budget.confidence * 100:g}% confidence."
        )
    none = f"No threshold qualifies for an error rate within {percent(budget.max_error)}"
    first = sweep.rows[0]
    data = "pairs" if first.calls is None else "calls"
    if first.different == 0 or first.same == 0:
        lacking = "different" if first.same else "the same"
        return f"{none}: no pair is labelled as {lacking}. Add pairs of both labels."
    with_hits = [row for row in sweep.rows if row.right + row.wrong]
    if not with_hits:
        what = "same pair" if data == "pairs" else "rewording"
        remedy = "" if mode == "search" else " If the tool ranks items, try `search = true`."
        return (
            f"{none}: no {what} hits. More {data} are unlikely to help; "
            f"`semcache explain` says why two texts miss.{remedy}"
        )
    now = min(with_hits, key=lambda row: abs(row.threshold - sweep.in_force))
    more = sweep.more_pairs and f"about {sweep.more_pairs:,} more like these, if the rates hold"
    if more and (now.error_rate or 0) < budget.max_error:
        return f"{none} yet: there are too few hits to be sure. More {data} could help: {more}."

    text = f"{none}: too many hits are wrong. At {now.threshold:g}, {_figures(now)}"
    text += f" ({percent(now.error_rate)})."
    if more:
        within = [row for row in with_hits if (row.error_rate or 0) < budget.max_error]
        best = max(within, key=lambda row: row.right)
        text += (
            f" {best.threshold:g} may do, with {_figures(best)}; to be sure of that takes {more}."
        )
    else:
        text += f" More {data} are unlikely to help."
    remedy = f"{_REMEDIES[mode]}. " if mode in _REMEDIES else ""
    return f"{text} {remedy}Or allow a larger budget, or keep to exact caching."


def check(row: Row, budget: ErrorLimit) -> Check:
    """Test the configured threshold against the budget, for `--check`.

    `row` has the bound of its threshold alone, since no other was tried in its place.
    """
    passed = row.bound <= budget.max_error
    if passed:
        verdict = "meets"
    elif (row.error_rate or 0) > budget.max_error:
        verdict = "does not meet"
    else:
        lacking = "hits or different pairs" if row.calls is None else "hits"
        verdict = f"has too few {lacking} here to show that it meets"
    message = (
        f"The threshold {row.threshold:g} {verdict} the budget of {percent(budget.max_error)}: "
        f"{_figures(row)}, so the error rate may be up to {percent(row.bound)}."
    )
    return Check(row, passed, message)
