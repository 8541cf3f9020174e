import pytest

from semcache.semantic.judge.tables import Agreements
from semcache.stores.base import Owner
from tests.semantic.judge.support import App, question, truth

FIRST, REWORDED = question(1), question(1, opening="full")


def refetch(app, tool=truth, tenant="acme"):
    """Let both entries expire, ask the first wording again, and then the second."""
    app.now += 1001
    return app.play([FIRST, REWORDED], tool, tenant)


def test_wordings_that_agreed_match_after_a_refetch_with_the_new_result():
    app = App()
    assert app.play([FIRST, REWORDED]) == (0, 0)
    assert refetch(app, lambda text: "newer") == (1, 0)
    assert app.last.reason == "judged"


def test_wordings_that_disagreed_do_not_match_though_the_guard_approves():
    app = App()
    for _ in range(40):  # until an audit finds it out
        app.now += 1001
        app.play([FIRST, FIRST.upper()], lambda text: text)
        if app.last.outcome == "miss":
            break
    for _ in range(3):
        app.now += 1001
        assert app.play([FIRST, FIRST.upper()], lambda text: "equal by chance") == (0, 0)
        assert app.last.reason == "judge_doubts"


def test_agreeing_on_an_empty_result_is_not_remembered():
    app = App()
    app.play([FIRST, REWORDED], lambda text: [])
    assert refetch(app) == (0, 0)


def test_an_agreement_stays_within_its_scope():
    app = App()
    app.play([FIRST, REWORDED])
    assert refetch(app, tenant="other") == (0, 0)


@pytest.mark.parametrize("who", [{"tenant": "acme"}, {"tenant": "acme", "user": "ann"}])
def test_a_purge_forgets_agreements(who):
    app = App()
    app.play([FIRST, REWORDED])
    app.cache.purge(**who)
    assert refetch(app) == (0, 0)


def test_agreements_are_bounded():
    agreements, owner = Agreements(limit=10), Owner("")
    for number in range(100):
        agreements.note("a", str(number), True, owner)
    assert agreements.agreed("99", "a") and agreements.agreed("0", "a") is None
