"""Counts of a whole service. They hold names of tools and codes, and nothing of any tenant.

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

PERIOD, HOUR, DAY = 300, 3600, 86_400
MAX_TOOLS = 200  # of one report; the quietest are pooled
OTHER = "(other)"
REASON = "reason:"

Counts = dict[str, dict[str, float]]  # by tool, then by what was counted


class Report(msgspec.Struct, array_like=True):
    worker: str
    period: int  # when it began
    at: float
    counts: Counts
    judges: dict[str, str]  # each one's state


def _feeds(namespace: str) -> tuple[Feed[Report], Feed[Report]]:
    return (
        Feed(namespace, "counts-so-far", Report, DAY + PERIOD, 500),
        Feed(namespace, "counts", Report, DAY + PERIOD, 30_000),  # a day of a hundred workers
    )


class Publisher:
    """One worker's. `totals` are always since the worker began."""

    def __init__(self, namespace: str, totals: Counts) -> None:
        self._so_far, self._finished = _feeds(namespace)
        self._worker = os.urandom(8).hex()
        self._before = self._reported = totals  # at the start of the period, and at the last report
        self._report: Report | None = None

    async def publish(
        self, io: Driver, store: Store, totals: Counts, judges: dict[str, str], now: float
    ) -> None:
        period = int(now // PERIOD * PERIOD)
        if self._report and self._report.period != period:
            await self.finish(io, store)
        if totals != self._reported:
            report = Report(self._worker, period, now, _since(self._before, totals), judges)
            await self._so_far.add(io, store, report)
            self._report, self._reported = report, totals

    async def finish(self, io: Driver, store: Store) -> None:
        if self._report:
            await self._finished.add(io, store, self._report)
            self._report, self._before, self._worker = None, self._reported, os.urandom(8).hex()


def _since(before: Counts, totals: Counts) -> Counts:
    changes = {
        tool: {
            name: more
            for name, n in counts.items()
            if (more := n - before.get(tool, {}).get(name, 0))
        }
        for tool, counts in totals.items()
    }
    busiest = sorted(filter(changes.get, changes), key=lambda tool: -changes[tool].get("calls", 0))
    kept = {tool: changes[tool] for tool in busiest[:MAX_TOOLS]}
    if rest := busiest[MAX_TOOLS:]:
        kept[OTHER] = added([kept.get(OTHER, {}), *(changes[tool] for tool in rest)])
    return kept


def added(many: Iterable[Mapping[str, float]]) -> dict[str, float]:
    total: Counter[str] = Counter()
    for counts in many:
        total.update(counts)
    return dict(total)


async def reports(io: Driver, store: Store, namespace: str) -> list[Report]:
    """The last report of each worker for each period, oldest first."""
    found = [report for feed in _feeds(namespace) for report in await feed.all(io, store)]
    found.sort(key=lambda report: report.at)
    return sorted({report.worker: report for report in found}.values(), key=lambda r: r.at)


async def tools_lately(io: Driver, store: Store, namespace: str) -> set[str]:
    """Those in the latest reports, which are quick to read."""
    so_far, _ = _feeds(namespace)
    return {tool for report in await so_far.all(io, store) for tool in report.counts} - {OTHER}
