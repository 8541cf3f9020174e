"""Draws the workload's bar chart: the calls that each cache avoided, beside its stale answers."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.workload.configurations import CONFIGURATIONS
from benchmarks.workload.report import Runs, avoided

_PANELS = {
    "Tool calls avoided (%)": avoided,
    "Answers stale after a write (%)": lambda run: run["stale"] / run["calls"],
}
_LABELS = {
    **{name: CONFIGURATIONS[name] for name in ("memo", "lru512", "lru128", "clear")},
    "full": "semcache",
    "ceiling": "Ideal cache, same lifetimes",
}


def draw(runs: Runs, path: Path) -> None:
    names = [name for name in _LABELS if name in runs]
    labels = [_LABELS[name] for name in names]
    colours = ["tab:blue" if name == "full" else "silver" for name in names]
    figure = Figure(figsize=(8, 2.5), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    for axes, (title, share_of) in zip(panels, _PANELS.items(), strict=True):
        means = [100 * np.mean([share_of(run) for run in runs[name]]) for name in names]
        bars = axes.barh(labels, means, color=colours)
        axes.bar_label(bars, [f"{mean:.1f}" if mean else "0" for mean in means], padding=3)
        axes.set_title(title, loc="left", fontsize="medium")
        axes.set_xticks([])
        axes.margins(x=0.15)
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(path, dpi=100)
