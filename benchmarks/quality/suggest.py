"""Count the hits and stale hits of a suggested policy, on calls that it was not fitted to.

`semcache suggest` drafts a policy from the first half of each trace, and the second half is
replayed with it. Two baselines cache the same tools: in one any write clears everything, and the
other is a memo that ignores writes.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.commands import parser_for, print_header, print_row
from semcache.evaluation.replay.player import play
from semcache.evaluation.replay.variants import as_a_memo
from semcache.evaluation.suggest import suggest
from semcache.evaluation.traces.reading import read_trace


def halves(trace: Path, folder: Path):
    """Return the suggestion from the trace's first half, and the records of its second half."""
    lines = trace.read_bytes().splitlines(keepends=True)
    first, second = folder / "first.jsonl", folder / "second.jsonl"
    first.write_bytes(b"".join(lines[: len(lines) // 2]))
    second.write_bytes(b"".join(lines[len(lines) // 2 :]))
    return suggest(first), read_trace(second)


def compare(traces: list[Path], folder: Path) -> None:
    print_header(["Trace", "Reads", "Suggested: hits / stale", "Any write clears all", "A memo"])
    notes = []
    for trace in traces:
        found, later = halves(trace, folder)
        tools = found.config.tools
        # With no resources named, a read depends on every write of its tenant.
        wide_reads = {
            name: policy.model_copy(update={"reads": None})
            for name, policy in tools.items()
            if policy.ttl
        }
        configs = found.config, replace(found.config, tools=wide_reads), as_a_memo(found.config)
        totals = [play(later, config).total for config in configs]
        cells = [f"{total.hits:,} / {total.wrong:,}" for total in totals]
        print_row([trace.stem, f"{totals[0].reads:,}", *cells])
        uncached = sorted(tools.keys() - wide_reads.keys())
        notes.append(f"Not cached in {trace.stem}: {', '.join(uncached)}")
    print("", *notes, sep="\n")


def main() -> None:
    parser = parser_for("quality.suggest", __doc__)
    parser.add_argument("traces", nargs="+", type=Path)
    traces = parser.parse_args().traces
    with tempfile.TemporaryDirectory() as folder:
        compare(traces, Path(folder))


if __name__ == "__main__":
    main()
