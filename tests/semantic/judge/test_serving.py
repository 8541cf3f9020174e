import random
import threading

import pytest

from semcache.semantic.judge import model
from semcache.semantic.judge.tool import FIRST_HITS
from tests.semantic.judge.support import App, question, questions, trained, truth
from tests.servers import eventually


def flaky(rate, seed=0):
    draws = random.Random(seed)
    return lambda text: f"other {draws.random()}" if draws.random() < rate else truth(text)


def approved(count, start=0):
    """Each question, then a rewording that the guard accepts."""
    return [
        text
        for team in range(start, start + count)
        for text in (question(team), question(team).upper())
    ]


def test_it_learns_to_serve_what_the_guard_would_not_and_audits_it():
    assert App(max_error=None).play(questions(160)) == (0, 0)
    app = trained()
    app.events.clear()
    right, wrong = app.play(questions(400, start=100))
    assert right > 220 and wrong == 0
    assert 10 < sum(event.reason == "audit" for event in app.events) < 80
    status = app.status
    assert status.error_low <= status.error_rate <= status.error_high < 0.1


def test_it_serves_nothing_of_its_own_before_there_is_evidence():
    app = App()
    assert app.play(questions(8)) == (0, 0)
    assert (app.status.state, app.last.reason) == ("learning", "judge_learning")


def test_the_first_hits_of_the_guard_are_served_and_later_ones_audited():
    app = App()
    assert app.play(approved(FIRST_HITS)) == (FIRST_HITS, 0)
    early, _ = app.play(approved(20, start=10))
    later, _ = app.play(approved(100, start=30))
    assert 8 <= early <= 12 and 55 < later < 100
    assert app.status.audits == 120 - early - later


@pytest.mark.parametrize("budget", [0.01, 0.05])
@pytest.mark.parametrize("noise", [0.2, 0.5, 1])
def test_the_guards_wrong_hits_stay_within_the_budget_and_six(budget, noise):
    app, tool = App(max_error=budget), flaky(noise)
    hits = wrong = 0
    for team in range(40):
        app.ask(question(team))
        outcome = app.play([question(team).upper()], tool)
        hits, wrong = hits + sum(outcome), wrong + outcome[1]
        assert wrong <= budget * hits + 6
    assert hits


def test_hits_on_a_common_result_are_held_to_the_budget_too():
    app = App()
    app.play(questions(80), lambda text: "See the handbook.")
    _, wrong = app.play(
        approved(60, start=100), lambda text: text if text.isupper() else "See the handbook."
    )
    assert 0 < wrong <= 6


def test_a_veto_of_the_guard_is_final():
    app = trained()
    app.ask(question(900) + " 2024")
    app.ask(question(900) + " 2025")
    assert (app.last.outcome, app.last.reason) == ("miss", "number_differs")


def test_random_results_get_no_hits():
    assert App().play(questions(240), flaky(1)) == (0, 0)


def test_the_guards_hits_stop_when_audits_show_them_wrong():
    app = App()
    _, wrong = app.play(approved(200), flaky(1))
    assert wrong <= 6
    assert (app.status.state, app.notices) == ("stopped", ["judge_stopped"])


def test_it_stops_after_a_change_and_comes_back_when_that_is_over():
    app = trained()
    right, wrong = app.play(questions(240, start=100), flaky(0.3, seed=1))
    assert wrong <= 0.05 * (right + wrong) + 6
    assert app.status.state == "stopped" and app.status.error_rate > 0.05
    assert app.notices[-1] == "judge_stopped"
    assert app.play(questions(160, start=300), flaky(0.3)) == (0, 0)
    app.play(questions(400, start=400))
    assert app.notices[-1] == "judge_serving"


def test_reported_hits_count_against_it():
    app = trained()
    for text in questions(200, start=100):
        app.ask(text)
        if app.last.outcome == "hit":
            app.cache.report_wrong(app.last)
        if "judge_stopped" in app.notices:
            break
    assert app.status.state == "stopped"


def test_one_seed_gives_one_outcome():
    first, second = ([event.reason for event in trained().events] for _ in range(2))
    assert first == second


def test_a_live_cache_trains_off_the_callers_thread(monkeypatch):
    threads, fit = [], model.fit

    def spy(*args):
        threads.append(threading.current_thread())
        return fit(*args)

    monkeypatch.setattr(model, "fit", spy)
    App(options={"seed": None}).play(questions(80))
    eventually(lambda: threads)
    assert threading.current_thread() not in threads


async def test_async_callers_get_the_same_answers():
    app = App()
    for text in questions(160):
        await app.cache.acall("ask", {"q": text}, lambda text=text: truth(text))
    assert [event.reason for event in app.events] == [event.reason for event in trained().events]


def test_each_text_is_embedded_once():
    assert trained().settings.model.embedded == 160


def test_the_verifier_tells_apart_what_the_words_do_not():
    def tool(text):  # whether the opening matters can't be told from the text
        return truth(text) + str(random.Random(text).random() < 0.5)

    texts = questions(640)
    assert App().play(texts[:240], tool) == (0, 0)
    right, wrong = App(verifier=lambda a, b: tool(a) == tool(b)).play(texts, tool)
    assert right > 60 and wrong <= 0.05 * right


def test_a_verifier_that_fails_gives_no_hit():
    answers = [True]
    app = trained(verifier=lambda a, b: answers[0])
    answers.clear()
    assert app.play(questions(40, start=100)) == (0, 0)
    assert app.last.reason == "verifier_failed"


def test_a_tenant_can_not_earn_trust_for_others_alone():
    app = trained()
    assert app.play(questions(8), tenant="other") == (0, 0)


def test_small_tenants_earn_trust_together():
    app = App()
    for tenant in range(20):
        app.play(questions(32, start=10 * tenant), tenant=f"tenant {tenant}")
    assert app.status.state == "serving"
    assert app.play(questions(40, start=900), tenant="new")[0] > 0


def test_one_tenants_errors_stop_only_that_tenant():
    app = trained()
    app.play(approved(200), flaky(1), tenant="noisy")
    assert app.status.stopped_tenants == 1
    right, wrong = app.play(questions(160, start=100))
    assert right > 60 and wrong == 0
