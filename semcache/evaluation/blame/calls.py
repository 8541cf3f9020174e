"""Recorded calls, with what the other steps need from each worked out once."""

import json
import posixpath
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from semcache.evaluation.blame import names
from semcache.evaluation.traces.fields import Fields, Members, argument_fields, result_fields
from semcache.evaluation.traces.records import Record
from semcache.values.results import why_no_answer

_LABEL = re.compile(r"""(\w{2,40})["']?:""")
_SAMPLE = 50


class Result(NamedTuple):
    text: str  # itself, or its JSON
    same: int  # equal for equal results
    not_stored: str | None  # why the cache would keep it out: "error_result" or "unfinished"
    fields: Fields


@dataclass(slots=True)
class Call:
    record: Record
    result: Result
    fields: Fields
    position: int = 0  # a tenant's calls are numbered together, since no write leaves its tenant
    overlaps: tuple[int, int] = (0, 0)  # the positions, first to past last, of calls that it met

    @property
    def observed(self) -> bool:
        """Whether the result is what the tool itself said at that time."""
        return self.record.answered and not self.record.hit

    @property
    def failed(self) -> bool:
        return self.record.error or self.result.not_stored == "error_result"


@dataclass(eq=False)
class Usage:
    """The calls of one tool, or only the reading or the writing ones of a tool that does both."""

    tool: str
    calls: list[Call] = field(default_factory=list)
    conditional: bool = False  # an argument says whether it writes

    @cached_property
    def runs_anything(self) -> bool:
        return self.conditional or names.runs_code(self.tool, self.arguments)

    @cached_property
    def answers(self) -> list[Call]:
        return [call for call in self.calls if call.observed and not call.failed]

    @cached_property
    def arguments(self) -> dict[str, list[Any]]:
        found = defaultdict(list)
        for call in self.calls:
            for name, value in call.record.args.items():
                found[name].append(value)
        return dict(found)

    @cached_property
    def values(self) -> dict[str, set[str]]:
        """Of the fields that most calls have."""
        found: defaultdict[str, list[tuple[str, ...]]] = defaultdict(list)
        for call in self.calls:
            for name, values in call.fields.items():
                found[name].append(values)
        enough = len(self.answers) / 3
        return {name: set().union(*seen) for name, seen in found.items() if len(seen) >= enough}

    @cached_property
    def lists(self) -> set[str]:
        """The fields that can have several values."""
        fields = (field for call in self.calls for field in call.fields.items())
        return {name for name, values in fields if isinstance(values, Members)}

    @cached_property
    def paths(self) -> dict[str, set[str]]:
        """The arguments that hold paths or URLs, each with the first parts of its values."""
        found = {}
        for name, values in self.values.items():
            slashed = sum("/" in v and not v[0].isdigit() and " " not in v for v in values)
            if name[0] != "@" and (names.is_path(name) or slashed > len(values) / 2):
                found[name] = {"".join(parts_of(value)[:1]) for value in values}
        return found

    @cached_property
    def argument_nouns(self) -> set[str]:
        return {noun for name in self.arguments for noun in names.nouns(names.words(name))}

    @cached_property
    def result_nouns(self) -> set[str]:
        """From the labels in its results, be they JSON, YAML or plain text."""
        sample = self.answers[:: max(1, len(self.answers) // _SAMPLE)]
        labels = {label for call in sample for label in _LABEL.findall(call.result.text[:4000])}
        return {noun for label in labels for noun in names.nouns(names.words(label))}


def prepare(records: list[Record]) -> list[Call]:
    results: dict[tuple[str, str], Result] = {}
    calls, tenants = [], defaultdict(list)
    for record in records:
        text = record.result if isinstance(record.result, str) else _json(record.result)
        if (result := results.get((record.tool, text))) is None:
            result = results[record.tool, text] = _result(record, text)
        fields = argument_fields(record.args) | ({} if record.error else result.fields)
        if record.user:
            fields["@user"] = (record.user,)
        calls.append(Call(record, result, fields))
        tenants[record.tenant].append(calls[-1])
    first = 0
    for own in tenants.values():
        _number(own, first)
        first += len(own)
    return calls


def _number(calls: list[Call], first: int) -> None:
    starts = list(accumulate((call.record.time or 0.0 for call in calls), max))
    ends = [
        start + (call.record.duration or 0.0) if call.record.time is not None else start
        for start, call in zip(starts, calls, strict=True)
    ]
    latest_ends = list(accumulate(ends, max))
    for at, call in enumerate(calls):
        since = min(at, bisect_right(latest_ends, starts[at]))
        until = max(at + 1, bisect_left(starts, ends[at]))
        call.position, call.overlaps = first + at, (first + since, first + until)


def by_tool(calls: Iterable[Call]) -> dict[str, Usage]:
    found: dict[str, Usage] = {}
    for call in calls:
        found.setdefault(call.record.tool, Usage(call.record.tool)).calls.append(call)
    return dict(sorted(found.items()))


def parts_of(path: str) -> list[str]:
    parts = posixpath.normpath(path.replace("\\", "/")).split("/")
    return [part for part in parts if part not in ("", ".")]


def key_of(arguments: dict[str, Any], ignored: Iterable[str] = ()) -> str:
    return _json({k: v for k, v in arguments.items() if k not in ignored}, sort_keys=True)


def _json(value: Any, sort_keys: bool = False) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=sort_keys)


def _result(record: Record, text: str) -> Result:
    same = hash(text if isinstance(record.result, str) else _json(record.result, sort_keys=True))
    not_stored = why_no_answer(record.result, record.tool)
    usable = not (not_stored == "error_result" or record.hashed)
    return Result(text, same, not_stored, result_fields(record.result) if usable else {})
