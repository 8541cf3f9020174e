"""The results of the steps of a read.

A lookup gives a `Hit` or a `Miss`. After a miss the tool runs, so a whole read gives a `Hit` or a
`Ran`. The event is built from that, in `telemetry/building.py`.
"""

from typing import Any

import msgspec

from semcache.events import Tier
from semcache.policy import Scope
from semcache.reasons import Reason
from semcache.semantic.query import Search
from semcache.stores.base import Entry


class Miss(msgspec.Struct, frozen=True):
    """A lookup found nothing to serve. It says why, and carries what the fetch will need."""

    key: str  # where the result belongs; empty if the call has no key
    reason: Reason
    bypass: bool = False  # the cache can do nothing for this call
    stale_token: str | None = None  # the resource token whose deletion invalidated its entry
    written_by: str | None = None  # the write tool that deleted it, if that ran here
    other_code: str | None = None  # the `code` of the entry, if it missed as that isn't the call's
    search: Search | None = None  # the semantic tier's answer, if it was asked
    bucket: str | None = None  # where the semantic tier looked
    session_key: str | None = None  # where a workflow belongs if a step has that scope
    entry: Entry | None = None  # a good entry that can't answer this call's `limit`


class Hit(msgspec.Struct, frozen=True):
    """A lookup found an entry that may be served."""

    key: str  # the call's own, even if a similar call's entry answered
    entry: Entry
    value: Any  # a private copy
    scope: Scope
    now: float  # the time of the lookup, by the cache's clock
    staleness: float  # age over lifetime
    tier: Tier
    reason: Reason = "same_arguments"
    miss: Miss | None = None  # the lookup that came first, and found nothing
    in_place_of: Exception | None = None  # the tool's error, under stale_if_error


class Fetch(msgspec.Struct, frozen=True):
    """A run of the tool whose result was meant for the store."""

    key: str
    began: float  # by the cache's clock
    ended: float
    cost: float
    approximate: bool  # one of its steps was a semantic hit
    scope: Scope  # the narrowest among the tool and its steps
    foreign: bool  # it used a result of another caller or cache
    limit: int | None = None  # as its call gave it, before the tool could change its arguments
    entry: Entry | None = None  # set once the result has been stored


class Ran(msgspec.Struct, frozen=True):
    """A read went to the tool. It holds the result or the error, and says whether it was stored."""

    miss: Miss
    value: Any = None
    error: BaseException | None = None
    fetch: Fetch | None = None
    not_stored: Reason | None = None
    shadowing: Hit | None = None  # what would have been served
    right: bool | None = None  # whether the hit that was held back equals the result

    @property
    def failed(self) -> bool:
        """Whether the tool raised."""
        return self.error is not None  # an exception may be falsy
