"""How long each entry lives."""

import math
import random
from typing import Any, Protocol

from semcache.freshness.adaptive import Learner
from semcache.policy import Policy
from semcache.stores.base import Entry


class Tool(Protocol):
    name: str
    policy: Policy
    ttl: float


class Lifetimes:
    def __init__(self, seed: int | None) -> None:
        self._random = random.Random(seed)
        self._learners: dict[str, Learner] = {}

    def choose(
        self, tool: Tool, key: str, result: Any, payload: bytes, now: float, after_write: bool
    ) -> float:
        """The lifetime of a result whose fetch began at `now`. Zero keeps it out of the cache.

        `after_write` says that the previous entry was invalidated rather than outlived.
        """
        policy, lifetime = tool.policy, tool.ttl
        kept = 1 - policy.jitter * self._random.random()
        if policy.adaptive:
            lifetime = self._learner(tool).fetched(key, payload, now, after_write)
            return max(lifetime * kept, policy.adaptive.min_ttl)
        if callable(policy.ttl):
            lifetime = min(float(policy.ttl(result) or 0), lifetime)
            if not math.isfinite(lifetime):
                raise ValueError(f"{lifetime} is not a lifetime")
        return lifetime * kept

    def served(self, tool: Tool, key: str, now: float, entry: Entry) -> None:
        """Note a hit on an adaptive tool. `key` is the entry's own."""
        self._learner(tool).served(key, entry, now)

    def _learner(self, tool: Tool) -> Learner:
        assert tool.policy.adaptive
        known = self._learners.get(tool.name)
        return known or self._learners.setdefault(
            tool.name, Learner(tool.policy.adaptive, tool.ttl)
        )
