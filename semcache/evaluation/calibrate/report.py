"""Writes the HTML report of `semcache calibrate`."""

import os

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from semcache.evaluation.calibrate.binomial import interval
from semcache.evaluation.calibrate.results import MODE_NAMES, Calibration, Group
from semcache.evaluation.calibrate.selection import MARKED, THRESHOLDS
from semcache.evaluation.reports.page import write_page
from semcache.evaluation.reports.plots import BLUE, GREEN, GREY, RED, image, new_plot

MOST_PLOTTED = 20  # tools; the rest get tables only, which keeps the page quick to make
_COLOURS = {"cosine": GREY, "guard": BLUE, "search": BLUE, "verifier": GREEN, "configured": RED}


def write_report(result: Calibration, path: str | os.PathLike[str], source: str) -> None:
    """Write the report to `path`. `source` names the pairs or the trace in its title."""

    def draw(group: Group) -> list[tuple[str, str]]:
        """Return the captions and images of one group's plots."""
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
    axes = new_plot("Similarity", "Pairs not refused" if passed_only else "Pairs")
    scored = [(one, one.similarity) for one in group.outcomes if one.similarity is not None]
    lowest = min([THRESHOLDS[0], *(similarity for _, similarity in scored)])
    edges = (np.arange(np.floor(lowest * 100), 101) / 100).tolist()
    for same, label, colour in ((True, "same", BLUE), (False, "different", RED)):
        values = [
            min(similarity, 1)
            for one, similarity in scored
            if one.pair.same == same and (one.accepted or not passed_only)
        ]
        counts, _ = np.histogram(values, edges)
        axes.stairs(counts, edges, fill=True, color=colour, alpha=0.55, label=label)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return _marked(axes, group)


def _trade_off(group: Group, budget: float) -> str:
    """Plot the error rate against the hit rate, with one point for each threshold."""
    axes = new_plot("Calls with a right semantic hit", "Error rate")
    points = {
        (row.hit_rate, row.error_rate): row for row in group.sweep if row.error_rate is not None
    }
    for (hits, errors), row in points.items():
        axes.annotate(
            f"{row.threshold:g}",
            (hits or 0, errors),
            (2, 4),
            textcoords="offset points",
            fontsize=7,
        )
    axes.plot([x or 0 for x, _ in points], [y for _, y in points], "o-", color=BLUE, markersize=3)
    axes.axhline(budget, color=RED, linestyle="--", linewidth=1, label="budget")
    axes.set(xlim=(0, None), ylim=(0, 1.15 * axes.get_ylim()[1]))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return image(axes)


def _curves(group: Group, budget: float | None) -> str:
    """Plot each mode's error rate by threshold, or its hit rate if no `budget` is given."""
    hits = "Same pairs hit" if group.outcomes else "Calls with a right hit"
    axes = new_plot("Threshold", hits if budget is None else "Error rate")
    for mode, sweep in group.modes.items():
        right, wrong = np.array([(row.right, row.wrong) for row in sweep.rows]).T
        thresholds = [row.threshold for row in sweep.rows]
        possible = np.array([row.same or row.calls or 0 for row in sweep.rows])
        part, whole = (right, possible) if budget is None else (wrong, right + wrong)
        low, high = np.where(whole, np.array(list(map(interval, part, whole))).T, np.nan)
        whole = np.where(whole, whole, np.nan)
        axes.plot(thresholds, part / whole, color=_COLOURS[mode], label=MODE_NAMES[mode])
        axes.fill_between(thresholds, low, high, color=_COLOURS[mode], alpha=0.15, lw=0)
    if budget is not None:
        axes.axhline(budget, color=RED, linestyle="--", linewidth=1, label="budget")
    axes.set_ylim(0, 1 if budget is None else min(1, axes.get_ylim()[1]))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _marked(axes, group)


def _marked(axes: Axes, group: Group) -> str:
    """Mark the thresholds of interest on a plot, and return its image.

    Only the recommended one is labelled, since the labels of close lines would overlap.
    """
    for threshold in MARKED if group.outcomes else [group.check.row.threshold]:
        axes.axvline(threshold, color=GREY, linewidth=1, linestyle=":")
    if group.recommended:
        threshold = group.recommended.threshold
        axes.axvline(threshold, color="black", linewidth=1)
        label, place = f"recommended: {threshold:.2f}", axes.get_xaxis_transform()
        side = "right" if threshold > 0.85 else "center"
        axes.text(threshold, 1.02, label, transform=place, ha=side, fontsize=8)
    return image(axes)
