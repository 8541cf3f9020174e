"""The errors that semcache raises. A tool's own exceptions pass through unchanged."""

from semcache.reasons import IdempotencyReason


class SemcacheError(Exception):
    """The base class of semcache's errors.

    The message is meant for the user, so commands print it without a traceback.
    """


class ConfigError(SemcacheError, ValueError):
    """A policy, an option or a config file is invalid.

    Examples:
        >>> cache.declare("get_rate", tll=30)
        Traceback (most recent call last):
        semcache.errors.ConfigError: tool 'get_rate': unknown key 'tll'; did you mean 'ttl'?
    """


class InputError(SemcacheError, ValueError):
    """A trace, a file of labelled pairs or another input can't be used."""


class IdentityError(SemcacheError, RuntimeError):
    """A call lacks the tenant or user that its policy needs, or its caller is in doubt.

    Examples:
        >>> from semcache import IdentityError
        >>> with cache.session(tenant="acme"):  # get_order has user scope
        ...     try:
        ...         get_order(7)
        ...     except IdentityError:
        ...         print("who is calling?")
        who is calling?
    """


class ModelError(SemcacheError):
    """An embedder or a verifier can't be loaded.

    `Cache.load_models` raises it. A tool call doesn't, and goes on with exact matching.
    """


class StoreError(SemcacheError):
    """The store can't be reached, and carrying on without it would be unsafe.

    For example, a write has an idempotency key, or the cache has `on_outage="refuse"`.
    """


class IdempotencyError(SemcacheError):
    """A write was refused, because running it might repeat an earlier attempt.

    Attributes:
        reason: A code for why, such as `"idempotency_unknown"`, which `Cache.resolve` settles.

    Examples:
        >>> from semcache import IdempotencyError
        >>> with Cache("sqlite:///cache.db", tenant="acme", user="ann") as shop:
        ...     shop.call("refund", {"cents": 500}, lambda: "done", idempotency_key="r1")
        ...     try:
        ...         shop.call("refund", {"cents": 900}, lambda: "done", idempotency_key="r1")
        ...     except IdempotencyError as error:
        ...         print(error.reason)
        'done'
        idempotency_conflict
    """

    reason: IdempotencyReason = "idempotency_unknown"
