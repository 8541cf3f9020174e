"""The caches that semcache is compared with. All keep tenants and users apart as semcache does."""

import json
import math
from collections import OrderedDict
from typing import Any

import redis

from benchmarks.workload.generator import Request, Workload
from benchmarks.workload.playing import Backend
from benchmarks.workload.world import READS, Step

PLAIN_TTL = 300.0


class NoCache:
    """Runs every call. The other baselines override `_read`."""

    def __init__(self, workload: Workload) -> None:
        self._private = workload.scope == "user"

    def answer(self, request: Request, backend: Backend) -> list[Any]:
        user = request.user if self._private else None
        return [
            self._read(step, user, truth, backend) if step.tool in READS else backend.run(step)
            for step, truth in zip(request.steps, request.truth, strict=True)
        ]

    def _read(self, step: Step, user: int | None, truth: Any, backend: Backend) -> Any:
        return backend.run(step)

    def finish(self) -> dict[str, float]:
        return {}


class Memo(NoCache):
    """Remembers reads by their arguments, and knows nothing of writes. Each tenant has its own."""

    def __init__(self, workload: Workload, size: float = math.inf, ttl: float = math.inf) -> None:
        super().__init__(workload)
        self._size, self._ttl = size, ttl
        self._tenants: dict[str, OrderedDict[str, Any]] = {}

    def _read(self, step: Step, user: int | None, truth: Any, backend: Backend) -> Any:
        key, now = f"{user} {step.tool} {step.arguments}", backend.clock()
        entry = self._get(backend.tenant, key)
        if entry is None or now >= entry[0]:
            entry = (now + self._ttl, backend.run(step))
            self._put(backend.tenant, key, entry)
        return entry[1]

    def _get(self, tenant: str, key: str) -> Any:
        entries = self._tenants.setdefault(tenant, OrderedDict())
        if key in entries:
            entries.move_to_end(key)
        return entries.get(key)

    def _put(self, tenant: str, key: str, entry: Any) -> None:
        entries = self._tenants[tenant]
        entries[key] = entry
        if len(entries) > self._size:
            entries.popitem(last=False)


class PlainRedis(Memo):
    """A memo on Redis. The expiry is in the value, as Redis can't follow a simulated clock."""

    def __init__(self, workload: Workload, url: str) -> None:
        super().__init__(workload, ttl=PLAIN_TTL)
        self._client: Any = redis.Redis.from_url(url)

    def _get(self, tenant: str, key: str) -> Any:
        return json.loads(self._client.get(f"{tenant} {key}") or "null")

    def _put(self, tenant: str, key: str, entry: Any) -> None:
        self._client.set(f"{tenant} {key}", json.dumps(entry))

    def finish(self) -> dict[str, float]:
        self._client.close()
        return {}


class Ceiling(NoCache):
    """An ideal cache. It hits on any wording while a result is true and within its lifetime."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self._entries: dict[tuple[Any, ...], tuple[float, Any]] = {}

    def _read(self, step: Step, user: int | None, truth: Any, backend: Backend) -> Any:
        key, now = (backend.tenant, user, step.tool, step.subject), backend.clock()
        expiry, result = self._entries.get(key, (0.0, None))
        if now >= expiry or result != truth:
            result = backend.run(step)
            self._entries[key] = (now + READS[step.tool].ttl, result)
        return result
