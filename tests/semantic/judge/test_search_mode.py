"""A judge over search mode: it can only withhold hits, and goes by each result's fit."""

import random

from semcache.semantic.fit import Fit
from semcache.semantic.judge import model, saving
from semcache.semantic.judge.features import SEARCH, Pairing, of_search
from semcache.semantic.judge.labels import TrainingExample
from tests.semantic.judge.support import App, name

POPULAR = {"id": "faq", "text": "frequently asked questions"}


def page(topic):
    return {"id": topic, "text": " ".join(name(10 * topic + word) for word in range(9))}


def search(app, topics, result):
    """Ask of each topic in two wordings, each in its own session. The reason for every second."""
    reasons = []
    for topic in topics:
        for opening in ("latest official full", "typical standard internal"):
            words = page(topic)["text"]
            with app.cache.session(tenant="acme", user=opening):
                app.ask(f"{opening} {words}", lambda text, topic=topic: result(topic, text))
        reasons.append(app.last.reason)
    return reasons


def steady(topic, text):
    return [page(topic) | {"score": len(text)}]


def test_it_keeps_most_hits_of_a_tool_whose_hits_are_right():
    reasons = search(App(search=True), range(40), steady)
    assert set(reasons) == {"relevant", "audit"} and reasons.count("relevant") >= 20


def test_it_withholds_the_hits_of_a_tool_whose_lists_never_agree():
    def fickle(topic, text):
        return [{"id": text, "text": page(topic)["text"] + "." * len(text)}]

    reasons = search(App(search=True), range(20), fickle)
    assert 0 < reasons.count("relevant") <= 6
    assert reasons[-1] in ("judge_doubts", "judge_stopped")


def test_a_page_that_unrelated_searches_share_is_served_and_gives_labels():
    app = App(search=True)
    reasons = search(app, range(20), lambda topic, text: [POPULAR, page(topic)])
    assert set(reasons) == {"relevant", "audit"}
    assert app.status.labels == reasons.count("audit")


def test_a_saved_judge_holds_the_fit_and_loads(tmp_path):
    app, path = App(search=True), tmp_path / "judge.json"
    search(app, range(20), steady)
    app.cache.save_judge("ask", path)
    assert {len(each.features) for each in saving.read(str(path)).examples} == {len(SEARCH)}
    again = App(search=True, judge=path)
    assert search(again, [900], steady) == ["relevant"]
    assert (again.status.labels, again.notices) == (app.status.labels, [])


def test_the_model_learns_which_part_of_the_fit_matters():
    def row(vote, similarity):
        fit = Fit(*[0.0] * len(Fit._fields))._replace(vote=vote, similarity=similarity)
        return of_search(Pairing(None, similarity, fit=fit))

    draws, start = random.Random(0), model.starting()
    votes = [draws.random() for _ in range(400)]
    examples = [
        TrainingExample(row(vote, draws.uniform(0.6, 0.95)), vote > 0.5, 0) for vote in votes
    ]
    trained = model.fit(examples, [1.0] * len(examples), start)
    backed, similar = row(0.8, 0.65), row(0.2, 0.95)
    assert start.search_odds(backed) < start.search_odds(similar)
    assert trained.search_odds(backed) > trained.search_odds(similar)
