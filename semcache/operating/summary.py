"""Adding up the workers' reports into the figures that `semcache stats` shows."""

from collections import defaultdict
from collections.abc import Mapping

import msgspec

from semcache.operating.counts import REASON, Report, added

_REASONS = 3  # how many of the commonest reasons for a miss are shown


class Numbers(msgspec.Struct):
    """The figures of one tool, or of all. Rates are shares of reads, and errors of audits."""

    calls: int
    reads: int
    writes: int
    exact_hits: int  # with those of workflows
    semantic_hits: int
    exact_hit_rate: float | None
    semantic_hit_rate: float | None
    exact_audits: int
    exact_error: float | None
    semantic_audits: int
    semantic_error: float | None
    seconds_saved: float
    cost_saved: float
    miss_reasons: dict[str, int]  # the commonest
    judge: str | None = None  # its latest state


def numbers(counts: Mapping[str, float]) -> Numbers:
    """Work out the figures from raw counts."""

    def count(*names: str) -> int:
        return round(sum(counts.get(name, 0) for name in names))

    def share(part: int, whole: int) -> float | None:
        return part / whole if whole else None

    reads = count("calls") - count("writes")
    exact, semantic = count("exact_hits", "workflow_hits"), count("semantic_hits")
    reasons = sorted((name for name in counts if name.startswith(REASON)), key=lambda n: -counts[n])
    return Numbers(
        calls=count("calls"),
        reads=reads,
        writes=count("writes"),
        exact_hits=exact,
        semantic_hits=semantic,
        exact_hit_rate=share(exact, reads),
        semantic_hit_rate=share(semantic, reads),
        exact_audits=count("audits"),
        exact_error=share(count("audits_stale"), count("audits")),
        semantic_audits=count("semantic_audits"),
        semantic_error=share(count("semantic_audits_wrong"), count("semantic_audits")),
        seconds_saved=counts.get("seconds_saved", 0.0),
        cost_saved=counts.get("cost_saved", 0.0),
        miss_reasons={name.removeprefix(REASON): count(name) for name in reasons[:_REASONS]},
    )


def by_tool(reports: list[Report], since: float) -> dict[str, Numbers]:
    """Return each tool's figures since a time, busiest first.

    A period counts whole if its last report came after that time.
    """
    counts, judges = defaultdict(list), {}
    for report in reports:
        if report.at > since:
            judges.update(report.judges)
            for tool, each in report.counts.items():
                counts[tool].append(each)
    tools = {tool: numbers(added(many)) for tool, many in counts.items()}
    for tool, found in tools.items():
        found.judge = judges.get(tool)
    return dict(sorted(tools.items(), key=lambda row: (-row[1].calls, row[0])))


def total(reports: list[Report], since: float) -> Numbers:
    """Return the figures of all tools together, for the same span as `by_tool`."""
    recent = [report for report in reports if report.at > since]
    return numbers(added(counts for report in recent for counts in report.counts.values()))


def by_step(reports: list[Report], tool: str | None, step: int) -> dict[int, dict[str, float]]:
    """Return a time series of one tool's counts, or with None of all, in `step` seconds."""
    counts: dict[int, list[dict[str, float]]] = defaultdict(list)
    for report in reports:
        own = [each for name, each in report.counts.items() if tool in (None, name)]
        counts[report.period // step * step] += own
    return {start: added(many) for start, many in counts.items()}
