"""The errors that semcache raises. A tool's own exceptions pass through unchanged."""

from semcache.reasons import IdempotencyReason


class SemcacheError(Exception):
    """Base class. The message is meant for the user, so commands print it without a traceback."""


class ConfigError(SemcacheError, ValueError):
    """A policy, option or config file is invalid."""


class InputError(SemcacheError, ValueError):
    """A trace, pair file or other input can't be read."""


class IdentityError(SemcacheError, RuntimeError):
    """A call lacks the tenant or user that its policy needs."""


class ModelError(SemcacheError):
    """An embedder or verifier can't be loaded."""


class StoreError(SemcacheError):
    """The store can't be reached, where carrying on without it would be unsafe."""


class IdempotencyError(SemcacheError):
    """A write was refused because running it might repeat an earlier attempt."""

    reason: IdempotencyReason = "idempotency_unknown"
