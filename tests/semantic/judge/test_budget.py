import math
import random

import pytest

from semcache.semantic.judge.budget import FOLLOW_UPS, ErrorBudget
from semcache.semantic.judge.examples import FREE_SHARE, MOST_EXAMPLES, TrainingSet
from semcache.semantic.judge.features import GENERAL
from semcache.semantic.judge.labels import JudgeTrial, TrainingExample


def play(budget, chance_of_error, calls, seed=0):
    """Scores from 0 to 8, audited as often as the budget asks. Whether each hit was wrong."""
    draws, hits = random.Random(seed), []
    for _ in range(calls):
        score, allowance = draws.uniform(0, 8), budget.allowance("")
        wrong, error = draws.random() < chance_of_error(score), allowance.error(score, False)
        if error > allowance.limit:
            budget.add("", JudgeTrial(score, wrong, False))
        elif draws.random() < allowance.audits:
            budget.add("", JudgeTrial(score, wrong, True, error))
        else:
            budget.spend("", score, False)
            hits.append(wrong)
    return hits


def curve(shift=0.0, noise=0.0):
    return lambda score: noise + (1 - noise) / (1 + math.exp(score + shift))


@pytest.mark.parametrize("truth", [curve(), curve(shift=-2), curve(noise=0.02)])
def test_it_spends_the_budget_and_keeps_within_it(truth):
    runs = [play(ErrorBudget(0.05, 0.9), truth, 800, seed) for seed in range(10)]
    assert sum(sum(hits) > 0.05 * len(hits) for hits in runs) <= 1
    assert sum(map(sum, runs)) > 0.015 * sum(map(len, runs))
    assert sum(map(len, runs)) > 10 * 100


def test_more_confidence_serves_less():
    bold, wary = (len(play(ErrorBudget(0.05, each), curve(), 800)) for each in (0.6, 0.99))
    assert bold > wary > 0


def test_a_tool_that_is_noisier_than_the_budget_is_hardly_served():
    assert len(play(ErrorBudget(0.05, 0.9), curve(noise=0.25), 800)) < 40


def test_the_status_estimates_the_hits_that_were_not_audited():
    budget = ErrorBudget(0.05, 0.9)
    hits = play(budget, curve(), 2000)
    status = budget.status(0)
    assert 0 < status.error_low < sum(hits) / len(hits) < status.error_high < 0.06


def test_a_jump_in_errors_stops_it_soon():
    wrong = []
    for seed in range(5):
        budget = ErrorBudget(0.05, 0.9)
        play(budget, curve(), 400, seed)
        wrong.append(sum(play(budget, curve(noise=0.3), 400, seed + 100)))
        assert budget.status(0).state != "serving"
    assert sum(wrong) < 5 * 20


def test_a_saved_record_holds_only_while_this_traffic_bears_it_out():
    budget = ErrorBudget(0.05, 0.9, [JudgeTrial(6.0, False, True)] * 1000)
    assert budget.allowance("").state == "serving"
    for audit in range(1, 200):  # over the budget, but with no sudden jump
        budget.add("", JudgeTrial(6.0, audit % 8 == 0, True))
    assert budget.allowance("").limit == 0


def test_one_tenant_can_not_earn_trust_for_another():
    budget = ErrorBudget(0.05, 0.9)
    for _ in range(300):
        budget.add("busy", JudgeTrial(6.0, False, True))
    assert (budget.allowance("busy").state, budget.allowance("new").limit) == ("serving", 0)


def test_it_does_not_claim_to_serve_once_no_score_is_good_enough():
    budget = ErrorBudget(0.05, 0.9, [JudgeTrial(6.0, False, True)] * 100)
    assert budget.allowance("").state == "serving"
    for label in range(150):
        budget.add("", JudgeTrial(0.5, label % 3 == 0, False))
    assert budget.allowance("").state == "learning"


def test_doubt_in_the_pool_does_not_bind_a_tenant_that_can_not_clear_it():
    budget = ErrorBudget(0.05, 0.9)
    budget.allowance("other")
    for audit in range(40):
        budget.add("busy", JudgeTrial(6.0, audit == 9, True, 0.02))
    assert budget.allowance("busy").audits < 1


def serve(budget, hits, tenant="", score=6.0):
    for _ in range(hits):
        budget.spend(tenant, score, True)
    return budget.allowance(tenant)


def test_audits_start_at_half_and_thin_out_as_right_hits_earn_room():
    budget = ErrorBudget(0.05, 0.9)
    shares = [budget.allowance("").audits]
    for _ in range(4):
        for _ in range(30):
            budget.add("", JudgeTrial(6.0, False, True, 0.02, approved=True))
        shares.append(serve(budget, 300).audits)
    assert shares == sorted(shares, reverse=True)
    assert (shares[0], shares[-1]) == (0.5, 0.05)


def test_the_hits_after_a_wrong_audit_are_audited_however_likely_it_was():
    budget = ErrorBudget(0.05, 0.9)
    budget.add("", JudgeTrial(1.0, True, True, 0.25))
    for _ in range(FOLLOW_UPS):
        assert budget.allowance("").audits == 1
        budget.add("", JudgeTrial(6.0, False, True, 0.02))
    assert budget.allowance("").audits < 1


def test_once_the_slack_is_gone_even_the_guards_hits_must_fit_the_budget():
    budget = ErrorBudget(0.05, 0.9)
    assert budget.allowance("").vouched_limit > 0.1
    assert serve(budget, 40, score=-3.0).vouched_limit < 0.05


def test_tenants_share_one_slack():
    budget = ErrorBudget(0.05, 0.9)
    for tenant in range(20):
        serve(budget, 2, f"tenant {tenant}", score=-3.0)
    assert budget.allowance("new").vouched_limit < 0.05


def test_a_flood_neither_outweighs_nor_displaces_other_tenants():
    examples, features = TrainingSet(), [0.0] * len(GENERAL)
    examples.add("small", [TrainingExample(features, False, 0)] * 100)
    examples.add("flood", [TrainingExample(features, True, 0)] * (2 * MOST_EXAMPLES))
    rows, weights = examples.take()
    assert len(rows) == MOST_EXAMPLES
    assert weights[:100] == [1.0] * 100 and sum(weights[100:]) == pytest.approx(FREE_SHARE)
