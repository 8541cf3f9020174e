import json
import stat

import msgspec
import pytest

from semcache.semantic.judge.sharing import LabelFeed
from tests.semantic.judge.support import App, name, question, questions, trained, truth


def test_a_near_miss_gives_a_label():
    app = App()
    app.play([question(1), question(1, opening="full")])
    assert app.status.labels == 1


@pytest.mark.parametrize("end", ["expired", "invalidated"])
@pytest.mark.parametrize("during_the_call", [False, True])
def test_a_dead_candidate_gives_no_label(end, during_the_call):
    app = App()
    app.ask(question(1))

    def kill(text=""):
        if end == "expired":
            app.now += 1001
        else:
            app.cache.invalidate("data")
        return "newer"

    if not during_the_call:
        kill()
    app.ask(question(1, opening="full"), kill if during_the_call else truth)
    assert app.status.labels == 0


@pytest.mark.parametrize("result", [[], "", None, "[]", {"hits": [], "total": 0}, "Nothing found."])
def test_empty_and_common_results_are_no_evidence(result):
    app = App()
    assert app.play(questions(160), lambda text: result) == (0, 0)
    assert app.status.labels < 25


def test_a_common_result_is_known_through_the_users_comparator():
    app = App(same_result=lambda a, b: a["text"] == b["text"])
    assert app.play(questions(160), lambda text: {"text": "None found", "id": text}) == (0, 0)


def test_a_common_result_is_known_where_all_queries_look_alike():
    app = App()
    texts = [f"{text} from the archive" for text in questions(160)]
    assert app.play(texts, lambda text: "Nothing found.") == (0, 0)
    assert app.status.labels < 40


def test_a_serving_judge_does_not_vouch_for_an_empty_result():
    app = trained()
    app.play([question(900), question(900, opening="full")], lambda text: [])
    assert (app.last.outcome, app.last.reason) == ("miss", "empty_result")


def test_labels_use_the_comparator():
    def stamped(text):
        return {"answer": truth(text), "at": name(len(app.events))}

    app = App(same_result={"ignore": ["at"]})
    app.play(questions(160), stamped)
    assert app.status.state == "serving"


def test_a_comparator_that_raises_loses_only_the_label():
    app = App(same_result=lambda a, b: 1 / 0)
    app.ask(question(1))
    assert app.ask(question(1, opening="full")) == truth(question(1))
    assert app.status.labels == 0


def test_in_shadow_mode_every_would_be_hit_is_a_label():
    app = App(shadow=True)
    assert app.play(questions(160)) == (0, 0)
    would_be = [event for event in app.events if event.outcome == "shadow"]
    assert sum(not event.right for event in would_be) <= 0.05 * len(would_be)
    assert app.status.audits == len(would_be) > 0


@pytest.mark.parametrize("max_error", [None, 0.05])
def test_shadow_pairs_hold_would_be_hits_and_near_misses(tmp_path, max_error):
    path = tmp_path / "pairs.jsonl"
    app = App(shadow=True, max_error=max_error, options={"shadow_pairs": str(path)})
    first, hit, near = question(1), question(1).upper(), question(1, "churn")
    app.play([first, hit, near, "something else entirely"])
    assert list(map(json.loads, path.read_text().splitlines())) == [
        {"a": hit, "b": first, "same": True, "tool": "ask"},
        {"a": near, "b": first, "same": False, "tool": "ask"},
    ]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_no_pairs_are_written_outside_shadow_mode(tmp_path):
    App(options={"shadow_pairs": str(tmp_path / "pairs.jsonl")}).play(questions(16))
    assert not list(tmp_path.iterdir())


def test_a_new_worker_serves_on_the_evidence_in_the_store(shared_url):
    first, second = trained(shared_url), App(shared_url)
    right, wrong = second.play(questions(40, start=100))
    assert right > 10 and wrong == 0
    for app in (first, second):
        app.ask(f"{name(len(app.events))} unrelated")
    assert first.status.labels == second.status.labels

    first.cache.purge(tenant="acme")
    second.ask(question(900))
    assert (second.status.labels, second.status.state) == (0, "learning")


def test_an_unreadable_label_in_the_store_is_skipped():
    record = msgspec.msgpack.encode([2, "other", 1, ["tenant", [], [3.0, False, True]]])
    [label] = LabelFeed(None, "", "judge", eager=True).labels([b"junk", record], own=False)
    assert label.trial.score == 3.0


def test_a_purge_drops_a_tenants_words_and_evidence():
    app = trained()
    rows = app.cache._runtime.semantic._judges._profiles._rows
    assert rows
    app.cache.purge(tenant="acme")
    assert not rows
    assert app.play(questions(8)) == (0, 0)
    assert app.status.state == "learning"
