"""A tool's policy: the one model behind the decorators and the config file."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Required, Self, TypedDict, Unpack

import msgspec
from pydantic import BaseModel, BeforeValidator, Field, InstanceOf, field_validator, model_validator

from semcache.errors import ConfigError
from semcache.semantic.settings import Semantic
from semcache.support.validation import Duration, Names, Rate, Seconds, Settings, Share

Scope = Literal["session", "user", "tenant", "public"]
SCOPES: tuple[Scope, ...] = ("session", "user", "tenant", "public")  # narrowest first


def narrowest(a: Scope, b: Scope) -> Scope:
    """Return whichever of two scopes is shared by fewer callers."""
    return min(a, b, key=SCOPES.index)


class ResultPattern(Settings):
    """`cache_if` without a function: regular expressions, searched in a result's text or JSON.

    Attributes:
        matches: A result is stored only if this is found.
        not_matches: A result is stored only if this is not found.

    Examples:
        >>> from semcache.adapters import ResultPattern
        >>> may_store = ResultPattern(not_matches="^Sorry")
        >>> may_store("Sorry, try again later")
        False
    """

    matches: re.Pattern[str] | None = None
    not_matches: re.Pattern[str] | None = None

    def __call__(self, result: Any) -> bool:
        if isinstance(result, bytes | bytearray):
            result = result.decode(errors="replace")
        elif not isinstance(result, str):
            result = msgspec.json.encode(result, enc_hook=_jsonable).decode()
        if self.matches and not self.matches.search(result):
            return False
        return not (self.not_matches and self.not_matches.search(result))


def _jsonable(value: Any) -> Any:
    return value.model_dump(mode="json") if isinstance(value, BaseModel) else str(value)


class ReadIf(Settings):
    """`read_if` without a function: a rule for which calls of a tool are reads.

    A call is a read if its `argument` is `one_of` some values, or is text in which `not_matches`
    finds nothing, or if the argument that `sql` names holds a query.
    """

    argument: str | None = None
    one_of: Annotated[
        tuple[str | int | float | bool, ...],
        BeforeValidator(lambda value: (value,) if isinstance(value, str) else value),
    ] = ()
    not_matches: re.Pattern[str] | None = None
    sql: str | None = None
    dialect: str | None = None
    stateless: bool = False  # each call gets a new connection, so USE and BEGIN don't outlast it

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = {key for key, value in self.given().items() if value}
        by_value = given in ({"argument", "one_of"}, {"argument", "not_matches"})
        by_sql = given - {"dialect", "stateless"} == {"sql"}
        if not (by_value or by_sql):
            raise ValueError(_READ_IF_FORMS)
        return self


_READ_IF_FORMS = (
    'give a function, { argument = "method", one_of = ["GET"] }, '
    '{ argument = "query", not_matches = "mutation" } or '
    '{ sql = "query", dialect = "mysql" }'
)


class AdaptiveKeywords(TypedDict, total=False):
    """The keywords of `Adaptive`, for editors and type checkers."""

    min_ttl: Required[Duration]
    max_ttl: Required[Duration]
    stale_share: float


class Adaptive(Settings):
    """Fits the lifetimes of a read to how often its results change.

    Lifetimes start at the tool's `ttl`. Each refetch shows whether a result has changed, so that
    stable keys come to live longer, and volatile ones shorter.

    Keyword Args:
        min_ttl: The shortest lifetime, in seconds or as a `timedelta`. Required.
        max_ttl: The longest lifetime. Required.
        stale_share: The share of stale answers to aim at, over time. Default: 0.05.

    Examples:
        >>> from semcache import Adaptive
        >>> @cache.read(ttl=300, adaptive=Adaptive(min_ttl=10, max_ttl=86_400))
        ... def get_price(product):
        ...     return 9.99
    """

    min_ttl: Seconds
    max_ttl: Seconds
    stale_share: Share = 0.05

    def __init__(self, /, **settings: Unpack[AdaptiveKeywords]) -> None:
        super().__init__(**settings)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_ttl > self.max_ttl:
            raise ValueError("min_ttl is above max_ttl")
        return self


class Policy(Settings):
    """The validated settings of one tool, as `Cache.policy` returns them.

    Its attributes are the settings that `Cache.read` and `Cache.write` describe.

    Examples:
        >>> policy = cache.policy("get_order")
        >>> policy.ttl, policy.scope
        (60.0, 'user')
    """

    # For every kind of tool.
    version: str = "1"
    cost: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.0
    ignore: Names = ()
    instance_key: str | Callable[[Any], Any] | None = None

    # For reads and workflows.
    ttl: Seconds | Callable[[Any], float | None] | None = None
    category: str | None = None
    jitter: Annotated[float, Field(ge=0, lt=1)] = 0.0
    adaptive: Adaptive | None = None
    refresh_ahead: Share | None = None
    scope: Scope = "user"
    reads: Names | None = None
    cache_if: Callable[[Any], Any] | None = None
    limit: str | None = None  # the argument that only cuts a ranked list, such as "top_k"
    semantic: Semantic | None = None
    shadow: bool = False
    audit: Rate | None = None  # the cache's if None
    refresh_if: dict[str, str | bool | int] | Callable[[dict[str, Any]], Any] | None = None
    probe: Callable[[dict[str, Any]], Any] | None = None
    files: Names = ()
    stale_if_error: Seconds | Literal[0] | None = None
    read_if: InstanceOf[ReadIf] | Callable[[dict[str, Any]], Any] | None = None

    # For writes.
    writes: Names | None = None
    idempotency_key: str | Callable[[dict[str, Any]], Any] | None = None

    @field_validator("version", mode="before")
    @classmethod
    def _version_text(cls, value: Any) -> Any:
        return str(value) if type(value) is int else value

    @field_validator("cache_if", "ttl", "instance_key", "idempotency_key", "read_if", "refresh_if")
    @classmethod
    def _not_async(cls, value: Any) -> Any:
        if inspect.iscoroutinefunction(value):
            raise ValueError("give a plain function, not an async one")
        return value

    @field_validator("cache_if", mode="before")
    @classmethod
    def _cache_if(cls, value: Any) -> Any:
        if isinstance(value, str):
            raise ValueError('give a function, or a table such as { not_matches = "^Error" }')
        return ResultPattern(**value) if isinstance(value, dict) else value

    @field_validator("refresh_if", mode="before")
    @classmethod
    def _refresh_if(cls, value: Any) -> Any:
        is_table = isinstance(value, dict) and all(
            isinstance(flag, str | int) and flag != "" for flag in value.values()
        )
        if not (value is None or callable(value) or is_table):
            raise ValueError(
                'give a function, or a table such as { force = true, "options.cache" = "off" }'
            )
        return value

    @field_validator("read_if", mode="before")
    @classmethod
    def _read_if(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return ReadIf(**value)
        if not (value is None or callable(value) or isinstance(value, ReadIf)):
            raise ValueError(_READ_IF_FORMS)
        return value

    @classmethod
    def of(cls, tool: str, settings: Mapping[str, Any]) -> Self:
        """Validate a tool's settings, naming the tool in any error."""
        try:
            return cls(**settings)
        except ConfigError as error:
            raise ConfigError(f"tool {tool!r}: {error}") from None

    @property
    def kind(self) -> Literal["read", "write"]:
        """`"read"` if the policy has a lifetime, and otherwise `"write"`."""
        return "write" if self.ttl is None and self.category is None else "read"
