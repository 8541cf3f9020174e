"""Exports of tracing systems, saved histories and logs of requests all give the same calls."""

import copy
import gzip
import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings

from semcache import InputError
from semcache.evaluation.traces.reading import read_trace

T = 1_800_000_000
CALLS = [("get", {"id": 7}, "open"), ("get", {"id": 7}, "open"), ("get", {"id": 0}, None)]


@pytest.fixture
def read(tmp_path):
    def read(*values, indent=None):
        path = tmp_path / "export.json"
        path.write_text("\n".join(json.dumps(value, indent=indent) for value in values))
        return read_trace(path)

    return read


def calls(records):
    return [(r.tool, r.args, None if r.error else r.result) for r in records if r.answered]


def genai(tool, args, result):
    named = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
    content = {"gen_ai.tool.call.arguments": json.dumps(args), "gen_ai.tool.call.result": result}
    return named | content


def openinference(tool, args, result):
    message = messages_to_dict([ToolMessage(result or "", tool_call_id=str(id(args)))])[0]
    content = {"input.value": repr(args), "output.value": json.dumps(message)}
    return {"openinference.span.kind": "TOOL", "tool.name": tool, **content}


def spans(convention=genai):
    root = {"trace_id": "t", "span_id": "root", "attributes": {"user.id": "ann", "session.id": "s"}}
    return [
        {
            "trace_id": "t",
            "span_id": str(n),
            "parent_span_id": "root",
            "start_time": (T + n) * 10**9,
            "end_time": (T + n) * 10**9 + 5 * 10**8,
            "attributes": convention(*call),
            "status": {"code": "OK" if call[2] else "ERROR"},
        }
        for n, call in reversed(list(enumerate(CALLS)))
    ] + [{**root, "start_time": T * 10**9, "end_time": (T + 9) * 10**9, "status": {"code": "OK"}}]


def otlp(plain):
    found = [
        {
            "traceId": "t",
            "spanId": s["span_id"],
            "parentSpanId": s.get("parent_span_id", ""),
            "startTimeUnixNano": str(s["start_time"]),
            "endTimeUnixNano": str(s["end_time"]),
            "attributes": [
                {"key": k, "value": {"stringValue": v}} for k, v in s["attributes"].items()
            ],
            "status": {"code": 2} if s["status"]["code"] == "ERROR" else {},
        }
        for s in plain
    ]
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": found}]}]}


def jaeger(plain):
    found = [
        {
            "traceID": "t",
            "spanID": s["span_id"],
            "references": [{"spanID": s.get("parent_span_id")}],
            "startTime": s["start_time"] // 1000,
            "duration": 500_000,
            "tags": [{"key": k, "value": v} for k, v in s["attributes"].items()]
            + [{"key": "error", "value": s["status"]["code"] == "ERROR"}],
        }
        for s in plain
    ]
    return {"data": [{"traceID": "t", "spans": found}]}


def times(n):
    return f"2027-01-15T08:00:0{n}", f"2027-01-15T08:00:0{n}.500"


def langfuse():
    observations = [
        {"id": str(n), "traceId": "t", "type": "TOOL", "name": tool, "output": result}
        | dict(zip(("startTime", "endTime"), times(n), strict=True))
        | {"input": {"args": [], "kwargs": args}, "level": "DEFAULT" if result else "ERROR"}
        for n, (tool, args, result) in enumerate(CALLS)
    ]
    trace = {"id": "t", "timestamp": times(0)[0], "userId": "ann", "sessionId": "s"}
    return [{"trace": trace, "observations": observations}]


def langsmith():
    for n, (tool, args, result) in enumerate(CALLS):
        run, (start, end) = {"id": str(n) * 36, "name": tool}, times(n)
        extra = {"metadata": {"user_id": "ann", "thread_id": "s"}}
        begun = {"run_type": "tool", "inputs": {"input": repr(args)}, "session_id": "project"}
        yield run | begun | {"trace_id": "t", "start_time": start, "extra": extra}
        outputs = {"output": ToolMessage(result or "", tool_call_id=str(n)).model_dump()}
        ended = {"outputs": outputs} if result else {"error": "KeyError(0)"}
        yield run | ended | {"operation": "patch", "end_time": end}


EXPORTS = {
    "a list": [spans()],
    "a span a line": spans(openinference),
    "otlp": [otlp(spans())],
    "otlp in batches, one sent twice": [otlp([span]) for span in [*spans(), spans()[0]]],
    "jaeger": [jaeger(spans(openinference))],
    "langfuse": langfuse(),
    "langsmith": list(langsmith()),
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_calls_with_their_times_and_callers(read, name, indent):
    records = read(*EXPORTS[name], indent=indent)
    assert calls(records) == CALLS
    assert [(r.time, r.duration, r.user, r.session) for r in records] == [
        (T + n, 0.5, "ann", "s") for n in range(3)
    ]


def test_a_call_that_two_spans_report_counts_once(read):
    outer = spans()
    inner = [
        {**s, "span_id": f"i{s['span_id']}", "parent_span_id": s["span_id"]} for s in outer[:3]
    ]
    beside = [{**s, "span_id": f"b{s['span_id']}"} for s in spans(openinference)[:3]]
    assert calls(read([*inner, *outer, *beside])) == CALLS


def test_equal_calls_at_once_count_apart(read):
    assert len(read([{**spans()[1], "span_id": name} for name in "ab"])) == 2


def test_content_in_events(read):
    span = spans()[1]
    span["attributes"] = {"gen_ai.tool.name": "get"}
    span["events"] = [
        {"name": "gen_ai.tool.message", "attributes": {"content": '{"id": 7}'}},
        {"name": "gen_ai.choice", "attributes": {"message": '[{"text": "open"}]'}},
    ]
    assert calls(read(span)) == CALLS[:1]


@pytest.mark.parametrize(
    ("convention", "hidden", "message"),
    [
        (genai, {"gen_ai.tool.call.result": None}, "no results.*CAPTURE_MESSAGE_CONTENT"),
        (openinference, {"input.value": "__REDACTED__"}, "no arguments.*OPENINFERENCE_HIDE_INPUTS"),
    ],
)
def test_an_export_without_content_names_the_setting(read, convention, hidden, message):
    with pytest.raises(InputError, match=message):
        read(spans(lambda *call: convention(*call) | hidden))


def test_pydantic_ai_spans_and_histories(read):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    parts = iter([*(ToolCallPart(tool, args) for tool, args, _ in CALLS), TextPart("done")])
    agent = Agent(FunctionModel(lambda *_: ModelResponse([next(parts)])))
    agent.instrument = InstrumentationSettings(tracer_provider=provider)

    @agent.tool_plain
    def get(id: int):
        if not id:
            raise ModelRetry("no such order")
        return "open"

    history = json.loads(agent.run_sync("hello").all_messages_json())
    printed = [json.loads(span.to_json()) for span in exporter.get_finished_spans()]
    models_only = [span for span in printed if "gen_ai.tool.name" not in span["attributes"]]
    assert calls(read(*printed, indent=4)) == calls(read(history)) == CALLS
    assert calls(read(history[:3], history[:4], history)) == CALLS
    assert calls(read(models_only))[:2] == CALLS[:2]
    assert all(record.duration > 0 for record in read(history))


@pytest.mark.parametrize("save", [dumpd, messages_to_dict, lambda ms: [m.model_dump() for m in ms]])
def test_langchain_histories(read, save):
    messages = [HumanMessage("hello")]
    for n, (tool, args, result) in enumerate(CALLS):
        block = {"type": "tool_use", "id": str(n), "name": tool, "input": args}
        messages.append(AIMessage([block], tool_calls=[{"id": str(n), "name": tool, "args": args}]))
        status = "success" if result else "error"
        messages.append(ToolMessage(result or "no", tool_call_id=str(n), status=status))
    saved = save(messages)
    assert calls(read(saved)) == calls(read({"messages": saved})) == calls(read(*saved)) == CALLS


def test_a_log_of_openai_responses(read):
    call = {"type": "function_call", "call_id": "1", "name": "get", "arguments": '{"id": 7}'}
    custom = {"type": "custom_tool_call", "call_id": "2", "name": "sql", "input": "select 1"}
    search = {"type": "web_search_call", "id": "w", "status": "completed"}
    answers = [
        {"type": "function_call_output", "call_id": "1", "output": "open"},
        {"type": "custom_tool_call_output", "call_id": "2", "output": "1"},
    ]
    asked, answered = {"input": "hello"}, {"previous_response_id": "r", "input": answers}
    response = {"id": "r", "object": "response", "output": [search, call, custom]}
    for lines in (
        [asked, response, answered],
        [{"request": asked, "response": response}, {"request": answered}],
        [search, call, custom, *answers],
        [[search, call, custom, *answers]],
    ):
        assert calls(read(*lines)) == [CALLS[0], ("sql", {"input": "select 1"}, "1")]
    assert read(asked, answered) == []


def turn(call_id):
    return [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": call_id, "name": "get", "input": {}}],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": call_id, "content": "1"}],
        },
    ]


def marked(history):
    history[-1]["content"][0]["cache_control"] = {"type": "ephemeral"}
    return [history]


def cleared(history):
    for message in history[2:-1:2]:
        message["content"][0]["content"] = "[cleared]"
    return [history]


@pytest.mark.parametrize("prefix", ["c", "toolu_01A9qK4mZ7xW2bN8"])
@pytest.mark.parametrize(
    "sent",
    [
        marked,
        cleared,
        lambda history: [[{"role": "system", "content": f"It is {len(history)}"}, *history]],
        lambda history: [history[-4:]],
        lambda history: [[history[0], *history[1:][-4:]]],
        lambda history: [[*history, {"role": "user", "content": f"{len(history)} tokens left"}]],
        lambda history: [history] * (1 + (len(history) > 3)),
    ],
)
def test_a_history_counts_once_however_each_request_changes_it(read, prefix, sent):
    history, lines = [{"role": "user", "content": "hello"}], []
    for n in range(5):
        history += turn(f"{prefix}{n}")
        lines += [{"messages": messages} for messages in sent(copy.deepcopy(history))]
    assert calls(read(*lines)) == [("get", {}, "1")] * 5


def test_conversations_that_count_their_ids_alike_stay_apart(read):
    first = [{"role": "user", "content": "hello"}, *turn("c0")]
    second = [{"role": "user", "content": "goodbye"}, *turn("c0"), *turn("c1")]
    assert len(read(first, second)) == 3


def line(time):
    return json.dumps({"semcache": 1, "tool": "get", "args": {}, "result": 1, "time": time})


def test_a_folder_is_read_once_in_time_order(tmp_path):
    (tmp_path / "a.jsonl").write_text(f"{line(4)}\n{line(1)}")
    (tmp_path / "b.json").write_text(f"[\n{line(3)},\n{line(5)}]")
    (tmp_path / "c.jsonl.gz").write_bytes(gzip.compress(line(2).encode()))
    (tmp_path / "notes.txt").write_text("not a trace")
    assert [r.time for r in read_trace([tmp_path, tmp_path / "a.jsonl"])] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("cut", [1, 5, 30])
def test_a_line_torn_as_it_was_recorded_is_left_out(tmp_path, caplog, cut):
    (tmp_path / "a.jsonl").write_text("\n".join([line(1), line(2)[:cut], line(3), line(4)[:cut]]))
    assert [record.time for record in read_trace(tmp_path)] == [1, 3]
    assert "line 2 was cut short" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"[\n{line(1)},\n{{oops}}]", "line 1: not JSON .* line 3, column 2"),
        (f'[{line(1)}, {{"tool": "get"}}]', "line 1: item 2: the call to 'get' has no 'args'"),
        (line(1).replace('"semcache": 1', '"semcache": 2'), "format 2"),
        ('{"spanId": "a", "startTimeUnixNano": "soon"}', "a span is malformed"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_trace(tmp_path)
