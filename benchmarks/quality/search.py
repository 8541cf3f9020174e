"""Compare exact matching, plain cosine, the guard and search mode on the same labelled searches.

Each mode plays the whole trace through a cache that starts empty. A cell gives the share of all
calls that hit, exactly or semantically, and then the shares of the hits that were worse and better.
A hit is worse if the labels call the tool's own result useful and the served one not, and better in
the opposite case. With no file, it scores the traces and look-alikes in calibration/search.
"""

import json
from pathlib import Path

from benchmarks.commands import parser_for, print_header, print_row
from semcache import Cache, Semantic
from semcache.declaring.config import Config
from semcache.evaluation.replay import replay
from semcache.evaluation.traces.reading import read_calls
from semcache.policy import Policy

BUNDLED = Path(__file__).parents[2] / "calibration" / "search"
# The columns, by the names that replay gives its modes.
MODES = {
    "exact": "Exact",
    "cosine 0.92": "Cosine, 0.92",
    "cosine 0.80": "Cosine, 0.80",
    "guard": "The guard",
    "search": "Search mode",
}


def play_every_mode(path, settings):
    """Return each mode's counts on the same calls."""
    tool = read_calls(path)[0].tool
    policy = Policy(ttl=3600, scope="tenant", semantic=settings)
    outcome = replay(path, Config(None, {}, {tool: policy}), baselines=True)
    players = {"exact": outcome.exact, "search": outcome.semantic, **outcome.baselines}
    return {mode: players[mode].total for mode in MODES}


def cell(counts):
    """Format the hit rate, and then the shares of the hits that were worse and better."""
    if not counts.hits:
        return "0%"
    worse, better = counts.worse / counts.hits, counts.better / counts.hits
    return f"{counts.hits / counts.reads:.1%}: {worse:.1%}, {better:.1%}"


def score_traces(paths, settings):
    print_header(["Trace", "Calls", *MODES.values()])
    notes = []
    for path in paths:
        name, counts = path.name.partition(".")[0], play_every_mode(path, settings)
        ours = counts["search"]
        print_row([name, f"{ours.reads:,}", *map(cell, counts.values())])
        notes.append(
            f"{name}: search mode has {ours.hits} hits, of which {ours.semantic_hits} are semantic."
            f" The comparator calls {ours.error_rate or 0:.1%} of those wrong."
        )
    print("", *notes, sep="\n")


def score_look_alikes(path, settings):
    """Ask each pair both ways round, in a cache that holds only the other search of the pair."""
    cases = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    with Cache(seed=0) as cache:
        cache.declare("search", ttl=3600, scope="tenant", semantic=settings)
        for number, case in enumerate(cases):
            for order in ("ab", "ba"):
                for side in order:
                    with cache.session(tenant=f"{number} {order}", user="any"):
                        page = [case[f"{side}_text"]]
                        cache.call("search", {"query": case[side]}, page.copy)
    served, asked = cache.ledger.total.hits, 2 * len(cases)
    print(f"{path.name}: {served} of {asked} look-alikes served ({served / asked:.1%})")


def main():
    parser = parser_for("quality.search", __doc__)
    add = parser.add_argument
    add("traces", nargs="*", type=Path, help="each of one tool, with a `query` argument")
    add("--look-alikes", nargs="+", type=Path, default=[], help="pairs that need different pages")
    add("--model", help="another embedding model")
    add("--relevance", action="store_true", help="use a cross-encoder as the comparator")
    options = parser.parse_args()
    if not options.traces and not options.look_alikes:
        options.traces = sorted(BUNDLED.glob("*.gz"))
        options.look_alikes = sorted(BUNDLED.glob("*.jsonl"))
    comparator = "relevance" if options.relevance else None
    settings = Semantic("query", search=True, model=options.model, same_result=comparator)
    if options.traces:
        score_traces(options.traces, settings)
    for pairs in options.look_alikes:
        score_look_alikes(pairs, settings)


if __name__ == "__main__":
    main()
