"""Exact against semantic hit rates, with their wrong answers, on each trace in a folder.

A trace NAME.jsonl is played with the policies in NAME.toml beside it.
"""

import argparse
from pathlib import Path

from semcache.declaring.config import load_config
from semcache.evaluation.replay import replay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threshold", type=float)
    parser.add_argument("--no-guard", action="store_true")
    parser.add_argument("--ignore-writes", action="store_true", help="as a plain memo does")
    options = parser.parse_intermixed_args()
    change = {"threshold": options.threshold} if options.threshold else {}
    change |= {"guard": False} if options.no_guard else {}
    traces = [
        trace
        for trace in sorted(options.folder.glob("*.jsonl"))
        if trace.with_suffix(".toml").exists() and trace.stem in (options.names or [trace.stem])
    ]
    if not traces:
        parser.error(f"{options.folder} has no NAME.jsonl with a NAME.toml beside it")

    print("| Trace | Reads | Exact mode: hits | wrong | Semantic mode: hits | wrong |", end="")
    print(" Semantic hits | wrong | Error rate |\n" + "|---" * 9 + "|")
    for trace in traces:
        config = load_config(trace.with_suffix(".toml"))
        for name, policy in config.tools.items():
            if options.ignore_writes and policy.kind == "read":
                config.tools[name] = policy.model_copy(update={"reads": ()})
        outcome = replay(trace, config, semantic=change)
        if outcome.model_error:
            parser.error(outcome.model_error)
        total = outcome.semantic.total
        cells = [trace.stem, f"{total.reads:,}"]
        for counts in (outcome.exact.total, total):
            cells += [f"{counts.hits:,} ({counts.hits / max(counts.reads, 1):.1%})", counts.wrong]
        rate = "" if total.error_rate is None else f"{total.error_rate:.1%}"
        cells += [total.semantic_hits, total.semantic_wrong, rate]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
