"""The report of `semcache calibrate`."""

import math
import os
from itertools import pairwise

import numpy as np

from semcache.evaluation.calibrate.binomial import interval
from semcache.evaluation.calibrate.results import MODE_NAMES, Calibration, Group
from semcache.evaluation.calibrate.selection import MARKED, THRESHOLDS
from semcache.evaluation.reports.page import write_page
from semcache.evaluation.reports.plots import BLUE, DOTTED, GREEN, GREY, RED, Axis, Plot

MOST_PLOTTED = 20  # tools; the rest get tables only, which keeps the page quick to make
_COLOURS = {"cosine": GREY, "guard": BLUE, "search": BLUE, "verifier": GREEN, "configured": RED}


def write_report(result: Calibration, path: str | os.PathLike[str], source: str) -> None:
    def draw(group: Group) -> list[tuple[str, str]]:
        dots = "Dotted lines mark the thresholds {:g} and {:g}.".format(*MARKED)
        bands = "Bands are 95% intervals for one threshold at a time."
        if result.is_trace:
            return [
                ("Hits against error, at each threshold.", _trade_off(group, result.max_error)),
                (f"Calls that got a right semantic hit. {bands}", _curves(group, None)),
                (f"Wrong hits among hits served. {bands}", _curves(group, result.max_error)),
            ]
        return [
            (
                f"Similarity of same and different pairs. {dots}",
                _histogram(group, passed_only=False),
            ),
            (
                "The pairs that only the threshold still has to decide.",
                _histogram(group, passed_only=True),
            ),
            (f"Same pairs that hit. {bands}", _curves(group, None)),
            (f"Wrong hits among hits served. {bands}", _curves(group, result.max_error)),
        ]

    write_page(
        path,
        "calibrate/report.html",
        result=result,
        source=source,
        draw=draw,
        names=MODE_NAMES,
        caveat=result.caveat,
        most_plotted=MOST_PLOTTED,
    )


def _histogram(group: Group, passed_only: bool) -> str:
    """Plot the similarities of same and different pairs, or only of those that nothing refused."""
    plot = Plot(Axis("Similarity"), Axis("Pairs not refused" if passed_only else "Pairs", "count"))
    scored = [(one, one.similarity) for one in group.outcomes if one.similarity is not None]
    lowest = min([THRESHOLDS[0], *(similarity for _, similarity in scored)])
    edges = [percent / 100 for percent in range(math.floor(lowest * 100), 101)]
    for same, label, colour in ((True, "same", BLUE), (False, "different", RED)):
        values = [
            min(similarity, 1)
            for one, similarity in scored
            if one.pair.same == same and (one.accepted or not passed_only)
        ]
        counts, _ = np.histogram(values, edges)
        for span, count in zip(pairwise(edges), counts.tolist(), strict=True):
            plot.bar(span, (0, count), colour, label, opacity=0.55)
    _mark_thresholds(plot, group)
    return plot.image()


def _trade_off(group: Group, budget: float) -> str:
    """Plot the error rate against the hit rate, with one point for each threshold."""
    plot = Plot(
        Axis("Calls with a right semantic hit", "share", include=[0]), Axis("Error rate", "share")
    )
    thresholds = {
        (row.hit_rate or 0, row.error_rate): row.threshold
        for row in group.sweep
        if row.error_rate is not None
    }
    plot.line(thresholds, BLUE, dots=True)
    for (hit_rate, error_rate), threshold in thresholds.items():
        plot.note(hit_rate, error_rate, f"{threshold:g}")
    plot.horizontal(budget, RED, "budget")
    return plot.image()


def _curves(group: Group, budget: float | None) -> str:
    """Plot each mode's error rate by threshold, or its hit rate if no `budget` is given."""
    if budget is None:
        label = "Same pairs hit" if group.outcomes else "Calls with a right hit"
        plot = Plot(Axis("Threshold"), Axis(label, "share", include=[1]))
    else:
        plot = Plot(Axis("Threshold"), Axis("Error rate", "share"))
    for mode, sweep in group.modes.items():
        rates, intervals = [], []
        for row in sweep.rows:
            if budget is None:
                part, whole = row.right, row.same or row.calls or 0
            else:
                part, whole = row.wrong, row.right + row.wrong
            rates.append((row.threshold, part / whole if whole else None))
            intervals.append((row.threshold, interval(part, whole) if whole else None))
        plot.band(intervals, _COLOURS[mode])
        plot.line(rates, _COLOURS[mode], MODE_NAMES[mode])
    if budget is not None:
        plot.horizontal(budget, RED, "budget")
    _mark_thresholds(plot, group)
    return plot.image()


def _mark_thresholds(plot: Plot, group: Group) -> None:
    """Draw the thresholds of interest. Only the recommended one is labelled, to avoid overlaps."""
    for threshold in MARKED if group.outcomes else [group.check.row.threshold]:
        plot.vertical(threshold, GREY, DOTTED)
    if group.recommended:
        threshold = group.recommended.threshold
        plot.vertical(threshold, "black")
        anchor = "end" if threshold > 0.85 else "middle"
        plot.note(threshold, math.inf, f"recommended: {threshold:.2f}", anchor=anchor)
