"""The numbers of a service: the table of `semcache stats`, and its report."""

import os
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from semcache.operating import summary
from semcache.operating.counts import DAY, HOUR, PERIOD, REASON, Report, added
from semcache.operating.summary import Numbers
from semcache.support.words import percent

_PLOTTED = 8  # the busiest tools
_COLUMNS = "Calls|Exact hits|Stale|Semantic hits|Wrong|Time saved|Cost saved|Judge|Misses"
_UNITS = [("d", DAY), ("h", HOUR), ("min", 60)]

Counted = Mapping[str, float]


class Span(NamedTuple):
    tools: dict[str, Numbers]
    total: Numbers


def spans(reports: list[Report], now: float) -> dict[str, Span]:
    return {
        name: Span(summary.by_tool(reports, now - seconds), summary.total(reports, now - seconds))
        for name, seconds in (("hour", HOUR), ("day", DAY))
    }


def duration(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= 2 * size), ("s", 1))
    return f"{seconds / size:,.1f} {unit}"


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


def table(title: str, span: Span) -> list[list[str]]:
    """A row of headings, one for each tool, and one for all."""

    def audited(error: float | None, audits: int) -> str:
        return f"{percent(error)} of {audits:,}" if audits else "no audits"

    rows = [
        [
            tool,
            f"{n.calls:,}",
            percent(n.exact_hit_rate),
            audited(n.exact_error, n.exact_audits) if n.reads else "–",
            percent(n.semantic_hit_rate),
            audited(n.semantic_error, n.semantic_audits)
            if n.semantic_hits or n.semantic_audits
            else "–",
            duration(n.seconds_saved),
            f"{n.cost_saved:.2g}" if 0 < n.cost_saved < 0.1 else f"{n.cost_saved:,.2f}",
            n.judge or "–",
            ", ".join(f"{reason} {count:,}" for reason, count in n.miss_reasons.items()) or "–",
        ]
        for tool, n in [*span.tools.items(), ("All tools", span.total)]
    ]
    return [[title, *_COLUMNS.split("|")], *rows]


def write_report(
    path: str | os.PathLike[str],
    namespace: str,
    reports: list[Report],
    switches: list[str],
    now: float,
) -> None:
    from semcache.evaluation.reports.page import write_page

    reports = [report for report in reports if report.at > now - DAY]
    last = spans(reports, now)
    read = [tool for tool, numbers in last["day"].tools.items() if numbers.reads]
    plotted = [None, *read[:_PLOTTED]] if len(read) > 1 else read
    write_page(
        path,
        "stats/report.html",
        namespace=namespace,
        until=moment(now),
        switches=switches,
        tables=[table(f"Last {name}", span) for name, span in last.items() if span.tools],
        plots=[(tool, _plots(reports, tool, now)) for tool in plotted],
    )


def _plots(reports: list[Report], tool: str | None, now: float) -> list[tuple[str, str]]:
    # Five minutes hold too few audits to tell an error rate, and a day of them is a blur.
    step = PERIOD if now - reports[0].period < 6 * HOUR else HOUR
    fine, coarse = (summary.by_step(reports, tool, seconds) for seconds in (PERIOD, step))
    whole = summary.numbers(added(fine.values()))

    def fields(**labels: str) -> dict[str, Callable[[Counted], float | None]]:
        def getter(field: str) -> Callable[[Counted], float | None]:
            return lambda counts: getattr(summary.numbers(counts), field)

        return {label: getter(field) for field, label in labels.items()}

    def misses(reason: str) -> Callable[[Counted], float | None]:
        return lambda counts: counts.get(REASON + reason, 0)

    hits = fields(exact_hit_rate="exact", semantic_hit_rate="semantic")
    errors = fields(exact_error="stale exact hits", semantic_error="wrong semantic hits")
    shares = [
        ("Hits, as a share of reads.", hits, True),
        ("Errors, as a share of audits.", errors, whole.exact_audits or whole.semantic_audits),
    ]
    reasons = {reason: misses(reason) for reason in whole.miss_reasons}
    amounts = [
        ("Calls.", fields(reads="reads", writes="writes"), True),
        ("The commonest reasons for a miss.", reasons, reasons),
        ("Tool time that hits saved.", fields(seconds_saved="seconds"), whole.seconds_saved),
        ("Cost that hits saved.", fields(cost_saved="cost"), whole.cost_saved),
    ]
    return [
        *((words, _plot(coarse, step, lines, True, now)) for words, lines, has in shares if has),
        *((words, _plot(fine, PERIOD, lines, False, now)) for words, lines, has in amounts if has),
    ]


def _plot(
    steps: Mapping[int, Counted],
    step: int,
    lines: Mapping[str, Callable[[Counted], float | None]],
    shares: bool,
    now: float,
) -> str:
    import numpy as np
    from matplotlib.dates import AutoDateLocator, DateFormatter
    from matplotlib.ticker import PercentFormatter

    from semcache.evaluation.reports.plots import BLUE, GREEN, RED, image, new_plot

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
