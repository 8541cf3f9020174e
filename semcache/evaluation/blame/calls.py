"""Prepares recorded calls for analysis: numbers them, and gathers each tool's fields and values."""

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

from semcache.errors import InputError
from semcache.evaluation.blame import names
from semcache.evaluation.traces.fields import FieldValues, Members, argument_fields, result_fields
from semcache.evaluation.traces.records import Record
from semcache.reasons import Reason
from semcache.values.results import why_no_answer

_LABEL = re.compile(r"""(\w{2,40})["']?:""")  # a key in JSON or YAML, or a label in text
_SAMPLE = 50  # results of a tool whose labels are read


class ResultFacts(NamedTuple):
    """What the analysis needs of a result, worked out once for all the calls that had it."""

    text: str  # the result itself, or its JSON
    digest: int  # equal for equal results
    not_stored: Reason | None  # why the cache would keep it out: "error_result" or "unfinished"
    fields: FieldValues


@dataclass(slots=True)
class TracedCall:
    """A recorded call, with its position in the trace and the values that a path could name."""

    record: Record
    result: ResultFacts
    fields: FieldValues
    position: int = 0  # see `prepare`
    overlaps: tuple[int, int] = (0, 0)  # the range of positions of the calls that ran beside it

    @property
    def observed(self) -> bool:
        """True if the tool itself gave the result at that time, and not a cache."""
        return self.record.answered and not self.record.hit

    @property
    def failed(self) -> bool:
        return self.record.error or self.result.not_stored == "error_result"


@dataclass(eq=False)
class ToolUsage:
    """The calls of one tool, or only the reading or the writing ones of a tool that does both."""

    tool: str
    calls: list[TracedCall] = field(default_factory=list)
    conditional: bool = False  # these are the writing calls of a tool with `read_if`

    @cached_property
    def runs_anything(self) -> bool:
        """True if it takes a command or a statement, so that its calls may do anything."""
        return self.conditional or names.runs_code(self.tool, self.arguments)

    @cached_property
    def answers(self) -> list[TracedCall]:
        """The calls in which the tool ran and succeeded."""
        return [call for call in self.calls if call.observed and not call.failed]

    @cached_property
    def arguments(self) -> dict[str, list[Any]]:
        """Each argument's values, as they were passed."""
        found = defaultdict(list)
        for call in self.calls:
            for name, value in call.record.args.items():
                found[name].append(value)
        return dict(found)

    @cached_property
    def values(self) -> dict[str, set[str]]:
        """The distinct values of each field that at least a third of the calls have."""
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
        """The nouns in the names of its arguments."""
        return {noun for name in self.arguments for noun in names.nouns(names.words(name))}

    @cached_property
    def result_nouns(self) -> set[str]:
        """The nouns in the labels of its results, be they JSON, YAML or plain text."""
        sample = self.answers[:: max(1, len(self.answers) // _SAMPLE)]
        labels = {label for call in sample for label in _LABEL.findall(call.result.text[:4000])}
        return {noun for label in labels for noun in names.nouns(names.words(label))}


def prepare(records: list[Record], *, across_tenants: bool = False) -> list[TracedCall]:
    """Return a numbered call for each record, in the same order.

    A write can't reach another tenant's reads, so each tenant's calls are numbered in a run of
    their own. `across_tenants` numbers them all together, which suits public data.
    """
    results: dict[tuple[str, str], ResultFacts] = {}
    calls, runs = [], defaultdict(list)
    for record in records:
        try:
            text = record.result if isinstance(record.result, str) else _json(record.result)
            if (result := results.get((record.tool, text))) is None:
                result = results[record.tool, text] = _result(record, text)
        except RecursionError:
            raise InputError("a call in the trace is nested too deeply") from None
        fields = argument_fields(record.args) | ({} if record.error else result.fields)
        if record.user:
            fields["@user"] = (record.user,)
        call = TracedCall(record, result, fields)
        calls.append(call)
        runs[None if across_tenants else record.tenant].append(call)
    first = 0
    for run in runs.values():
        _number(run, first)
        first += len(run)
    return calls


def _number(calls: list[TracedCall], first: int) -> None:
    """Set each call's position, counting from `first`, and find the calls that it overlaps."""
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


def by_tool(calls: Iterable[TracedCall]) -> dict[str, ToolUsage]:
    """Group calls by their tool, in the order of the tools' names."""
    found: dict[str, ToolUsage] = {}
    for call in calls:
        found.setdefault(call.record.tool, ToolUsage(call.record.tool)).calls.append(call)
    return dict(sorted(found.items()))


def parts_of(path: str) -> list[str]:
    """Split a file's path into its normalised parts: "./src//a.py" gives "src" and "a.py"."""
    parts = posixpath.normpath(path.replace("\\", "/")).split("/")
    return [part for part in parts if part not in ("", ".")]


def key_of(arguments: dict[str, Any], ignored: Iterable[str] = ()) -> str:
    """Return a text that is equal for equal arguments, apart from the `ignored` ones."""
    return _json({k: v for k, v in arguments.items() if k not in ignored}, sort_keys=True)


def _json(value: Any, sort_keys: bool = False) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=sort_keys)


def _result(record: Record, text: str) -> ResultFacts:
    digest = hash(text if isinstance(record.result, str) else _json(record.result, sort_keys=True))
    not_stored = why_no_answer(record.result, record.tool)
    usable = not (not_stored == "error_result" or record.hashed)
    fields = result_fields(record.result) if usable else {}
    return ResultFacts(text=text, digest=digest, not_stored=not_stored, fields=fields)
