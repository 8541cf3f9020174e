"""Writes the HTML report of `semcache stats`: a service's last day, in tables and plots."""

import os
from collections.abc import Callable, Mapping
from datetime import UTC

import numpy as np
from matplotlib.dates import AutoDateLocator, DateFormatter
from matplotlib.ticker import PercentFormatter

from semcache.evaluation.reports.page import write_page
from semcache.evaluation.reports.plots import BLUE, GREEN, RED, image, new_plot
from semcache.evaluation.stats.summary import moment, recent, table
from semcache.operating import summary
from semcache.operating.counts import DAY, HOUR, PERIOD, REASON, Report, added

_PLOTTED = 8  # the busiest tools

Counted = Mapping[str, float]  # the workers' counters in one step of time
Curves = dict[str, Callable[[Counted], float | None]]  # by label, how to get each curve's value


def write_report(
    path: str | os.PathLike[str],
    namespace: str,
    reports: list[Report],
    switches: list[str],
    now: float,
) -> None:
    """Write the report to `path`. `switches` are sentences on what is switched off."""
    reports = [report for report in reports if report.at > now - DAY]
    last = recent(reports, now)
    read = [tool for tool, numbers in last["day"].tools.items() if numbers.reads]
    plotted = [None, *read[:_PLOTTED]] if len(read) > 1 else read
    write_page(
        path,
        "stats/report.html",
        namespace=namespace,
        until=moment(now),
        switches=switches,
        tables=[table(f"Last {name}", each) for name, each in last.items() if each.tools],
        plots=[(tool, _plots(reports, tool, now)) for tool in plotted],
    )


def _plots(reports: list[Report], tool: str | None, now: float) -> list[tuple[str, str]]:
    """Return the captions and images for one tool, or with None, for all."""
    # Five minutes hold too few audits to tell an error rate, and a day of them is a blur.
    step = PERIOD if now - reports[0].period < 6 * HOUR else HOUR
    fine, coarse = (summary.by_step(reports, tool, seconds) for seconds in (PERIOD, step))
    whole = summary.numbers(added(fine.values()))

    def fields(**labels: str) -> Curves:
        def getter(field: str) -> Callable[[Counted], float | None]:
            return lambda counts: getattr(summary.numbers(counts), field)

        return {label: getter(field) for field, label in labels.items()}

    def misses(reason: str) -> Callable[[Counted], float | None]:
        return lambda counts: counts.get(REASON + reason, 0)

    def shares(lines: Curves) -> str:
        return _plot(coarse, step, lines, shares=True, now=now)

    def amounts(lines: Curves) -> str:
        return _plot(fine, PERIOD, lines, shares=False, now=now)

    hits = fields(exact_hit_rate="exact", semantic_hit_rate="semantic")
    plots = [("Hits, as a share of reads.", shares(hits))]
    if whole.exact_audits or whole.semantic_audits:
        errors = fields(exact_error="stale exact hits", semantic_error="wrong semantic hits")
        plots.append(("Errors, as a share of audits.", shares(errors)))
    plots.append(("Calls.", amounts(fields(reads="reads", writes="writes"))))
    if reasons := {reason: misses(reason) for reason in whole.miss_reasons}:
        plots.append(("The commonest reasons for a miss.", amounts(reasons)))
    if whole.seconds_saved:
        plots.append(("Tool time that hits saved.", amounts(fields(seconds_saved="seconds"))))
    if whole.cost_saved:
        plots.append(("Cost that hits saved.", amounts(fields(cost_saved="cost"))))
    return plots


def _plot(
    steps: Mapping[int, Counted],
    step: int,
    lines: Curves,
    shares: bool,
    now: float,
) -> str:
    """Plot each of the `lines` with a point every `step` seconds, as `shares` or as amounts."""
    # It goes on to the present, and a step with no report is a gap, so that an outage shows.
    starts = range(min(steps), max(int(now), *steps) + 1, step)
    times = np.array(starts, "datetime64[s]")
    each = "five minutes" if step == PERIOD else "an hour"
    axes = new_plot("UTC", f"Share in {each}" if shares else f"In {each}", 2.4)
    for (label, value), colour in zip(lines.items(), (BLUE, RED, GREEN), strict=False):
        values = np.array([value(steps[at]) if at in steps else None for at in starts], float)
        axes.plot(times, values, ".-", color=colour, label=label, markersize=3, clip_on=False)
    margin = np.timedelta64(PERIOD, "s")
    axes.set_xlim(times[0] - margin, times[-1] + margin)
    axes.xaxis.set_major_locator(AutoDateLocator(UTC, minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(DateFormatter("%H:%M", UTC))  # type: ignore[no-untyped-call]
    axes.set_ylim(0, axes.get_ylim()[1] * 1.1)
    if shares:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set_ylim(top=min(axes.get_ylim()[1], 1))
    return image(axes)
