"""Run the synthetic agent workload. An interrupted run goes on where it stopped."""

import argparse
import contextlib
import functools
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.fixtures.redis_servers import INSTALL, Server, installed
from benchmarks.workload import grid, plots, report
from benchmarks.workload.generator import GAPS, REQUESTS, Workload, generate
from benchmarks.workload.playing import Clock, play
from benchmarks.workload.results import Results

SEEDS = 15
QUICK_SEEDS, QUICK_REQUESTS, QUICK_SWEEPS = 2, 150, ["main", "tenants"]


def _options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.workload.run", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="a few short runs, to see that it all works")
    add("--seeds", type=int, help=f"{SEEDS} by default; 0 only reports what is stored")
    add("--sweeps", nargs="+", choices=grid.SWEEPS)
    add("--settings", nargs="+", choices=GAPS)
    add("--configurations", nargs="+", choices=grid.CONFIGURATIONS, default=[*grid.CONFIGURATIONS])
    add("--again", action="store_true", help="repeat stored runs, as after a change to the cache")
    add("--out", type=Path, default=Path(__file__).parents[1] / "results" / "workload")
    options = parser.parse_args(arguments)
    if options.seeds is None:
        options.seeds = QUICK_SEEDS if options.quick else SEEDS
    options.sweeps = options.sweeps or (QUICK_SWEEPS if options.quick else [*grid.SWEEPS])
    options.settings = options.settings or (["long"] if options.quick else [*GAPS])
    if not installed() and options.seeds:
        print(f"Runs that need Redis are left out. For them: {INSTALL}", file=sys.stderr)
        options.configurations = [name for name in options.configurations if name != "redis"]
        options.sweeps = [sweep for sweep in options.sweeps if sweep != "tenants"] or ["main"]
    return options


@contextlib.contextmanager
def _own_redis() -> Iterator[Callable[[], str]]:
    """Gives a function that empties a server of our own, which starts on first use."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def server():
            return stack.enter_context(Server(stack.enter_context(tempfile.TemporaryDirectory())))

        def emptied() -> str:
            server().client.flushall()
            return server().url

        yield emptied


def _run(results: Results, workloads: list[Workload], options: argparse.Namespace) -> None:
    with _own_redis() as redis:
        for seed in range(options.seeds):  # outermost, so that a partial run covers every cell
            print(f"seed {seed + 1} of {options.seeds}", file=sys.stderr)
            for workload in workloads:
                streams = None
                for name in options.configurations:
                    if options.again or seed not in results.of(workload, name):
                        streams, clock = streams or generate(workload, seed), Clock()
                        counts = play(streams, grid.build(name, workload, clock, redis), clock)
                        results.add(workload, name, seed, counts)


def main(arguments: list[str] | None = None) -> int:
    options = _options(arguments)
    options.again |= options.quick  # it checks the code as it is now
    requests = QUICK_REQUESTS if options.quick else REQUESTS
    bases = [Workload(setting, requests) for setting in options.settings]
    sweeps = [grid.cells(sweep, base) for base in bases for sweep in options.sweeps]
    workloads = list(dict.fromkeys(cell for sweep in sweeps for cell in sweep.values()))
    folder = options.out / "quick" if options.quick else options.out
    with contextlib.closing(Results(folder)) as results:
        _run(results, workloads, options)
        for base in bases:
            text = report.markdown(results, base, options.sweeps, options.configurations)
            print(text)
            (folder / f"workload-{base.setting}.md").write_text(text, encoding="utf-8")
            plots.draw(results, base, folder)
        runs = [results.of(cell, name) for cell in workloads for name in grid.OURS]
    stale = sum(run["stale"] for seeds in runs for run in seeds.values())
    print(f"semcache gave {stale} stale answers after a write; see {folder}", file=sys.stderr)
    return 1 if stale else 0


if __name__ == "__main__":
    sys.exit(main())
