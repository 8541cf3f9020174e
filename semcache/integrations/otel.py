"""Reporting a cache's calls as OpenTelemetry spans and metrics, by the GenAI conventions."""

import time
from typing import Any

import msgspec

from semcache.cache import Cache
from semcache.events import Event
from semcache.integrations import DURATION_BUCKETS, outcome_labels, require, tool_label

with require("otel"):
    from opentelemetry import metrics, trace

# The fields of an event that become attributes of its span, each as `semcache.NAME`.
_FACTS = (
    *("key", "version", "fetched_at", "fetch_seconds", "ttl_remaining", "staleness"),
    *("similarity", "approximate", "not_stored", "right", "explanation", "resource", "written_by"),
)


def instrument(
    cache: Cache,
    *,
    tracer_provider: trace.TracerProvider | None = None,
    meter_provider: metrics.MeterProvider | None = None,
) -> None:
    """Report every call of a cache to OpenTelemetry.

    If a framework already has a span open for the tool, the cache adds its attributes to that.
    Otherwise the call gets an `execute_tool` span of its own. Arguments and results are included
    only with `Cache(record_data=True)`.

    Args:
        cache: The cache to report on.
        tracer_provider: Where spans go. By default it is the global provider.
        meter_provider: Where metrics go. By default it is the global provider.

    Examples:
        ```python
        cache = Cache()
        instrument(cache)
        ```
    """
    tracer = trace.get_tracer("semcache", tracer_provider=tracer_provider)
    meter = metrics.get_meter("semcache", meter_provider=meter_provider)
    duration = meter.create_histogram(
        "gen_ai.execute_tool.duration", "s", explicit_bucket_boundaries_advisory=DURATION_BUCKETS
    )
    calls = meter.create_counter("semcache.calls", "{call}", "Calls, by what the cache did")
    saved = meter.create_counter("semcache.time_saved", "s", "Tool time that hits avoided")
    cost = meter.create_counter("semcache.cost_saved", "1", "Tool cost that hits avoided")
    audits = meter.create_counter("semcache.audits", "{call}", "Hits checked against the tool")
    notices = meter.create_counter("semcache.notices", "{notice}", "Changes in a tool's state")

    def record(event: Event) -> None:
        tool = {"gen_ai.tool.name": tool_label(event)}
        ours = {f"semcache.{name}": value for name, value in outcome_labels(event).items()}
        if event.outcome == "notice":
            notices.add(1, tool | ours)
            return
        calls.add(1, tool | ours)
        if event.outcome == "hit":
            saved.add(max(event.fetch_seconds or 0.0, 0.0), tool)
            cost.add(event.cost, tool)
        elif event.audited:
            audits.add(
                1, {**tool, "semcache.tier": event.audited, "semcache.right": bool(event.right)}
            )
        facts = ours | _facts(event)
        current = trace.get_current_span()
        if _is_span_of(current, event.tool):
            current.set_attributes(facts)  # the framework owns this span, and its duration
            return
        standard = {**tool, "gen_ai.operation.name": "execute_tool"}
        standard |= {"error.type": event.error} if event.error else {}
        duration.record(event.duration, standard | {"semcache.outcome": event.outcome})
        span = tracer.start_span(
            f"execute_tool {event.tool}",
            attributes=facts | standard | {"gen_ai.tool.name": event.tool},
            start_time=time.time_ns() - int(event.duration * 1e9),
        )
        if event.error:
            span.set_status(trace.StatusCode.ERROR)
        span.end()

    cache.on_event(record)


def _is_span_of(span: trace.Span, tool: str) -> bool:
    """Return True if a span is a framework's own span for a call of this tool."""
    attributes = getattr(span, "attributes", None) or {}
    named = getattr(span, "name", None) == f"execute_tool {tool}"
    return span.is_recording() and (named or attributes.get("gen_ai.tool.name") == tool)


def _facts(event: Event) -> dict[str, Any]:
    """Return the span attributes for an event, without those that have no value."""
    facts = {f"semcache.{name}": getattr(event, name) for name in _FACTS}
    if event.arguments is not None:  # only with Cache(record_data=True)
        for name, value in ("arguments", event.arguments), ("result", event.result):
            facts[f"gen_ai.tool.call.{name}"] = msgspec.json.encode(value, enc_hook=repr).decode()
    return {name: value for name, value in facts.items() if value is not None}
