"""Finds mistakes in a config that raise no error, but cost hits or serve stale ones."""

import difflib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from semcache.declaring.config import Config, load_config
from semcache.evaluation.traces.files import Paths
from semcache.evaluation.traces.reading import read_calls
from semcache.evaluation.traces.records import Record
from semcache.freshness.resources import FIELD, fold, split
from semcache.freshness.templates import RESULT, Template
from semcache.keys import nested
from semcache.policy import Policy
from semcache.support.words import counted


class Finding(NamedTuple):
    """One mistake in a tool's policy."""

    code: Literal["unread_path", "unfilled_placeholder", "unknown_argument", "no_policy"]
    tool: str
    message: str


def check(config: str | os.PathLike[str] | Config, trace: Paths | None = None) -> list[Finding]:
    """Find the silent mistakes in a config, such as a write to a path that no tool reads.

    Args:
        config: The config file, or a loaded config.
        trace: A file or folder of recorded calls, or several. With it, the check also finds tools
            that have no policy, and placeholders and arguments that no call has.

    Returns:
        The findings, if any, each with a `code`, a `tool` and a `message`.

    Raises:
        ConfigError: If the config is invalid.
        InputError: If the trace can't be read, or holds no calls.

    Example:
        ```python
        for finding in check("semcache.toml", "calls.jsonl"):
            print(f"{finding.tool}: {finding.message}")
        ```
    """
    config = config if isinstance(config, Config) else load_config(config)
    findings = list(_unread_paths(config.tools))
    if trace is None:
        return findings
    calls = defaultdict(list)
    for record in read_calls(trace):
        calls[record.tool].append(record)
    for tool, records in sorted(calls.items()):
        if tool in config.tools:
            findings += _unfilled(tool, config.tools[tool], records)
            findings += _unknown_arguments(tool, config.tools[tool], records)
        else:
            hint = _hint(tool, config.tools.keys() - calls.keys())
            times = counted(len(records), "call")
            message = f"has no policy, so its {times} each invalidated everything{hint}"
            findings.append(Finding("no_policy", tool, message))
    return findings


class _Shape(NamedTuple):
    """A path with `*` for each placeholder: `orders/{id}` has the segments "orders" and "*"."""

    public: bool
    segments: list[str]


def _hint(word: str, choices: Iterable[str]) -> str:
    """Return "; did you mean ...?" if one of the choices is spelt nearly like the word."""
    nearest = difflib.get_close_matches(word, sorted(choices), n=1, cutoff=0.75)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def _unread_paths(tools: dict[str, Policy]) -> Iterator[Finding]:
    """Find the paths in `writes` that overlap no path in any `reads`."""
    readers = [policy for policy in tools.values() if policy.kind != "write"]
    read = {path: _shape(path) for policy in readers for path in policy.reads or ()}
    reads_all = any(policy.reads is None and policy.scope != "public" for policy in readers)
    for tool, policy in tools.items():
        for path in policy.writes or ():
            shape = _shape(path)
            if not shape.segments or any(_meet(shape, other) for other in read.values()):
                continue
            near = _nearest(path, read)
            # A read with no `reads` watches every path, so only a near miss is suspicious.
            if near or shape.public or not reads_all:
                hint = f"; did you mean {near!r}?" if near else ""
                yield Finding("unread_path", tool, f"writes {path!r}, which no tool reads{hint}")


def _shape(path: str) -> _Shape:
    """Return a path's shape. It ends before a `{name:path}`, which may stand for anything."""
    public, parts = split(path)
    shape = []
    for part in filter(str.strip, parts):
        if ":path}" in part:
            break
        shape.append(fold(FIELD.sub("*", part)))
    return _Shape(public, shape)


def _meet(a: _Shape, b: _Shape) -> bool:
    """Return True if two shapes could name one resource, or one could lie below the other."""

    def same(x: str, y: str) -> bool:
        if "*" not in x:
            x, y = y, x
        if "*" not in x:
            return x == y
        (head, *_, tail), other = x.split("*"), y.split("*")
        if len(other) == 1:
            return y.startswith(head) and y.endswith(tail)
        heads = head.startswith(other[0]) or other[0].startswith(head)
        return heads and (tail.endswith(other[-1]) or other[-1].endswith(tail))

    return a.public == b.public and all(map(same, a.segments, b.segments))


def _nearest(path: str, read: Iterable[str]) -> str | None:
    """Return the path among `read` of which this one may be a misspelling."""

    def words(text: str) -> str:
        return re.sub(r"/?\*", "", "/".join(_shape(text).segments))

    by_words = {words(other): other for other in sorted(read)}
    nearest = difflib.get_close_matches(words(path), by_words, n=1, cutoff=0.75)
    return by_words[nearest[0]] if nearest else None


def _unfilled(tool: str, policy: Policy, records: list[Record]) -> Iterator[Finding]:
    """Find the placeholders in a tool's paths for which no recorded call has a value."""
    paths = (*(policy.reads or ()), *(policy.writes or ()))
    results = [r for r in records if r.answered and not (r.error or r.hashed)]
    for name in sorted({name for path in paths for name in Template(path).names}):
        if name.startswith("@") and not (name.startswith(RESULT) and results):
            continue  # a trace need not name its callers, or hold results
        template = Template(f"{{{name}}}")
        filled = (template.fill({**record.args, RESULT: record.result}) for record in records)
        if not any(resource.segments for resources in filled for resource in resources):
            hint = _hint(name, {key for record in records for key in record.args} - {name})
            message = f"no call has a value for {{{name}}}, so its path always widens{hint}"
            yield Finding("unfilled_placeholder", tool, message)


def _unknown_arguments(tool: str, policy: Policy, records: list[Record]) -> Iterator[Finding]:
    """Find the settings that name an argument which no recorded call has."""
    known = {name for record in records for name in record.args}
    named = {
        "semantic": policy.semantic.fields if policy.semantic else (),
        "limit": [policy.limit] if policy.limit else [],
        "files": policy.files,
        "read_if": [getattr(policy.read_if, key, None) for key in ("argument", "sql")],
        "idempotency_key": [policy.idempotency_key],
        # A context or `self` is ignored but never recorded, so only a near miss counts.
        "ignore": [name for name in policy.ignore if _hint(name, known)],
    }
    for setting, names in named.items():
        for name in names:
            if isinstance(name, str) and not {name, nested.argument(name)} & known:
                message = f"{setting} names {name!r}, which no call has{_hint(name, known)}"
                yield Finding("unknown_argument", tool, message)
