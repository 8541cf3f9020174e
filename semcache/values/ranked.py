"""Cutting a cached ranked list down to a smaller limit, as the tool itself would have.

The list may be the result itself, or lie inside objects, JSON text and MCP content. Where the rest
of the result may depend on the limit too, as a count or a summary does, it is not cut.
"""

import itertools
import json
import re
from typing import Any

from semcache.values.objects import fields_of, with_field

# The names under which search tools and MCP return their ranked list.
LIST_NAMES = frozenset(
    {"results", "result", "hits", "matches", "items", "documents", "docs", "nodes", "passages"}
    | {"chunks", "source_nodes", "organic", "organic_results", "points", "data", "content"}
)
# Lists that hold one value for each item of the ranked list.
_PARALLEL_NAMES = frozenset({"ids", "scores", "distances", "metadatas", "artifact"})
_MAX_DEPTH = 8
_JSON = re.compile(r"\s{0,20}[{\[]")


class Uncuttable(Exception):
    """There is no telling what the tool would have returned for the smaller limit."""


def from_json(text: str) -> dict[str, Any] | list[Any] | None:
    """The object or list that a text holds as JSON, if it does."""
    try:
        return json.loads(text) if _JSON.match(text) else None
    except (ValueError, RecursionError):
        return None


def block_text(value: Any) -> str | None:
    """The text of an MCP or LangChain content block. None for anything else."""
    fields = fields_of(value) or {}
    text = fields.get("text")
    return text if isinstance(text, str) and str(fields.get("type")) == "text" else None


def cut(result: Any, limit: int, fetched_with: int) -> Any:
    """What a result fetched with a larger limit would be with this one. Raises `Uncuttable`."""
    cutter = _Cutter(limit, fetched_with)
    shorter = cutter.visit(result, "result", 0)
    cutter.check()
    return shorter


class _Cutter:
    """Cuts every outermost list, and notes what would make that wrong."""

    def __init__(self, limit: int, fetched_with: int) -> None:
        self._limit, self._fetched_with = limit, fetched_with
        self._lists: list[tuple[Any, int]] = []  # the name and length of each
        self._beside: list[Any] = []  # the plain values outside them

    def visit(self, value: Any, name: Any, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise Uncuttable
        if isinstance(value, str) and (parsed := from_json(value)) is not None:
            style = _style_of(value, parsed)
            return json.dumps(self.visit(parsed, name, depth + 1), **style)
        if type(value) in (list, tuple):
            return self._list(value, name, depth)
        if (fields := fields_of(value)) is None:
            self._beside.append(value)
            return value
        is_block = block_text(value) is not None
        for field, old in list(fields.items()):
            new = self.visit(old, name if is_block else field, depth + 1)
            value = value if new is old else with_field(value, field, new)
        return value

    def _list(self, rows: Any, name: Any, depth: int) -> Any:
        if len(rows) == 1:  # a wrapper, as for a batch of one query or an MCP result's one block
            if not isinstance(rows[0], list) and block_text(rows[0]) is None:
                raise Uncuttable
            return type(rows)([self.visit(rows[0], name, depth + 1)])
        is_full = len(rows) == self._fetched_with
        if any(isinstance(row, list) and (len(row) == len(rows) or not is_full) for row in rows):
            raise Uncuttable  # it may be a pair of lists, such as (texts, scores)
        self._lists.append((name, len(rows)))
        return rows[: self._limit]

    def check(self) -> None:
        filled = [(name, length) for name, length in self._lists if length]
        lengths = {length for _, length in filled}
        if not self._lists or len(lengths) > 1 or max(lengths, default=0) > self._fetched_with:
            raise Uncuttable
        named = all(name in LIST_NAMES or name in _PARALLEL_NAMES for name, _ in filled)
        if not (named or [length for _, length in filled] == [self._fetched_with]):
            raise Uncuttable
        if any(_depends_on(value, {self._fetched_with, *lengths}) for value in self._beside):
            raise Uncuttable


def _depends_on(value: Any, counts: set[int]) -> bool:
    """Whether a value beside the list may count its items, or hold them in another form."""
    if isinstance(value, str):
        return "\n" in value or not {str(count) for count in counts}.isdisjoint(value.split())
    return type(value) is int and value in counts


def _style_of(text: str, parsed: Any) -> dict[str, Any]:
    """The arguments with which `json.dumps` writes this very text."""
    layouts: list[dict[str, Any]] = [{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": 4}]
    for layout, ensure_ascii in itertools.product(layouts, (False, True)):
        if json.dumps(parsed, ensure_ascii=ensure_ascii, **layout) == text:
            return {"ensure_ascii": ensure_ascii, **layout}
    raise Uncuttable
