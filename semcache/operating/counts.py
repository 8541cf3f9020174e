"""The counts that workers publish to their shared store, for `semcache stats`.

They hold tool names and reason codes, and nothing of any tenant.

A worker adds up its calls over a period of five minutes. It reports the period so far every few
seconds, to a short feed, and once more when the period is over, to a feed that covers a day.
"""

import os
from collections import Counter
from collections.abc import Iterable, Mapping

import msgspec

from semcache.driver import Driver
from semcache.operating.feeds import Feed
from semcache.stores.base import Store

PERIOD, HOUR, DAY = 300, 3600, 86_400  # seconds
MAX_TOOLS = 200  # of one report; the quietest are pooled
OTHER = "(other)"  # the name under which pooled and unknown tools are counted
REASON = "reason:"  # starts the name of a count of one reason code

Counts = dict[str, dict[str, float]]  # by tool, then by what was counted


class Report(msgspec.Struct, array_like=True):
    """One worker's counts for one period, up to the time `at`."""

    worker: str  # random, and new for each period, so a later report replaces only its own
    period: int  # when it began
    at: float
    counts: Counts
    judges: dict[str, str]  # the state of each tool's judge


def _feeds(namespace: str) -> tuple[Feed[Report], Feed[Report]]:
    """Return the feed of the periods that are under way, and the feed of the finished ones."""
    return (
        Feed(namespace, "counts-so-far", Report, ttl=DAY + PERIOD, limit=500),
        # Enough for a day of a hundred workers.
        Feed(namespace, "counts", Report, ttl=DAY + PERIOD, limit=30_000),
    )


class Publisher:
    """Publishes one worker's reports. Every `totals` is counted from the worker's start."""

    def __init__(self, namespace: str, totals: Counts) -> None:
        self._so_far, self._finished = _feeds(namespace)
        self._worker = os.urandom(8).hex()
        self._before = totals  # at the start of the period
        self._reported = totals  # at the last report
        self._report: Report | None = None  # the last one of this period

    async def publish(
        self, io: Driver, store: Store, totals: Counts, judges: dict[str, str], now: float
    ) -> None:
        """Report the present period so far, if anything has changed since the last report."""
        period = int(now // PERIOD * PERIOD)
        if self._report and self._report.period != period:
            await self.finish(io, store)
        if totals != self._reported:
            counts = _since(self._before, totals)
            report = Report(self._worker, period=period, at=now, counts=counts, judges=judges)
            await self._so_far.add(io, store, report)
            self._report, self._reported = report, totals

    async def finish(self, io: Driver, store: Store) -> None:
        """Publish the period's last report as final, and start a new period."""
        if self._report:
            await self._finished.add(io, store, self._report)
            self._report = None
            self._before = self._reported
            self._worker = os.urandom(8).hex()


def _since(before: Counts, totals: Counts) -> Counts:
    """Return what has been counted since `before`, with all but the busiest tools pooled."""
    changes: Counts = {}
    for tool, counts in totals.items():
        earlier = before.get(tool, {})
        differences = {name: count - earlier.get(name, 0) for name, count in counts.items()}
        if changed := {name: more for name, more in differences.items() if more}:
            changes[tool] = changed
    busiest = sorted(changes, key=lambda tool: -changes[tool].get("calls", 0))
    kept = {tool: changes[tool] for tool in busiest[:MAX_TOOLS]}
    if rest := busiest[MAX_TOOLS:]:
        kept[OTHER] = added([kept.get(OTHER, {}), *(changes[tool] for tool in rest)])
    return kept


def added(many: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Return the sum of several sets of counts, name by name."""
    total: Counter[str] = Counter()
    for counts in many:
        total.update(counts)
    return dict(total)


async def reports(io: Driver, store: Store, namespace: str) -> list[Report]:
    """Return the last report of each worker for each period, oldest first."""
    found = [report for feed in _feeds(namespace) for report in await feed.all(io, store)]
    found.sort(key=lambda report: report.at)
    latest = {report.worker: report for report in found}
    return sorted(latest.values(), key=lambda report: report.at)


async def tools_lately(io: Driver, store: Store, namespace: str) -> set[str]:
    """Return the names of the tools in the latest reports, which are quick to read."""
    so_far, _ = _feeds(namespace)
    return {tool for report in await so_far.all(io, store) for tool in report.counts} - {OTHER}
