"""Exposing a cache's calls as Prometheus metrics."""

from collections.abc import Iterator

from semcache.cache import Cache
from semcache.events import Event
from semcache.integrations import DURATION_BUCKETS, outcome_labels, require, tool_label

with require("prometheus"):
    from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, Metric


class SemcacheCollector:
    """Counts the calls of one or more caches, in metrics whose names start with `semcache_`.

    Labels give the tool and what the cache did. They never say who called.

    Args:
        *caches: The caches to count.
        registry: The registry that the collector adds itself to, or None to add it to none. By
            default it is the global one.

    Examples:
        ```python
        SemcacheCollector(cache)
        prometheus_client.start_http_server(9000)
        ```
    """

    def __init__(self, *caches: Cache, registry: CollectorRegistry | None = REGISTRY) -> None:
        def counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(f"semcache_{name}", description, ["tool", *labels], registry=None)

        self._calls = counter("calls", "Calls, by what the cache did", "outcome", "tier", "reason")
        self._saved = counter("saved_seconds", "Tool time that hits avoided")
        self._cost = counter("saved_cost", "Tool cost that hits avoided")
        self._shadow = counter("shadow_wrong", "Would-be hits that were wrong", "tier")
        self._audits = counter("audits", "Hits that were checked against the tool", "tier")
        self._wrong = counter("audits_wrong", "Audited hits that were stale or wrong", "tier")
        self._notices = counter("notices", "Changes in a tool's state", "reason")
        self._overhead = Histogram(
            "semcache_overhead_seconds",
            "The cache's own time",
            ["tool"],
            registry=None,
            buckets=DURATION_BUCKETS,
        )
        for cache in caches:
            cache.on_event(self._record)
        if registry is not None:
            registry.register(self)

    def collect(self) -> Iterator[Metric]:
        """Yield the current metrics. A registry calls this at each scrape."""
        counters = self._calls, self._saved, self._cost, self._shadow, self._notices
        for metric in (*counters, self._audits, self._wrong, self._overhead):
            yield from metric.collect()

    def _record(self, event: Event) -> None:
        tool = tool_label(event)
        if event.outcome == "notice":
            self._notices.labels(tool, event.reason).inc()
            return
        self._calls.labels(tool=tool, **outcome_labels(event)).inc()
        self._overhead.labels(tool).observe(event.overhead)
        if event.outcome == "hit":
            self._saved.labels(tool).inc(max(event.fetch_seconds or 0.0, 0.0))
            self._cost.labels(tool).inc(event.cost)
        elif tier := event.audited:
            self._audits.labels(tool, tier).inc()
            self._wrong.labels(tool, tier).inc(not event.right)
        elif event.right is False:
            self._shadow.labels(tool, event.tier).inc()
