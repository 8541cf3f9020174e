"""Settings of a whole cache: the keywords of `Cache` and the top level of a config file."""

import os
from datetime import tzinfo
from typing import Annotated, Any, Literal
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, InstanceOf, field_validator

from semcache.support.validation import Count, Names, Rate, Seconds, Settings

MEGABYTE = 2**20

# A tenant or user, which may be given as a number or a UUID, as to `cache.session`.
CallerName = Annotated[str, BeforeValidator(lambda v: str(v) if type(v) in (int, UUID) else v)]


class Options(Settings):
    """The validated options of a cache, with their defaults. The docstring of `Cache` has each."""

    namespace: str = ""
    tenant: CallerName | None = None
    user: CallerName | None = None
    categories: dict[str, Seconds] = Field(default_factory=dict)
    ignore_settings: Names = ()  # variables and attributes that fingerprints leave out

    max_bytes: Count = 256 * MEGABYTE  # of a memory or SQLite store
    max_entry_bytes: Count = 4 * MEGABYTE
    max_vectors: Count = 200_000  # in this process

    timezone: InstanceOf[tzinfo] | None = None  # where midnight is; any zone if None

    audit: Rate = 0.0
    shadow: bool = False
    shadow_pairs: str | None = None  # a file for the texts that shadow mode compared
    explain: bool = False
    record_data: bool = False
    record: Annotated[str, Field(min_length=1)] | None = None  # a file for a trace of every call
    record_results: Literal["full", "hash"] = "full"
    record_max_bytes: Count = 256 * MEGABYTE
    seed: int | None = None  # makes audits and jitter repeatable, and trains judges inline

    lease: Seconds = 30.0
    grace: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 30.0
    autocommit: bool = False  # outside `cache.transaction()`, a write that returned is committed
    flight_timeout: Seconds = 60.0

    prefix: str = "semcache"  # of Redis keys
    store_timeout: Seconds = 0.25
    on_outage: Literal["run", "refuse"] = "run"  # for a write whose lease can't be taken
    idempotency_store: str | None = Field(None, repr=False)  # a URL may hold a password
    idempotency_ttl: Seconds = 86_400.0
    idempotency_may_forget: bool = False  # accept a Redis that loses keys when it restarts

    @field_validator("record", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @field_validator("timezone", mode="before")
    @classmethod
    def _zone_by_name(cls, value: Any) -> Any:
        try:
            return ZoneInfo(value) if isinstance(value, str) else value
        except (KeyError, ValueError, OSError):
            raise ValueError(
                f'{value!r:.60} is no known zone; give one like "Europe/Oslo"'
            ) from None
