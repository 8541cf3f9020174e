"""The calls that the semantic timings play: a recorded trace, or generated queries."""

import random
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.fixtures.queries import queries
from semcache import Cache, Semantic
from semcache.evaluation.replay.labels import is_labelled, is_useful
from semcache.evaluation.traces.reading import read_calls
from semcache.evaluation.traces.records import Record

TRACE_HELP = (
    "one tool's calls, with its policy in a .toml of that name. A trace with labels needs none: "
    "it is played in search mode, and its worse hits count as wrong"
)


class Stream(NamedTuple):
    """The calls of one tool, with their true results."""

    field: str  # the text argument
    calls: list[tuple[dict[str, Any], Any]]  # arguments, and the true result
    searches: dict[str, Record] | None = None  # a labelled trace's calls, by their text

    @property
    def settings(self):
        return {"search": True} if self.searches else {}

    def is_right(self, arguments, answer, truth):
        """Return True if the answer is the true one or, for a search, no worse by the labels."""
        if not self.searches:
            return answer == truth
        call = self.searches[arguments[self.field]]
        return is_useful(answer, call) or not is_useful(truth, call)

    def cache(self, semantic, **options):
        """Return a cache for the tool "ask", with these semantic settings, or exact for None."""
        cache = Cache(tenant="acme", user="ann", **options)
        settings = None if semantic is None else Semantic(self.field, **self.settings, **semantic)
        cache.declare("ask", ttl=3600, semantic=settings)
        cache.load_models()
        return cache


def read_stream(trace):
    """Read a trace. With None, make up 3,000 texts and a rewording of each, shuffled."""
    if trace is None:
        calls = [({"query": text}, pair[0]) for pair in queries(3000) for text in pair]
        random.Random(0).shuffle(calls)
        return Stream("query", calls)
    trace, calls = Path(trace), read_calls(trace)
    if is_labelled(calls[0]):
        searches = {call.args["query"]: call for call in calls}
        return Stream("query", [(call.args, call.result) for call in calls], searches)
    (policy,) = tomllib.loads(trace.with_suffix(".toml").read_text("utf-8"))["tools"].values()
    return Stream(policy["semantic"]["fields"][0], [(call.args, call.result) for call in calls])
