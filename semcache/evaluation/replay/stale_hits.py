"""Explains the stale hits of a replay: by a write, by too wide a scope or by too long a lifetime.

Which write it was is decided in `evaluation/blame`, as it is for `suggest`. This module gives it
the pairs of reads that the policy took for identical, and groups the stale hits by its answer.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from semcache.declaring.config import Config
from semcache.evaluation.blame import names
from semcache.evaluation.blame.calls import TracedCall, by_tool, prepare
from semcache.evaluation.blame.culprits import Culprit, find_culprits, write_in
from semcache.evaluation.blame.links import PATH, WriteIndex
from semcache.evaluation.blame.suspects import find_suspects
from semcache.evaluation.blame.windows import ReadPair, Windows, windows_between
from semcache.evaluation.replay import remedies, verdicts
from semcache.evaluation.replay.player import Played
from semcache.evaluation.replay.remedies import SameValue, Setting
from semcache.evaluation.traces.records import Record
from semcache.policy import Policy


@dataclass
class Blame:
    """A group of stale hits with one cause, and the settings that would have prevented them."""

    tool: str
    stale: int
    cause: Literal["write", "scope", "lifetime"]
    write: str | None
    remedy: list[Setting]
    changed: int  # windows with this cause in which the result changed
    held: int  # and in which it didn't
    example: Record
    example_write: Record | None = None

    def as_dict(self) -> dict[str, Any]:
        return {
            "tool": self.tool,
            "stale": self.stale,
            "cause": self.cause,
            "write": self.write,
            "changed": self.changed,
            "held": self.held,
            "add": [{"table": found.table, "line": found.line} for found in self.remedy],
            "file": self.example.file,
            "line": self.example.line,
            "write_line": self.example_write and self.example_write.line,
        }


@dataclass
class _Change:
    """One change of a result, and the stale hits that it led to."""

    first_hit: TracedCall
    origin: Record  # the read whose result was served
    stale: int = 1


def blame(played: Sequence[Played], config: Config) -> list[Blame]:
    """Return the groups of stale hits among the calls that were played, the largest first."""
    stale_tools: defaultdict[bool, list[str]] = defaultdict(list)
    for tool in dict.fromkeys(call.record.tool for call in played if call.stale):
        stale_tools[remedies.is_public(config.tools[tool])].append(tool)

    groups: list[Blame] = []
    for is_public, tools in stale_tools.items():  # any tenant's write may change public data
        calls = prepare([call.record for call in played], across_tenants=is_public)
        reads, writes = defaultdict(list), []
        for outcome, call in zip(played, calls, strict=True):
            if outcome.key is None:
                writes.append(call)
            else:
                reads[call.record.tool].append((outcome, call))
        writers = _writers(writes, config)
        common_words = names.shared_start({call.record.tool for call in calls})
        for tool in tools:
            groups += _explain(tool, reads[tool], writers, common_words, config)
    groups.sort(key=lambda group: -group.stale)
    remedies.combine(setting for group in groups for setting in group.remedy)
    return groups


def _writers(writes: list[TracedCall], config: Config) -> list[WriteIndex]:
    usages = by_tool(writes)
    for tool, usage in usages.items():
        usage.conditional = tool in config.tools and config.tools[tool].read_if is not None
    return [WriteIndex(usage) for usage in usages.values()]


def _explain(
    tool: str,
    reads: list[tuple[Played, TracedCall]],
    writers: list[WriteIndex],
    common_words: set[str],
    config: Config,
) -> Iterator[Blame]:
    """Yield a group for each write that made this tool's hits stale, and one for the rest."""
    policy = config.tools[tool]
    windows, changes = _windows(reads, policy)
    suspects, _ = find_suspects(
        by_tool(call for _, call in reads)[tool],
        windows,
        writers,
        common_words=common_words,
        unusable=policy.ignore,
        keys=remedies.placeholders(policy),
    )
    by_write = defaultdict(list)
    unexplained = dict(changes)
    for culprit in find_culprits(suspects, windows):
        by_write[culprit.suspect].append(culprit)
        for at in culprit.writes:
            del unexplained[at]
    for culprits in by_write.values():
        yield _by_write(tool, culprits, windows, changes, config)
    if unexplained:
        yield _by_no_write(tool, list(unexplained.values()), int(windows.calm.sum()), config)


def _windows(
    reads: list[tuple[Played, TracedCall]], policy: Policy
) -> tuple[Windows, dict[int, _Change]]:
    """Return the windows between reads with one cache key, and the changes by window number.

    A change that the cache noticed needs no explaining, so its window is left out.
    """
    pairs: list[ReadPair] = []
    changes: dict[int, _Change] = {}
    by_record = {id(call.record): call for _, call in reads}
    last_read: dict[str | None, TracedCall] = {}
    unnoticed: dict[str | None, _Change] = {}  # by key, while its entry is stale
    for outcome, call in reads:
        key, before = outcome.key, last_read.get(outcome.key)
        last_read[key] = call
        held = before is not None and verdicts.held(policy, before.record, call.record)
        if before and held:
            pairs.append((before, call))
        if not outcome.stale:
            unnoticed.pop(key, None)
        elif held and key in unnoticed:
            unnoticed[key].stale += 1
        else:
            unnoticed[key] = changes[len(pairs)] = _Change(call, outcome.origin or call.record)
            since = before if before and not held else by_record.get(id(outcome.origin), call)
            pairs.append((since, call))
    windows = windows_between(pairs, changed=[at in changes for at in range(len(pairs))])
    if policy.scope in ("tenant", "public"):
        windows.sharing = "tenant"
    return windows, changes


def _by_write(
    tool: str,
    culprits: list[Culprit],
    windows: Windows,
    changes: dict[int, _Change],
    config: Config,
) -> Blame:
    """Group the changes that one write tool made. Its likeliest culprit comes first."""
    keys = remedies.placeholders(config.tools[tool])
    writes = {
        at: _write_to_a_key(culprit, windows, at, keys) or call
        for culprit in culprits
        for at, call in culprit.writes.items()
    }
    always_same = set.intersection(
        *(_same_values(call, changes[at].first_hit, keys) for at, call in writes.items())
    )
    first = min(writes)
    write = writes[first].record
    return Blame(
        tool=tool,
        stale=sum(changes[at].stale for at in writes),
        cause="write",
        write=write.tool,
        remedy=remedies.for_write(config, tool, write.tool, always_same),
        changed=len(writes),
        held=int((culprits[0].cause.present & windows.calm).sum()),
        example=changes[first].first_hit.record,
        example_write=write,
    )


def _write_to_a_key(
    culprit: Culprit, windows: Windows, at: int, keys: set[str]
) -> TracedCall | None:
    """Return the culprit's call in a window that named an entity in the read's paths, if any."""
    for cause in culprit.cause, *culprit.suspect.causes:
        names_a_key = cause.link and cause.sources and cause.link.field.removesuffix(PATH) in keys
        if names_a_key and cause.present[at]:
            return write_in(windows, at, culprit.suspect, cause)
    return None


def _same_values(write: TracedCall, read: TracedCall, keys: set[str]) -> set[SameValue]:
    """Return the write's placeholders that had the value of one of the read's `keys`."""
    found = {
        SameValue(write=name, read=key)
        for key in keys & read.fields.keys() - {"@user"}
        for name, values in write.fields.items()
        if name != "@user" and not set(values).isdisjoint(read.fields[key])
    }
    if write.record.user == read.record.user:
        found.add(SameValue(write="@user", read="@user"))
    if write.record.session == read.record.session:
        found.add(SameValue(write="@session", read="@session"))
    return found


def _by_no_write(tool: str, changes: list[_Change], held: int, config: Config) -> Blame:
    """Group the changes that no write explains."""
    hits = [(change.first_hit.record, change.origin) for change in changes]
    cause: Literal["scope", "lifetime"]
    if all((hit.tenant, hit.user) != (origin.tenant, origin.user) for hit, origin in hits):
        cause, remedy = "scope", [Setting(tool, "scope", "user")]
    else:
        ages = [a.time - b.time for a, b in hits if a.time is not None and b.time is not None]
        cause, remedy = "lifetime", remedies.for_lifetime(config, tool, min(ages, default=0))
    return Blame(
        tool=tool,
        stale=sum(change.stale for change in changes),
        cause=cause,
        write=None,
        remedy=remedy,
        changed=len(changes),
        held=held,
        example=changes[0].first_hit.record,
    )
