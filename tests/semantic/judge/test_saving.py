import json
import re
from pathlib import Path

import pytest

from semcache import Semantic
from semcache.errors import ConfigError, InputError
from semcache.semantic.judge import saving
from semcache.semantic.judge.pairs import train_judge
from semcache.semantic.judge.tool import FIRST_HITS
from semcache.semantic.matcher import Matcher
from tests.semantic.judge.support import App, Words, question, questions, trained


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("judge") / "judge.json"
    trained().cache.save_judge("ask", path)
    return path


def test_a_saved_judge_serves_from_the_start(saved):
    right, wrong = App(judge=saved).play(questions(24, start=100))
    assert right > App().play(questions(24, start=100))[0] and wrong == 0


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_an_earlier_format_still_loads(version, tmp_path):
    """Never save those files again. They also have text rules other than today's."""
    path = Path(__file__).with_name(f"judge_v{version}.json")
    app = App(judge=path, guard=False)
    app.cache.load_models()
    right, wrong = app.play(questions(48, start=100))
    assert right > 0 and wrong == 0
    assert (app.status.state, app.notices) == ("serving", [])
    app.cache.save_judge("ask", tmp_path / "judge.json")
    old, new = saving.read(str(path)), saving.read(str(tmp_path / "judge.json"))
    assert [each.features for each in old.examples] == [
        each.features for each in new.examples[: len(old.examples)]
    ]


def test_the_reported_error_rate_is_of_this_traffic_alone(saved):
    app = App(judge=saved)
    app.ask(question(900))
    assert (app.status.state, app.status.error_rate, app.status.audits) == ("serving", None, 0)


def test_the_file_holds_no_text(saved):
    data = json.loads(saved.read_text())
    assert (data["format"], data["version"]) == ("semcache-judge", 3)
    assert not re.search('"', json.dumps([data["examples"], data["trials"]]))


def test_a_judge_of_another_model_is_not_used(saved):
    app = App(judge=saved, model=Words("another"))
    with pytest.raises(ConfigError, match=r"signature words.*another"):
        app.cache.load_models()
    assert app.play(questions(8)) == (0, 0)
    assert app.notices == ["judge_unusable"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "format version 99"),
        ({"format": "other"}, "not a saved judge"),
        ({"examples": [[[1.0], True, 0]]}, "not a saved judge"),
    ],
)
def test_a_bad_file_is_named(saved, tmp_path, change, message):
    path = tmp_path / "bad.json"
    path.write_text(json.dumps(json.loads(saved.read_text()) | change))
    with pytest.raises(ConfigError, match=message):
        saving.read(str(path))


def test_paths_and_names_that_do_not_exist(tmp_path):
    with pytest.raises(ConfigError, match="can't read"):
        App(judge=tmp_path / "none.json").cache.load_models()
    app = App()
    app.ask(question(1))
    with pytest.raises(InputError, match="can't write"):
        app.cache.save_judge("ask", tmp_path / "none" / "judge.json")
    with pytest.raises(ConfigError, match="no tool named 'aks'"):
        app.cache.save_judge("aks", tmp_path / "judge.json")


def test_a_judge_from_pairs(tmp_path):
    path, matcher = tmp_path / "judge.json", Matcher(Semantic("q", model=Words()))
    pairs = [(question(team), question(team, opening="full"), True) for team in range(150)]
    pairs += [(question(team), question(team + 1), False) for team in range(150)]
    assert train_judge(pairs, matcher, path).state == "serving"
    app = App(judge=path)
    texts = [
        question(team, opening=word) for team in range(900, 910) for word in ("full", "latest")
    ]
    assert app.play(texts)[0] > 4
    with pytest.raises(InputError, match="too few pairs"):
        train_judge(pairs[:1] * 500, matcher, path)


def test_pairs_can_not_train_a_judge_for_search_mode(tmp_path):
    matcher = Matcher(Semantic("q", model=Words(), search=True))
    with pytest.raises(InputError, match="replay --save-judge"):
        train_judge([(question(1), question(2), False)], matcher, tmp_path / "judge.json")


def test_the_guard_is_overruled_where_its_matches_have_been_wrong(tmp_path):
    path, matcher = tmp_path / "judge.json", Matcher(Semantic("q", model=Words()))
    pairs = [(question(team), question(team).upper(), False) for team in range(120)]
    train_judge(pairs, matcher, path)
    app = App(judge=path)
    texts = [case(question(team)) for team in range(900, 920) for case in (str.lower, str.upper)]
    assert app.play(texts, lambda text: text) == (0, FIRST_HITS)
    assert app.last.reason == "judge_doubts"


@pytest.mark.parametrize("settings", ["", "-k", "-s0123abcd"])
def test_a_judge_outlives_a_change_of_the_guards_rules(settings):
    saved = saving.Saved(saving.FORMAT, saving.VERSION, f"model-n2-g2{settings}", False, 0, [], [])
    saved.check("judge.json", f"model-n2-g3{settings}", verifier=False)
    with pytest.raises(ConfigError, match="signature"):
        saved.check("judge.json", f"model-search-n2-g3{settings}", verifier=False)
