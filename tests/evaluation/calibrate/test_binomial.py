import itertools
import random

import pytest
from scipy import stats

from semcache.evaluation.calibrate import binomial


def scipy_bound(right, wrong, risk):
    return stats.beta.isf(risk, wrong + 1, right)


def tolerance(right, wrong):
    """The logarithm of the beta function loses a digit for each digit of the counts."""
    return 1e-10 + 5e-14 * (right + wrong)


def test_the_bound_is_scipys_at_the_extremes():
    counts = [0.01, 0.5, 1, 2, 59, 10**3, 10**6, 10**9]
    risks = [1e-12, 1e-6, 0.05 / 60, 0.05, 0.5, 0.95, 1 - 1e-6]
    for case in itertools.product(counts, [0, *counts], risks):
        expected = pytest.approx(scipy_bound(*case), rel=tolerance(*case[:2]), abs=0)
        assert binomial.upper_bound(*case) == expected, case


@pytest.mark.parametrize("kind", [round, float])
def test_the_bound_is_scipys_for_whole_and_weighted_counts(kind):
    draw = random.Random(0).uniform
    for _ in range(1000):
        case = kind(10 ** draw(0, 8)), kind(10 ** draw(-1, 8)), 10 ** draw(-8, -0.01)
        expected = pytest.approx(scipy_bound(*case), rel=tolerance(*case[:2]), abs=0)
        assert binomial.upper_bound(*case) == expected, case


def test_no_right_hit_or_no_risk_bounds_nothing():
    assert binomial.upper_bound(0, 0, 0.05) == binomial.upper_bound(0, 9, 0.05) == 1
    assert binomial.upper_bound(9, 0, 0) == 1
    assert binomial.upper_bound(9, 0, 1) == 0


@pytest.mark.parametrize("whole", [1, 2, 17, 5000])
def test_the_interval_is_scipys(whole):
    for part in {0, 1, whole // 3, whole - 1, whole}:
        assert binomial.interval(part, whole) == pytest.approx(
            tuple(stats.binomtest(part, whole).proportion_ci()), abs=1e-9
        )
    assert binomial.interval(0, 0) == (0, 1)


def test_a_billion_pairs_take_few_terms(monkeypatch):
    terms = itertools.count()
    monkeypatch.setattr(binomial, "count", lambda start: (n for n, _ in enumerate(terms, start)))
    binomial.upper_bound(10**9, 10**7, 0.05)
    assert next(terms) < 2000
