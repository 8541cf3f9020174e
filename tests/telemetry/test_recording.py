"""The recorder's file, and the JSON form of values."""

import json
import os
import resource
import signal
import threading
import tracemalloc
from collections import deque
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import numpy as np
import pydantic
import pytest

from semcache.evaluation.traces.reading import read_trace
from semcache.telemetry.recording import Recorder
from semcache.telemetry.snapshots import hashed, snapshot
from semcache.values.results import why_no_answer


@pytest.fixture
def path(tmp_path):
    return tmp_path / "calls.jsonl"


@dataclass
class Order:
    id: int


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


class Client:
    def __init__(self, key):
        self.key, self.me = key, self


def values():
    return [
        *(None, True, 1, 1.5, "1", "\ud800", 10**5000, float("nan"), float("inf"), b"1", b"2"),
        *({1: 2}, {"1": 2}, {"a", "b"}, Decimal("1.10"), date(2026, 1, 2), Order(1), Order(2)),
        *(Client("hunter2"), Client("other"), Login(password="hunter2"), Login(password="other")),
        *(np.zeros(2000), np.eye(1, 2000, 1000)[0], deque([1]), deque([2]), ValueError("a"), len),
    ]


def test_equal_values_look_alike_and_different_ones_apart(path):
    recorder = Recorder(path, warn=pytest.fail)
    for value in [*values(), *values()]:
        recorder.write("get", {"value": value}, value)
    lines = path.read_text().splitlines()
    assert lines[: len(values())] == lines[len(values()) :]
    assert len(set(lines)) == len(values())
    assert all(json.loads(line, parse_constant=pytest.fail)["semcache"] == 1 for line in lines)
    assert "hunter2" not in path.read_text()
    assert all(record.answered for record in read_trace(path))


def test_what_cant_be_seen_is_left_whole_and_is_no_evidence(path):
    rows, deep, wide = (n for n in range(3)), [], [0] * 1000
    for _ in range(5000):
        deep = [deep]
    recorder = Recorder(path, warn=pytest.fail)
    for result in (rows, {"lock": threading.Lock()}, deep, [[wide] * 1000] * 1000):
        recorder.write("get", {}, result)
    assert list(rows) == [0, 1, 2]
    assert [record.answered for record in read_trace(path)] == [False] * 4


def test_calls_are_read_in_the_order_they_began_without_workflows(path):
    recorder, given = Recorder(path, warn=pytest.fail), {"ids": [1]}
    before = recorder.arguments(given)
    given["ids"].clear()
    recorder.write("quick", {}, error=True, time=2, hit=True)
    recorder.write("slow", before, "ok", time=1, duration=3, user="ann", vary={"role": "admin"})
    recorder.write("both", {}, "ok", time=0, workflow=True)
    slow, quick = read_trace(path)
    assert (slow.args, slow.duration, slow.user, slow.hit) == ({"ids": [1]}, 3, "ann", False)
    assert (quick.error, quick.hit) == (True, True)
    assert slow.vary
    assert "admin" not in path.read_text()


@pytest.mark.parametrize(
    ("result", "start"),
    [
        ("Error: no user ann", '"Error: hmac:'),
        ({"error": "no user ann"}, '{"error": "hmac:'),
        ({"ok": False, "user": "ann"}, '{"ok": false'),
        ('{"status": "error", "user": "ann"}', '"{\\"status\\": \\"error\\"'),
        ({"error": None, "ok": True, "user": "ann"}, '"hmac:'),
        ({"status_code": 429, "user": "ann"}, '{"error": "hmac:'),
        ({"status": "running", "user": "ann"}, '{"job_id": "hmac:'),
    ],
)
def test_a_hash_keeps_only_the_look_of_an_error_or_a_job(result, start):
    text = json.dumps(hashed(snapshot(result)[0], b"key", "get"))
    assert text.startswith(start)
    assert "ann" not in text
    assert why_no_answer(json.loads(text)) == why_no_answer(result)


def test_a_large_value_is_recorded_as_its_hash(path):
    Recorder(path, warn=pytest.fail).write("put", {"id": 1, "body": "x" * 2**21}, "y" * 2**21)
    [record] = read_trace(path)
    assert (record.args["id"], record.hashed, path.stat().st_size < 300) == (1, True, True)


@pytest.mark.parametrize("results", ["full", "hash"])
def test_a_value_that_repeats_a_large_text_is_never_written_out(path, results):
    recorder, rows = Recorder(path, results=results, warn=pytest.fail), ["x" * 10**5] * 1000
    tracemalloc.start()
    for result in (rows, rows, [*rows, 1]):
        recorder.write("get", {"rows": rows, "client": Client(rows)}, result, vary=rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    first, same, other = read_trace(path)
    assert (first.result == same.result != other.result, peak < 5 * 10**6) == (True, True)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("limit", [10**7, 30_000])
def test_forks_and_threads_share_a_private_bounded_file(path, limit):
    path.touch(0o644)
    warnings = []
    recorder = Recorder(path, max_bytes=limit, warn=warnings.append)

    def work():
        for n in range(100):
            recorder.write("get", {"n": n}, "x" * 300)

    threads = [threading.Thread(target=work) for _ in range(2)]
    for thread in threads:
        thread.start()
    if not (child := os.fork()):
        work()
        os._exit(0)
    for thread in threads:
        thread.join()
    os.waitpid(child, 0)
    assert path.stat().st_mode & 0o777 == 0o600
    if limit > 30_000:
        assert (len(read_trace(path)), warnings) == (300, [])
    else:
        assert limit - 400 < path.stat().st_size <= limit
        work()
        assert ["record_max_bytes" in warning for warning in warnings] == [True]
        path.unlink()
        recorder.write("get", {}, 1)
        assert len(read_trace(path)) == 1


def test_a_full_disk_fails_no_call_and_tears_no_line(path):
    warnings = []
    recorder = Recorder(path, warn=warnings.append)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        for _ in range(5):
            recorder.write("get", {}, "x" * 300)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (len(read_trace(path)), len(warnings)) == (2, 1)


def test_a_missing_folder_is_reported_at_once(tmp_path):
    warnings = []
    recorder = Recorder(tmp_path / "no" / "calls.jsonl", warn=warnings.append)
    assert "No such file" in warnings[0]
    recorder.write("get", {}, 1)
    assert len(warnings) == 1
