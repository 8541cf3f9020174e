"""Count the tool calls that adaptive lifetimes save over the best fixed lifetime.

A simulated week of reads is played through the real cache, against sources that change by
themselves. The fixed lifetime is chosen in hindsight, to give the same share of stale answers.
The figures are means over the seeds, with 95% intervals.
"""

from typing import Any, NamedTuple

import numpy as np

from benchmarks.commands import parser_for, print_header, print_row
from benchmarks.intervals import percent
from benchmarks.quality.weeks import DAY, WEEKS, Request, simulate
from semcache import Adaptive, Cache

FIRST_TTL, MIN_TTL, MAX_TTL = 300, 10, DAY
HEADLINE = "mixed rates"  # the week whose fixed lifetime is also played through the real cache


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
    """Play the requests through a real cache, whose tool has these lifetime settings."""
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
    """Bisect for the fixed lifetime that gives this share of stale answers. It errs long."""
    short, long = float(MIN_TTL), MAX_TTL
    while long / short > 1.005:
        middle = (short * long) ** 0.5
        fresher = reckon(requests, middle).stale_share < stale_share
        short, long = (middle, long) if fresher else (short, middle)
    return long


def reckon(requests: list[Request], ttl: float) -> Outcome:
    """Compute what `play` gives for a fixed lifetime, with no cache, which is much quicker."""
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
    """Compare adaptive lifetimes with the fixed one that is as often stale.

    With `confirm`, the fixed lifetime goes through the real cache too.
    """
    settings = Adaptive(min_ttl=MIN_TTL, max_ttl=MAX_TTL, stale_share=target)
    adaptive = play(requests, ttl=FIRST_TTL, adaptive=settings)
    ttl = matching_ttl(requests, adaptive.stale_share)
    return Comparison(adaptive, play(requests, ttl=ttl) if confirm else reckon(requests, ttl), ttl)


def _cells(runs: list[Comparison]) -> list[str]:
    return [
        percent([run.adaptive.stale_share for run in runs]),
        percent([run.fixed.stale_share for run in runs]),
        f"{np.mean([run.adaptive.calls for run in runs]):,.0f}",
        f"{np.mean([run.fixed.calls for run in runs]):,.0f}",
        percent([run.saving for run in runs]),
    ]


def main() -> None:
    parser = parser_for("quality.adaptive", __doc__)
    parser.add_argument("--seeds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--weeks", nargs="+", choices=WEEKS, default=[*WEEKS], metavar="WEEK")
    parser.add_argument("--aim", type=float, default=0.05, help="the share of stale answers")
    options = parser.parse_args()
    sides = ["Stale, adaptive", "Stale, fixed", "Calls, adaptive", "Calls, fixed"]
    print_header(["Week", *sides, "Fewer calls"])
    for name in options.weeks:
        runs = [
            compare(simulate(WEEKS[name], seed), options.aim, confirm=name == HEADLINE)
            for seed in range(options.seeds)
        ]
        print_row([name, *_cells(runs)])


if __name__ == "__main__":
    main()
