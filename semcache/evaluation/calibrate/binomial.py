"""Exact (Clopper-Pearson) confidence bounds on a rate, such as the share of hits that are wrong.

Each bound is a quantile of a beta distribution. Counts may be fractional, as weighted ones are.
"""

import math
from itertools import count
from statistics import NormalDist

_TOLERANCE = 1e-13  # the relative change at which the continued fraction has converged
_LAST_STEP = 1e-7  # Newton's method converges quadratically, so the next step would be about 1e-14
_MOST_STEPS = 100  # four or five are usual


def upper_bound(right: float, wrong: float, risk: float) -> float:
    """Return the one-sided bound that the true error rate exceeds with probability `risk`.

    For example, 59 right and none wrong bound the rate at 5%, with a risk of 0.05.
    """
    if right <= 0 or risk <= 0:
        return 1.0
    if risk >= 1:
        return 0.0
    return _beta_upper_quantile(float(wrong) + 1, float(right), risk)  # NumPy's scalars are slow


def interval(part: float, whole: float) -> tuple[float, float]:
    """Return the two-sided 95% confidence interval of the rate `part / whole`."""
    rest = whole - part
    low = 1 - upper_bound(right=part, wrong=rest, risk=0.025)
    high = upper_bound(right=rest, wrong=part, risk=0.025)
    return low, high


def _beta_upper_quantile(a: float, b: float, tail: float) -> float:
    """Return the value that a Beta(a, b) variable exceeds with probability `tail`.

    Newton's method solves for the value's log-odds, starting at the normal approximation. The
    logarithm of the tail is concave in the log-odds, so the method always converges.
    """
    # Far below the mode the tail is flat, and a step from there would overflow.
    z_score = max(-NormalDist().inv_cdf(tail), 0.0)
    log_odds = math.log(a / b) + z_score * math.sqrt(1 / a + 1 / b)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    for _ in range(_MOST_STEPS):
        log_x, log_rest = _log_sigmoid(log_odds), _log_sigmoid(-log_odds)  # of x and of 1 - x
        log_density = a * log_x + b * log_rest - log_beta  # the density of the log-odds
        x = math.exp(log_x)
        # The fraction converges quickly only for the tail that lies away from the mean.
        if x > (a + 1) / (a + b + 2):
            log_tail = log_density - math.log(b * _continued_fraction(b, a, math.exp(log_rest)))
        else:
            log_tail = math.log1p(-math.exp(log_density) / (a * _continued_fraction(a, b, x)))
        step = (log_tail - math.log(tail)) * math.exp(log_tail - log_density)
        log_odds += step
        if abs(step) < _LAST_STEP:
            break
    return math.exp(_log_sigmoid(log_odds))


def _log_sigmoid(log_odds: float) -> float:
    """Return the logarithm of the probability that has these log-odds, without overflow."""
    return min(log_odds, 0.0) - math.log1p(math.exp(-abs(log_odds)))


def _continued_fraction(a: float, b: float, x: float) -> float:
    """Return F such that P(Beta(a, b) < x) = x^a (1 - x)^b / (a B(a, b) F), by Lentz's method.

    The number of terms grows at most with the square root of the counts.
    """
    value = numerator_ratio = 1.0
    denominator_ratio = 0.0
    for n in count(1):
        m = n // 2
        top = -(a + m) * (a + b + m) if n % 2 else m * (b - m)
        term = x * top / ((a + n - 1) * (a + n))
        numerator_ratio = 1 + term / numerator_ratio
        denominator_ratio = 1 / (1 + term * denominator_ratio)
        change = numerator_ratio * denominator_ratio
        value *= change
        if not abs(change - 1) > _TOLERANCE:  # written so that a NaN also ends the loop
            break
    return value
