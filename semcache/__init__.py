"""A cache for the tool calls of LLM agents: exact and semantic tiers with write invalidation."""

from semcache.cache import Cache
from semcache.errors import (
    ConfigError,
    IdempotencyError,
    IdentityError,
    InputError,
    ModelError,
    SemcacheError,
    StoreError,
)
from semcache.events import Event
from semcache.policy import Adaptive
from semcache.semantic.settings import Semantic
from semcache.sessions import Session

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
