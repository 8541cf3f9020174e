"""Sets semcache up for the workload, so that its features can be measured one at a time."""

import functools
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from benchmarks.workload.generator import Request, Workload
from benchmarks.workload.playing import Backend, Clock
from benchmarks.workload.world import READS, WRITES, Step
from semcache import Adaptive, Cache, Semantic
from semcache.semantic.models.embedders import load_embedder

ADAPTIVE_RANGE = 10  # lifetimes may shrink or grow by this factor
PATIENCE = 60.0  # so that a busy machine isn't taken for a Redis outage

_running: ContextVar[tuple[Request, Backend]] = ContextVar("running")


@functools.cache
def _embedder() -> Any:
    """Return the default embedding model, memoized so that all runs embed a text only once."""
    return functools.cache(load_embedder().embed)


class Tiers:
    """A `Cache` for the workload's tools, with each feature switched on or off."""

    def __init__(
        self,
        workload: Workload,
        clock: Clock,
        store: str | None,
        *,
        tools: bool = True,
        workflows: bool = False,
        adaptive: bool = False,
        semantic: bool = False,
        precise_writes: bool = True,
    ) -> None:
        self._tools, self._workflows = tools, workflows
        cache = self._cache = Cache(store, clock=clock, seed=0, store_timeout=PATIENCE)
        for name, spec in READS.items():
            policy: dict[str, Any] = {"ttl": spec.ttl, "reads": spec.paths, "scope": workload.scope}
            if adaptive:
                shortest, longest = spec.ttl / ADAPTIVE_RANGE, spec.ttl * ADAPTIVE_RANGE
                policy["adaptive"] = Adaptive(min_ttl=shortest, max_ttl=longest)
            if semantic and name == "search":
                policy["semantic"] = Semantic("query", model=_embedder())
            cache.declare(name, **policy)
        for name, spec in WRITES.items():
            cache.declare(name, writes=spec.paths if precise_writes else [""])
        cache.load_models()
        self._session = functools.cache(cache.session)  # one for each user

        # With no tool tier to learn from, a workflow has to say what it reads.
        @cache.workflow(reads=["{paths:path}"])
        def whole(calls: list[Any], paths: list[str]) -> list[Any]:
            return self._step_by_step(*_running.get())

        self._whole = whole

    def answer(self, request: Request, backend: Backend) -> list[Any]:
        with self._session(tenant=backend.tenant, user=request.user, id=request.user):
            if len(request.steps) == 1 or not self._workflows:
                return self._step_by_step(request, backend)
            calls = [(step.tool, step.arguments) for step in request.steps]
            if not self._tools:
                _running.set((request, backend))
                return self._whole(calls, _paths(request.steps))

            def execute(name: str, arguments: Mapping[str, Any]) -> Any:
                return backend.run(next(s for s in request.steps if s.arguments is arguments))

            return self._cache.plan(calls, execute)

    def _step_by_step(self, request: Request, backend: Backend) -> list[Any]:
        return [
            self._cache.call(step.tool, step.arguments, functools.partial(backend.run, step))
            if self._tools or step.tool in WRITES
            else backend.run(step)
            for step in request.steps
        ]

    def finish(self) -> dict[str, float]:
        total = self._cache.ledger.total
        self._cache.close()
        return {
            "lookups": total.calls - total.writes,
            "workflow_hits": total.workflow_hits,
            "semantic_hits": total.semantic_hits,
        }


def _paths(steps: list[Step]) -> list[str]:
    """Return the resources that these calls read."""
    reads = [(step, READS[step.tool].paths) for step in steps if step.tool in READS]
    paths = [path.format(**step.arguments) for step, paths in reads for path in paths]
    return paths or ["nothing"]  # an empty list would widen to the whole tenant
