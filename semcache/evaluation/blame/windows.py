"""Pairs each read with the next identical one. What lies between the two is a window.

A window is calm if the result held, which speaks for the writes in it. If the result changed,
those writes are suspects.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from semcache.evaluation.blame.calls import ToolUsage, TracedCall, key_of

Flags = NDArray[np.bool_]  # one for each window
Integers = NDArray[np.int64]
Sharing = Literal["tenant", "user", "session"]
ReadPair = tuple[TracedCall, TracedCall]

# The ages, in seconds, past which a result may change by itself. `suggest` picks a `ttl` from them.
AGES = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)
_AGREEING = 0.9  # callers share their results if at least this share of comparisons agrees
_ENOUGH = 3  # windows, to show that results differ by session


@dataclass
class Windows:
    """All the windows of one read tool. Each array has an item for each window."""

    firsts: list[TracedCall]  # the read that opens it
    start: Integers  # its first position
    end: Integers  # just past its last position
    changed: Flags
    failed: Flags  # the second read failed, which a deletion can cause, or an outage
    age: NDArray[np.float64]  # seconds between the two reads; NaN without times
    longest_held: float  # seconds for which one result was seen to stay the same
    sharing: Sharing = "user"  # among whom reads count as identical
    across_users: tuple[int, int] = (0, 0)  # comparisons between users that agreed, and all

    @property
    def calm(self) -> Flags:
        return ~self.changed

    def containing(self, positions: Integers) -> Flags:
        """Return the windows that contain one of these sorted positions."""
        return np.searchsorted(positions, self.end) > np.searchsorted(positions, self.start)


def positions(calls: Iterable[TracedCall]) -> Integers:
    """Return the positions of these calls, sorted."""
    return np.sort(np.array([call.position for call in calls], dtype=np.int64))


def windows_between(pairs: list[ReadPair], changed: list[bool]) -> Windows:
    """Make a window of each pair of reads. `changed` says whether their results differ."""
    starts, ends = [], []
    for (first, second), differs in zip(pairs, changed, strict=True):
        # A write that was running during either read may be the cause of a change.
        starts.append(first.overlaps[0] if differs else first.position)
        ends.append(second.overlaps[1] if differs else second.position)
    opened = np.array([first.record.time for first, _ in pairs], dtype=np.float64)
    closed = np.array([second.record.time for _, second in pairs], dtype=np.float64)
    age = np.abs(closed - opened)
    held_for: dict[int, float] = {}  # by a read's position
    for (first, second), differs, seconds in zip(pairs, changed, np.nan_to_num(age), strict=True):
        held_for[second.position] = 0.0 if differs else held_for.get(first.position, 0.0) + seconds
    return Windows(
        firsts=[first for first, _ in pairs],
        start=np.array(starts, dtype=np.int64),
        end=np.array(ends, dtype=np.int64),
        changed=np.array(changed, dtype=bool),
        failed=np.array([second.failed for _, second in pairs], dtype=bool),
        age=age,
        longest_held=max(held_for.values(), default=0.0),
    )


def windows_of(usage: ToolUsage, ignored: Iterable[str], writes: Integers) -> Windows:
    """Find the windows of a tool with no policy to say whose reads are identical.

    A tenant's users count as one caller if they get the same results. Otherwise each user stands
    alone, or each session. `ignored` names arguments, and `writes` has the position of every write.
    """
    calls = [(call, key_of(call.record.args, ignored)) for call in usage.calls if call.observed]
    pooled = list(_pairs(calls, "tenant"))
    across = _compared(
        [(a, b) for a, b in pooled if a.record.user != b.record.user and not b.failed]
    )
    no_write = ~across.containing(writes)
    agreed = int(across.calm.sum())
    users_agree = not (across.changed & no_write).any() and agreed >= _AGREEING * len(no_write)
    sharing: Sharing = "tenant" if users_agree else "user"
    pairs = pooled if users_agree else list(_pairs(calls, "user"))
    if _differs_by_session(pairs, writes):
        sharing, pairs = "session", list(_pairs(calls, "session"))
    found = _compared(pairs)
    found.sharing = sharing
    found.across_users = agreed, int((across.calm | no_write).sum())
    return found


def _differs_by_session(pairs: list[ReadPair], writes: Integers) -> bool:
    """Return True if, with no write, results hold within a session and differ between sessions."""
    windows = _compared(pairs)
    within = np.array([a.record.session == b.record.session for a, b in pairs], dtype=bool)
    quiet = ~windows.containing(writes) & ~windows.failed
    changed, between = windows.changed & quiet, quiet & ~within
    return bool(
        (quiet & within).sum() >= _ENOUGH
        and not (changed & within).any()
        and changed.sum() >= max(_ENOUGH, between.sum() / 2)
    )


def _pairs(calls: list[tuple[TracedCall, str]], sharing: Sharing) -> Iterator[ReadPair]:
    """Pair each call with the last one that had the same arguments and shares its results."""
    last: dict[Hashable, TracedCall] = {}
    for call, arguments in calls:
        record = call.record
        user = record.user if sharing != "tenant" else None
        session = record.session if sharing == "session" else None
        key = record.tenant, user, session, record.vary, arguments
        if key in last:
            yield last[key], call
        if call.result.not_stored == "unfinished":
            last.pop(key, None)  # it is never stored, and the result before it is outdated
        elif not call.failed:  # an error is never stored either, so it opens no window
            last[key] = call


def _compared(pairs: list[ReadPair]) -> Windows:
    """Make windows in which any difference between the two results counts as a change."""
    changed = [
        second.failed or first.result.digest != second.result.digest for first, second in pairs
    ]
    return windows_between(pairs, changed)
