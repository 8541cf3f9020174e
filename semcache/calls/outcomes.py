"""What the steps of a read give: a lookup a `Hit` or a `Miss`, and the whole a `Hit` or `Ran`."""

from typing import Any

import msgspec

from semcache.events import Tier
from semcache.policy import Scope
from semcache.reasons import Reason
from semcache.semantic.query import Search
from semcache.stores.base import Entry


class Miss(msgspec.Struct, frozen=True):
    key: str  # where the result belongs; empty if the call has no key
    reason: Reason
    bypass: bool = False  # the cache can do nothing for this call
    stale_token: str | None = None  # what invalidated its entry
    written_by: str | None = None  # the write tool that deleted it, if that ran here
    other_code: str | None = None  # of the entry that was found, if that is why it missed
    search: Search | None = None
    bucket: str | None = None  # where the semantic tier looked
    session_key: str | None = None  # where a workflow belongs if a step has that scope
    entry: Entry | None = None  # a good entry that can't answer this call's `limit`


class Hit(msgspec.Struct, frozen=True):
    key: str  # the call's own, even if a similar call's entry answered
    entry: Entry
    value: Any  # a private copy
    scope: Scope
    now: float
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
    approximate: bool
    scope: Scope  # of all that it used
    foreign: bool  # it used what another caller or cache has
    limit: int | None = None  # as its call gave it, before the tool could change its arguments
    entry: Entry | None = None


class Ran(msgspec.Struct, frozen=True):
    """The tool was asked."""

    miss: Miss
    value: Any = None
    error: BaseException | None = None
    fetch: Fetch | None = None
    not_stored: Reason | None = None
    shadowing: Hit | None = None  # what would have been served
    right: bool | None = None  # whether the hit that was held back equals the result

    @property
    def failed(self) -> bool:
        return self.error is not None  # an exception may be falsy
