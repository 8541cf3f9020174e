"""Which results are errors, unfinished jobs and time-outs, and which only talk of them."""

import dataclasses
import enum
import json
from collections import namedtuple

import numpy
import pydantic
import pytest

from semcache.values.results import may_still_commit, why_no_answer


class Reply(pydantic.BaseModel):
    rows: list = []
    error: str | None = None


class State(enum.Enum):
    RUNNING = 1
    DONE = 2


@dataclasses.dataclass(slots=True)
class Export:
    state: State


Response = namedtuple("Response", "status_code body")


def text_block(text):
    return {"content": [{"type": "text", "text": text}]}


ERRORS = [
    "Error: connection reset by peer",
    "  ERROR 1064 (42000): You have an error in your SQL syntax",
    "[ERROR] no route",
    "❌ Error: no route",
    "<tool_use_error>File does not exist.</tool_use_error>",
    "Error executing tool get_order: 503 Service Unavailable",
    "Error checking stock: no route",
    "Error code: 429 - {'type': 'rate_limit'}",
    "An error occurred while running the tool. Please try again.",
    "Failed to fetch https://example.com",
    "Could not connect to the database",
    "Search failed: no route",
    "Weather API error: no route",
    "HTTPError('429 Too Many Requests')",
    {"detail": "Not authenticated"},
    {"message": "Bad credentials"},
    "requests.exceptions.ConnectionError: no route",
    'Traceback (most recent call last):\n  File "a.py"',
    "503 Service Unavailable",
    "HTTP 500",
    "<html>\n<head><title>502 Bad Gateway</title></head>",
    "Rate limit exceeded. Retry in 2 s.",
    "The request timed out after 30 seconds",
    "We are busy, please try again later.",
    "查询失败：网络不可用",
    "Connection error.",
    "Sorry, I couldn't fetch the weather.",
    {"success": "false"},
    {"state": "error"},
    {"id": 1, "result": {"error": "no route"}},
    b"Error: no route",
    {"error": "rate limit exceeded"},
    {"query": "tea", "results": [], "error": "no route"},
    {"error": {"code": 500}},
    {"error": 7, "message": "no route"},
    {"Error": {"Code": "Throttling"}},
    {"errorMessage": "no route", "errorType": "Error"},
    {"ok": False},
    {"success": False, "message": "no route"},
    {"status": "ERROR", "order": 7},
    {"status": "failed", "reason": "no route"},
    {"statusCode": 429, "body": "slow down"},
    {"code": 503, "message": "later"},
    {"detail": "Not Found"},
    {"exit_code": 127, "stdout": ""},
    {"data": {"order": None}, "errors": [{"message": "no route"}]},
    {"result": "Error: no route"},
    {"isError": True, "content": []},
    text_block("Error: no route"),
    text_block('{"error": "no route"}'),
    [{"error": "no route"}],
    ["Error: no route"],
    ("Error: no route", None),
    "{'error': 'no route'}",
    json.dumps({"body": "x" * 100_000, "status_code": 503}),
    Reply(error="no route"),
    Response(503, ""),
    ValueError("no route"),
]
UNFINISHED = [
    ("look", {"id": "j1", "status": "running"}),
    ("look", {"state": "QUEUED"}),
    ("look", {"id": 7, "status": "in_progress"}),
    ("look", {"jobId": 7, "status": "pending"}),
    ("look", {"task_id": 7, "state": "PENDING"}),
    ("get_job", {"id": 7, "status": "pending"}),
    ("export_orders", {"job_id": 7, "status": "processing"}),
    ("look", {"name": "operations/7", "done": False}),
    ("look", {"QueryExecution": {"Status": {"State": "RUNNING"}}}),
    ("look", {"status_code": 202}),
    ("look", text_block('{"status": "running"}')),
    ("look", Export(State.RUNNING)),
    ("look", "running"),
    ("look", "Job 7 is still running. Check again soon."),
    ("look", "Status: in progress (40%)"),
]
ANSWERS = [
    *(None, "", [], {}, 0, 404, False, b"\xff\x00", numpy.zeros(3), {1: 2}, "{not json"),
    "Error handling in Python: a guide",
    "Error 404 means that the page is missing.",
    "Error rates fell by 3% in May.",
    "Errors are values in Go.",
    "Exception handling lets a program recover.",
    "ValueError is raised when an argument has a wrong value.",
    "Failed states are those that lost control of their land.",
    "Forbidden Planet is a 1956 film.",
    "Standard error: 0.31",
    "3 passed, 1 failed",
    "The city is running extra trains.",
    "To fix 'Error: no route', restart the router.",
    "pending",
    "Order 7 is pending.",
    {"error": None, "rows": [1]},
    {"error": "", "errors": [], "ok": True, "status": 200, "exit_code": 0},
    {"error": 0.02, "estimate": 3.1},
    {"error": 3, "warning": 5},
    {"error_count": 3, "error_rate": 0.1},
    {"service": "api", "errors": [{"message": "Error: no route", "count": 3}]},
    {"id": 7, "title": "Error: checkout fails", "status": "In Progress"},
    {"path": "app.log", "content": "Error: no route"},
    {"payment": 7, "status": "failed"},
    {"id": 7, "status": "pending"},
    {"order_id": 7, "status": "processing"},
    {"id": 7, "text": "buy milk", "done": False},
    {"job_id": 7, "status": "succeeded"},
    {"airport": "x", "code": 404},
    {"values": numpy.zeros(3), "error": numpy.zeros(3), "status": numpy.zeros(3)},
    [{"id": 1, "level": "error", "error": "disk full"}],
    ["Error: one", "Error: two"],
    Reply(rows=[1]),
    Export(State.DONE),
]


def brief(value):
    return repr(value)[:50]


@pytest.mark.parametrize("result", ERRORS, ids=brief)
def test_an_error_is_recognised(result):
    assert why_no_answer(result) == "error_result"


@pytest.mark.parametrize(("tool", "result"), UNFINISHED, ids=brief)
def test_an_unfinished_job_is_recognised(tool, result):
    assert why_no_answer(result, tool) == "unfinished"


@pytest.mark.parametrize("result", ANSWERS, ids=brief)
def test_data_is_an_answer(result):
    assert why_no_answer(result, "look") is None


def test_a_result_that_holds_itself_is_an_answer():
    result = {}
    result["data"] = result
    assert why_no_answer(result) is None


def test_the_rows_of_a_large_result_are_not_read():
    class Unread(dict):
        def items(self):
            raise AssertionError

    assert why_no_answer({"data": [Unread()] * 1000}) is None


@pytest.mark.parametrize(
    "outcome",
    [
        "Error: read timed out",
        "Request timed out",
        "Error: context deadline exceeded",
        "Traceback (most recent call last):\n" + "  a frame\n" * 1000 + "TimeoutError",
        {"ok": False, "error": {"code": "ETIMEDOUT"}},
        {"status": "timeout"},
        {"success": False, "timed_out": True},
        Response(504, ""),
        text_block("Error: the request was cancelled"),
        {"job_id": 7, "status": "queued"},
        TimeoutError(),
        ConnectionResetError(),
        RuntimeError("the request timed out"),
        KeyboardInterrupt(),
        ExceptionGroup("", [ValueError(), TimeoutError()]),
    ],
    ids=brief,
)
def test_a_write_that_got_no_final_reply_may_still_commit(outcome):
    assert may_still_commit(outcome)


@pytest.mark.parametrize(
    "outcome",
    [
        None,
        "Order 7 cancelled",
        "Timeout set to 30 s",
        "Error: a delivered order cannot be cancelled",
        {"order_id": 7, "status": "cancelled", "deadline": "Friday"},
        {"error": "no such order", "timeout": 30},
        ValueError("no such order"),
        ConnectionRefusedError(),
    ],
    ids=brief,
)
def test_a_write_that_heard_from_its_back_end_is_over(outcome):
    assert not may_still_commit(outcome)


@pytest.mark.parametrize(
    "text",
    [
        "Gateway Time-out",
        "timed_out",
        "Deadline exceeded",
        "502 Bad Gateway",
        "Connection closed by peer",
        "Connection was reset",
        "Lost connection.",
        "Broken pipe",
        "ECONNRESET",
        "socket hang up",
        "超时",
    ],
)
def test_reads_and_writes_know_the_same_words_for_no_reply(text):
    assert why_no_answer(text) == "error_result"
    assert may_still_commit(text) and may_still_commit(RuntimeError(f"in step 2: {text}"))


@pytest.mark.parametrize("text", ["Cancelled", "Disconnected", "Deadline: Friday", "504"])
def test_a_word_that_means_no_reply_only_in_an_error_is_an_answer_by_itself(text):
    assert why_no_answer(text) is None
    assert may_still_commit(f"Error: {text}")


def test_a_record_that_is_also_a_list_can_report_an_error():
    @dataclasses.dataclass
    class Rows(list):
        error: str

    assert why_no_answer(Rows("no such table")) == "error_result"
