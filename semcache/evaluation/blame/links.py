"""Finds the fields by which a write and a read name the same entity.

If `cancel_order(order_id)` and `get_order(id)` share their values, then `order_id` is linked to
`id`, and a path such as `orders/{id}` can tie the two together.
"""

import functools
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from semcache.evaluation.blame import names
from semcache.evaluation.blame.calls import ToolUsage, TracedCall, parts_of
from semcache.evaluation.blame.windows import Flags, Integers, Windows, positions
from semcache.evaluation.traces.fields import RESULT

PATH = ":path"  # the suffix of a placeholder that holds a path, as in `{file:path}`
_OVERLAP = 0.2  # of the smaller set of values, for fields whose names don't agree
# What a path starts from: a root, a drive, a home folder, a URL's scheme or the folder above.
_ANCHOR = re.compile(r"[/\\]|[a-z]:[/\\]|~|\w+://|\.\.[/\\]|")
_STRIDE = 2**32  # a value's number and a position fit in one integer
_AT, _AT_OR_BELOW = "n", "b"  # the prefixes of a path's two marks


@dataclass(eq=False)
class EntityLink:
    """A field of a read, and the fields of a write (`sources`) that hold the same values."""

    field: str
    sources: list[str]
    identity: bool  # both name the one entity that the read is about
    one_spelling: bool  # the trace never spells a path in two ways that the cache would keep apart
    equal: list[Flags]  # for each source, the windows with a write to the read's entity
    unknown: Flags  # the windows in which a call lacked the value, so that its path would widen

    @property
    def by_argument_id(self) -> bool:
        """True if an argument of the read identifies the entity, and not its result or caller."""
        return self.identity and not self.field.startswith("@")

    @functools.cached_property
    def same_entity(self) -> Flags:
        """The windows in which the write named the read's entity, in any of its sources."""
        return functools.reduce(np.logical_or, self.equal)

    @functools.cached_property
    def reached(self) -> Flags:
        """The windows in which a path with this field would invalidate the read."""
        return self.same_entity | self.unknown


class _ValueIndex(NamedTuple):
    """Where a write tool wrote each value of one field."""

    numbers: dict[str, int]  # a number for each value
    written: Integers  # `number * _STRIDE + position` for each write of a value, sorted
    lacking: Integers  # the positions of the calls that had no value


class WriteIndex:
    """A write tool's calls, indexed by position and by value."""

    def __init__(self, usage: ToolUsage) -> None:
        self.usage = usage
        self.ran = positions(usage.calls)
        self.succeeded = positions(call for call in usage.calls if not call.failed)
        self._by_position = {call.position: call for call in usage.calls}
        self._by_value: dict[str, _ValueIndex] = {}

    def by_value(self, source: str) -> _ValueIndex:
        """Return the index of one field, which is built on first use."""
        if source not in self._by_value:
            numbers: dict[str, int] = {}
            written, lacking = [], []
            for call in self.usage.calls:
                marks = _write_marks(call, source)
                if not marks:
                    lacking.append(call)
                for mark in marks:
                    written.append(numbers.setdefault(mark, len(numbers)) * _STRIDE + call.position)
            self._by_value[source] = _ValueIndex(
                numbers, np.sort(np.array(written)), positions(lacking)
            )
        return self._by_value[source]

    def last_before(self, end: int) -> TracedCall:
        """Return the last call before position `end`. There must be one."""
        return self._by_position[int(self.ran[np.searchsorted(self.ran, end) - 1])]

    def last_naming(
        self, read: TracedCall, field: str, sources: Iterable[str], end: int
    ) -> TracedCall:
        """Return the last call before `end` that has the read's `field` in one of `sources`."""
        found = []
        for source in sources:
            index = self.by_value(source)
            for mark in index.numbers.keys() & _read_marks(read, field):
                base = index.numbers[mark] * _STRIDE
                at = np.searchsorted(index.written, base + end) - 1
                if at >= 0 and index.written[at] >= base:
                    found.append(int(index.written[at]) - base)
        return self._by_position[max(found)]


class LinkFinder:
    """Finds the links from each write tool to one read tool.

    No link uses an `unusable` argument of the read. Its `keys` are known to name an entity.
    """

    def __init__(
        self,
        read: ToolUsage,
        windows: Windows,
        writers: list[WriteIndex],
        *,
        unusable: Collection[str],
        keys: Collection[str],
    ) -> None:
        self._read, self._windows, self._keys = read, windows, keys
        # An agent that spells a path in another way for one tool may do so for any.
        self._written_paths = {
            value
            for writer in writers
            for name in filter(names.is_path, writer.usage.paths)
            for value in writer.usage.values[name]
        }
        self._marks: dict[str, list[list[str]]] = {}  # by field: the marks of each window's read
        self._fields = [name for name in _distinct(read) if self._is_usable(name, unusable)]

    def links(self, writer: WriteIndex) -> Iterator[EntityLink]:
        """Yield a link for each field of the read that some field of this write matches."""
        write = writer.usage
        for field in self._fields:
            sources = [source for source in write.values if self._matches(field, write, source)]
            if sources := _distinct(write, sources):
                yield self._link(writer, field, sources)

    def _is_usable(self, field: str, unusable: Collection[str]) -> bool:
        """Return True if a path in the read's `reads` could have this field as a placeholder."""
        if field in self._keys:
            return True
        if field == "@user":
            return self._windows.sharing != "tenant"
        if field.startswith(RESULT):  # a list can gain a member that it didn't name
            return field not in self._read.lists and names.is_id(field)
        return field.partition(".")[0] not in unusable

    def _matches(self, field: str, write: ToolUsage, source: str) -> bool:
        """Return True if two fields seem to hold one kind of value, by their names or values."""
        if field in ("@user", "@tables") or source in ("@user", "@tables"):
            return field == source
        ours, theirs = self._read.values[field], write.values[source]
        if field in self._read.paths and source in write.paths:
            top_folders = self._read.paths[field]
            return "" in top_folders or not top_folders.isdisjoint(write.paths[source])
        if _same_name(self._read, field, write, source):
            too_few_to_meet = min(len(ours), len(theirs)) < 20 and not source.startswith(RESULT)
            both_ids = names.is_id(field) and names.is_id(source)
            return not ours.isdisjoint(theirs) or (too_few_to_meet and both_ids)
        # Small numbers meet by chance, so they count only with some other sign of a link.
        shared = sum(not (value.isdigit() and len(value) < 5) for value in ours & theirs)
        alike = _entity(self._read.tool, field) & _entity(write.tool, source)
        if field in self._keys or (alike and not shared):
            shared = len(ours & theirs)
        return shared >= max(1, _OVERLAP * min(len(ours), len(theirs)))

    def _link(self, writer: WriteIndex, field: str, sources: list[str]) -> EntityLink:
        read, write, windows = self._read, writer.usage, self._windows
        identity = self._is_identity(field, write, sources)
        values = read.values[field].union(*(write.values[source] for source in sources))
        if names.is_path(field):
            values |= self._written_paths
        one_spelling = _is_one_spelling(values, normalised=field in read.paths)
        if field in read.paths:
            field, sources = field + PATH, [source + PATH for source in sources]

        if field not in self._marks:
            self._marks[field] = [_read_marks(call, field) for call in windows.firsts]
        marks = self._marks[field]
        read_lacks_it = np.array([not found for found in marks], dtype=bool)
        unknown = windows.containing(writer.ran) & read_lacks_it
        equal = []
        for source in sources:
            index = writer.by_value(source)
            equal.append(_windows_with_a_write(windows, marks, index))
            unknown |= windows.containing(index.lacking)
        return EntityLink(
            field=field,
            sources=sources,
            identity=identity,
            one_spelling=one_spelling,
            equal=equal,
            unknown=unknown,
        )

    def _is_identity(self, field: str, write: ToolUsage, sources: list[str]) -> bool:
        """Return True if the field names the one entity that both tools are about."""
        read = self._read
        if field in read.paths and any(source in write.paths for source in sources):
            return True
        entity = _entity(read.tool, field)
        is_subject = bool(entity) and entity <= set(names.parse(read.tool).subject)
        # A search also finds entities whose names only contain the word.
        is_subject &= not names.searches(read.tool)
        if not (field == "@user" or names.is_id(field) or is_subject):
            return False
        # A result may list many entities that the write only mentions.
        named = [s for s in sources if not s.startswith(RESULT) or s not in write.lists]
        return any(_same_name(read, field, write, source) for source in named)


def _windows_with_a_write(windows: Windows, marks: list[list[str]], index: _ValueIndex) -> Flags:
    """Return the windows in which a write has one of the marks of the window's read."""
    pairs = [
        (at, index.numbers[mark])
        for at, found in enumerate(marks)
        for mark in found
        if mark in index.numbers
    ]
    window, number = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    before = np.searchsorted(index.written, number * _STRIDE + windows.start[window])
    after = np.searchsorted(index.written, number * _STRIDE + windows.end[window])
    return np.bincount(window[after > before], minlength=len(marks)) > 0


def _is_one_spelling(values: set[str], normalised: bool) -> bool:
    """Return True if no two values could be one file.

    The cache normalises the values of `{name:path}`, and takes those of `{name}` as they are.
    """
    if len({found[0] for found in map(_ANCHOR.match, values) if found}) > 1:
        return False
    if not normalised:
        return not any(value.startswith("./") for value in values)
    # "src/a.py" and "a.py" may be one file, as seen from two working folders or through a link.
    paths = {tuple(parts_of(value)) for value in values}
    return not any(path[cut:] in paths for path in paths for cut in range(1, len(path)))


def _read_marks(call: TracedCall, field: str) -> list[str]:
    """Return a read's marks: a write to its path or below ends it, as does one of a parent."""
    return _marks(call, field, on_parents=_AT, on_itself=[_AT_OR_BELOW])


def _write_marks(call: TracedCall, field: str) -> list[str]:
    """Return a write's marks: it wrote at its own path, and below each parent."""
    return _marks(call, field, on_parents=_AT_OR_BELOW, on_itself=[_AT_OR_BELOW, _AT])


def _marks(call: TracedCall, field: str, on_parents: str, on_itself: list[str]) -> list[str]:
    """Return texts that a write and a read share exactly if the write would invalidate the read.

    For a plain field they are its values. For a path they mirror the cache's two tokens per node.
    """
    values = call.fields.get(field.removesuffix(PATH), ())
    if not field.endswith(PATH):
        return list(values)
    marks = []
    for value in values:
        parts = parts_of(value)
        marks += [on_parents + "/".join(parts[:end]) for end in range(len(parts))]
        marks += [prefix + "/".join(parts) for prefix in on_itself]
    return marks


@functools.lru_cache(maxsize=8192)
def _entity(tool: str, field: str) -> frozenset[str]:
    """Return what a field names: "order" for `order_id`, and for the `id` of `get_order`."""
    found = names.nouns(names.words(field.removeprefix(RESULT)))
    if not found and (names.is_id(field) or names.words(field)[-1:] == ("name",)):
        return frozenset(names.parse(tool).subject[-1:])
    return frozenset(found)


def _same_name(read: ToolUsage, field: str, write: ToolUsage, source: str) -> bool:
    """Return True if the names of two fields say that they are about the same entity."""
    entity = _entity(read.tool, field)
    return entity == _entity(write.tool, source) and (bool(entity) or field == source)


def _distinct(usage: ToolUsage, fields: list[str] | None = None) -> list[str]:
    """Return the fields, without those of a result that only echo an argument or each other."""
    kept: list[str] = []
    for name in sorted(usage.values if fields is None else fields, key=lambda n: n[0] == "@"):
        echoes = name.startswith(RESULT) and any(
            all(set(c.fields.get(name, ())) <= set(c.fields.get(other, ())) for c in usage.calls)
            for other in kept
        )
        if not echoes:
            kept.append(name)
    return kept
