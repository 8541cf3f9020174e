"""Reads the exports of OpenTelemetry, Langfuse and LangSmith into one kind of span."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from semcache.evaluation.traces.records import first, moment, objects, table

# Keys under which an export keeps its spans, or further containers.
_CONTAINERS = (
    *("resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans"),
    *("instrumentationLibrarySpans", "spans", "observations", "runs", "child_runs", "traces"),
    *("data", "trace", "result"),
)
_SPAN_IDS = ("span_id", "spanId", "spanID", "context.span_id")
_PARENTS = (
    *("parent_span_id", "parentSpanId", "parentSpanID", "parent_id", "parentId"),
    *("parentObservationId", "parent_observation_id", "parent_run_id"),
)
# Attributes that may come as nested objects, in place of dotted names.
_NESTED = {"gen_ai", "tool", "input", "output", "openinference", "session", "user", "error"}
_LANGFUSE_TRACE_KEYS = {"projectId", "project_id", "userId", "user_id", "htmlPath"}
_FAILED = {"2", "ERROR", "STATUS_CODE_ERROR", "STATUSCODE.ERROR", "FAILURE"}


@dataclass(slots=True)
class Span:
    """One operation in a tracing system's export.

    What Langfuse and LangSmith keep in fields is among the attributes, under `run.`.
    """

    trace: str | None
    id: str | None
    parent: str | None = None
    name: str | None = None
    start: float | None = None
    end: float | None = None
    failed: bool = False
    attributes: dict[str, Any] = field(default_factory=dict)
    events: list[dict[str, Any]] = field(default_factory=list)  # attributes, and a `name`


def is_export(item: Any) -> bool:
    """Return True if a JSON value is a span, or holds spans."""
    if not isinstance(item, dict) or ("messages" in item and "run_type" not in item):
        return False
    if _reader(item) or "resourceLogs" in item or "resourceMetrics" in item:
        return True
    return any(
        item[key] == [] or any(map(is_export, _children(item, key)[:3]))
        for key in _CONTAINERS
        if key in item
    )


def spans_in(item: dict[str, Any], shared: dict[str, Any] | None = None) -> Iterator[Span]:
    """Yield the spans in an export, each with the `shared` attributes of its resource."""
    shared = {**(shared or {}), **_attributes(table(item.get("resource")).get("attributes"))}
    if read := _reader(item):
        span = read(item)
        span.attributes = shared | span.attributes
        yield span
    for key in _CONTAINERS:
        for child in _children(item, key):
            yield from spans_in(child, shared)


def _children(item: dict[str, Any], key: str) -> list[dict[str, Any]]:
    value = item.get(key)
    return objects(value if isinstance(value, list) else [value])


def _reader(item: dict[str, Any]) -> Callable[[dict[str, Any]], Span] | None:
    """Return the function that reads this object as a span, or None if it is no span."""
    keys = item.keys()
    if "run_type" in keys or "dotted_order" in keys or {"id", "operation"} <= keys:
        return _langsmith
    if keys & {*_SPAN_IDS, "attributes"} or "span_id" in table(item.get("context")):
        return _otel
    if {"traceId", "id", "timestamp", "duration"} <= keys:  # Zipkin, and JavaScript's console
        return _otel
    if "type" in keys and keys & {"startTime", "start_time"}:
        return _langfuse
    if {"id", "timestamp"} <= keys and keys & _LANGFUSE_TRACE_KEYS:
        return None if keys & {"request", "response"} else _langfuse_trace
    return None


def _span(item: dict[str, Any], *ids: str) -> Span:
    """Read the fields that all formats share. `ids` are this format's keys for a span's id."""
    return Span(
        trace=_text(first(item, "trace_id", "traceId", "traceID", "context.trace_id")),
        id=_text(first(item, *ids, "id")),
        parent=_text(first(item, *_PARENTS)),
        name=_text(first(item, "name", "operationName")),
        start=moment(first(item, "start_time", "startTime", "timestamp")),
        end=moment(first(item, "end_time", "endTime")),
    )


def _text(value: Any) -> str | None:
    return None if value is None or value == "" else str(value)


def _otel(item: dict[str, Any]) -> Span:
    """Read a span of OpenTelemetry, as OTLP, Jaeger, Zipkin, Phoenix or a console has it."""
    item = {**table(item.get("context")), **item}
    span = _span(item, *_SPAN_IDS)
    for parent in objects([item.get("parentSpanContext"), *objects(item.get("references"))]):
        span.parent = span.parent or _text(first(parent, *_SPAN_IDS))
    if start := first(item, "startTimeUnixNano", "start_time_unix_nano"):
        end = first(item, "endTimeUnixNano", "end_time_unix_nano")
        span.start, span.end = float(start) / 1e9, float(end or 0) / 1e9 or None
    elif "spanID" in item and type(item.get("startTime")) is int:  # Jaeger counts microseconds
        span.start = item["startTime"] / 1e6
    if span.end is None and span.start is not None and type(item.get("duration")) in (int, float):
        span.end = span.start + item["duration"] / 1e6
    # Phoenix gives a column to each attribute.
    columns = {
        key.removeprefix("attributes."): value
        for key, value in item.items()
        if key.startswith("attributes.")
    }
    attributes = _attributes(columns) | _attributes(first(item, "attributes", "tags"))
    span.attributes = attributes
    attributes.setdefault("openinference.span.kind", item.get("span_kind"))
    for event in objects(first(item, "events", "span_events", "logs")):
        fields = _attributes(first(event, "attributes", "fields"))
        name = first(event, "name", "event_name") or fields.get("event")
        span.events.append({**fields, "name": name, "body": event.get("body")})
    status = first(item, "status", "status_code")
    code = first(status, "code", "status_code") if isinstance(status, dict) else status
    span.failed = _failed(code, attributes) or attributes.get("error") in (True, "true")
    return span


def _failed(code: Any, attributes: dict[str, Any]) -> bool:
    others = ("otel.status_code", "gen_ai.tool.status", "tool.status", "gen_ai.task.status")
    codes = {str(value).upper() for value in (code, *map(attributes.get, others))}
    return bool(codes & _FAILED or attributes.get("error.type"))


def _attributes(given: Any) -> dict[str, Any]:
    """Return attributes by dotted name, from OTLP's or Jaeger's list or from an object."""
    if isinstance(given, list):
        return {str(pair.get("key")): _any_value(pair.get("value")) for pair in objects(given)}
    flat: dict[str, Any] = {}
    for key, value in table(given).items():
        _flatten(flat, key, value, 3 if key in _NESTED else 0)
    return flat


def _flatten(flat: dict[str, Any], key: str, value: Any, levels: int) -> None:
    flat[key] = value
    for name, inner in value.items() if levels and isinstance(value, dict) else ():
        _flatten(flat, f"{key}.{name}", inner, levels - 1)


def _any_value(value: Any) -> Any:
    """Unwrap an `AnyValue` of OTLP, such as `{"intValue": "7"}`."""
    if not isinstance(value, dict):
        return value
    kind, inner = next(iter(value.items()), ("", None))
    if kind.startswith("kvlist"):
        return _attributes(table(inner).get("values", []))
    if kind.startswith("array"):
        return [_any_value(item) for item in table(inner).get("values", [])]
    return int(inner or 0) if kind.startswith("int") else inner


def _langfuse(item: dict[str, Any]) -> Span:
    """Read an observation of Langfuse."""
    span, metadata = _span(item), table(item.get("metadata"))
    # What came by OpenTelemetry keeps its attributes here, nested or with a prefix.
    attributes = {key.removeprefix("attributes."): value for key, value in metadata.items()}
    attributes |= _attributes(metadata.get("attributes")) | _callers(item)
    run = {"run.type": str(item["type"]).lower(), "run.input": item.get("input")}
    span.attributes = attributes | run | {"run.output": item.get("output")}
    span.failed = _failed(item.get("level"), attributes)
    return span


def _langfuse_trace(item: dict[str, Any]) -> Span:
    """Read a trace or a score of Langfuse, of which only the caller is of use."""
    attributes = table(item.get("metadata")) | _callers(item)
    return Span(
        trace=_text(first(item, "traceId", "trace_id", "id")), id=None, attributes=attributes
    )


def _callers(item: dict[str, Any]) -> dict[str, Any]:
    return {f"{who}.id": first(item, f"{who}Id", f"{who}_id") for who in ("user", "session")}


def _langsmith(item: dict[str, Any]) -> Span:
    """Read a run of LangSmith.

    Its own `session_id` and `tenant_id` are its project and workspace, and not its caller.
    """
    span, extra = _span(item, "run_id"), table(item.get("extra"))
    span.attributes = table(item.get("metadata")) | table(extra.get("metadata"))
    outputs = table(item.get("outputs"))
    span.attributes |= {
        "run.id": span.id,
        "run.type": item.get("run_type"),
        "run.input": _langsmith_inputs(item, span.attributes),
        "run.output": outputs["output"] if outputs.keys() == {"output"} else outputs or None,
        "run.returned": bool(outputs) or None,
        "tool_call_id": extra.get("tool_call_id") or span.attributes.get("tool_call_id"),
    }
    span.failed = bool(item.get("error")) or item.get("status") == "error"
    return span


def _langsmith_inputs(run: dict[str, Any], metadata: dict[str, Any]) -> Any:
    """Return a run's arguments, unwrapped if it comes from the Claude Agent SDK.

    That tracer wraps them in "input", which elsewhere may be the name of a tool's own parameter.
    """
    inputs, integration = run.get("inputs"), str(metadata.get("ls_integration"))
    is_claude = "tool_call_id" in metadata or "claude" in integration
    is_claude |= str(run.get("name")).startswith("mcp__")
    match inputs:
        case {"input": dict(arguments), **others} if is_claude and not others:
            return arguments
    return inputs
