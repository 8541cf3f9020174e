"""The replay report."""

import os
from functools import partial

import numpy as np

from semcache.evaluation.replay import Replay, summary
from semcache.evaluation.reports.page import write_page
from semcache.evaluation.reports.plots import BLUE, DASHED, GREEN, GREY, RED, SOLID, Axis, Plot

_POINTS = 200
_FEW = 20  # an error rate over fewer hits than this is noise


def write_report(replay: Replay, source: str, path: str | os.PathLike[str]) -> None:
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
    plot = Plot(Axis("", names=list(totals)), Axis("Hits", "count"))
    for at, counts in enumerate(totals.values()):
        checked = counts.hits - counts.unchecked
        right = checked - (counts.worse if by_labels else counts.wrong)
        plot.bar((at - 0.4, at + 0.4), (0, right), BLUE, good)
        plot.bar((at - 0.4, at + 0.4), (right, checked), RED, bad)
    return f"The hits of each mode: {good} and {bad}.", plot.image()


def _over_time(replay: Replay) -> list[tuple[str, str]]:
    """Return captions and images that follow each mode's semantic hits through the trace."""
    reads = np.linspace(0, replay.semantic.total.reads, _POINTS)
    gains = Plot(Axis("Reads", "count"), Axis("Right semantic hits", "count"))
    errors = Plot(Axis("Reads", "count", include=[0]), Axis("Error rate so far", "share"))
    players = {name: each for name, each in summary.players(replay).items() if name != "exact"}
    for (name, player), colour in zip(
        players.items(), (BLUE, GREEN, GREY, RED, "black"), strict=False
    ):
        hits = np.searchsorted([read for read, _ in player.timeline], reads, "right")
        wrong = np.searchsorted([read for read, bad in player.timeline if bad], reads, "right")
        enough = np.clip(hits[-1], 1, _FEW)
        rates = [bad / n if n >= enough else None for bad, n in zip(wrong, hits, strict=True)]
        dashes = SOLID if player is replay.semantic else DASHED
        gains.line(zip(reads, hits - wrong, strict=True), colour, name, dashes=dashes)
        errors.line(zip(reads, rates, strict=True), colour, name, dashes=dashes)
    return [
        ("Right semantic hits as the trace goes on, in each mode.", gains.image()),
        ("The share of semantic hits so far that were wrong.", errors.image()),
    ]
