"""The caches that the workload is played through: semcache in several set-ups, and baselines."""

from collections.abc import Callable

from benchmarks.workload.baselines import PLAIN_TTL, Ceiling, Memo, NoCache, PlainRedis
from benchmarks.workload.generator import Workload
from benchmarks.workload.playing import Clock, Configuration
from benchmarks.workload.tiers import Tiers

CONFIGURATIONS = {
    "none": "No cache",
    "memo": "Unbounded memo",
    "lru128": "LRU 128, 300 s",
    "lru512": "LRU 512, 300 s",
    "redis": "Plain Redis, 300 s",
    "clear": "Clear the tenant on a write",
    "workflow": "Workflow tier alone",
    "tool": "Tool tier alone",
    "both": "Both tiers",
    "adaptive": "Both, adaptive lifetimes",
    "full": "Full: also the semantic tier",
    "ceiling": "Ceiling",
}
# The configurations that run through semcache, each with its arguments to `Tiers`.
OURS: dict[str, dict[str, bool]] = {
    "clear": {"precise_writes": False},
    "workflow": {"tools": False, "workflows": True},
    "tool": {},
    "both": {"workflows": True},
    "adaptive": {"workflows": True, "adaptive": True},
    "full": {"workflows": True, "adaptive": True, "semantic": True},
}
# Each is a feature, a configuration without it, and the same configuration with it.
ABLATIONS = [
    ("Invalidation by resource", "clear", "tool"),
    ("Tool tier", "workflow", "both"),
    ("Workflow tier", "tool", "both"),
    ("Adaptive lifetimes", "both", "adaptive"),
    ("Semantic tier", "adaptive", "full"),
]


def build(name: str, workload: Workload, clock: Clock, redis: Callable[[], str]) -> Configuration:
    """Make the named configuration. `redis()` returns the URL of an empty server."""
    if name in OURS:
        return Tiers(workload, clock, redis() if workload.tenants > 1 else None, **OURS[name])
    if name == "redis":
        return PlainRedis(workload, redis())
    if name.startswith("lru"):
        return Memo(workload, int(name.removeprefix("lru")), PLAIN_TTL)
    return {"none": NoCache, "memo": Memo, "ceiling": Ceiling}[name](workload)
