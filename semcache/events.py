"""What the cache reports about each call."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec

from semcache.reasons import Reason

Outcome = Literal["hit", "miss", "bypass", "shadow", "write", "notice"]
Tier = Literal["exact", "semantic", "workflow"]

AGING = 0.3


class Event(msgspec.Struct, omit_defaults=True):
    """One call, or a notice about a tool. docs/reference/events.md lists the reason codes."""

    tool: str
    outcome: Outcome
    reason: Reason
    version: str = "1"
    key: str | None = None
    tier: Tier | None = None  # what served a hit, or would have in shadow mode
    fetched_at: float | None = None  # when the fetch of the result began, by the cache's clock
    fetch_seconds: float | None = None  # how long that fetch took
    ttl_remaining: float | None = None
    staleness: float | None = None  # age over lifetime
    cost: float = 0.0  # the price of that fetch, nested calls included
    approximate: bool = False  # a semantic hit, or built from one
    duration: float = 0.0  # real seconds for the whole call
    overhead: float = 0.0  # the part of that which the cache itself took
    similarity: float | None = None  # of the nearest candidate, served or not
    source: str | None = None  # that candidate's key
    not_stored: Reason | None = None  # why a fetched result was not kept
    right: bool | None = None  # in shadow mode or an audit: did the hit match the fresh result?
    error: str | None = None  # the class of the exception that the tool raised
    explanation: str | None = None  # only with Cache(explain=True)
    arguments: dict[str, Any] | None = None  # these two only with Cache(record_data=True)
    result: Any = None
    resource: str | None = None  # what invalidated its entry; with its values only if you ask
    written_by: str | None = None  # the write tool that did, if it ran in this process

    @property
    def aging(self) -> bool:
        """Whether the entry was well into its lifetime."""
        return self.staleness is not None and self.staleness > AGING

    @property
    def audited(self) -> Literal["exact", "semantic"] | None:
        """Which kind of hit this call was an audit of, if it reached a verdict."""
        if self.reason != "audit" or self.right is None:
            return None
        return "semantic" if self.source else "exact"


# What `Cache.on_event` takes. It may be an async function.
Hook = Callable[[Event], object]
