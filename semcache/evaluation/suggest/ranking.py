"""Recognises a tool that returns a ranked list, and finds its query and its limit."""

from collections import defaultdict
from functools import cached_property
from itertools import pairwise

from semcache.evaluation.blame import names
from semcache.evaluation.blame.calls import ToolUsage, TracedCall, key_of
from semcache.evaluation.suggest import hints
from semcache.semantic.items import MOST_ITEMS, Item, items_of, look_ranked

_SAMPLE = 500  # calls whose items are read
_AGREEING = 0.8
_SEARCH_WORDS = {"search", "retrieve", "retriever", "retrieval", "similar", "rag"}
_QUERY_WORDS = {"query", "q", "question", "keyword", "keywords"}
_LIMIT_WORDS = {"k", "topk", "top", "n", "limit", "count", "size", "results", "hits", "num"}


class Ranking:
    """What the items in one tool's results show about its arguments."""

    def __init__(self, usage: ToolUsage) -> None:
        self._usage = usage

    @cached_property
    def _results(self) -> list[tuple[TracedCall, list[Item]]]:
        calls = [call for call in self._usage.answers if not call.record.hashed][-_SAMPLE:]
        return [(call, items_of(call.record.result)) for call in calls]

    @cached_property
    def query(self) -> str | None:
        """The one text argument, if the tool searches by it and returns lists of texts."""
        tool = self._usage.tool
        named = [n for n in hints.prose_fields(self._usage, least_words=1) if _is_query(n)]
        searches = names.searches(tool) or bool(_SEARCH_WORDS & set(names.words(tool)))
        fields = named or (hints.prose_fields(self._usage) if searches else [])
        if len(fields) != 1:
            return None
        # Any text falls into lines, so text counts as a list only where the name says "search".
        answers = self._usage.answers
        if not searches and not all(map(_is_structured, answers)):
            return None
        return fields[0] if look_ranked(call.record.result for call in answers) else None

    @cached_property
    def limit(self) -> str | None:
        """The argument that seems only to say how many items to return."""
        arguments = self._usage.arguments
        if any(names.words(name) in (("page",), ("page", "number")) for name in arguments):
            return None  # the size of a page also says where the page starts
        named = [name for name in arguments if _LIMIT_WORDS & set(names.words(name))]
        return next(filter(self._only_cuts, named), None)

    def repeats_agree(self) -> bool:
        """Return True if repeats got the same items, though their scores or timings differ."""
        same = [a == b for lists in self._by_request(None) for a, b in pairwise(lists)]
        return sum(same) >= _AGREEING * len(same)

    def _only_cuts(self, name: str) -> bool:
        """Return True if an argument caps the list, and a shorter list begins a longer one."""
        sizes = [
            (len(items), min(limit, MOST_ITEMS))
            for call, items in self._results
            if type(limit := call.record.args.get(name)) is int
        ]
        if any(size > limit for size, limit in sizes):
            return False
        if not any(size == limit > 1 for size, limit in sizes):
            return False
        starts = [
            all(ours == theirs for ours, theirs in zip(a, b, strict=False))
            for lists in self._by_request(name)
            for a, b in pairwise(lists)
            if len(a) != len(b)
        ]
        return sum(starts) >= _AGREEING * len(starts)

    def _by_request(self, ignored: str | None) -> list[list[list[Item]]]:
        """Group the lists that one caller got for the same arguments, apart from one."""
        found = defaultdict(list)
        for call, items in self._results:
            record = call.record
            found[record.tenant, record.user, key_of(record.args, [ignored or ""])].append(items)
        return list(found.values())


def _is_query(argument: str) -> bool:
    return bool(_QUERY_WORDS & set(names.words(argument)))


def _is_structured(call: TracedCall) -> bool:
    return call.result.text.lstrip().startswith(("[", "{"))
