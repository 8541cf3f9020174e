"""How long each entry lives."""

import math
import random
from typing import Any

from semcache.tools import Tool


class Lifetimes:
    def __init__(self, seed: int | None) -> None:
        self._random = random.Random(seed)

    def choose(
        self, tool: Tool, key: str, result: Any, payload: bytes, now: float, after_write: bool
    ) -> float:
        """The lifetime of a result whose fetch began at `now`. Zero keeps it out of the cache.

        `after_write` says that the previous entry was invalidated rather than outlived.
        """
        policy, lifetime = tool.policy, tool.ttl
        if callable(policy.ttl):
            lifetime = min(float(policy.ttl(result) or 0), lifetime)
            if not math.isfinite(lifetime):
                raise ValueError(f"{lifetime} is not a lifetime")
        return lifetime * (1 - policy.jitter * self._random.random())

    def served(self, tool: Tool, key: str, now: float) -> None:
        """Note a hit on an adaptive tool."""
