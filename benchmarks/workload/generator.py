"""Generates the workload's seeded streams of requests, with the true answer to each call."""

import functools
import random
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal, NamedTuple

from benchmarks.workload.phrases import WORDINGS, phrase
from benchmarks.workload.world import ABOUT_THE_CALLER, READS, TOOLS, USERS, WRITES, Step, World

REQUESTS = 15_000
GAPS = {"short": 160 / REQUESTS, "long": 1.0}  # seconds between requests


@dataclass(frozen=True)
class Workload:
    """The settings from which streams of requests are generated."""

    setting: str = "long"
    requests: int = REQUESTS
    writes: float = 0.04  # the share of calls
    keys: float | Literal["uniform"] = 1.5  # a number is a Zipf exponent
    repeats: float = 0.10  # the share of requests that repeat an earlier one
    scope: Literal["tenant", "user"] = "tenant"
    tenants: int = 1  # more than one share the requests, and run at once on Redis


# Each variant changes one setting of the main workload.
VARIANTS: dict[str, dict[str, Any]] = {
    "main": {},
    "writes": {"writes": 0.30},
    "uniform": {"keys": "uniform"},
    "private": {"scope": "user"},
    "tenants": {"tenants": 15},
}


class Request(NamedTuple):
    """One user's task: one or more calls, with the true answer to each."""

    time: float
    user: int
    steps: list[Step]
    truth: list[Any]


@functools.cache
def _cumulative(keys: float | str, count: int) -> list[float]:
    """Return the cumulative weights with which `count` keys are drawn."""
    if keys == "uniform":
        return list(accumulate([1.0] * count))
    return list(accumulate((rank + 1) ** -float(keys) for rank in range(count)))


class _Draw:
    """Draws one tenant's requests at random."""

    def __init__(self, workload: Workload, seed: str) -> None:
        self._workload, self._random = workload, random.Random(seed)
        self._earlier: list[tuple[int, list[Step]]] = []
        self._written = 0
        self._names = list(TOOLS)
        shares = [spec.share * (1 - workload.writes) for spec in READS.values()]
        shares += [spec.share * workload.writes for spec in WRITES.values()]
        self._shares = list(accumulate(shares))

    def request(self) -> tuple[int, list[Step]]:
        """Return the next request's user and calls. A repeated search is reworded."""
        draw = self._random
        if draw.random() < self._workload.repeats and self._earlier:
            user, steps = draw.choice(self._earlier)
            wordings = [draw.randrange(1, len(WORDINGS)) for _ in steps]
            return user, [
                self._step(step.tool, step.subject, wording)
                for step, wording in zip(steps, wordings, strict=True)
            ]
        # Seven in nine new requests are single calls, and the others are workflows.
        length = 1 if draw.random() < 7 / 9 else draw.randint(2, 4)
        user = self._key(USERS)
        steps = [
            self._step(tool, user if tool in ABOUT_THE_CALLER else self._key(TOOLS[tool].keys))
            for tool in draw.choices(self._names, cum_weights=self._shares, k=length)
        ]
        self._earlier.append((user, steps))
        return user, steps

    def _key(self, count: int) -> int:
        weights = _cumulative(self._workload.keys, count)
        return self._random.choices(range(count), cum_weights=weights)[0]

    def _step(self, tool: str, subject: int, wording: int = 0) -> Step:
        arguments: dict[str, Any] = {"key": subject}
        if tool == "search":
            arguments = {"query": phrase(subject, wording)}
        elif tool in WRITES:
            self._written += 1  # so that every write changes something
            arguments["value"] = self._written
        spec, uniform = TOOLS[tool], self._random.uniform
        return Step(tool, arguments, subject, uniform(*spec.latency), uniform(*spec.cost))


def generate(workload: Workload, seed: int) -> dict[str, list[Request]]:
    """Return each tenant's requests, in order."""
    streams: dict[str, list[Request]] = {}
    for number in range(workload.tenants):
        tenant = f"tenant-{number}"
        draw, world = _Draw(workload, f"{seed} {tenant}"), World(tenant)
        streams[tenant] = []
        for index in range(number, workload.requests, workload.tenants):
            time = index * GAPS[workload.setting]
            user, steps = draw.request()
            truth = [world.run(step, time) for step in steps]
            streams[tenant].append(Request(time, user, steps, truth))
    return streams
