"""From counts to Markdown tables and significance tests."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from scipy import stats

from benchmarks.intervals import percent, spread
from benchmarks.workload.generator import Workload
from benchmarks.workload.grid import ABLATIONS, CONFIGURATIONS, cells
from benchmarks.workload.results import Results

Counts = Counter[str]
FAULTS = ("stale", "outdated", "wrong")
_FAULT_TITLES = ["Stale after a write", "Outdated", "Wrong"]


def avoided(run: Counts) -> float:
    return 1 - run["tool_calls"] / run["calls"]


def paired(
    results: Results, workload: Workload, first: str, second: str
) -> list[tuple[Counts, Counts]]:
    """Two configurations' runs on the seeds that both have."""
    a, b = results.of(workload, first), results.of(workload, second)
    return [(a[seed], b[seed]) for seed in a if seed in b]


def _table(titles: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (titles, *rows)]
    return "\n".join([lines[0], "|---" * len(titles) + "|", *lines[1:]])


def _summary(results: Results, workload: Workload, name: str) -> list[str]:
    runs = list(results.of(workload, name).values())
    pairs = [pair for pair in paired(results, workload, name, "ceiling") if avoided(pair[1])]
    return [
        CONFIGURATIONS[name],
        str(len(runs)),
        percent([avoided(run) for run in runs]),
        spread([run["uncached_seconds"] / run["seconds"] for run in runs], unit="x"),
        percent([1 - run["cost"] / run["uncached_cost"] for run in runs]),
        *(_count([run[fault] for run in runs]) for fault in FAULTS),
        percent([avoided(run) / avoided(ceiling) for run, ceiling in pairs]) if pairs else "",
    ]


def _count(counts: list[int]) -> str:
    """A bare 0 means none in any run, never a small mean that was rounded away."""
    return spread(counts, 0 if np.mean(counts) >= 10 else 1) if any(counts) else "0"


def sweep_table(results: Results, workloads: dict[str, Workload], names: list[str]) -> str:
    titles = ["Configuration", "Seeds", "Calls avoided", "Speed-up", "Cost saved"]
    titles += [*_FAULT_TITLES, "Share of the ceiling"]
    rows = [
        [label, *_summary(results, workload, name)]
        for label, workload in workloads.items()
        for name in names
        if results.of(workload, name)
    ]
    if len(workloads) == 1:
        return _table(titles, (row[1:] for row in rows))
    return _table(["Workload", *titles], rows)


def p_values(differences: list[list[float]]) -> list[float]:
    """Two-sided Wilcoxon signed-rank tests, with Holm's correction for making several."""
    raw = [float(stats.wilcoxon(each).pvalue) if any(each) else 1.0 for each in differences]
    corrected, floor = [1.0] * len(raw), 0.0
    for rank, index in enumerate(np.argsort(raw)):
        floor = corrected[index] = min(1.0, max(floor, raw[index] * (len(raw) - rank)))
    return corrected


def ablation_table(results: Results, workload: Workload) -> str:
    rows, gains = [], []
    for what, without, with_it in ABLATIONS:
        if pairs := paired(results, workload, without, with_it):
            gains.append([100 * (avoided(b) - avoided(a)) for a, b in pairs])
            counts = ("lookups", "workflow_hits", "semantic_hits", "outdated")
            changes = [spread([b[count] - a[count] for a, b in pairs], 0) for count in counts]
            rows.append([what, CONFIGURATIONS[without], *changes, spread(gains[-1], 2)])
    titles = ["Adding", "Compared with", "Lookups", "Workflow hits", "Semantic hits", "Outdated"]
    rows = [[*row, f"{p:.2g}"] for row, p in zip(rows, p_values(gains), strict=True)]
    return _table([*titles, "Calls avoided (points)", "p"], rows)


def markdown(results: Results, base: Workload, sweeps: list[str], names: list[str]) -> str:
    parts = []
    for sweep in sweeps:
        parts += [f"## {sweep}, {base.setting} setting"]
        parts += [sweep_table(results, cells(sweep, base), names)]
        if sweep == "main":
            parts.append(ablation_table(results, base))
    return "\n\n".join(parts) + "\n"
