"""Turns spans into calls: finds those of tools, who called them, and which are duplicates."""

import contextlib
import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from semcache.errors import InputError
from semcache.evaluation.traces import payloads
from semcache.evaluation.traces.conversations import Conversations, conversation_in
from semcache.evaluation.traces.records import Record, first, objects, parsed, table
from semcache.evaluation.traces.spans import Span

# The attribute and value that mark a tool's span in each convention, and the advice for a user
# whose spans of that kind lack arguments or results.
_CONVENTIONS = {
    ("openinference.span.kind", "tool"): (
        "unset OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS, which drop input.value "
        "and output.value"
    ),
    ("gen_ai.operation.name", "execute_tool"): (
        _GENAI := "gen_ai.tool.call.arguments and gen_ai.tool.call.result are opt-in: set "
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true (or SPAN_ONLY), or "
        "include_content=True in Pydantic AI, TRACELOOP_TRACE_CONTENT=true in OpenLLMetry, "
        "ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true in Google's ADK"
    ),
    ("mcp.method.name", "tools/call"): _GENAI,
    ("traceloop.span.kind", "tool"): _GENAI,
    ("ai.operationId", "ai.toolcall"): "set recordInputs and recordOutputs in the AI SDK",
    ("run.type", "tool"): (
        "unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS; in Langfuse, set "
        "capture_input=True and capture_output=True, and export the input and output fields"
    ),
}
# The attributes that may hold a tool's name, a call's id, its arguments and its result.
_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_IDS = ("gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id", "tool_call_id")
_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "tool_arguments"),
    *("ai.toolCall.args", "gen_ai.tool.input", "input.value", "traceloop.entity.input"),
    *("run.input", "event.input"),
)
_RESULTS = (
    *("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "tool_response"),
    *("ai.toolCall.result", "gen_ai.tool.output", "output.value", "traceloop.entity.output"),
    *("run.output", "event.output"),
)
_PROMPTS = ("gen_ai.input.messages", "run.input", "input.value")
# What instrumentations and masking functions leave in place of a value.
_HIDDEN = re.compile(
    r"[\W_]{0,3}(?:REDACTED|MASKED|HIDDEN)[\W_]{0,3}|\*{3,}|<not (?:specified|serializable)>"
    r"|(?i:[<\[](?:fully )?(?:redacted|masked|hidden)[\w ]{0,40}[>\]])"
)
# An application's own metadata, as the AI SDK, Langfuse, LangSmith and OpenLLMetry prefix it.
_METADATA = r"(?:\w+\.){0,3}(?:metadata|context|runtimeContext|properties)\."
_CALLER = re.compile(
    rf"(?:{_METADATA})?(?:(?:\w+\.|langfuse_)(?=.*id$))?"
    r"(?:(?P<tenant>tenant|org|organization)|(?P<user>(?:end_?)?user)"
    r"|(?P<session>session|conversation|thread))(?:[._-]?id)?",
    re.IGNORECASE,
)
_NOT_CALLERS = {"thread.id", "mcp.session.id", "langsmith.session_id"}
_SPAN_NAME = re.compile(r"^(execute_tool|running tool:|tools/call|Tool:) |\.tool$")
# The names of spans that are marked as tools, but are none.
_NO_CALL = re.compile(r"\(merged( tools)?\)|handoff( to .*)?")
_MAX_DEPTH = 100
_log = logging.getLogger("semcache")

SpanKey = tuple[str | None, str | None]  # a trace, and a span in it; with None, the whole trace


@dataclass(slots=True)
class _ToolSpan:
    """A tool's span, and the call that was read from it."""

    span: Span
    record: Record
    capture_advice: str  # which also tells one instrumentation from another
    has_arguments: bool

    @property
    def call_id(self) -> str | None:
        return None if (found := first(self.span.attributes, *_IDS)) is None else str(found)


class ToolSpans:
    """Gathers the spans of all files, since a trace may be spread over several."""

    def __init__(self) -> None:
        self._tools: dict[Any, tuple[Span, Record]] = {}
        self._parents: dict[SpanKey, str | None] = {}
        self._callers: dict[SpanKey, dict[str, str]] = {}
        self._parameters: dict[str, list[str]] = {}
        # LangSmith hides inputs as {}, which is also what a tool with no arguments has.
        self._traces_with_inputs: set[str | None] = set()
        self._traces_with_empty_steps: set[str | None] = set()
        self._prompts: list[tuple[Span, Record, Any]] = []  # of use if no span is a tool's

    def add(self, span: Span, place: Record) -> None:
        """Take in a span. `place` is an empty record that says where it was read."""
        span.attributes = {
            key: value
            for key, value in (table(span.attributes.get("metadata")) | span.attributes).items()
            if value is not None and not _is_hidden(value)
        }
        # LangSmith's update of a run may leave out its trace.
        key = span.attributes.get("run.id", (span.trace, span.id)) if span.id else id(span)
        self._note(span)
        if earlier := self._tools.get(key):
            _update(earlier[0], span)  # its end, or the same span in a second export
        elif _capture_advice(span):
            self._tools[key] = span, place
            self._prompts.clear()
        elif not self._tools and (prompt := first(span.attributes, *_PROMPTS)):
            span.attributes = {}
            self._prompts.append((span, place, prompt))

    def _note(self, span: Span) -> None:
        """Remember what any span tells of others: parents, callers and tools' parameters."""
        if span.parent:
            self._parents[span.trace, span.id] = span.parent
        if "run.id" in span.attributes and (inputs := span.attributes.get("run.input")) is not None:
            if inputs:
                self._traces_with_inputs.add(span.trace)
            elif not _capture_advice(span):
                self._traces_with_empty_steps.add(span.trace)
        for name, value in span.attributes.items():
            if (who := _who(name)) and type(value) in (str, int) and str(value).strip():
                for key in (span.trace, span.id), (span.trace, None):
                    self._callers.setdefault(key, {}).setdefault(who, str(value))
            elif name.endswith(".tool.json_schema"):
                tool = table(table(value).get("function", value))
                self._parameters[str(tool.get("name"))] = _parameters(tool.get("parameters"))

    def records(self) -> list[Record]:
        """Return the calls. Raises `InputError` if all lack their arguments or results."""
        if not self._tools:
            return list(self._from_prompts())
        found = [self._read(span, record) for span, record in self._tools.values()]
        calls = self._without_duplicates(
            [call for call in found if not _NO_CALL.fullmatch(call.record.tool)]
        )
        ran = [call for call in calls if not call.record.error]
        lacks = [] if any(call.has_arguments for call in calls) else ["arguments"]
        lacks += [] if any(call.record.answered for call in ran) else ["results"]
        if ran and lacks:
            what = f"{ran[0].record.file}: its tool calls have no {' or '.join(lacks)}"
            raise InputError(f"{what}; {ran[0].capture_advice}")
        if blind := [call for call in ran if not call.has_arguments]:
            message = "%s: %d tool calls have no arguments, and such reads are left out; %s"
            _log.warning(message, blind[0].record.file, len(blind), blind[0].capture_advice)
        for call in calls:
            call.record.answered &= call.has_arguments  # or different calls would look alike
        return [call.record for call in calls]

    def _read(self, span: Span, record: Record) -> _ToolSpan:
        """Fill in a record from its span."""
        fields = span.attributes | dict(_from_events(span))
        record.tool = str(first(fields, *_NAMES) or _SPAN_NAME.sub("", span.name or "(unnamed)"))
        if fields.get("gcp.vertex.agent.tool_response") in ("{}", {}):  # ADK, with capture off
            del fields["gcp.vertex.agent.tool_response"]
        given, returned = first(fields, *_ARGUMENTS), first(fields, *_RESULTS)
        if given is not None:
            names = _parameters(fields.get("tool.parameters")) or self._parameters.get(record.tool)
            record.args = payloads.arguments(given, names or ())
            if self._hides_arguments(span, record.args):
                given, record.args = None, {}
        record.result, failed = payloads.result(returned)
        record.error = failed or span.failed
        record.answered = record.error or returned is not None or "run.returned" in fields
        record.hit = fields.get("semcache.outcome") == "hit"
        self._set_caller(span, record)
        if span.start is not None and span.end is not None:
            record.duration = max(span.end - span.start, 0.0)
        return _ToolSpan(
            span, record, capture_advice=_capture_advice(span), has_arguments=given is not None
        )

    def _hides_arguments(self, span: Span, arguments: dict[str, Any]) -> bool:
        """Return True if a call's arguments were masked or left out, and not just empty."""
        if arguments:
            return all(map(_is_hidden, arguments.values()))
        if "run.id" not in span.attributes or span.trace in self._traces_with_inputs:
            return False
        return span.trace in self._traces_with_empty_steps or not self._traces_with_inputs

    def _set_caller(self, span: Span, record: Record) -> None:
        """Give a record its span's start, and the caller that the nearest span names."""
        who: dict[str, str] = {}
        for key in (span.trace, span.id), *self._ancestors(span), (span.trace, None):
            who = self._callers.get(key, {}) | who
        record.tenant, record.user = who.get("tenant"), who.get("user")
        record.session, record.time = who.get("session", span.trace), span.start

    def _ancestors(self, span: Span) -> Iterator[SpanKey]:
        parent = span.parent
        for _ in range(_MAX_DEPTH):
            if parent is None:
                return
            yield span.trace, parent
            parent = self._parents.get((span.trace, parent))

    def _without_duplicates(self, found: list[_ToolSpan]) -> list[_ToolSpan]:
        """Merge the spans that report one call, as those of a client and its server do."""
        kept: list[_ToolSpan] = []
        seen: dict[Any, _ToolSpan] = {}
        for call in sorted(found, key=self._outermost_first):
            span, tool = call.span, call.record.tool
            content = json.dumps(call.record.args, sort_keys=True)
            by_id, by_content = (tool, "id", span.trace, call.call_id), (tool, span.trace, content)
            around = (seen.get((tool, key)) for key in self._ancestors(span))
            twins = [other for other in around if other and _alike(other, call)]
            if call.call_id and (other := seen.get(by_id)) and _overlap(other, call):
                twins.append(other)
            other = seen.get(by_content)
            is_foreign = other and other.capture_advice != call.capture_advice
            if other and is_foreign and _overlap(other, call) and _alike(other, call):
                twins.append(other)
            if twins:
                _complete(twins[0], call)
            else:
                kept.append(call)
            for key in by_id, by_content, (tool, (span.trace, span.id)):
                seen[key] = twins[0] if twins else call
        return kept

    def _outermost_first(self, call: _ToolSpan) -> tuple[float, int]:
        return call.span.start or 0, sum(1 for _ in self._ancestors(call.span))

    def _from_prompts(self) -> Iterator[Record]:
        """Find the calls in the model's prompts, for an export in which no span is a tool's."""
        conversations = Conversations()
        for span, place, prompt in sorted(self._prompts, key=lambda found: found[0].start or 0):
            match value := parsed(prompt):
                case {"messages": [list(batch)]}:  # LangChain's chat models take a batch
                    value = batch
            with contextlib.suppress(InputError):  # a span's input may be anything
                line = conversation_in(value)
                for record in conversations.whole(place.line, line) if line else ():
                    record.file = place.file
                    self._set_caller(span, record)
                    yield record


def _is_hidden(value: Any) -> bool:
    return isinstance(value, str) and bool(_HIDDEN.fullmatch(value))


@lru_cache(4096)
def _who(attribute: str) -> str | None:
    """Return "tenant", "user" or "session" if an attribute names that part of the caller."""
    found = attribute not in _NOT_CALLERS and _CALLER.fullmatch(attribute)
    return found.lastgroup if found else None


def _capture_advice(span: Span) -> str:
    """Return how to make a tool's span capture content, or "" if it is no tool's span."""
    attributes = span.attributes
    for (key, value), capture_advice in _CONVENTIONS.items():
        if key in attributes and str(attributes[key]).lower() == value:
            return capture_advice
    unmarked = not attributes.keys() & {"gen_ai.operation.name", "openinference.span.kind"}
    return _GENAI if unmarked and "gen_ai.tool.name" in attributes else ""


def _parameters(schema: Any) -> list[str]:
    """Return the names of the parameters in a JSON schema."""
    fields = table(schema)
    named = table(fields.get("properties", fields))
    return list(named) if all(isinstance(value, dict) for value in named.values()) else []


def _update(span: Span, later: Span) -> None:
    span.attributes |= later.attributes
    span.end, span.failed = later.end or span.end, span.failed or later.failed


def _from_events(span: Span) -> Iterator[tuple[str, Any]]:
    """Yield the content that is kept in events or as messages, as Strands and AWS keep it."""
    for event in (*span.events, span.attributes):
        if event.get("name") == "gen_ai.tool.message":
            yield "event.input", event.get("content")
        if event.get("name") == "gen_ai.choice":
            yield "event.output", event.get("message")
        for side, keys in ("input", ("arguments",)), ("output", ("response", "result")):
            for message in objects(parsed(event.get(f"gen_ai.{side}.messages"))):
                for part in objects(message.get("parts")):
                    yield f"event.{side}", first(part, *keys)
            for message in objects(table(table(event.get("body")).get(side)).get("messages")):
                content = message.get("content")
                wrapped = isinstance(content, dict) and first(content, "content", "message")
                yield f"event.{side}", wrapped or content


def _alike(a: _ToolSpan, b: _ToolSpan) -> bool:
    """Return True if two spans could be one call, by their ids or else their arguments."""
    if a.call_id and b.call_id:
        return a.call_id == b.call_id
    return not (a.has_arguments and b.has_arguments) or a.record.args == b.record.args


def _overlap(earlier: _ToolSpan, later: _ToolSpan) -> bool:
    return earlier.span.end is None or (later.span.start or 0) < earlier.span.end


def _complete(call: _ToolSpan, twin: _ToolSpan) -> None:
    """Fill in what a call lacks from a duplicate of it."""
    record, other = call.record, twin.record
    if not call.has_arguments:
        record.args, call.has_arguments = other.args, twin.has_arguments
    if not record.answered:
        record.result, record.answered = other.result, other.answered
    record.error, record.hit = record.error or other.error, record.hit or other.hit
