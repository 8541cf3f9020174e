"""Finding the ranked items in a search tool's result, whatever shape the tool gives it.

A result may be a list of strings or records, an object with such a list inside, JSON text, a
printed Python list, or formatted text such as "1. First passage". `items_of` reads them all.
"""

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from semcache.values.objects import fields_of
from semcache.values.ranked import LIST_NAMES, block_text, from_json

# `Semantic(items=...)`: a dotted path to the list or to each item's text, or a function.
Where = str | Callable[[Any], Any] | None

MOST_ITEMS = 20  # that are read of one result
LONGEST_ITEM = 2000  # characters that are read of one item
_MAX_DEPTH = 6  # of nested containers
_SAMPLE = 50  # results that tell what a tool returns
_MOST_FIELDS = 100  # that are read of one object

# The usual names of an item's fields. If it has a body, only that and its title are read.
_BODY = frozenset(
    {"text", "content", "page_content", "body", "snippet", "passage", "chunk", "excerpt"}
    | {"answer", "description", "summary", "abstract", "chunk_text"}
)
_ID = ("id", "_id", "id_", "url", "link", "href", "uri")
_HEADINGS = frozenset({"title", "heading", "question"})
_TITLE = _HEADINGS | {"name", "id"}
_NOT_ITS_OWN = frozenset({"relationships", "embedding", "query"})
# Fields in which frameworks wrap a tool's output.
_CONTAINERS = frozenset({"structuredContent", "structured_content", "output", "text", "context"})

_CODE = re.compile(r"\S*(?:\d|://)[!-~]*", re.ASCII)  # an id, a time or an address
# The ways to number passages. The first passage's way is the list's; others are inside a passage.
_NUMBERINGS = (
    r"\[\d+\][ :\n]",
    r"\d+[.)][ \n]",
    r"[#*]{1,6} ?\d+[.)]",
    r"[-=#*\[ ]{0,12}(?:Result|Document|Source|Passage|Chunk) #?\d+\b",
)
# The other dividers between passages: a line such as "---", a blank line, or an XML element.
_RULE = re.compile(r"\n[ \t]*[-=*_]{3,}[ \t]*\n")
_BLANK_LINE = re.compile(r"\n[ \t]*\n")
_ELEMENT = re.compile(r"<(document|doc|result|passage|chunk|source)(?: [^<>\n]*)?>")
# The number or bullet at the start of a passage.
_RANK = re.compile(rf"^(?:(?:{'|'.join(_NUMBERINGS)})[-=*:\]\s]*|[-*]\s+)")
_REPR = re.compile(r"\[\(?(?:\w+\(|\{?')")  # how Python prints a list of objects
_LONGEST_REPR = 200_000  # characters
# A score inside a passage, such as "(score: 0.82)". It differs from one query to the next.
_SCORE = re.compile(
    r"[(\[]?\b(?:score|similarity|relevance|distance)[ :=*]{1,5}-?[\d.]+%?[)\]]?|[(\[]\d\.\d+[)\]]",
    re.IGNORECASE,
)
# A line about the search itself: "Found 3 results for ..." or "Took 12 ms".
_REMARK = re.compile(
    r"\A\W*(?:(?:found|top|showing|about|search) )?(?:\d+ )?(?:results?|match(?:es)?|hits?)"
    r"(?: for\b.*| found\b.*| in \d.*|\W*)$|\A\W*(?:search )?took \d.*$",
    re.IGNORECASE | re.MULTILINE,
)
# A first line that introduces the list: "Here is what I found:" or "## Search results".
_INTRODUCTION = re.compile(
    r"\A(?!\W{0,8}(?:\w+ #?)?\d+[\].):])(?:.{0,200}:\**(?:\n\n|\Z)"
    r"|(?:.{0,100}\b(?:results|matches|relevant)\b.{0,200}:\**|found \d+ [^:\n]{0,200}(?=\n)"
    r"|#+ (?:\w+ ){0,2}results(?: for .{0,200})?)(?:\n|\Z))",
    re.IGNORECASE,
)


class Item(NamedTuple):
    """One entry of a ranked list, without its score."""

    text: str  # empty if it has none
    id: str | None = None
    title: str | None = None


def items_of(result: Any, where: Where = None) -> list[Item]:
    """Return the first items of a result, best first. A function in `where` may raise."""
    if callable(where):
        result = where(result)
        result = list(islice(result, MOST_ITEMS)) if isinstance(result, Iterator) else result
    elif where:
        result = _follow(result, where.split("."))
    return _items(result, 0)


def look_ranked(results: Iterable[Any]) -> bool:
    """Return True if a tool's results are mostly lists of passages, as a search's are."""
    sample = [items_of(result) for result in islice(filter(None, results), _SAMPLE)]
    lists = [items for items in sample if sum(" " in item.text for item in items) > 1]
    return 2 * len(lists) > len(sample)


def is_introduction(text: str) -> bool:
    """Return True if a text only announces a list, as "Here is what I found:" does."""
    return bool(_INTRODUCTION.fullmatch(text.strip()))


def _follow(value: Any, steps: list[str]) -> Any:
    """Return the value at a path. Where the path crosses a list, return each element's value."""
    if not steps:
        return value
    if isinstance(value, str):
        value = from_json(value)
    if (fields := fields_of(value)) is not None:
        return _follow(fields.get(steps[0]), steps[1:])
    return [_follow(row, steps) for row in value] if isinstance(value, list | tuple) else None


def _items(value: Any, depth: int) -> list[Item]:
    """Unwrap a value until its list is reached, and read the items of that."""
    if depth > _MAX_DEPTH:
        return []
    if isinstance(value, str):
        parsed = _from_repr(value) or from_json(value)
        return _passages(value) if parsed is None else _items(parsed, depth + 1)
    if fields_of(value) is not None:
        return _inside(value, depth)
    if not isinstance(value, list | tuple):
        return []
    if len(value) == 1 and isinstance(value[0], list):  # a batch of one query
        return _items(value[0], depth + 1)
    if len(value) == 1 and (text := block_text(value[0])) is not None:
        return _items(text, depth + 1)
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], list):
        return _items(value[1], depth + 1) or _items(value[0], depth + 1)  # content and artifact
    if value and is_introduction(block_text(value[0]) or ""):
        value = value[1:]
    return [_item(row) for row in value[:MOST_ITEMS]]


def _from_repr(text: str) -> Any:
    """Parse a printed Python list, which is what LangChain makes of a tool's documents."""
    if len(text) > _LONGEST_REPR or not _REPR.match(text):
        return None
    try:
        return _data(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _data(node: ast.expr | None) -> Any:
    """Turn a syntax tree into plain data without running it. `Document(a=1)` becomes a dict."""
    match node:
        case ast.Constant():
            return node.value
        case ast.List() | ast.Tuple():
            return [_data(each) for each in node.elts]
        case ast.Dict():
            return {str(_data(k)): _data(v) for k, v in zip(node.keys, node.values, strict=True)}
        case ast.Call():
            return {keyword.arg: _data(keyword.value) for keyword in node.keywords}
    return None


class _FieldItems(NamedTuple):
    """The items in one field of an object, which may or may not be the object's ranked list."""

    has_usual_name: bool
    is_list: bool
    items: list[Item]

    def likelihood(self) -> tuple[bool, bool, int]:
        return self.has_usual_name, self.is_list, _length(self.items)


def _inside(value: Any, depth: int) -> list[Item]:
    """Find the list in an object: under a usual name if possible, and with the most text."""
    fields = fields_of(value) or {}
    found = []
    for name, field in list(fields.items())[:_MOST_FIELDS]:
        is_usual = name in LIST_NAMES or name in _CONTAINERS
        if isinstance(field, list | tuple) or fields_of(field) is not None:
            items = _items(field, depth + 1)
            is_list = isinstance(field, list | tuple) or len(items) > 1
            if is_usual or (is_list and items):
                found.append(_FieldItems(is_usual, is_list, items))
        elif is_usual and isinstance(field, str) and len(items := _items(field, depth + 1)) > 1:
            found.append(_FieldItems(has_usual_name=True, is_list=False, items=items))
    best = max(found, key=_FieldItems.likelihood, default=None)
    if best and best.has_usual_name:
        return best.items
    # The object may itself be the one item, and its list no more than its tags.
    whole = _item(value)
    if best is None or not (length := _length(best.items)):
        return [whole]
    has_body = any(name in _BODY for name in fields)
    return [whole] if has_body and len(whole.text) > length else best.items


def _length(items: list[Item]) -> int:
    return sum(len(item.text) for item in items)


def _passages(text: str) -> list[Item]:
    """Split formatted text into items, leaving out its remarks about the search itself."""
    text = _REMARK.sub("", text[: MOST_ITEMS * LONGEST_ITEM].replace("\r\n", "\n")).strip()
    parts = (_REMARK.sub("", part) for part in _split(_INTRODUCTION.sub("", text).strip()))
    return [_item(part) for part in islice(filter(str.strip, parts), MOST_ITEMS)]


def _split(text: str) -> list[str]:
    """Split at the strongest kind of divider that the text has."""
    if text.startswith("<") and (element := _ELEMENT.search(text)):
        parts = re.split(rf"<{element[1]}(?: [^<>\n]*)?>", text)[1:]
        return [part.partition(f"</{element[1]}>")[0] for part in parts]
    if _RULE.search(text):
        return _RULE.split(text)
    heading, _, rest = text.partition("\n\n")
    for listed in (text,) if "\n" in heading else (text, rest):
        for numbering in _NUMBERINGS:
            if re.match(numbering, listed):
                return re.split(rf"\n(?={numbering})", listed)
    return _BLANK_LINE.split(text) if _BLANK_LINE.search(text) else text.split("\n")


def _item(row: Any) -> Item:
    """Read one element of the list: its text without rank or score, its id and its title."""
    if (text := block_text(row)) is not None:
        row = text
    if isinstance(row, str):
        if (parsed := from_json(row)) is None:
            return Item(_RANK.sub("", _SCORE.sub("", row[:LONGEST_ITEM]).strip()).strip())
        row = parsed
    strings = list(_strings(row, None, 0))
    ids = (text for wanted in _ID for name, text in strings if name == wanted)
    # A plain number may be a rank, which is no identity.
    identity = next((text for text in ids if text and not text.isdigit()), None)
    title = next((text for name, text in strings if name in _HEADINGS), None)
    if any(name in _BODY for name, _ in strings):
        strings = [pair for pair in strings if pair[0] in _TITLE or pair[0] in _BODY]
    texts = dict.fromkeys(text[:LONGEST_ITEM] for _, text in strings if not _is_code(text))
    return Item("\n".join(texts).strip()[:LONGEST_ITEM], identity, title)


def _is_code(text: str) -> bool:
    """Return True if a text is an id, a time or a URL, which says nothing about the topic."""
    return len(text) < 500 and text.isascii() and " " not in text and bool(_CODE.fullmatch(text))


def _strings(value: Any, name: Any, depth: int) -> Iterator[tuple[Any, str]]:
    """Yield each text inside an item, with the name of its field."""
    if isinstance(value, str):
        yield name, value
    elif depth > _MAX_DEPTH or name in _NOT_ITS_OWN:
        return
    elif (fields := fields_of(value)) is not None:
        for field, inner in list(fields.items())[:_MOST_FIELDS]:
            if field != "query":
                yield from _strings(inner, field, depth + 1)
    elif isinstance(value, list | tuple):
        for inner in value[:MOST_ITEMS]:
            yield from _strings(inner, name, depth + 1)
