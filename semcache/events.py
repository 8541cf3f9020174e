"""What the cache reports about each call."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec

from semcache.reasons import Reason

Outcome = Literal["hit", "miss", "bypass", "shadow", "write", "notice"]
Tier = Literal["exact", "semantic", "workflow"]

AGING = 0.3  # the share of its lifetime past which an entry counts as aging


class Event(msgspec.Struct, omit_defaults=True):
    """What the cache did with one call, or a notice about a tool. Hooks get one after each call.

    By default it holds codes, times and hashes, but no arguments or results. Times are in seconds.

    Attributes:
        tool: The tool's name.
        outcome: `"hit"`, `"miss"`, `"bypass"` (the cache could do nothing), `"shadow"` (it would
            have been a hit), `"write"`, or `"notice"` (a change in a tool's state, with no call).
        reason: A code for why, such as `"expired"`. `semcache.reasons` lists them all.
        version: The tool's version.
        key: The hash that identifies the call.
        tier: What served a hit, or would have in shadow mode.
        fetched_at: When the fetch of the result began, by the cache's clock.
        fetch_seconds: How long that fetch took.
        ttl_remaining: How long the entry has left to live.
        staleness: The entry's age over its lifetime.
        cost: The price of the fetch, nested calls included.
        approximate: Whether the result is a semantic hit, or was built from one.
        duration: The real time that the whole call took.
        overhead: The part of that which the cache itself took.
        similarity: The similarity of the nearest semantic candidate, whether served or not.
        source: That candidate's key.
        not_stored: A code for why a fetched result was not kept.
        right: In shadow mode or an audit: whether the hit matched the fresh result.
        error: The class of the exception that the call raised.
        explanation: The reason in words. Calls have it only with `Cache(explain=True)`.
        arguments: The call's arguments, only with `Cache(record_data=True)`.
        result: The call's result, only with `Cache(record_data=True)`.
        resource: The path whose write invalidated the entry. Values in it show as `*`, unless
            `explain` or `record_data` is set.
        written_by: The tool that made that write, if it ran in this process.

    Examples:
        >>> events = []
        >>> hook = cache.on_event(events.append)
        >>> order = get_order(7)
        >>> events[-1].outcome, events[-1].tier, events[-1].aging
        ('hit', 'exact', False)
    """

    tool: str
    outcome: Outcome
    reason: Reason
    version: str = "1"
    key: str | None = None
    tier: Tier | None = None
    fetched_at: float | None = None
    fetch_seconds: float | None = None
    ttl_remaining: float | None = None
    staleness: float | None = None
    cost: float = 0.0
    approximate: bool = False
    duration: float = 0.0
    overhead: float = 0.0
    similarity: float | None = None
    source: str | None = None
    not_stored: Reason | None = None
    right: bool | None = None
    error: str | None = None
    explanation: str | None = None
    arguments: dict[str, Any] | None = None
    result: Any = None
    resource: str | None = None
    written_by: str | None = None

    @property
    def aging(self) -> bool:
        """Whether more than 30% of the entry's lifetime had passed."""
        return self.staleness is not None and self.staleness > AGING

    @property
    def audited(self) -> Literal["exact", "semantic"] | None:
        """The kind of hit that this call audited, or None if it was no audit with a verdict."""
        if self.reason != "audit" or self.right is None:
            return None
        return "semantic" if self.source else "exact"


# What `Cache.on_event` takes. It may be an async function.
Hook = Callable[[Event], object]
