"""Every configuration and every sweep."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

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
OURS: dict[str, dict[str, bool]] = {
    "clear": {"precise_writes": False},
    "workflow": {"tools": False, "workflows": True},
    "tool": {},
    "both": {"workflows": True},
    "adaptive": {"workflows": True, "adaptive": True},
    "full": {"workflows": True, "adaptive": True, "semantic": True},
}
# What is added, to which configuration, giving which.
ABLATIONS = [
    ("Invalidation by resource", "clear", "tool"),
    ("Tool tier", "workflow", "both"),
    ("Workflow tier", "tool", "both"),
    ("Adaptive lifetimes", "both", "adaptive"),
    ("Semantic tier", "adaptive", "full"),
]

_REPEATS = (0.85, 0.70, 0.50, 0.35, 0.10)
SWEEPS: dict[str, dict[str, dict[str, Any]]] = {
    "main": {"main": {}},
    "writes": {f"{share:.0%} writes": {"writes": share} for share in (0.04, 0.10, 0.20, 0.30)},
    "keys": {
        **{f"Zipf {exponent}": {"keys": exponent} for exponent in (1.9, 1.5, 1.1)},
        **{name: {"keys": name} for name in ("80/20", "uniform")},
    },
    "shared": {f"{share:.0%} repeats, shared": {"repeats": share} for share in _REPEATS},
    "private": {
        f"{share:.0%} repeats, private": {"repeats": share, "scope": "user"} for share in _REPEATS
    },
    "tenants": {"15 tenants on Redis": {"tenants": 15}},
}


def cells(sweep: str, base: Workload) -> dict[str, Workload]:
    return {label: replace(base, **changes) for label, changes in SWEEPS[sweep].items()}


def build(name: str, workload: Workload, clock: Clock, redis: Callable[[], str]) -> Configuration:
    """`redis()` gives the URL of an empty server."""
    if name in OURS:
        return Tiers(workload, clock, redis() if workload.tenants > 1 else None, **OURS[name])
    if name == "redis":
        return PlainRedis(workload, redis())
    if name.startswith("lru"):
        return Memo(workload, int(name.removeprefix("lru")), PLAIN_TTL)
    return {"none": NoCache, "memo": Memo, "ceiling": Ceiling}[name](workload)
