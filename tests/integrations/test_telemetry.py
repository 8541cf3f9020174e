import contextlib

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client import CollectorRegistry, generate_latest

from semcache import Cache
from semcache.integrations.otel import instrument
from semcache.integrations.prometheus import SemcacheCollector


def cache_with(**options):
    cache = Cache(tenant="secret-tenant", user="secret-user", **options)
    cache.declare("get", ttl=60, cost=0.5)
    return cache


def traffic(cache):
    for _ in range(3):
        cache.call("get", {"q": "secret"}, lambda: "secret")
    with contextlib.suppress(ZeroDivisionError):
        cache.call("invented", {}, lambda: 1 / 0)


def traced(cache):
    spans, reader, provider = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    instrument(cache, tracer_provider=provider, meter_provider=MeterProvider([reader]))
    return provider.get_tracer("test"), spans, reader


def test_spans_and_metrics():
    cache = cache_with()
    _, spans, reader = traced(cache)
    traffic(cache)
    _, hit, _, failed = finished = spans.get_finished_spans()
    assert (hit.name, hit.attributes["gen_ai.operation.name"]) == (
        "execute_tool get",
        "execute_tool",
    )
    assert (hit.attributes["semcache.tier"], hit.attributes["gen_ai.tool.name"]) == ("exact", "get")
    assert (failed.attributes["error.type"], failed.status.is_ok) == ("ZeroDivisionError", False)
    data = reader.get_metrics_data()
    points = {m.name: m.data.data_points for m in data.resource_metrics[0].scope_metrics[0].metrics}
    calls = {
        point.attributes["semcache.outcome"]: point.value for point in points["semcache.calls"]
    }
    assert calls == {"miss": 1, "hit": 2, "write": 1}
    assert sum(point.count for point in points["gen_ai.execute_tool.duration"]) == 4
    assert "secret" not in data.to_json() + "".join(span.to_json() for span in finished)
    assert "invented" not in data.to_json()


@pytest.mark.parametrize(("outer", "count"), [("execute_tool get", 1), ("invoke_agent", 2)])
def test_a_frameworks_own_tool_span_is_annotated_rather_than_doubled(outer, count):
    cache = cache_with(record_data=True)
    tracer, spans, _ = traced(cache)
    with tracer.start_as_current_span(outer):
        cache.call("get", {"q": 1}, list)
    finished = spans.get_finished_spans()
    assert len(finished) == count
    assert finished[0].attributes["semcache.outcome"] == "miss"
    assert finished[0].attributes["gen_ai.tool.call.arguments"] == '{"q":1}'


def test_prometheus():
    cache, registry = cache_with(), CollectorRegistry()
    SemcacheCollector(cache, registry=registry)
    traffic(cache)
    hit = {"tool": "get", "outcome": "hit", "tier": "exact", "reason": "same_arguments"}
    assert registry.get_sample_value("semcache_calls_total", hit) == 2
    assert registry.get_sample_value("semcache_saved_cost_total", {"tool": "get"}) == 1
    page = generate_latest(registry).decode()
    assert "secret" not in page
    assert "invented" not in page
