"""The types that the read flow and the semantic tier exchange.

The flow sends a `Query`, and the tier answers with a `Search`. Each side also gives the other a
callback: `LoadEntry` loads a candidate's entry, and `Learn` reports what the tool returned.

A `Query` never changes. Inside the tier it is wrapped in a `Lookup` (`lookup.py`), which adds the
models and the working state of the search, and which the flow never sees.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from semcache.driver import Driver
from semcache.reasons import Reason
from semcache.semantic.settings import Semantic
from semcache.stores.base import Entry, Owner


class Asker(NamedTuple):
    """Identifies one session's use of one search tool, so that its retries can be recognised."""

    name: str  # the name under which its recent searches are kept
    resumable: bool  # whether the session may go on in another worker


class Query(msgspec.Struct, frozen=True):
    """A call that missed the exact tier."""

    tool: str
    version: str
    settings: Semantic
    key: str
    bucket: str  # calls share it if they have the same tenant, scope, tool and other arguments
    texts: tuple[str, ...]  # one for each of `settings.fields`
    owner: Owner
    shadow: bool  # in shadow mode, the tool will run whatever the answer
    tool_seconds: float | None  # the tool's recent typical real duration, once known
    limit: int | None  # how many items it asks for, if the tool has a `limit`
    asker: Asker | None  # None outside search mode
    warn: Callable[[str, str], None]  # logs a message once for the tool and a topic


class Found(msgspec.Struct, frozen=True):
    """An entry that passed the lifetime and stamp checks, and a private copy of its value."""

    entry: Entry
    value: Any
    content: Any  # the tool's own result, where an adapter has wrapped it
    unfit: Reason | None = None  # why it can't answer this call, though it may answer others


# Looks a key up as the exact tier does. Gives None if the entry is dead; raises if the store fails.
LoadEntry = Callable[[str], Awaitable[Found | None]]
# Tells the tier the tool's own result, and the entry that now holds it if there is one.
Learn = Callable[[Driver, Any, Entry | None], Awaitable[None]]


@dataclass(slots=True)
class Search:
    """The tier's answer to a query: a result to serve, or the reason why there is none."""

    reason: Reason
    found: Found | None = None  # set only if it may be served
    source: str | None = None  # the key of the candidate that `reason` is about
    similarity: float | None = None
    detail: str | None = None  # plain words that may quote the texts
    audit: bool = False  # run the tool in place of serving `found`, and compare the two
    learn: Learn | None = None  # call it once the tool has run; it may fill in the fields above
    matched: tuple[str, ...] | None = None  # the texts of `source`, if its entry is alive
