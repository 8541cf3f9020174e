"""The evidence: the span between two identical reads is calm if the result held."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from semcache.evaluation.blame.calls import Call, Usage, key_of

Flags = NDArray[np.bool_]
Numbers = NDArray[np.int64]
Sharing = Literal["tenant", "user", "session"]

_AGREEING = 0.9  # callers share their results if at least this share of comparisons agrees
_ENOUGH = 3


@dataclass
class Spans:
    firsts: list[Call]  # the read that opens each span
    start: Numbers
    end: Numbers
    changed: Flags
    failed: Flags  # the second read failed, which a deletion can cause, or an outage
    age: NDArray[np.float64]  # seconds; NaN without times
    longest_held: float  # seconds for which one result was seen to stay the same
    sharing: Sharing = "user"  # among whom reads count as identical
    across_users: tuple[int, int] = (0, 0)  # comparisons that agreed, and all

    @property
    def calm(self) -> Flags:
        return ~self.changed

    def holding(self, positions: Numbers) -> Flags:
        """Which spans hold one of these sorted positions."""
        return np.searchsorted(positions, self.end) > np.searchsorted(positions, self.start)


def positions(calls: Iterable[Call]) -> Numbers:
    return np.sort(np.array([call.position for call in calls], dtype=np.int64))


def spans_of(usage: Usage, ignored: Iterable[str], writes: Numbers) -> Spans:
    """Pools the evidence of a tenant's users if they get the same results, and else parts it."""
    calls = [(call, key_of(call.record.args, ignored)) for call in usage.calls if call.observed]
    pooled = list(_pairs(calls, "tenant"))
    others = _spans([(a, b) for a, b in pooled if a.record.user != b.record.user and not b.failed])
    quiet = ~others.holding(writes)
    across = int(others.calm.sum()), int((others.calm | quiet).sum())
    agree = not (others.changed & quiet).any() and others.calm.sum() >= _AGREEING * len(quiet)
    sharing: Sharing = "tenant" if agree else "user"
    pairs = pooled if agree else list(_pairs(calls, "user"))
    if _differs_by_session(pairs, writes):
        sharing, pairs = "session", list(_pairs(calls, "session"))
    found = _spans(pairs)
    found.sharing, found.across_users = sharing, across
    return found


def _differs_by_session(pairs: list[tuple[Call, Call]], writes: Numbers) -> bool:
    spans = _spans(pairs)
    within = np.array([a.record.session == b.record.session for a, b in pairs], dtype=bool)
    quiet = ~spans.holding(writes) & ~spans.failed
    changed, between = spans.changed & quiet, quiet & ~within
    return bool(
        (quiet & within).sum() >= _ENOUGH
        and not (changed & within).any()
        and changed.sum() >= max(_ENOUGH, between.sum() / 2)
    )


def _pairs(calls: list[tuple[Call, str]], sharing: Sharing) -> Iterator[tuple[Call, Call]]:
    last: dict[Hashable, Call] = {}
    for call, arguments in calls:
        record = call.record
        user = record.user if sharing != "tenant" else None
        key = record.tenant, user, sharing == "session" and record.session, record.vary, arguments
        if key in last:
            yield last[key], call
        if call.result.not_stored == "unfinished":
            last.pop(key, None)  # it is never stored, and the result before it is outdated
        elif not call.failed:  # an error is never stored either, so it opens no span
            last[key] = call


def _spans(pairs: list[tuple[Call, Call]]) -> Spans:
    def times(side: int) -> NDArray[np.float64]:
        return np.array([pair[side].record.time for pair in pairs], dtype=np.float64)

    changed = [b.failed or a.result.same != b.result.same for a, b in pairs]
    # A write that was running during either read may be the cause of a change.
    edges = [
        (a.overlaps[0], b.overlaps[1]) if differs else (a.position, b.position)
        for (a, b), differs in zip(pairs, changed, strict=True)
    ]
    start, end = np.array(edges, dtype=np.int64).reshape(-1, 2).T
    failed = np.array([b.failed for _, b in pairs], dtype=bool)
    age = np.abs(times(1) - times(0))
    held: dict[int, float] = {}
    for (a, b), differs, seconds in zip(pairs, changed, np.nan_to_num(age), strict=True):
        held[b.position] = 0.0 if differs else held.get(a.position, 0.0) + seconds
    longest = max(held.values(), default=0.0)
    return Spans([a for a, _ in pairs], start, end, np.array(changed, bool), failed, age, longest)
