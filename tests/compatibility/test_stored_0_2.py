"""What release 0.2 stored and recorded still works."""

import shutil

import pytest

from semcache.evaluation.traces.reading import read_trace
from tests.compatibility import stored, test_stored
from tests.compatibility.stored_0_2 import ARRAY, FOLDER, RESULTS, STEPS, opened


@pytest.fixture
def features(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "copy")


@pytest.fixture
def folder(features):
    return features / "base"


url, cache = test_stored.url, test_stored.cache
test_every_stamp_invalidates = test_stored.test_every_stamp_invalidates
test_idempotency_keys_hold = test_stored.test_the_ledger_remembers


def test_every_entry_hits(cache):
    """But the workflow's, which is only for the very function that stored it."""
    for tool, (_, result) in stored.READS.items():
        assert test_stored.read(cache, tool) == result
    reworded = cache.call("search", {"query": "a refund policy"}, lambda: "missed")
    assert reworded == stored.READS["search"][1]


def test_a_plan_hits_and_a_switch_holds(features):
    with opened(features) as cache:
        ticket, page, array = cache.plan(STEPS, pytest.fail)
        assert (ticket, page, cache.ledger.total.workflow_hits) == (RESULTS["ticket"], "text", 1)
        assert (array.tolist(), array.dtype) == (ARRAY.tolist(), ARRAY.dtype)
        assert [cache.call("off", {}, lambda n=n: n) for n in (1, 2)] == [1, 2]


@pytest.mark.parametrize(
    ("version", "path", "step"),
    [("b", "other", 1), ("a", "pages/a/b/c", 1), ("a", "customers/7", 0)],
)
def test_probes_and_paths_still_end_entries(features, version, path, step):
    with opened(features, version) as cache:
        cache.invalidate(path)
        results = cache.plan(STEPS, lambda *step: "missed")
    assert [at for at in (0, 1) if results[at] == "missed"] == [step]


def test_the_recording():
    calls = list(read_trace(FOLDER / "calls.jsonl"))
    assert [(call.tool, call.args) for call in calls] == STEPS
    assert (calls[0].result, calls[0].user) == (RESULTS["ticket"], "ann")
