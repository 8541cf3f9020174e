"""Turns the counts of the workload's runs into Markdown tables, with significance tests."""

from collections import Counter

import numpy as np
from scipy import stats

from benchmarks.commands import print_header, print_row
from benchmarks.intervals import percent, spread
from benchmarks.workload.configurations import ABLATIONS, CONFIGURATIONS

Counts = Counter[str]
Runs = dict[str, list[Counts]]  # for each configuration, the counts of each seed

_FAULTS = {"stale": "Stale after a write", "outdated": "Outdated", "wrong": "Wrong"}
_CHANGES = {
    "lookups": "Lookups",
    "workflow_hits": "Workflow hits",
    "semantic_hits": "Semantic hits",
    "outdated": "Outdated",
}


def avoided(run: Counts) -> float:
    """Return the share of all calls, writes included, that never reached a tool."""
    return 1 - run["tool_calls"] / run["calls"]


def print_summary(runs: Runs) -> None:
    """Print what each configuration saved, and how many untrue answers it gave in a run."""
    print_header(["Configuration", "Calls avoided", "Speed-up", "Cost saved", *_FAULTS.values()])
    for name, seeds in runs.items():
        savings = [
            percent([avoided(run) for run in seeds]),
            spread([run["uncached_seconds"] / run["seconds"] for run in seeds], unit="x"),
            percent([1 - run["cost"] / run["uncached_cost"] for run in seeds]),
        ]
        faults = [_mean_count([run[fault] for run in seeds]) for fault in _FAULTS]
        print_row([CONFIGURATIONS[name], *savings, *faults])


def _mean_count(counts: list[int]) -> str:
    """Format a mean count. A bare 0 means none in any run, never a mean that was rounded away."""
    if not any(counts):
        return "0"
    return spread(counts, digits=0 if np.mean(counts) >= 10 else 1)


def print_ablations(runs: Runs) -> None:
    """Print what each feature adds, by comparing runs with and without it on the same seeds."""
    rows, gains = [], []
    for feature, without, with_it in ABLATIONS:
        if without in runs and with_it in runs:
            pairs = list(zip(runs[without], runs[with_it], strict=True))
            gains.append([100 * (avoided(new) - avoided(old)) for old, new in pairs])
            changes = [spread([new[key] - old[key] for old, new in pairs], 0) for key in _CHANGES]
            rows.append([feature, CONFIGURATIONS[without], *changes, spread(gains[-1], 2)])
    if rows:
        print()
        print_header(["Adding", "Compared with", *_CHANGES.values(), "Calls avoided (points)", "p"])
        for row, p in zip(rows, p_values(gains), strict=True):
            print_row([*row, f"{p:.2g}"])


def p_values(differences: list[list[float]]) -> list[float]:
    """Make a two-sided Wilcoxon signed-rank test of each list, with Holm's correction."""
    raw = [float(stats.wilcoxon(each).pvalue) if any(each) else 1.0 for each in differences]
    corrected, floor = [1.0] * len(raw), 0.0
    for rank, index in enumerate(np.argsort(raw)):
        floor = corrected[index] = min(1.0, max(floor, raw[index] * (len(raw) - rank)))
    return corrected
