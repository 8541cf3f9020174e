import random

import pytest

from semcache.semantic.judge.bound import LENT, Bound, interval
from semcache.semantic.judge.drift import Drift
from semcache.semantic.judge.evidence import Evidence
from semcache.semantic.judge.examples import FREE_SHARE, MOST, Examples
from semcache.semantic.judge.labels import Example, Trial
from semcache.semantic.judge.profiles import Profile, Profiles
from semcache.stores.base import Owner


def ever_passes(rate, seed):
    draws, bound = random.Random(seed), Bound(0.05)
    for _ in range(400):
        bound.add(Trial(9.0, draws.random() < rate, False), 0.1)
        if bound.passed:
            return True
    return False


def test_looking_after_every_label_keeps_the_stated_confidence():
    assert sum(ever_passes(0.055, seed) for seed in range(200)) <= 20
    assert sum(ever_passes(0.01, seed) for seed in range(50)) >= 48


@pytest.mark.parametrize(("band_error", "levels"), [(0.1, 4), (0.5, 1)])
def test_audits_stand_for_the_hits_that_were_not_labelled(band_error, levels):
    """Four calls in five are right and sampled at 10%. The rest are all labelled."""
    draws, bound = random.Random(0), Bound(0.05)
    for _ in range(10_000):
        if draws.random() < 0.2:
            bound.add(Trial(2.5, draws.random() < band_error, False, 0.1), 0.1)
        elif draws.random() < 0.1:
            bound.add(Trial(9.0, False, True), 0.1)
    assert bound.passed == levels


@pytest.mark.parametrize(("one_wrong_in", "state"), [(12, "stopped"), (50, "serving")])
def test_a_saved_record_holds_only_while_this_traffic_bears_it_out(one_wrong_in, state):
    """One in twelve is over the budget, but too little for the change detector."""
    evidence = Evidence(0.05, 0.9)
    evidence.start_from([Trial(9.0, False, True)] * 1000)
    assert evidence.licence("acme").levels == LENT
    for audit in range(1, 150):
        evidence.add("acme", Trial(9.0, audit % one_wrong_in == 0, True))
    assert evidence.licence("acme").state == state


def audits_until_alarm(rate, seed):
    draws, drift = random.Random(seed), Drift(0.05)
    for count in range(200):
        drift.add(draws.random() < rate)
        if drift.alarmed:
            return count
    return None


def test_the_detector_is_quick_on_a_jump_and_quiet_within_the_budget():
    assert sorted(audits_until_alarm(0.3, seed) for seed in range(100))[94] < 50
    assert sum(audits_until_alarm(0.02, seed) is not None for seed in range(100)) <= 8


def test_the_interval_holds_the_rate_and_narrows():
    assert interval(0, 50, 0.9)[0] == 0 and interval(50, 50, 0.9)[1] == 1
    wide, narrow = interval(2, 100, 0.9), interval(20, 1000, 0.9)
    assert wide[0] < narrow[0] < 0.02 < narrow[1] < wide[1]


def test_a_flood_neither_outweighs_nor_displaces_other_tenants():
    examples = Examples()
    examples.add("small", [Example([], False, 0)] * 100)
    examples.add("flood", [Example([], True, 0)] * (2 * MOST))
    rows, weights = examples.take()
    assert len(rows) == MOST
    assert weights[:100] == [1.0] * 100 and sum(weights[100:]) == pytest.approx(FREE_SHARE)


def test_the_table_of_profiles_is_bounded_and_knows_a_replaced_entry():
    profiles, profile = Profiles(limit=5000), Profile(())
    for number in range(100):
        profiles.put(str(number), 1.0, Owner(""), profile)
    assert profiles.size <= 5000
    assert profiles.get("99", 1.0) is profile
    assert profiles.get("0", 1.0) is None and profiles.get("99", 2.0) is None
