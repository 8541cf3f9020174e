"""Puts the numbers of a service into a table, for the terminal and the report alike."""

from datetime import UTC, datetime
from typing import NamedTuple

from semcache.operating.counts import DAY, HOUR, Report
from semcache.operating.summary import Numbers, by_tool, total
from semcache.support.words import percent

_COLUMNS = "Calls|Exact hits|Stale|Semantic hits|Wrong|Time saved|Cost saved|Judge|Misses"
_UNITS = [("d", DAY), ("h", HOUR), ("min", 60)]


class RecentNumbers(NamedTuple):
    """The numbers of the last hour or the last day."""

    tools: dict[str, Numbers]
    total: Numbers


def recent(reports: list[Report], now: float) -> dict[str, RecentNumbers]:
    """Add up the workers' reports for the last "hour" and the last "day"."""
    return {
        name: RecentNumbers(by_tool(reports, now - seconds), total(reports, now - seconds))
        for name, seconds in (("hour", HOUR), ("day", DAY))
    }


def duration(seconds: float) -> str:
    """Write a length of time in a unit that suits it, such as "2.5 h"."""
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= 2 * size), ("s", 1))
    return f"{seconds / size:,.1f} {unit}"


def moment(at: float) -> str:
    """Write a Unix time in UTC, to the minute."""
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


def table(title: str, numbers: RecentNumbers) -> list[list[str]]:
    """Return a row of headings, one row for each tool, and one for all."""
    rows = [_row(tool, own) for tool, own in numbers.tools.items()]
    return [[title, *_COLUMNS.split("|")], *rows, _row("All tools", numbers.total)]


def _row(tool: str, numbers: Numbers) -> list[str]:
    is_semantic = numbers.semantic_hits or numbers.semantic_audits
    cost = numbers.cost_saved
    return [
        tool,
        f"{numbers.calls:,}",
        percent(numbers.exact_hit_rate),
        _audited(numbers.exact_error, numbers.exact_audits) if numbers.reads else "–",
        percent(numbers.semantic_hit_rate),
        _audited(numbers.semantic_error, numbers.semantic_audits) if is_semantic else "–",
        duration(numbers.seconds_saved),
        f"{cost:.2g}" if 0 < cost < 0.1 else f"{cost:,.2f}",
        numbers.judge or "–",
        ", ".join(f"{reason} {count:,}" for reason, count in numbers.miss_reasons.items()) or "–",
    ]


def _audited(error: float | None, audits: int) -> str:
    return f"{percent(error)} of {audits:,}" if audits else "no audits"
