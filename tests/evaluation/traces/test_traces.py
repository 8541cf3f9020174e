"""Reading traces and conversation logs."""

import json
import re

import pytest

from semcache import InputError
from semcache.evaluation.traces import files, reading

CALL = {"tool": "get", "args": {"q": "café\u2028"}, "result": 1}
LINE = json.dumps(CALL, ensure_ascii=False)


@pytest.fixture
def read(tmp_path):
    def read(content):
        if isinstance(content, list):
            content = "\n".join(map(json.dumps, content))
        path = tmp_path / "trace.jsonl"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(reading.read_trace(path))

    return read


def calls(records):
    return [(record.tool, record.args, record.result, record.error) for record in records]


@pytest.mark.parametrize(
    "text", [f"{LINE}\n{LINE}", f"\ufeff{LINE}\r\n{LINE}\r\n", f"\n{LINE}  \n \n{LINE}\n\n"]
)
def test_a_file_as_editors_save_it(read, text):
    assert calls(read(text)) == [("get", CALL["args"], 1, False)] * 2


def test_optional_fields(read):
    line = {"tool": "get", "args": '{"a": 1}', "error": True, "tenant": 7, "other": "ignored"}
    first, second = read([{**line, "time": 5}, {**line, "time": "1970-01-01T01:00:00Z"}])
    assert (first.args, first.error, first.tenant, first.user) == ({"a": 1}, True, "7", None)
    assert (first.time, second.time) == (5, 3600)
    assert read([{**line, "time": " 5.5"}])[0].time == 5.5


def test_labels_and_the_session_are_kept(read):
    labelled = {**CALL, "session": "s1", "relevant": ["a", 7], "answer": "Paris"}
    records = read([labelled, {**CALL, "relevant": [], "answer": " "}, CALL])
    assert [(record.session, record.relevant, record.answer) for record in records] == [
        ("s1", ("a", "7"), "Paris"),
        (None, (), None),
        (None, None, None),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (LINE[:-1], "not JSON"),
        ("[1, 2]", "not a JSON object"),
        ('{"name": "get"}', "it has no 'tool'"),
        ('{"tool": "get", "args": {}}', "has no 'result'"),
        ('{"tool": "get", "result": 1}', "has no 'args'"),
        (json.dumps({**CALL, "tool": 5}), "'tool' must be a name"),
        (json.dumps({**CALL, "args": [1]}), "'args' must be an object"),
        (json.dumps({**CALL, "time": "noon"}), "'time' must be"),
        (json.dumps({**CALL, "time": 1_700_000_000_000}), "'time' must be in seconds"),
        (json.dumps({**CALL, "time": float("nan")}), "'time' must be"),
        (json.dumps({**CALL, "error": "false"}), "'error' must be true or false"),
        (json.dumps({**CALL, "user": {}}), "'user' must be text"),
        (json.dumps({**CALL, "relevant": "a"}), "'relevant' must be a list of item ids"),
        (json.dumps({**CALL, "relevant": [{"id": 1}]}), "'relevant' must be a list of item ids"),
        (json.dumps({**CALL, "relevant": [True]}), "'relevant' must be a list of item ids"),
        (json.dumps({**CALL, "answer": ["Paris"]}), "'answer' must be text"),
        ('{"role": "tool", "tool_call_id": "x"}', "no call has that id"),
        ('{"role": "assistant", "tool_calls": [{}]}', "lacks its name or id"),
        ('{"messages": ["hello"]}', "a message must be an object"),
        pytest.param("[" * 999_999, "nested too deeply", id="deep"),
        pytest.param("x" * 1_000_001, "longer than the limit", id="long"),
    ],
)
def test_a_bad_line_is_named(read, monkeypatch, line, message):
    monkeypatch.setattr(files, "MAX_LINE", 1_000_000)
    with pytest.raises(InputError, match=f"trace.jsonl, line 3: .*{re.escape(message)}"):
        read(f"{LINE}\n\n{line}\n")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(read, encoding):
    with pytest.raises(InputError, match="not UTF-8"):
        read(LINE.encode(encoding, errors="ignore"))


def openai_call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


CHAT = [
    {"role": "user", "content": "hello"},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [openai_call("1", "get", '{"n": 1}'), openai_call("2", "put", "")],
    },
    {"role": "tool", "tool_call_id": "2", "content": "done"},
    {"role": "tool", "tool_call_id": "1", "content": "one"},
]
RESPONSES = [
    {"type": "function_call", "call_id": "1", "name": "get", "arguments": '{"n": 1}'},
    {"type": "function_call_output", "call_id": "1", "output": "one"},
    {"type": "function_call", "call_id": "2", "name": "put", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "2", "output": "done"},
]
ANTHROPIC = [
    {
        "role": "assistant",
        "content": [
            {"type": "text", "text": "Looking."},
            {"type": "tool_use", "id": "1", "name": "get", "input": {"n": 1}},
            {"type": "tool_use", "id": "2", "name": "put", "input": {}},
        ],
    },
    {
        "role": "user",
        "content": [
            {
                "type": "tool_result",
                "tool_use_id": "1",
                "content": [{"type": "text", "text": "one"}],
            },
            {"type": "tool_result", "tool_use_id": "2", "content": "done"},
        ],
    },
]
EXPECTED = [("get", {"n": 1}, "one", False), ("put", {}, "done", False)]


@pytest.mark.parametrize("messages", [CHAT, RESPONSES, ANTHROPIC])
def test_conversations_whole_or_a_message_a_line(read, messages):
    for lines in ([{"messages": messages}], [{"input": messages}], [messages], messages):
        assert calls(read(lines * 2)) == EXPECTED * 2


def test_a_conversation_gives_its_identity_to_its_calls(read):
    assert {record.tenant for record in read([{"messages": CHAT, "tenant": "acme"}])} == {"acme"}


def test_a_history_that_each_request_repeats_counts_once(read):
    requests = [CHAT[:1], CHAT, [*CHAT, *ANTHROPIC]]
    assert calls(read([{"messages": messages} for messages in requests])) == EXPECTED * 2


def test_failed_malformed_and_unanswered_calls(read):
    failed = {"type": "tool_result", "tool_use_id": "1", "content": "no", "is_error": True}
    messages = [
        ANTHROPIC[0],
        {"role": "user", "content": [failed]},
        {"role": "assistant", "tool_calls": [openai_call("3", "get", "{broken")]},
        {"role": "tool", "tool_call_id": "3", "content": "bad arguments"},
    ]
    flags = [(record.error, record.answered) for record in read([messages])]
    assert flags == [(True, True), (False, False), (True, True)]
