"""Which write most likely made each stale hit stale.

Between two equal reads lies a window. If the result changed, the writes in the window are suspects.
If it held, it speaks for them. A write is weighed both as a whole and by each value that it shares
with the read, which is what finds a path such as `orders/{order_id}`.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import Any, NamedTuple

from semcache.declaring.config import Config
from semcache.evaluation.blame.names import parse
from semcache.evaluation.replay import remedies, verdicts
from semcache.evaluation.replay.player import Played
from semcache.evaluation.replay.remedies import Link, Setting
from semcache.evaluation.traces.fields import RESULT, argument_fields, result_fields
from semcache.evaluation.traces.records import Record

# These keep the work for one call bounded.
MAX_FIELDS = 32
MAX_SUSPECTS = 64
SIGNIFICANT = 3.0  # standard deviations
FEW = 8  # changes: too few for a test, so the likeliest write is named

_ANY_TENANT = object()


@dataclass
class Blame:
    """A group of stale hits with one cause."""

    tool: str
    stale: int
    cause: str  # "write", "scope" or "lifetime"
    write: str | None
    remedy: list[Setting]
    changed: int  # windows with this cause in which the result changed
    held: int  # and in which it didn't
    example: Record
    example_write: Record | None = None

    def as_dict(self) -> dict[str, Any]:
        counts = {
            key: getattr(self, key)
            for key in ("tool", "stale", "cause", "write", "changed", "held")
        }
        return counts | {
            "add": [{"table": found.table, "line": found.line} for found in self.remedy],
            "file": self.example.file,
            "line": self.example.line,
            "write_line": self.example_write and self.example_write.line,
        }


class _Suspect(NamedTuple):
    write: str
    link: Link | None


@dataclass(eq=False)
class _Change:
    """One change of a result, and the stale hits that it led to."""

    hit: Played
    suspects: dict[_Suspect, Record]
    length: int
    stale: int = 1
    blamed: bool = False


@dataclass
class _Evidence:
    """About one read tool. Windows in which the result held are counted by their length."""

    changes: list[_Change] = field(default_factory=list)
    calm: Counter[int] = field(default_factory=Counter)
    held: defaultdict[_Suspect, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))


class _Writes:
    """The last call of each write, and the last with each value, most recent last."""

    def __init__(self) -> None:
        self._last: defaultdict[Any, dict[Any, tuple[int, Record]]] = defaultdict(dict)

    def add(self, position: int, write: Record) -> None:
        for name, value in [(None, None), *_values(write)]:
            for tenant in write.tenant, _ANY_TENANT:
                calls = self._last[tenant, value]
                calls.pop((write.tool, name), None)
                calls[write.tool, name] = position, write

    def since(self, position: int, tenant: Any, read: Record) -> dict[_Suspect, Record]:
        found = {}
        for name, value in [(None, None), *_values(read)]:
            calls = reversed(self._last.get((tenant, value), {}).items())
            recent = takewhile(lambda call: call[1][0] > position, calls)
            for (tool, own), (_, write) in islice(recent, MAX_SUSPECTS):
                found[_Suspect(tool, Link(own, name) if name else None)] = write
        return found


def _values(record: Record) -> Iterator[tuple[str, str]]:
    """Each value that a path could name, with its placeholder."""
    for fields in argument_fields(record.args), result_fields(record.result):
        pairs = ((name, value) for name, values in fields.items() for value in values)
        yield from islice(pairs, MAX_FIELDS)


def blame(played: Sequence[Played], config: Config) -> list[Blame]:
    """The groups of stale hits, the largest first."""
    found = [
        group
        for tool, evidence in _gather(played, config).items()
        for group in _explain(tool, evidence, config)
    ]
    found.sort(key=lambda group: -group.stale)
    remedies.combine(setting for group in found for setting in group.remedy)
    return found


def _gather(played: Sequence[Played], config: Config) -> dict[str, _Evidence]:
    evidence = {call.record.tool: _Evidence() for call in played if call.stale}
    writes = _Writes()
    last: dict[str, tuple[int, Record, _Change | None]] = {}
    for position, call in enumerate(played if evidence else ()):
        record = call.record
        if call.key is None:
            writes.add(position, record)
        elif record.tool in evidence:
            found, policy = evidence[record.tool], config.tools[record.tool]
            since, before, change = last.get(call.key, (position, None, None))
            tenant = _ANY_TENANT if remedies.is_public(policy) else record.tenant
            held = before is not None and verdicts.held(policy, before, record)
            length = int(3 * math.log2(position - since or 1))  # in steps of a quarter
            if call.stale and held and change:
                change.stale += 1
            elif call.stale:
                change = _Change(call, writes.since(since, tenant, record), length)
                found.changes.append(change)
            if held:
                found.calm[length] += 1
                for suspect in writes.since(since, tenant, record):
                    found.held[suspect][length] += 1
            last[call.key] = position, record, change if call.stale else None
    return evidence


def _explain(tool: str, evidence: _Evidence, config: Config) -> Iterator[Blame]:
    by_suspect: defaultdict[_Suspect, list[_Change]] = defaultdict(list)
    for change in evidence.changes:
        for suspect in change.suspects:
            by_suspect[suspect].append(change)

    def weight(suspect: _Suspect) -> float:
        changed = len(by_suspect[suspect])
        share = changed / (changed + evidence.held[suspect].total() + 1)
        if suspect.link:  # results share many values by chance, such as a status
            share *= 1.1 if suspect.link.read.startswith(RESULT) else 1.5
        return share * (1.2 if parse(tool).nouns & parse(suspect.write).nouns else 1)

    left = Counter(change.length for change in evidence.changes)
    unaided = sum(not change.suspects for change in evidence.changes)  # no write ran at all
    guilty: dict[str, tuple[_Suspect, list[_Change]]] = {}
    for suspect in sorted(by_suspect, key=weight, reverse=True):
        changes = [change for change in by_suspect[suspect] if not change.blamed]
        if not changes:
            continue
        changed, held = Counter(change.length for change in changes), evidence.held[suspect]
        # One call lies in the windows of many reads, which are then no independent witnesses.
        repeats = len(changes) / len({id(change.suspects[suspect]) for change in changes})
        significant = _excess(changed, held, left, evidence.calm) > SIGNIFICANT * math.sqrt(repeats)
        if significant or _likely(
            len(changes), held.total(), left.total(), evidence.calm.total(), unaided
        ):
            for change in changes:
                change.blamed = True
            left -= changed
            guilty.setdefault(suspect.write, (suspect, []))[1].extend(changes)
    for suspect, changes in guilty.values():
        yield _by_write(tool, suspect, changes, evidence.held[suspect].total(), config)
    yield from _by_no_write(tool, [c for c in evidence.changes if not c.blamed], evidence, config)


def _excess(
    changed: Counter[int], held: Counter[int], left: Counter[int], calm: Counter[int]
) -> float:
    """By how many standard deviations results changed more with a write than in all windows.

    A result that changes by itself does so more in long windows, which also hold more writes. So
    only windows of like length are compared, by the Cochran-Mantel-Haenszel test.
    """
    excess = variance = 0.0
    for length, with_it in (changed + held).items():
        windows = left[length] + calm[length]
        rate = left[length] / windows
        excess += changed[length] - with_it * rate
        variance += with_it * rate * (1 - rate) * (windows - with_it) / max(windows - 1, 1)
    return (excess - 0.5) / math.sqrt(variance) if variance else 0.0


def _likely(changed: int, held: int, left: int, calm: int, unaided: int) -> bool:
    """For where no test can tell: there are few changes, or a write is in nearly every window."""
    share, others = changed / (changed + held), left - changed
    if left >= FEW:
        return share >= (0.9 if others else 0.5) and not unaided
    without = (others + 0.1) / (others + calm - held + 1)
    return share >= 2 * without * (1 + unaided) or (share >= 0.5 and not unaided)


def _by_write(
    tool: str, suspect: _Suspect, changes: list[_Change], held: int, config: Config
) -> Blame:
    write, named = suspect.write, remedies.placeholders(config.tools[tool])
    shared, calls = [], []
    for change in changes:
        own = {key: call for key, call in change.suspects.items() if key.write == write}
        # The call that touched the read's own entity, if one did.
        best = max(own, key=lambda key: (bool(key.link and key.link.read in named), key == suspect))
        calls.append(call := own[best])
        links = {key.link for key, other in own.items() if key.link and other is call}
        for who in "user", "session":
            if getattr(call, who) == getattr(change.hit.record, who):
                links.add(Link(f"@{who}", f"@{who}"))
        shared.append(links)
    remedy = remedies.for_write(config, tool, write, set.intersection(*shared))
    return Blame(
        tool,
        _stale(changes),
        "write",
        write,
        remedy,
        len(changes),
        held,
        changes[0].hit.record,
        calls[0],
    )


def _by_no_write(
    tool: str, changes: list[_Change], evidence: _Evidence, config: Config
) -> Iterator[Blame]:
    if not changes:
        return
    hits = [(change.hit.record, change.hit.origin or change.hit.record) for change in changes]
    if all((hit.tenant, hit.user) != (origin.tenant, origin.user) for hit, origin in hits):
        cause, remedy = "scope", [Setting(tool, "scope", "user")]
    else:
        ages = [a.time - b.time for a, b in hits if a.time is not None and b.time is not None]
        cause, remedy = "lifetime", remedies.for_lifetime(config, tool, min(ages, default=0))
    yield Blame(
        tool, _stale(changes), cause, None, remedy, len(changes), evidence.calm.total(), hits[0][0]
    )


def _stale(changes: list[_Change]) -> int:
    return sum(change.stale for change in changes)
