"""Calls avoided, always beside the stale answers that went with them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.intervals import interval
from benchmarks.workload.generator import Workload
from benchmarks.workload.grid import CONFIGURATIONS, SWEEPS, cells
from benchmarks.workload.report import Counts, avoided
from benchmarks.workload.results import Results

Measure = Callable[[Counts], float]

_MEASURES: dict[str, Measure] = {
    "Tool calls avoided (%)": avoided,
    "Answers stale after a write (%)": lambda run: run["stale"] / run["calls"],
}
_BARS = {
    **{name: CONFIGURATIONS[name] for name in ("memo", "lru512", "lru128", "clear")},
    "full": "semcache",
    "ceiling": "Ideal cache, same lifetimes",
}
_LINES = {
    "ceiling": {"color": "black", "linestyle": ":", "zorder": 3},
    "full": {"color": "tab:blue"},
    "tool": {"color": "tab:cyan"},
    "lru512": {"color": "tab:orange"},
    "memo": {"color": "tab:red"},
}
_PANELS = {
    "writes": "Writes",
    "keys": "Keys (Zipf exponent)",
    "shared": "Repeats, shared scope",
    "private": "Repeats, private scope",
}


def draw(results: Results, base: Workload, folder: Path) -> None:
    _main(results, base).savefig(folder / f"workload-{base.setting}.png", dpi=100)
    _sweeps(results, base).savefig(folder / f"sweeps-{base.setting}.png", dpi=80)


def _percent(
    results: Results, workload: Workload, name: str, measure: Measure
) -> tuple[float, float]:
    """With its margin. NaN, which isn't drawn, for what hasn't been run."""
    runs = results.of(workload, name).values()
    return interval([100 * measure(run) for run in runs] or [np.nan])


def _main(results: Results, workload: Workload) -> Figure:
    figure = Figure(figsize=(8, 2.5), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    colours = ["tab:blue" if name == "full" else "silver" for name in _BARS]
    for axes, (title, measure) in zip(panels, _MEASURES.items(), strict=True):
        means = [_percent(results, workload, name, measure)[0] for name in _BARS]
        bars = axes.barh(list(_BARS.values()), means, color=colours)
        axes.bar_label(bars, [f"{mean:.1f}" if mean else "0" for mean in means], padding=3)
        axes.set_title(title, loc="left", fontsize="medium")
        axes.set_xticks([])
        axes.margins(x=0.15)
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    return figure


def _sweeps(results: Results, base: Workload) -> Figure:
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    grid = figure.subplots(2, len(_PANELS), sharex="col", sharey="row")
    for row, (label, measure) in zip(grid, _MEASURES.items(), strict=True):
        row[0].set_ylabel(label)
        for axes, sweep in zip(row, _PANELS, strict=True):
            ticks = [tick.removeprefix("Zipf ").split()[0] for tick in SWEEPS[sweep]]
            workloads = cells(sweep, base).values()
            for name, style in _LINES.items():
                points = [_percent(results, workload, name, measure) for workload in workloads]
                means, margins = zip(*points, strict=True)
                axes.errorbar(
                    ticks, means, margins, marker=".", label=CONFIGURATIONS[name], **style
                )
            axes.grid(alpha=0.3)
    for axes, title in zip(grid[0], _PANELS.values(), strict=True):
        axes.set_title(title, fontsize="medium")
    figure.legend(*grid[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure
