"""Adaptive lifetimes against the best fixed one, over simulated weeks, through the real cache."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.intervals import percent
from benchmarks.quality.weeks import DAY, WEEKS, Request, simulate
from semcache import Adaptive, Cache

FIRST_TTL, MIN_TTL, MAX_TTL = 300, 10, DAY
HEADLINE = ("mixed rates", 0.05)


class Outcome(NamedTuple):
    calls: int
    stale_share: float


class Comparison(NamedTuple):
    adaptive: Outcome
    fixed: Outcome
    fixed_ttl: float

    @property
    def saving(self) -> float:
        return 1 - self.adaptive.calls / self.fixed.calls


def play(requests: list[Request], **lifetime: Any) -> Outcome:
    request, calls, reads, stale = requests[0], 0, 0, 0
    cache = Cache(clock=lambda: request.time, tenant="acme", user="ada")

    @cache.read(reads=["sources/{source}"], **lifetime)
    def read(source: int) -> int:
        nonlocal calls
        calls += 1
        return request.version

    for request in requests:
        if request.write:
            cache.invalidate(f"sources/{request.source}")
        else:
            reads += 1
            stale += read(request.source) != request.version
    return Outcome(calls, stale / reads)


def matching_ttl(requests: list[Request], stale_share: float) -> float:
    """The fixed lifetime at which stale answers reach this share, erring on the long side."""
    short, long = float(MIN_TTL), MAX_TTL
    while long / short > 1.005:
        middle = (short * long) ** 0.5
        fresher = reckon(requests, middle).stale_share < stale_share
        short, long = (middle, long) if fresher else (short, middle)
    return long


def reckon(requests: list[Request], ttl: float) -> Outcome:
    """What `play` gives for a fixed lifetime, by arithmetic that is quick enough to search with."""
    expiry: dict[int, float] = {}
    stored: dict[int, int] = {}
    calls = stale = writes = 0
    for time, source, version, write in requests:
        if write:
            expiry[source], writes = 0.0, writes + 1
        elif time < expiry.get(source, 0.0):
            stale += stored[source] != version
        else:
            expiry[source], stored[source], calls = time + ttl, version, calls + 1
    return Outcome(calls, stale / (len(requests) - writes))


def compare(requests: list[Request], target: float, confirm: bool = False) -> Comparison:
    """With `confirm`, the fixed lifetime goes through the real cache too."""
    settings = Adaptive(min_ttl=MIN_TTL, max_ttl=MAX_TTL, stale_share=target)
    adaptive = play(requests, ttl=FIRST_TTL, adaptive=settings)
    ttl = matching_ttl(requests, adaptive.stale_share)
    return Comparison(adaptive, play(requests, ttl=ttl) if confirm else reckon(requests, ttl), ttl)


def _row(name: str, target: float, runs: list[Comparison]) -> str:
    cells = [
        name,
        f"{target:.0%}",
        percent([run.adaptive.stale_share for run in runs]),
        percent([run.fixed.stale_share for run in runs]),
        f"{np.mean([run.adaptive.calls for run in runs]):,.0f}",
        f"{np.mean([run.fixed.calls for run in runs]):,.0f}",
        percent([run.saving for run in runs]),
    ]
    return f"| {' | '.join(cells)} |"


def _plot(curve: list[list[Comparison]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    for field, label in (("fixed", "Best fixed lifetime"), ("adaptive", "Adaptive lifetimes")):
        calls, stale = np.mean([[getattr(run, field) for run in runs] for runs in curve], 1).T
        axes.plot(100 * stale, calls, marker="o", label=label)
    axes.set(xlabel="Stale answers (%)", ylabel="Tool calls in the week", xlim=0, ylim=0)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.quality.adaptive", description=__doc__
    )
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plot", type=Path, help="where to draw the first week's curve")
    parser.add_argument("--weeks", nargs="+", choices=WEEKS, default=[*WEEKS])
    parser.add_argument("--aims", nargs="+", type=float, default=[0.05], help="stale shares")
    options = parser.parse_args()
    sides = "Stale, adaptive | Stale, fixed | Calls, adaptive | Calls, fixed"
    print(f"| Week | Aim | {sides} | Fewer calls |\n{'|---' * 7}|")
    for name in options.weeks:
        streams = [simulate(WEEKS[name], seed) for seed in range(options.seeds)]
        curve = []
        for aim in options.aims:
            confirm = (name, aim) == HEADLINE
            curve.append([compare(requests, aim, confirm) for requests in streams])
            print(_row(name, aim, curve[-1]), flush=True)
        if options.plot and name == options.weeks[0]:
            _plot(curve, options.plot)


if __name__ == "__main__":
    main()
