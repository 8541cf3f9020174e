"""The seeded simulation: over many labelled sets, recommendations keep their budget."""

import numpy as np
import pytest

from semcache.evaluation.calibrate.binomial import upper_bound
from semcache.evaluation.calibrate.selection import THRESHOLDS, choose, growth_needed

BUDGET, CONFIDENCE, RUNS = 0.05, 0.9, 500
STEPS = len(THRESHOLDS)

# The chance that a pair is different, in each band of similarity from 0.70 up.
WORLDS = {
    "just over the budget everywhere": np.full(STEPS, 0.052),
    "falling through the budget": np.linspace(0.16, 0.0, STEPS),
    "look-alikes at the top": np.linspace(0.0, 0.09, STEPS),
    "safe": np.full(STEPS, 0.01),
}


def at_or_above(bands):
    return np.cumsum(bands[::-1])[::-1]


def samples(world, pairs):
    random = np.random.default_rng(7)
    for _ in range(RUNS):
        hits = random.multinomial(pairs, np.full(STEPS, 1 / STEPS))
        wrong = random.binomial(hits, world)
        yield list(zip(at_or_above(hits - wrong), at_or_above(wrong), strict=True))


@pytest.mark.parametrize("pairs", [300, 3000])
@pytest.mark.parametrize("name", WORLDS)
def test_recommendations_keep_their_budget(name, pairs):
    true_rates = at_or_above(WORLDS[name]) / np.arange(STEPS, 0, -1)
    chosen = [choose(counts, BUDGET, CONFIDENCE) for counts in samples(WORLDS[name], pairs)]
    broken = sum(at is not None and true_rates[at] > BUDGET for at in chosen)
    assert broken / RUNS <= 1 - CONFIDENCE
    if name == "safe" or (pairs == 3000 and name != "just over the budget everywhere"):
        assert chosen.count(None) < RUNS * 0.7  # never recommending would keep any budget


def test_a_plain_bound_on_each_threshold_would_not():
    def fooled(counts):
        return any(upper_bound(*count, 1 - CONFIDENCE) <= BUDGET for count in counts)

    world = WORLDS["just over the budget everywhere"]
    assert sum(map(fooled, samples(world, 3000))) / RUNS > 1 - CONFIDENCE


def test_few_hits_at_the_top_and_errors_at_the_bottom_leave_the_middle():
    counts = [(900, 300)] * 10 + [(800, 4)] * 5 + [(400, 1)] * 5 + [(3, 0)] * 5 + [(0, 0)] * 5
    assert choose(counts, BUDGET, CONFIDENCE) == 14


def test_the_bound_is_the_exact_one():
    assert upper_bound(59, 0, 0.05) == pytest.approx(1 - 0.05 ** (1 / 59))
    assert upper_bound(0, 0, 0.05) == upper_bound(0, 9, 0.05) == 1


def test_says_how_many_more_pairs_would_do():
    assert choose([(58, 0)] * STEPS, BUDGET, CONFIDENCE) is None
    assert choose([(59, 0)] * STEPS, BUDGET, CONFIDENCE) == STEPS - 1
    assert 20 * growth_needed([(20, 0)] * STEPS, BUDGET, CONFIDENCE) == pytest.approx(60, abs=2)
    assert growth_needed([(90, 10)] * STEPS, BUDGET, CONFIDENCE) is None


def test_a_few_more_hits_are_no_reason_to_leave_the_threshold_in_force():
    away = [0.1, 0.0, 0.1]
    assert choose([(658, 7), (655, 5), (600, 5)], BUDGET, CONFIDENCE, away) == 1
    assert choose([(700, 7), (655, 5), (600, 5)], BUDGET, CONFIDENCE, away) == 0
