"""A cache for the tool calls of LLM agents: exact and semantic tiers with write invalidation."""

from importlib import import_module
from typing import TYPE_CHECKING

from semcache.errors import (
    ConfigError,
    IdempotencyError,
    IdentityError,
    InputError,
    ModelError,
    SemcacheError,
    StoreError,
)

if TYPE_CHECKING:
    from semcache.cache import Cache
    from semcache.events import Event
    from semcache.keys.sessions import Session
    from semcache.policy import Adaptive
    from semcache.semantic.settings import Semantic

__all__ = [
    "Adaptive",
    "Cache",
    "ConfigError",
    "Event",
    "IdempotencyError",
    "IdentityError",
    "InputError",
    "ModelError",
    "Semantic",
    "SemcacheError",
    "Session",
    "StoreError",
]

# The module of each name that is loaded on first use, so that the command line starts without
# pydantic and asyncio.
_MODULES = {
    "Adaptive": "policy",
    "Cache": "cache",
    "Event": "events",
    "Semantic": "semantic.settings",
    "Session": "keys.sessions",
}


if not TYPE_CHECKING:  # or a type checker would accept any misspelt import

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'semcache' has no attribute {name!r}")
        return getattr(import_module(f"semcache.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
