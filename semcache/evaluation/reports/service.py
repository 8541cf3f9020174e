"""The numbers of a service: the table of `semcache stats`, and its report."""

import os
from datetime import UTC, datetime

from semcache.operating.counts import DAY, PERIOD, Report
from semcache.operating.summary import Numbers, by_period
from semcache.support.words import percent

_PLOTTED = 8  # the busiest tools
_COLUMNS = "Calls|Exact hits|Stale|Semantic hits|Wrong|Time saved|Cost saved|Judge|Misses"


def table(title: str, tools: dict[str, Numbers]) -> list[list[str]]:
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
            f"{n.seconds_saved:,.1f} s",
            f"{n.cost_saved:,.2f}",
            n.judge or "–",
            ", ".join(f"{reason} {count:,}" for reason, count in n.miss_reasons.items()) or "–",
        ]
        for tool, n in tools.items()
    ]
    return [[title, *_COLUMNS.split("|")], *rows]


def write_report(
    path: str | os.PathLike[str],
    namespace: str,
    reports: list[Report],
    spans: dict[str, dict[str, Numbers]],
    switches: list[str],
    now: float,
) -> None:
    from semcache.evaluation.reports.page import write_page

    read = [tool for tool, numbers in spans["day"].items() if numbers.reads]
    plotted = [None, *read[:_PLOTTED]] if len(read) > 1 else read
    write_page(
        path,
        "service.html",
        namespace=namespace,
        switches=switches,
        tables=[table(f"Last {span}", tools) for span, tools in spans.items() if tools],
        plots=[(tool, _plots(by_period(reports, now - DAY, tool))) for tool in plotted],
    )


def _plots(periods: dict[int, Numbers]) -> list[tuple[str, str]]:
    import numpy as np
    from matplotlib.dates import DateFormatter, date2num
    from matplotlib.ticker import PercentFormatter

    from semcache.evaluation.reports.plots import BLUE, GREEN, GREY, RED, image, new_plot

    # A period with no report is a gap, not a line between its neighbours.
    starts = range(min(periods) - PERIOD, max(periods) + 2 * PERIOD, PERIOD)
    times = date2num([datetime.fromtimestamp(start, UTC) for start in starts])  # type: ignore[no-untyped-call]
    rates, volume = new_plot("UTC", "Share", 2.6), new_plot("UTC", "In five minutes", 2.6)
    for axes, field, label, colour in [
        (rates, "exact_hit_rate", "exact hits", BLUE),
        (rates, "semantic_hit_rate", "semantic hits", GREEN),
        (rates, "exact_error", "stale", RED),
        (rates, "semantic_error", "wrong", GREY),
        (volume, "reads", "reads", BLUE),
        (volume, "writes", "writes", RED),
        (volume, "seconds_saved", "seconds saved", GREEN),
    ]:
        values = np.array([getattr(periods.get(start), field, None) for start in starts], float)
        axes.plot(times, values, ".-", color=colour, label=label, markersize=4, clip_on=False)
    for axes in (rates, volume):
        axes.set_xlim(times[0], times[-1])
        axes.set_xticks(times[:: max(len(times) // 5, 1)])
        axes.xaxis.set_major_formatter(DateFormatter("%H:%M", UTC))  # type: ignore[no-untyped-call]
    rates.yaxis.set_major_formatter(PercentFormatter(1))
    rates.set_ylim(0, 1)
    volume.set_ylim(bottom=0)
    return [
        ("Hits as a share of reads, and errors as a share of audits.", image(rates)),
        ("Calls, and the tool time that hits avoided.", image(volume)),
    ]
