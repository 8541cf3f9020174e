"""What a suggested policy does on calls that it never saw, and how long suggesting takes."""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.fixtures.worlds import WORLDS, save
from semcache.evaluation.replay.player import play
from semcache.evaluation.replay.variants import as_a_memo
from semcache.evaluation.suggest import suggest
from semcache.evaluation.traces.reading import read_trace


def halves(trace: Path, folder: Path):
    """The suggestion from the first half, and the records of the second."""
    lines = trace.read_bytes().splitlines(keepends=True)
    first, second = folder / "first.jsonl", folder / "second.jsonl"
    first.write_bytes(b"".join(lines[: len(lines) // 2]))
    second.write_bytes(b"".join(lines[len(lines) // 2 :]))
    return suggest(first), read_trace(second)


def compare(traces: list[Path], folder: Path) -> None:
    print("| Trace | Reads | Suggested: hits / stale | Any write clears all | A memo |")
    print("|---" * 5 + "|")
    taken = []
    for trace in traces:
        found, later = halves(trace, folder)
        tools = found.config.tools
        wide = {n: p.model_copy(update={"reads": None}) for n, p in tools.items() if p.ttl}
        configs = found.config, replace(found.config, tools=wide), as_a_memo(found.config)
        totals = [play(later, config).total for config in configs]
        cells = " | ".join(f"{total.hits:,} / {total.wrong:,}" for total in totals)
        print(f"| {trace.stem} | {totals[0].reads:,} | {cells} |", flush=True)
        taken.append(f"Writes in {trace.stem}: {', '.join(sorted(tools.keys() - wide.keys()))}")
    print("", *taken, sep="\n")


def scale(calls: int, folder: Path) -> None:
    for size in (calls // 10, calls):
        lines = [line for world in WORLDS.values() for line in world(0).trace(size // len(WORLDS))]
        trace = save(sorted(lines, key=lambda line: line["time"]), folder / "large.jsonl")
        before = sum(os.times()[2:4])
        command = [sys.executable, "-m", "semcache", "suggest", trace, "--json"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        print(f"{len(lines):,} calls: {sum(os.times()[2:4]) - before:.1f} CPU seconds", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path)
    parser.add_argument("--worlds", type=int, metavar="CALLS")
    parser.add_argument("--scale", type=int, metavar="CALLS")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, traces = Path(name), options.traces
        for title, world in WORLDS.items() if options.worlds else ():
            lines = world(options.seed).trace(options.worlds)
            traces.append(save(lines, folder / f"{title}.jsonl"))
        if traces:
            compare(traces, folder)
        if options.scale:
            scale(options.scale, folder)


if __name__ == "__main__":
    main()
