"""Choosing how long a new entry lives.

A lifetime is the tool's fixed `ttl`, what its `ttl` function makes of the result, or what
`adaptive.py` has learnt. Jitter then shortens it a little, so that entries don't expire together.
"""

import math
import random
from typing import Any, Protocol

from semcache.freshness.adaptive import Learner
from semcache.policy import Policy
from semcache.stores.base import Entry


class _TimedTool(Protocol):
    """What is needed here of `declaring.tools.Tool`, which lies in a higher layer."""

    name: str
    policy: Policy
    ttl: float


class Lifetimes:
    """Chooses lifetimes for one cache, and keeps a learner for each of its adaptive tools."""

    def __init__(self, seed: int | None) -> None:
        self._random = random.Random(seed)
        self._learners: dict[str, Learner] = {}

    def choose(
        self, tool: _TimedTool, key: str, result: Any, payload: bytes, now: float, after_write: bool
    ) -> float:
        """Return the lifetime of a result whose fetch began at `now`. With 0 it is not stored.

        `after_write` says that the previous entry was invalidated rather than outlived.
        """
        policy, lifetime = tool.policy, tool.ttl
        jitter_factor = 1 - policy.jitter * self._random.random()
        if policy.adaptive:
            lifetime = self._learner(tool).fetched(key, payload, now, after_write)
            return max(lifetime * jitter_factor, policy.adaptive.min_ttl)
        if callable(policy.ttl):
            lifetime = min(float(policy.ttl(result) or 0), lifetime)
            if not math.isfinite(lifetime):
                raise ValueError(f"{lifetime} is not a lifetime")
        return lifetime * jitter_factor

    def served(self, tool: _TimedTool, key: str, now: float, entry: Entry) -> None:
        """Note a hit on an adaptive tool. `key` is the entry's own."""
        self._learner(tool).served(key, entry, now)

    def _learner(self, tool: _TimedTool) -> Learner:
        assert tool.policy.adaptive
        known = self._learners.get(tool.name)
        return known or self._learners.setdefault(
            tool.name, Learner(tool.policy.adaptive, tool.ttl)
        )
