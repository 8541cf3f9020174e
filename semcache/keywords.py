"""The names and types of all settings, for editors and type checkers.

Each class lists what may be given as keywords, or as a dict for a nested setting. None has any
effect at run time: the models in `options.py`, `policy.py` and `semantic/settings.py` validate the
values and hold the defaults, and a test keeps the names here equal to their fields. Each setting is
described in the docstring of the function that takes it.
"""

import os
from collections.abc import Callable, Collection, Mapping
from datetime import tzinfo
from re import Pattern
from typing import Any, Literal, TypedDict

from semcache.events import Hook
from semcache.keys.identity import Name
from semcache.policy import Adaptive, AdaptiveKeywords, ReadIf, Scope
from semcache.semantic.settings import Semantic, SemanticKeywords
from semcache.support.validation import Duration, OneOrMore

# A function that is given the dict of a call's arguments.
OfArguments = Callable[[dict[str, Any]], object]


class CacheKeywords(TypedDict, total=False):
    """The options of `Cache`."""

    namespace: str
    tenant: Name | None
    user: Name | None
    categories: Mapping[str, Duration]
    ignore_settings: OneOrMore
    max_bytes: int
    max_entry_bytes: int
    max_vectors: int
    timezone: str | tzinfo | None
    audit: float
    shadow: bool
    shadow_pairs: str | None
    explain: bool
    record_data: bool
    record: str | os.PathLike[str] | None
    record_results: Literal["full", "hash"]
    record_max_bytes: int
    seed: int | None
    lease: Duration
    grace: float
    autocommit: bool
    flight_timeout: Duration
    prefix: str
    store_timeout: Duration
    on_outage: Literal["run", "refuse"]
    idempotency_store: str | None
    idempotency_ttl: Duration
    idempotency_may_forget: bool


class ConfigOverrides(CacheKeywords, total=False):
    """The keywords of `Cache.from_config`, which are all the arguments of `Cache`."""

    store: Any
    clock: Callable[[], float]
    on_event: Hook | None


class ResultPatternTable(TypedDict, total=False):
    """`cache_if` as a dict."""

    matches: str | Pattern[str] | None
    not_matches: str | Pattern[str] | None


class ReadIfTable(TypedDict, total=False):
    """`read_if` as a dict."""

    argument: str | None
    one_of: str | Collection[str | float | bool]
    not_matches: str | Pattern[str] | None
    sql: str | None
    dialect: str | None
    stateless: bool


class ToolKeywords(TypedDict, total=False):
    """The settings that every kind of tool takes."""

    version: str | int
    cost: float
    ignore: OneOrMore
    instance_key: str | Callable[[Any], object] | None


class WriteKeywords(ToolKeywords, total=False):
    """The settings of `Cache.write`."""

    writes: OneOrMore | None
    idempotency_key: str | OfArguments | None


class WorkflowKeywords(ToolKeywords, total=False):
    """The settings of `Cache.workflow`."""

    ttl: Duration | Callable[[Any], float | None] | None
    category: str | None
    jitter: float
    adaptive: Adaptive | AdaptiveKeywords | None
    refresh_ahead: float | None
    scope: Scope
    reads: OneOrMore | None
    cache_if: Callable[[Any], object] | ResultPatternTable | None
    limit: str | None
    shadow: bool
    audit: float | None
    refresh_if: Mapping[str, str | bool | int] | OfArguments | None
    probe: OfArguments | None
    files: OneOrMore
    stale_if_error: Duration | None


class ReadKeywords(WorkflowKeywords, total=False):
    """The settings of `Cache.read`, for a tool that only reads."""

    semantic: Semantic | SemanticKeywords | None


class ReadWriteKeywords(ReadKeywords, WriteKeywords):
    """The settings of `Cache.read`, for a tool that both reads and writes."""

    read_if: ReadIf | ReadIfTable | OfArguments


class PolicyKeywords(ReadKeywords, WriteKeywords, total=False):
    """The settings of `Cache.declare`, which takes any kind of tool."""

    read_if: ReadIf | ReadIfTable | OfArguments | None
