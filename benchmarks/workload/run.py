"""Measure the tool calls that each cache avoids on a synthetic agent workload, and its errors.

For each seed, one stream of requests is generated with the true answer to every call, and is played
through each cache in simulated time. The tables give means over the seeds, with 95% intervals.
The exit code is 1 if semcache gave a stale answer after a write.
"""

import argparse
import contextlib
import dataclasses
import functools
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.commands import parser_for
from benchmarks.fixtures.redis_servers import INSTALL, Server, installed
from benchmarks.workload import chart, report
from benchmarks.workload.configurations import CONFIGURATIONS, OURS, build
from benchmarks.workload.generator import GAPS, REQUESTS, VARIANTS, Workload, generate
from benchmarks.workload.playing import Clock, play


def _options(arguments: list[str] | None) -> argparse.Namespace:
    parser = parser_for("workload.run", __doc__)
    add = parser.add_argument
    add("--seeds", type=int, default=10, help="how many streams to play (default: %(default)s)")
    add("--requests", type=int, default=REQUESTS, help="in each stream (default: %(default)s)")
    add("--settings", nargs="+", choices=GAPS, default=[*GAPS], help="how fast requests arrive")
    add("--variants", nargs="+", choices=VARIANTS, default=["main"], help="each changes one thing")
    add("--configurations", nargs="+", choices=CONFIGURATIONS, default=[*CONFIGURATIONS])
    add("--chart", type=Path, metavar="PNG", help="draw the first table there")
    options = parser.parse_args(arguments)
    if not installed():
        print(f"Runs that need Redis are left out. For them: {INSTALL}", file=sys.stderr)
        options.configurations = [name for name in options.configurations if name != "redis"]
        options.variants = [name for name in options.variants if name != "tenants"] or ["main"]
    return options


@contextlib.contextmanager
def _own_redis() -> Iterator[Callable[[], str]]:
    """Yield a function that empties a Redis server and returns its URL. It starts on first use."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def server():
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            return stack.enter_context(Server(folder))

        def emptied() -> str:
            server().client.flushall()
            return server().url

        yield emptied


def measure(workload: Workload, configurations: list[str], seeds: int) -> report.Runs:
    """Play the workload through each configuration, once for each seed."""
    runs: report.Runs = {name: [] for name in configurations}
    with _own_redis() as empty_redis:
        for seed in range(seeds):
            streams = generate(workload, seed)
            for name in configurations:
                clock = Clock()
                runs[name].append(play(streams, build(name, workload, clock, empty_redis), clock))
    return runs


def main(arguments: list[str] | None = None) -> int:
    options = _options(arguments)
    tables = []
    for setting in options.settings:
        for variant in options.variants:
            workload = dataclasses.replace(Workload(setting, options.requests), **VARIANTS[variant])
            runs = measure(workload, options.configurations, options.seeds)
            print(f"\n## {variant}, {setting} setting, {options.seeds} seeds\n")
            report.print_summary(runs)
            report.print_ablations(runs)
            tables.append(runs)
    if options.chart:
        chart.draw(tables[0], options.chart)
    stale = sum(run["stale"] for runs in tables for name in OURS for run in runs.get(name, []))
    print(f"\nsemcache gave {stale} stale answers after a write")
    return 1 if stale else 0


if __name__ == "__main__":
    sys.exit(main())
