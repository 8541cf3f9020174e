"""Search mode beside exact matching, the guard and plain cosine, on traces with labels.

With no file it scores those of calibration/search. A trace has one tool, with a `query` argument.
Hits are a share of the calls that were no exact hit, and the other figures are shares of the hits.
"""

import argparse
import json
from pathlib import Path

from semcache import Cache, Semantic
from semcache.declaring.config import Config
from semcache.evaluation.replay import replay
from semcache.evaluation.traces.reading import read_calls
from semcache.policy import Policy

OWN = Path(__file__).parents[2] / "calibration" / "search"


def score_trace(path, settings):
    tool = read_calls(path)[0].tool
    policy = Policy(ttl=3600, scope="tenant", semantic=settings)
    outcome = replay(path, Config(None, {}, {tool: policy}), baselines=True)
    for mode, player in {"search": outcome.semantic, **outcome.baselines}.items():
        counts = player.total
        calls, hits = counts.reads - player.reasons["same_arguments"], counts.semantic_hits
        worse, better, wrong = (
            f"{count / max(hits, 1):.1%}"
            for count in (counts.semantic_worse, counts.semantic_better, counts.semantic_wrong)
        )
        print(
            f"{path.name}, {mode}: {hits} hits in {calls} calls ({hits / calls:.1%}), "
            f"{worse} worse, {better} better, {wrong} wrong by the comparator",
            flush=True,
        )


def score_look_alikes(path, settings):
    """Each pair is asked both ways round, in a cache that holds only the first search."""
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path)
    parser.add_argument("--look-alikes", nargs="+", type=Path, default=[])
    parser.add_argument("--model")
    parser.add_argument("--relevance", action="store_true", help="compare by a cross-encoder")
    options = parser.parse_args()
    if not options.traces and not options.look_alikes:
        options.traces, options.look_alikes = sorted(OWN.glob("*.gz")), sorted(OWN.glob("*.jsonl"))
    comparator = "relevance" if options.relevance else None
    semantic = Semantic("query", search=True, model=options.model, same_result=comparator)
    for trace in options.traces:
        score_trace(trace, semantic)
    for pairs in options.look_alikes:
        score_look_alikes(pairs, semantic)
