"""Count the hits and wrong hits of exact and of semantic matching on recorded traces.

Each NAME.jsonl in the folder is replayed through an empty cache, with the policies in the NAME.toml
beside it. A hit is wrong if it differs from the result that was recorded for that call.
"""

from pathlib import Path

from benchmarks.commands import parser_for, print_header, print_row
from semcache.declaring.config import load_config
from semcache.evaluation.replay import replay


def main() -> None:
    parser = parser_for("quality.traces", __doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="default: every trace that has a policy")
    parser.add_argument("--threshold", type=float, help="in place of the configured one")
    parser.add_argument("--no-guard", action="store_true", help="match by cosine alone")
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

    modes = ["Exact mode: hits", "wrong", "Semantic mode: hits", "wrong"]
    print_header(["Trace", "Reads", *modes, "Semantic hits", "wrong", "Error rate"])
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
        print_row(cells)


if __name__ == "__main__":
    main()
