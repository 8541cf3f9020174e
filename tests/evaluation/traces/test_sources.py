"""What particular sources put around their calls: callers, namespaces, pages, wrappers and CSV."""

import csv
import json
from unittest.mock import Mock

import langsmith
import pytest
from openai.types.responses import ResponseFunctionToolCall

from semcache import Cache, InputError
from semcache.evaluation.traces.reading import read_trace

AT = "2027-01-15T08:00:0{}.000Z"


@pytest.fixture
def save(tmp_path):
    def save(*lines, name="trace.jsonl"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(line, default=str) + "\n" for line in lines))
        return path

    return save


def calls(records):
    return [(record.tool, record.args, record.result) for record in records if record.answered]


def span(number, **attributes):
    call = {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "get", "ai.toolCall.result": "1"}
    attributes = call | {"ai.toolCall.args": "{}"} | attributes
    return {"trace_id": str(number), "span_id": str(number), "attributes": attributes}


@pytest.mark.parametrize(
    ("attribute", "who"),
    [
        ("ai.telemetry.metadata.userId", "user"),
        ("ai.telemetry.metadata.user", "user"),
        ("ai.settings.context.langfuse.user.id", "user"),
        ("ai.settings.context.tenantId", "tenant"),
        ("langfuse.trace.metadata.organization_id", "tenant"),
        ("langfuse_user_id", "user"),
        ("db.user", None),
    ],
)
def test_a_caller_in_an_applications_metadata(save, attribute, who):
    [record] = read_trace(save(span(1, **{attribute: "ann"})))
    assert [key for key in ("user", "tenant") if getattr(record, key)] == ([who] if who else [])


def exchange(number, name="get", result="open", **more):
    call_id = f"call_Zq81mTa4Lw7Xe2Rb9Kd{number}"
    call = ResponseFunctionToolCall(
        type="function_call", call_id=call_id, name=name, arguments="{}", **more
    )
    return [call.to_dict(), {"type": "function_call_output", "call_id": call_id, "output": result}]


@pytest.mark.parametrize(
    "who", [{"user_id": "ann"}, {"safety_identifier": "ann"}, {"metadata": {"user_id": "ann"}}]
)
def test_a_caller_under_another_key(save, who):
    lines = {"input": exchange(1), **who}, {"tool": "get", "args": {}, "result": 1, **who}
    assert [record.user for record in read_trace(save(*lines))] == ["ann", "ann"]


def test_tools_that_share_a_name_keep_their_namespaces(save, caplog):
    items = [*exchange(1, namespace="crm"), *exchange(2, namespace="billing")]
    items += [*exchange(3, "put", namespace="crm"), *exchange(4, "late", namespace="late")]
    items += [*exchange(5, "late")]
    items += [{"type": "mcp_call", "id": "m", "name": "get", "server_label": "wiki", "output": "1"}]
    tools = [record.tool for record in read_trace(save({"input": items}))]
    assert tools == ["crm.get", "billing.get", "put", "late", "late", "wiki.get"]
    assert "billing.get, crm.get, wiki.get" in caplog.text


@pytest.mark.parametrize("step", [1, -1], ids=["asc", "desc"])
def test_pages_of_items_in_either_order(save, tmp_path, caplog, step):
    items = [item for n in range(4) for item in exchange(n, result=str(n))][::step]
    expected = [("get", {}, str(n)) for n in range(4)]
    assert calls(read_trace(save(items))) == expected
    first = save({"object": "list", "data": items[:3], "has_more": True}, name="pages/1.json")
    save({"object": "list", "data": items[3:], "has_more": False}, name="pages/2.json")
    assert calls(read_trace(tmp_path / "pages")) == expected and not caplog.text
    assert len(calls(read_trace(first))) == 1 and "1.json is one page of several" in caplog.text


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ({"meta": {"page": 1, "totalPages": 2}}, {"meta": {"page": 2, "totalPages": 2}}),
        ({"meta": {"cursor": "abc"}}, {"meta": {}}),
        ({"cursors": {"next": "abc"}}, {"cursors": {"next": None}}),
        ({"next_cursor": "abc"}, {"next_cursor": None}),
    ],
)
def test_a_missing_page_of_spans_is_named(save, caplog, first, last):
    pages = {"data": [span(1)], **first}, {"data": [span(2)], **last}
    assert len(read_trace(save(*pages))) == 2 and not caplog.text
    assert len(read_trace(save(pages[0]))) == 1 and "is one page of" in caplog.text


def langsmith_runs(**options):
    """What the real client sends for an agent with two tools."""
    session = Mock(**{"request.return_value.status_code": 200})
    client = langsmith.Client(
        "http://localhost",
        api_key="-",
        session=session,
        auto_batch_tracing=False,
        info={},
        **options,
    )

    @langsmith.traceable(run_type="tool", client=client)
    def get(input):
        return "open"

    @langsmith.traceable(run_type="tool", client=client)
    def now():
        return "noon"

    @langsmith.traceable(client=client)
    def agent(question):
        return [get({"id": 7}), now()]

    with langsmith.tracing_context(enabled=True):
        agent("hello")
    return [json.loads(call.kwargs["data"]) for call in session.request.call_args_list]


def test_langsmiths_hidden_inputs_are_told_from_no_arguments(save, caplog):
    shown, hidden = langsmith_runs(), langsmith_runs(hide_inputs=True)
    expected = [("get", {"input": {"id": 7}}, "open"), ("now", {}, "noon")]
    assert calls(read_trace(save(*shown))) == expected and not caplog.text
    with pytest.raises(InputError, match="LANGSMITH_HIDE_INPUTS"):
        read_trace(save(*hidden))
    assert calls(read_trace(save(*shown, *hidden))) == expected
    assert "2 tool calls have no arguments" in caplog.text


@pytest.mark.parametrize("masked", ["[MASKED]", "<redacted>", '{"id": "***"}'])
def test_masked_arguments_are_no_repeats(save, masked):
    with pytest.raises(InputError, match="no arguments"):
        read_trace(save(span(1, **{"ai.toolCall.args": masked})))


def test_the_claude_agent_sdks_arguments_are_unwrapped(save):
    run = {"id": "r", "name": "get", "run_type": "tool", "outputs": {"output": "open"}}
    run |= {"inputs": {"input": {"id": 7}}, "extra": {"metadata": {"tool_call_id": "toolu_1"}}}
    assert calls(read_trace(save(run))) == [("get", {"id": 7}, "open")]


def test_a_folder_with_a_recording_and_its_secret(tmp_path):
    with Cache(tenant="t", user="u", record=tmp_path / "calls.jsonl") as cache:
        cache.call("get", {}, lambda: 1)
    assert len(list(tmp_path.iterdir())) == 2
    assert calls(read_trace(tmp_path)) == [("get", {}, 1)]


def claude_lines(session, number):
    call_id = f"toolu_01Hq7Zr4Lw9Xe2Rb8Kd{number}"
    use = {"type": "tool_use", "id": call_id, "name": "Read", "input": {"file_path": "/a"}}
    result = {"type": "tool_result", "tool_use_id": call_id, "content": "text"}
    for second, (role, block) in enumerate([("assistant", use), ("user", result)], 2 * number):
        line = {"type": role, "sessionId": session, "timestamp": AT.format(second)}
        yield line | {"message": {"role": role, "content": [block]}}
        yield {"type": "a-new-kind", "data": {"type": "hook_progress"}}


def test_a_folder_of_claude_code_sessions(save, tmp_path):
    snapshot = {"type": "file-history-snapshot", "messageId": "m", "snapshot": {}}
    save(snapshot, *claude_lines("a", 0), name="a.jsonl")
    save(*claude_lines("b", 0), *claude_lines("b", 2), name="b.jsonl")  # a fork of the first
    save(*claude_lines("a", 1), name="a/subagents/agent-1.jsonl")
    save({"agentType": "Explore"}, name="a/subagents/agent-1.meta.json")
    save([{"type": "text", "text": "long"}], name="a/tool-results/1.json")
    records = read_trace(tmp_path)
    assert calls(records) == [("Read", {"file_path": "/a"}, "text")] * 3
    assert [(record.session, record.duration) for record in records] == [
        ("a", 1),
        ("a", 1),
        ("b", 1),
    ]


@pytest.mark.parametrize(
    "output",
    [
        "Chunk ID: a{0}\nWall time: 0.{0} seconds\nProcess exited with code 0\nOutput:\na.py",
        "Exit code: 0\nWall time: 0.{0} seconds\nOutput:\na.py",
        '{{"output": "a.py", "metadata": {{"exit_code": 0, "duration_seconds": 0.{0}}}}}',
    ],
)
def test_a_codex_rollout_without_its_timings(save, output):
    lines = [{"type": "session_meta", "payload": {"id": "s"}}]
    for n in 1, 2:
        items = exchange(n, "shell", output.format(n))
        lines += [{"type": "response_item", "payload": item} for item in items]
        lines += [{"type": "event_msg", "payload": {"type": "token_count"}}]
    first, second = read_trace(save(*({"timestamp": AT.format(0)} | line for line in lines)))
    assert first.result == second.result and "a.py" in str(first.result)
    assert (first.session, first.time) == ("s", 1_800_000_000)


HEADER = ["id", "traceId", "type", "name", "startTime", "userId", "input", "output"]
LONG = 'a, "b"\n' * 30_000
ROW = ["o1", "t", "TOOL", "get", json.dumps(AT.format(0)), "007", '{"id": 7}', LONG]


def write_csv(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


@pytest.mark.parametrize(
    ("rows", "dialect"),
    [
        ([HEADER, ROW], {"quoting": csv.QUOTE_ALL}),
        ([HEADER, [*map(json.dumps, ROW[:4]), ROW[4], *map(json.dumps, ROW[5:])]], {}),
        ([["Export"], [], [name.upper() for name in HEADER], [""] * 8, ROW], {"delimiter": ";"}),
    ],
    ids=["as exported", "with all text as JSON", "from a spreadsheet"],
)
def test_langfuses_csv(tmp_path, rows, dialect):
    write_csv(tmp_path / "observations.csv", rows, **dialect)
    write_csv(tmp_path / "pairs.csv", [["a", "b", "same"]])
    [record] = read_trace(tmp_path)
    assert calls([record]) == [("get", {"id": 7}, LONG)]
    assert (record.user, record.time) == ("007", 1_800_000_000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,same", "only CSV that can be read as a trace is Langfuse's"),
        ("id,type,name,startTime\no,TOOL,get,46143.4", "line 2: startTime must be an ISO 8601"),
        ("id,type,name,startTime\no,TOOL.,get,", "line 2: type must be a word"),
        ("id,type,name,startTime\n\no,TOOL", "line 3: the row has 2 cells"),
        ('id,type,name,startTime\no,TOOL,"a\\"b",', "line 2: not valid CSV.*as JSONL"),
        ("id,type,name,startTime\no,TOOL,get,", "export the input and output fields"),
    ],
)
def test_a_bad_csv_is_named(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_trace(tmp_path / "a.csv")
