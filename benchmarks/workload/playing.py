"""Plays streams of requests through one cache, and checks every answer against the truth."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

from benchmarks.workload.generator import Request
from benchmarks.workload.world import TOOLS, Step, World


class Clock(threading.local):
    """Simulated time. Each tenant's thread has its own."""

    now = 0.0

    def __call__(self) -> float:
        return self.now


class Backend:
    """Runs one tenant's tools, and counts their calls, time and cost."""

    def __init__(self, tenant: str, clock: Clock) -> None:
        self.tenant, self.clock = tenant, clock
        self.counts: dict[str, float] = Counter()
        self.arrival = 0.0
        self._world = World(tenant)

    def run(self, step: Step) -> Any:
        self.counts["tool_calls"] += 1
        self.counts["seconds"] += step.latency
        self.counts["cost"] += step.cost
        self.clock.now += step.latency
        # Sources are read as of the request's arrival, so that all configurations face one truth.
        return self._world.run(step, self.arrival)


class Configuration(Protocol):
    """A cache under test. It answers a request, and runs on the back end what it must."""

    def answer(self, request: Request, backend: Backend) -> list[Any]: ...

    def finish(self) -> dict[str, float]:
        """Close the cache, and return any counts that it kept itself."""


def fault(step: Step, answer: Any, truth: Any) -> str:
    """Classify an untrue answer.

    It is "wrong" if it answers another question or tenant, "outdated" if its source has changed by
    itself, and "stale" if a write changed it. No source changes in both ways.
    """
    if answer[:2] != truth[:2]:
        return "wrong"
    return "outdated" if TOOLS[step.tool].drifts else "stale"


def play(
    streams: dict[str, list[Request]], configuration: Configuration, clock: Clock
) -> Counter[str]:
    """Play each tenant's requests on a thread of its own, and return the total counts."""

    def serve(tenant: str) -> dict[str, float]:
        backend = Backend(tenant, clock)
        counts = backend.counts
        for request in streams[tenant]:
            # Requests overlap in simulated time: none waits for the one before it.
            clock.now = backend.arrival = request.time
            answers = configuration.answer(request, backend)
            for step, answer, truth in zip(request.steps, answers, request.truth, strict=True):
                counts["calls"] += 1
                counts["uncached_seconds"] += step.latency
                counts["uncached_cost"] += step.cost
                if answer != truth:
                    counts[fault(step, answer, truth)] += 1
        return counts

    total: Counter[str] = Counter()
    try:
        with ThreadPoolExecutor(len(streams)) as pool:
            for counts in pool.map(serve, streams):
                total.update(counts)
    finally:
        total.update(configuration.finish())
    return total
