"""Decides whether a result is useful to a call, by the labels that the trace gives the call."""

import re
from collections.abc import Iterator
from typing import Any

from semcache.evaluation.traces.records import Record
from semcache.values.ranked import from_json

# The name of a field that holds an id. A bare value has the empty name.
_ID = re.compile(r"(?:^|_)ids?$|[a-z]Ids?$|^ID$|^$")


def is_labelled(call: Record) -> bool:
    """Return True if the trace says what would make this call's result useful."""
    return call.relevant is not None or call.answer is not None


def is_useful(result: Any, call: Record) -> bool:
    """Return True if the result holds one of the call's `relevant` ids, or its `answer`."""
    values = list(_values(result, ""))
    # MCP gives a formatted result twice, as content and as structured content.
    texts = list({value for _, value in values if isinstance(value, str)})
    if call.relevant:
        # A number is an id only in a field that is named as one: it could be a rank or a count.
        ids = {str(value) for name, value in values if type(value) is int and _ID.search(name)}
        if not ids.union(texts).isdisjoint(call.relevant):
            return True
        if len(texts) == 1 and any(_mentions(texts[0], each) for each in call.relevant):
            return True  # a formatted result names its items in its text
    if call.answer is None or call.answer.strip().casefold() in ("yes", "no"):
        return False
    return any(_mentions(text.casefold(), call.answer.strip().casefold()) for text in texts)


def _mentions(text: str, words: str) -> bool:
    """Return True if the text holds these words as whole words."""
    return words in text and bool(re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text))


def _values(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yield each plain value in a result with its field's name, but no echo of the query."""
    if isinstance(value, str):
        value = from_json(value) or value
    if isinstance(value, dict):
        for field, inner in value.items():
            if field not in ("query", "type"):
                yield from _values(inner, field)
    elif isinstance(value, list):
        for inner in value:
            yield from _values(inner, name)
    else:
        yield name, value
