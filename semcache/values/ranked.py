"""Cut a cached ranked list down to a smaller limit, as the tool itself would have.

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
# Fields beside the list that repeat the question, and those that tell of the list's end or mean.
_ECHO = re.compile(r"query|question|^q$", re.IGNORECASE)
_OF_THE_END = re.compile(
    r"next|last|more|cursor|continu|truncat|remaining|pages|token|^min|^mean|^avg|^average",
    re.IGNORECASE,
)
_LABEL = re.compile(r"[!-~]{0,80}|[\d.]{1,20} \w{1,12}")  # a status, an id or a timing
_NUMBER = re.compile(r"\b\d+(?:\.\d+)?\b")
_JSON = re.compile(r"\s{0,20}[{\[]")


class Uncuttable(Exception):
    """There is no telling what the tool would have returned for the smaller limit."""


def from_json(text: str) -> dict[str, Any] | list[Any] | None:
    """Return the object or list that a text holds as JSON, or None if it holds neither."""
    try:
        return json.loads(text) if _JSON.match(text) else None
    except (ValueError, RecursionError):
        return None


def block_text(value: Any) -> str | None:
    """Return the text of an MCP or LangChain content block, or None for anything else."""
    fields = fields_of(value) or {}
    text = fields.get("text")
    return text if isinstance(text, str) and str(fields.get("type")) == "text" else None


def cut(result: Any, limit: int, fetched_with: int) -> Any:
    """Return the result that the tool would give for `limit`, from one for a larger limit.

    Raises `Uncuttable` if that can't be known.
    """
    cutter = _Cutter(limit, fetched_with)
    shorter = cutter.visit(result, "result", 0)
    cutter.check()
    return shorter


class _Cutter:
    """Copies a result with every outermost list cut, and notes what would make that wrong."""

    def __init__(self, limit: int, fetched_with: int) -> None:
        self._limit, self._fetched_with = limit, fetched_with
        self._lists: list[tuple[Any, int]] = []  # the name and length of each
        self._beside: list[tuple[str, Any]] = []  # the plain values outside them, with their names
        self._has_text_blocks = False

    def visit(self, value: Any, name: Any, depth: int) -> Any:
        """Return the value with its lists cut. `name` is the field that holds it."""
        if depth > _MAX_DEPTH:
            raise Uncuttable
        if isinstance(value, str) and (parsed := from_json(value)) is not None:
            style = _style_of(value, parsed)
            return json.dumps(self.visit(parsed, name, depth + 1), **style)
        if type(value) in (list, tuple):
            return self._list(value, name, depth)
        if (fields := fields_of(value)) is None:
            self._beside.append((str(name), value))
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
        if type(rows) is tuple and rows and not (is_full and _are_alike(rows)):
            raise Uncuttable  # it may be several return values, such as (content, artifact)
        texts = filter(None, map(block_text, rows))
        self._has_text_blocks |= any(from_json(text) is None for text in texts)
        self._lists.append((name, len(rows)))
        return rows[: self._limit]

    def check(self) -> None:
        """Raise `Uncuttable` unless what `visit` saw was one ranking, and nothing derived from it.

        Several lists are one ranking if they have known names and equal lengths, as `documents` and
        `scores` may.
        """
        filled = [(name, length) for name, length in self._lists if length]
        lengths = {length for _, length in filled}
        if not self._lists or len(lengths) > 1 or max(lengths, default=0) > self._fetched_with:
            raise Uncuttable
        named = all(name in LIST_NAMES or name in _PARALLEL_NAMES for name, _ in filled)
        if not (named or [length for _, length in filled] == [self._fetched_with]):
            raise Uncuttable
        if self._has_text_blocks and len(filled) == 1:
            raise Uncuttable  # with no structured list to confirm them, one may be a heading
        beside = [(name, value) for name, value in self._beside if not _ECHO.search(name)]
        if any(_may_count(value, {self._fetched_with, *lengths}) for _, value in beside):
            raise Uncuttable
        if filled and any(_may_describe(name, value) for name, value in beside):
            raise Uncuttable


def _are_alike(rows: tuple[Any, ...]) -> bool:
    return len(set(map(type, rows))) == 1 and not isinstance(rows[0], list)


def _may_count(value: Any, counts: set[int]) -> bool:
    """Return True if a value may state the list's length, as 10 and "Found 10 pages" do."""
    if isinstance(value, str):
        return not {str(count) for count in counts}.isdisjoint(_NUMBER.findall(value))
    return type(value) is int and value in counts


def _may_describe(name: str, value: Any) -> bool:
    """Return True if a value beside the list may derive from it, as a summary or a cursor does."""
    is_prose = isinstance(value, str) and not _LABEL.fullmatch(value)
    return is_prose or bool(_OF_THE_END.search(name))


def _style_of(text: str, parsed: Any) -> dict[str, Any]:
    """Return the arguments with which `json.dumps` writes exactly this text."""
    layouts: list[dict[str, Any]] = [{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": 4}]
    for layout, ensure_ascii in itertools.product(layouts, (False, True)):
        if json.dumps(parsed, ensure_ascii=ensure_ascii, **layout) == text:
            return {"ensure_ascii": ensure_ascii, **layout}
    raise Uncuttable
