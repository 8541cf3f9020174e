"""Fields by which a write and a read name the same entity, and the spans in which they did."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from semcache.evaluation.blame import names
from semcache.evaluation.blame.calls import Call, Usage, parts_of
from semcache.evaluation.blame.spans import Flags, Numbers, Spans, positions
from semcache.evaluation.traces.fields import RESULT

PATH = ":path"
_OVERLAP = 0.2  # of the smaller set of values, for fields whose names don't agree
# What a path starts from: a root, a drive, a home folder, a URL's scheme or the folder above.
_ANCHOR = re.compile(r"[/\\]|[a-z]:[/\\]|~|\w+://|\.\.[/\\]|")
_STRIDE = 2**32  # a value's number and a position fit in one integer


@dataclass
class Link:
    """The read's `field` holds what one of the write's `sources` does."""

    field: str
    sources: list[str]
    identity: bool  # both name the one entity that the read is about
    one_spelling: bool  # the trace never spells a path in two ways that the cache would keep apart
    equal: list[Flags]  # for each source, the spans with a write to the read's entity
    unknown: Flags  # a value was missing, so the path would widen

    @functools.cached_property
    def reached(self) -> Flags:
        return functools.reduce(np.logical_or, self.equal, self.unknown)


class Writer:
    """A write tool's calls, indexed by position and by value."""

    def __init__(self, usage: Usage) -> None:
        self.usage = usage
        self.ran = positions(usage.calls)
        self.succeeded = positions(call for call in usage.calls if not call.failed)
        self._indexes: dict[str, tuple[dict[str, int], Numbers, Numbers]] = {}

    def index(self, source: str) -> tuple[dict[str, int], Numbers, Numbers]:
        """A number for each value, where each was written, and the calls that had none."""
        if source not in self._indexes:
            numbers: dict[str, int] = {}
            written, lacking = [], []
            for call in self.usage.calls:
                marks = _marks(call, source, above="b", itself="bn")
                if not marks:
                    lacking.append(call)
                for mark in marks:
                    written.append(numbers.setdefault(mark, len(numbers)) * _STRIDE + call.position)
            self._indexes[source] = numbers, np.sort(np.array(written)), positions(lacking)
        return self._indexes[source]


class Linker:
    """Finds the links of one read tool."""

    def __init__(
        self, read: Usage, spans: Spans, unusable: set[str], writers: list[Writer]
    ) -> None:
        self._read, self._spans = read, spans
        # An agent that spells a path in another way for one tool may do so for any.
        self._written_paths = {
            value
            for writer in writers
            for name in filter(names.is_path, writer.usage.paths)
            for value in writer.usage.values[name]
        }
        self._marks: dict[str, list[list[str]]] = {}
        self._fields = [name for name in _distinct(read) if self._usable(name, unusable)]

    def _usable(self, name: str, unusable: set[str]) -> bool:
        if name == "@user":
            return self._spans.sharing != "tenant"
        if name.startswith(RESULT):  # a list can gain a member that it didn't name
            return name not in self._read.lists and names.is_id(name)
        return name.partition(".")[0] not in unusable

    def links(self, writer: Writer) -> Iterator[Link]:
        for field in self._fields:
            sources = [s for s in writer.usage.values if self._matches(field, writer.usage, s)]
            if sources := _distinct(writer.usage, sources):
                yield self._link(writer, field, sources)

    def _matches(self, field: str, write: Usage, source: str) -> bool:
        if field in ("@user", "@tables") or source in ("@user", "@tables"):
            return field == source
        ours, theirs = self._read.values[field], write.values[source]
        if field in self._read.paths and source in write.paths:
            tops = self._read.paths[field]
            return "" in tops or not tops.isdisjoint(write.paths[source])
        if _same_name(self._read, field, write, source):
            unseen = min(len(ours), len(theirs)) < 20 and not source.startswith(RESULT)
            return not ours.isdisjoint(theirs) or (
                unseen and all(map(names.is_id, (field, source)))
            )
        # Small numbers meet by chance.
        shared = sum(not (value.isdigit() and len(value) < 5) for value in ours & theirs)
        if not shared and _entity(self._read.tool, field) & _entity(write.tool, source):
            shared = len(ours & theirs)
        return shared >= max(1, _OVERLAP * min(len(ours), len(theirs)))

    def _link(self, writer: Writer, field: str, sources: list[str]) -> Link:
        read, write, spans = self._read, writer.usage, self._spans
        # A result may list many entities that the write only mentions.
        named = [s for s in sources if not s.startswith(RESULT) or s not in write.lists]
        entity = _entity(read.tool, field)
        # A search also finds entities whose names only contain the word.
        is_subject = bool(entity) and entity <= set(names.parse(read.tool).subject)
        is_subject &= not names.searches(read.tool)
        identity = (field == "@user" or names.is_id(field) or is_subject) and any(
            _same_name(read, field, write, source) for source in named
        )
        values = read.values[field].union(*(write.values[source] for source in sources))
        if names.is_path(field):
            values |= self._written_paths
        one_spelling = _is_one_spelling(values, normalised=field in read.paths)
        if field in read.paths:
            identity |= any(source in write.paths for source in sources)
            field, sources = field + PATH, [source + PATH for source in sources]
        if field not in self._marks:
            self._marks[field] = [_marks(c, field, above="n", itself="b") for c in spans.firsts]
        marks = self._marks[field]
        unknown = spans.holding(writer.ran) & np.array([not found for found in marks], dtype=bool)
        equal = []
        for source in sources:
            numbers, written, lacking = writer.index(source)
            pairs = [
                (i, numbers[m]) for i, found in enumerate(marks) for m in found if m in numbers
            ]
            span, number = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
            before, after = (
                np.searchsorted(written, number * _STRIDE + edge[span])
                for edge in (spans.start, spans.end)
            )
            equal.append(np.bincount(span[after > before], minlength=len(marks)) > 0)
            unknown |= spans.holding(lacking)
        return Link(field, sources, identity, one_spelling, equal, unknown)


def _is_one_spelling(values: set[str], normalised: bool) -> bool:
    """Whether no two values could be one file. `{name:path}` is `normalised`, and `{name}` not."""
    if len({found[0] for found in map(_ANCHOR.match, values) if found}) > 1:
        return False
    if not normalised:
        return not any(value.startswith("./") for value in values)
    # "src/a.py" and "a.py" may be one file, as seen from two working folders or through a link.
    paths = {tuple(parts_of(value)) for value in values}
    return not any(path[cut:] in paths for path in paths for cut in range(1, len(path)))


def _marks(call: Call, field: str, above: str, itself: str) -> list[str]:
    """Equal marks mean that a write reaches a read, as the cache's tokens do."""
    values = call.fields.get(field.removesuffix(PATH), ())
    if not field.endswith(PATH):
        return list(values)
    marks = []
    for value in values:
        parts = parts_of(value)
        marks += [above + "/".join(parts[:end]) for end in range(len(parts))]
        marks += [kind + "/".join(parts) for kind in itself]
    return marks


@functools.lru_cache(maxsize=8192)
def _entity(tool: str, field: str) -> frozenset[str]:
    """What a field names: "order" for `order_id`, and for the plain `id` of `get_order`."""
    found = names.nouns(names.words(field.removeprefix(RESULT)))
    if not found and (names.is_id(field) or names.words(field)[-1:] == ("name",)):
        return frozenset(names.parse(tool).subject[-1:])
    return frozenset(found)


def _same_name(read: Usage, field: str, write: Usage, source: str) -> bool:
    entity = _entity(read.tool, field)
    return entity == _entity(write.tool, source) and (bool(entity) or field == source)


def _distinct(usage: Usage, fields: list[str] | None = None) -> list[str]:
    """Without the fields of a result that only echo an argument, or each other."""
    kept: list[str] = []
    for name in sorted(usage.values if fields is None else fields, key=lambda n: n[0] == "@"):
        echoes = name.startswith(RESULT) and any(
            all(set(c.fields.get(name, ())) <= set(c.fields.get(other, ())) for c in usage.calls)
            for other in kept
        )
        if not echoes:
            kept.append(name)
    return kept
