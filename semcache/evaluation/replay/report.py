"""Writes the HTML report of `semcache replay`."""

import os
from functools import partial

import numpy as np
from matplotlib.ticker import PercentFormatter

from semcache.evaluation.replay import summary
from semcache.evaluation.replay.results import Replay
from semcache.evaluation.reports.page import write_page
from semcache.evaluation.reports.plots import BLUE, GREEN, GREY, RED, image, new_plot

_POINTS = 200  # on a curve
_FEW = 20  # an error rate over fewer hits than this is noise


def write_report(replay: Replay, source: str, path: str | os.PathLike[str]) -> None:
    """Write the report to `path`. `source` names the trace in its title."""
    player = replay.semantic
    write_page(
        path,
        "replay/report.html",
        source=source,
        replay=replay,
        columns=summary.columns(replay),
        rows=summary.rows(replay),
        totals=summary.totals(replay),
        blame=[(summary.accusation(replay, group), group.remedy) for group in replay.blame],
        place=partial(summary.place, replay),
        findings=summary.findings(replay),
        plots=[_by_mode(replay), *_over_time(replay)] if replay.payoffs else [],
        wrong_hits=sorted(player.wrong_hits, reverse=True),
        refusals=sorted(player.refusals, reverse=True),
        contrast=summary.contrast,
        brief=summary.brief,
    )


def _by_mode(replay: Replay) -> tuple[str, str]:
    """Return the caption and image of a bar chart of each mode's right and wrong hits."""
    totals = {name: player.total for name, player in summary.players(replay).items()}
    by_labels = bool(replay.exact.total.useful_uncached)  # or no hit could be worse
    good, bad = ("as useful", "worse") if by_labels else ("right", "wrong")
    wrong = [counts.worse if by_labels else counts.wrong for counts in totals.values()]
    right = [c.hits - c.unchecked - n for c, n in zip(totals.values(), wrong, strict=True)]
    axes = new_plot("", "Hits")
    names = [name.replace(" ", "\n") for name in totals]
    axes.bar(names, right, color=BLUE, label=good)
    axes.bar(names, wrong, bottom=right, color=RED, label=bad)
    return f"The hits of each mode: {good} and {bad}.", image(axes)


def _over_time(replay: Replay) -> list[tuple[str, str]]:
    """Return captions and images that follow each mode's semantic hits through the trace."""
    reads = np.linspace(0, replay.semantic.total.reads, _POINTS)
    gains = new_plot("Reads", "Right semantic hits")
    errors = new_plot("Reads", "Error rate so far")
    players = {name: each for name, each in summary.players(replay).items() if name != "exact"}
    for (name, player), colour in zip(
        players.items(), (BLUE, GREEN, GREY, RED, "black"), strict=False
    ):
        hits = np.searchsorted([read for read, _ in player.timeline], reads, "right")
        wrong = np.searchsorted([read for read, bad in player.timeline if bad], reads, "right")
        rate = np.where(hits >= np.clip(hits[-1], 1, _FEW), wrong / np.maximum(hits, 1), np.nan)
        line = "-" if player is replay.semantic else "--"
        gains.plot(reads, hits - wrong, line, color=colour, label=name)
        errors.plot(reads, rate, line, color=colour, label=name)
    errors.yaxis.set_major_formatter(PercentFormatter(1))
    errors.set_ylim(bottom=0)
    return [
        ("Right semantic hits as the trace goes on, in each mode.", image(gains)),
        ("The share of semantic hits so far that were wrong.", image(errors)),
    ]
