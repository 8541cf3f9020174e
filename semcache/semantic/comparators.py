"""Deciding whether two results of a tool count as the same answer.

Audits, shadow mode, replay and the judge use this to tell whether a semantic hit was right. The
`same_result` setting chooses the comparator.
"""

import re
from collections import Counter
from collections.abc import Collection
from typing import Annotated, Any, Self

import msgspec
from pydantic import BaseModel, Field, model_validator

from semcache.semantic.items import Item, Where, is_introduction, items_of
from semcache.semantic.words import topic_words
from semcache.support.validation import Names, Settings
from semcache.values.equality import same
from semcache.values.objects import fields_of
from semcache.values.ranked import LIST_NAMES, block_text, from_json

_LONGEST_EMPTY = 2000  # characters; a longer text says something
_NOTHING_FOUND = re.compile(
    r"\W*(?:sorry\W+)?(?:(?:no|0|zero|found (?:no|0)|(?:i |we )?could(?: not|n't) find any)"
    r"(?: [\w-]+){0,3} (?:results?|match(?:es)?|hits?|documents?|articles?|items?|pages?|found)"
    r"|nothing (?:was |relevant )?(?:found|matche[sd]))\b[^\n]{0,200}\s*",
    re.IGNORECASE,
)
_USE_RELEVANCE = 'give same_result="relevance", or a function'


class NotComparable(Exception):
    """The comparator can't apply to these results. The message says what to write."""


class SameResult(Settings):
    """The comparator behind `same_result={"ignore": [...]}` and `same_result={"overlap": 0.8}`.

    It reads JSON text, dataclasses and models as plain data. Two lists agree if the elements that
    they share make up at least `overlap` of the longer one.
    """

    ignore: Names = ()  # field names, at any depth
    overlap: Annotated[float, Field(gt=0, le=1, strict=True)] | None = None

    @model_validator(mode="after")
    def _not_blank(self) -> Self:
        if not self.ignore and self.overlap is None:
            raise ValueError("give ignore or overlap, or leave same_result out for equality")
        return self

    def __call__(self, a: Any, b: Any) -> bool:
        if same(a, b):
            return True
        a, b = plain(a, self.ignore), plain(b, self.ignore)
        if self.overlap is not None and not (_has_list(a) or _has_list(b) or same(a, b)):
            both_empty = is_empty(a) and is_empty(b)
            a, b = ([item.text for item in items_of(each)] for each in (a, b))  # formatted text
            if len(a) == len(b) <= 1 and not both_empty:  # a number has no items, yet isn't empty
                raise NotComparable(f"overlap needs lists, and these are not; {_USE_RELEVANCE}")
        return self._agree(a, b)

    def _agree(self, a: Any, b: Any) -> bool:
        if isinstance(a, dict) and isinstance(b, dict):
            return a.keys() == b.keys() and all(self._agree(a[key], b[key]) for key in a)
        if self.overlap is not None and isinstance(a, list) and isinstance(b, list):
            if len(a) == len(b) == 1:  # a wrapper, such as an MCP result's one text block
                return self._agree(a[0], b[0])
            shared = Counter(map(_encoded, a)) & Counter(map(_encoded, b))
            return not (a or b) or shared.total() / max(len(a), len(b)) >= self.overlap
        return same(a, b)


def _has_list(value: Any) -> bool:
    return isinstance(value, list) or (
        isinstance(value, dict) and any(map(_has_list, value.values()))
    )


def share_a_first_item(cached: Any, fresh: Any, query: str, where: Where) -> bool:
    """Return True if either result holds the other's first item. This is search mode's comparator.

    Two wordings of one need get somewhat different lists from the tool itself, so to ask for more
    would count useful hits as wrong. Scores, timings and the order of the rest are left out.
    """
    ours, theirs = _listed(cached, where), _listed(fresh, where)
    if not ours or not theirs:
        return not theirs
    if _holds(ours, theirs[0], query) or _holds(theirs, ours[0], query):
        return True
    if len(ours) == len(theirs) == 1 and not (ours[0].id or _has_list(plain(fresh))):
        why = "each result is one snippet, and two snippets that differ may be as useful"
        raise NotComparable(f"{why}; {_USE_RELEVANCE}")
    return False


def _listed(result: Any, where: Where) -> list[Item]:
    """Return a result's items. Raise `NotComparable` if it has none and yet is not empty."""
    items = [] if is_empty(result) else items_of(result, where)
    if not any(item.text or item.id for item in items) and not is_empty(result):
        raise NotComparable("no items were found in a result; say where they are with items=...")
    return items


def _holds(items: list[Item], wanted: Item, query: str) -> bool:
    """Return True if some item has the wanted one's id, its text, or its specific title."""
    if wanted.id and any(item.id == wanted.id for item in items):
        return True
    if wanted.text and any(item.text == wanted.text for item in items):
        return True
    if not _is_about(wanted.title or "", query):
        return False
    return any(item.title == wanted.title for item in items)


def _is_about(title: str, query: str) -> bool:
    """Return True if a title names what was asked, so that any passage under it will do.

    A short or general title, such as that of a whole manual, says nothing of its passages.
    """
    return len(title.split()) >= 5 and len({*topic_words(title)} & {*topic_words(query)}) >= 2


def as_relevant(cached: Any, fresh: Any, query: str, where: Where, device: str | None) -> bool:
    """Return True if a reranker finds the cached result relevant, or about as good as the fresh."""
    from semcache.semantic.models.reranker import load_reranker

    ours, theirs = ([item.text for item in _listed(each, where)] for each in (cached, fresh))
    if not ours or not theirs:
        return not theirs
    if not (any(ours) and any(theirs)):
        raise NotComparable("a result's items have no text; say where it is with items=...")
    if set(theirs) <= set(ours):
        return True
    reranker = load_reranker(device)
    scores = reranker.scores(query, [*filter(None, ours + theirs)])
    best_cached = max(scores[text] for text in ours if text)
    best_fresh = max(scores[text] for text in theirs if text)
    # Above a logit of zero, an item is more likely than not to answer the query.
    return best_cached >= min(0.0, best_fresh - reranker.slack)


def plain(value: Any, ignore: Collection[str] = ()) -> Any:
    """Return a result as dicts, lists and scalars, without the ignored fields."""
    return _pruned(msgspec.to_builtins(value, enc_hook=_unknown), ignore)


def is_empty(value: Any, depth: int = 0) -> bool:
    """Return True if a result says nothing.

    That covers None, blank text, a message such as "No results found", and a container of nothing
    but empty lists and zero counts.
    """
    if isinstance(value, str):
        if len(value) > _LONGEST_EMPTY:
            return False
        if (parsed := from_json(value)) is None:
            return (
                not value.strip() or is_introduction(value) or bool(_NOTHING_FOUND.fullmatch(value))
            )
        value = parsed
    if value is None or depth > 8:
        return value is None
    if isinstance(shape := getattr(value, "shape", None), tuple):  # an array or a frame
        return 0 in shape
    if (fields := fields_of(value)) is None:
        if isinstance(value, list | tuple | set | frozenset):
            return all(is_empty(each, depth + 1) for each in value)
        return isinstance(value, bytes) and not value
    if (text := block_text(value)) is not None:
        return is_empty(text, depth + 1)
    if held := [each for name, each in fields.items() if name in LIST_NAMES and each is not None]:
        return all(is_empty(each, depth + 1) for each in held)
    lists = [each for each in fields.values() if isinstance(each, list)]
    sections = [
        each for each in fields.values() if not LIST_NAMES.isdisjoint(fields_of(each) or ())
    ]
    if sections and not any(lists):  # as in {"query": ..., "web": {"results": []}}
        return is_empty(sections, depth + 1)
    # {"rows": [], "status": "ok"} is empty, but a record with an empty list of tags is not.
    if lists and len(fields) <= 3 and is_empty(lists, depth + 1):
        return not any(isinstance(each, dict) and each for each in fields.values())
    return all(
        (isinstance(each, int | float) and not each) or is_empty(each, depth + 1)
        for each in fields.values()
    )


def _unknown(value: Any) -> Any:
    """Convert a value of a type that msgspec doesn't know."""
    if isinstance(value, BaseModel):
        return value.model_dump()
    # The repr of an array or a frame leaves out its middle, so different results would look alike.
    if hasattr(value, "to_csv"):
        return value.to_csv()
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def _pruned(value: Any, ignore: Collection[str]) -> Any:
    """Remove the ignored fields at any depth, decoding any JSON text on the way."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            value = msgspec.json.decode(value)
        except ValueError:
            return value
    if isinstance(value, dict):
        return {str(key): _pruned(item, ignore) for key, item in value.items() if key not in ignore}
    if isinstance(value, list | tuple):
        return [_pruned(item, ignore) for item in value]
    return value


def _encoded(value: Any) -> bytes:
    """Return a hashable form of plain data, so that equal elements can be counted."""
    return msgspec.json.encode(value, order="sorted")
