"""The calls that the semantic benchmarks play: a recorded trace, or made-up ones."""

import json
import random
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.index_texts import queries
from semcache import Cache, Semantic

TRACE_HELP = "JSON lines of one tool's args and results, with its policy in a .toml of that name"


class Stream(NamedTuple):
    field: str  # the text argument
    calls: list[tuple[dict[str, Any], Any]]  # arguments, and the true result

    def cache(self, semantic, **options):
        """A cache for the tool "ask". `semantic` holds its settings, or is None for exact only."""
        cache = Cache(tenant="acme", user="ann", **options)
        settings = None if semantic is None else Semantic(self.field, **semantic)
        cache.declare("ask", ttl=3600, semantic=settings)
        cache.load_models()
        return cache


def read_stream(trace):
    """With no trace, 3,000 made-up texts and a rewording of each, shuffled."""
    if trace is None:
        calls = [({"query": text}, pair[0]) for pair in queries(3000) for text in pair]
        random.Random(0).shuffle(calls)
        return Stream("query", calls)
    trace = Path(trace)
    (policy,) = tomllib.loads(trace.with_suffix(".toml").read_text("utf-8"))["tools"].values()
    rows = map(json.loads, trace.read_text("utf-8").splitlines())
    return Stream(policy["semantic"]["fields"][0], [(row["args"], row["result"]) for row in rows])
