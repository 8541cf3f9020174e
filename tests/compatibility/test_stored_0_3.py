"""What release 0.3 stored, recorded, calibrated and learnt still works."""

import json
import shutil
import tomllib

import pytest

from semcache import Cache
from semcache.evaluation.traces.reading import read_trace
from semcache.semantic.judge import saving
from tests.compatibility import stored, stored_0_3, test_stored, test_stored_0_2
from tests.compatibility.stored_0_3 import FOLDER, PAGES, QUERY, REWORDED, SEARCHES
from tests.semantic.judge.support import App, questions
from tests.servers import eventually


@pytest.fixture
def folder(request, tmp_path):
    name = "features" if "features" in request.fixturenames else "base"
    return shutil.copytree(FOLDER / name, tmp_path / "copy")


url, cache = test_stored.url, test_stored.cache
test_every_entry_hits = test_stored_0_2.test_every_entry_hits
test_every_stamp_invalidates = test_stored.test_every_stamp_invalidates
test_idempotency_keys_hold = test_stored.test_the_ledger_remembers


@pytest.fixture
def features(url):
    with stored_0_3.opened(url) as cache, cache.session(tenant="acme", user="ann"):
        cache.load_models()
        yield cache


def missed():
    return "missed"


def test_an_idempotency_record_knows_its_owner(cache):
    cache.purge(tenant="acme", user="someone else")
    assert cache.call("pay", {"key": "paid", "amount": 5}, pytest.fail) == ("receipt", 1)
    assert cache.stats().entries == len(stored.READS) + 1


def test_a_longer_list_answers_a_shorter_one(features):
    assert features.call("search", {"query": QUERY, "top_k": 3}, missed) == PAGES
    assert features.call("search", {"query": QUERY, "top_k": 2}, missed) == PAGES[:2]
    assert features.call("search", {"query": QUERY, "top_k": 4}, missed) == "missed"


def test_rewordings_hit(features):
    assert features.call("search", {"query": REWORDED, "top_k": 2}, missed) == PAGES[:2]
    assert features.call("ask", {"args": {"query": "a refund policy"}}, missed) == "Five days."
    assert features.ledger.total.semantic_hits == 2


def test_new_kinds_of_entry_hit_until_they_are_invalidated(features):
    tool = stored_0_3.versioned(features, missed)
    assert (tool(1), features.call("rate", {}, missed)) == ("text", 1.08)
    features.invalidate("docs", "public:anything")
    assert (tool(1), features.call("rate", {}, missed)) == ("missed", "missed")
    assert features.call("search", {"query": REWORDED, "top_k": 2}, missed) == "missed"


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_an_owed_invalidation_is_delivered(features, folder):
    with features.session(tenant="owed", user="bob"):
        assert features.call("stock", {}, missed) == "missed"
        eventually(lambda: not (folder / "cache.sqlite-owed").exists())
        assert features.call("stock", {}, missed) == "missed"


def test_the_recording():
    calls = list(read_trace(FOLDER / "calls.jsonl"))
    assert [call.args for call in calls] == SEARCHES
    assert all((call.result, call.tenant) == (PAGES[:2], "acme") for call in calls)
    assert len({call.session for call in calls}) == len(SEARCHES)


def test_the_calibration():
    written = tomllib.loads((FOLDER / "semcache.toml").read_text())["tools"]["search"]["semantic"]
    with Cache.from_config(FOLDER / "semcache.toml") as cache:
        settings = cache.policy("search").semantic
        assert settings.threshold == written["threshold"]
        assert settings.calibrated_on == written["calibrated_on"]
        cache.load_models()
        for arguments, result in zip(SEARCHES[:2], (PAGES, "missed"), strict=True):
            with cache.session(tenant="acme", user="ann"):
                assert cache.call("search", arguments, lambda result=result: result) == PAGES


def test_the_judge_opens_whole_and_serves():
    path = FOLDER / "judge.json"
    data, saved = json.loads(path.read_text()), saving.read(str(path))
    assert data["version"] == 3
    assert (len(saved.examples), len(saved.trials)) == (len(data["examples"]), len(data["trials"]))
    app = App(judge=path)
    app.cache.load_models()
    right, wrong = app.play(questions(48, start=100))
    assert right > 0 and wrong == 0
    assert (app.status.state, app.notices) == ("serving", [])
