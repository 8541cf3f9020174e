"""Chooses among thresholds, in such a way that trying many does not flatter the winner."""

from collections.abc import Sequence

from semcache.evaluation.calibrate.binomial import upper_bound

THRESHOLDS = tuple(step / 100 for step in range(70, 100))
MARKED = (0.92, 0.95)  # customary thresholds, which tables and plots point out
TIE = 0.99  # this share of the best threshold's right hits, with no more wrong ones, is as good

HitsByThreshold = Sequence[
    tuple[float, float]
]  # right and wrong hits at each threshold, lowest first


def bounds(counts: HitsByThreshold, max_error: float, confidence: float) -> list[float]:
    """Return an upper confidence bound on each threshold's error rate.

    With the given confidence, no threshold whose bound is within `max_error` is truly above it. Two
    tests share the risk, each valid over all thresholds by itself. One walks up from the lowest and
    stops at its first failure, which needs few pairs where the guard does the work. The other walks
    down from the highest: each threshold has a share of its own, and inherits those of the unbroken
    run of passes above it. So too few hits at the top cost only their shares.
    """
    half = (1 - confidence) / 2
    found = [1.0] * len(counts)
    inherited = 0.0
    for at in reversed(range(len(counts))):
        right, wrong = counts[at]
        risk = inherited + half / len(counts)
        found[at] = upper_bound(right, wrong, risk)
        inherited = risk if found[at] <= max_error else 0.0
    for at, (right, wrong) in enumerate(counts):
        bound = upper_bound(right, wrong, half)
        found[at] = min(found[at], bound)
        if bound > max_error:
            break
    return found


def choose(
    counts: HitsByThreshold,
    max_error: float,
    confidence: float,
    away: Sequence[float] | None = None,
) -> int | None:
    """Return the index of the qualifying threshold with the most right hits, or None.

    Of those, it takes the one with the fewest wrong hits. `away` is each one's distance from the
    threshold in force. Where the evidence ties, there is no reason to move, so the nearest wins.
    """
    found, away = bounds(counts, max_error, confidence), away or [0.0] * len(counts)
    passed = [at for at, bound in enumerate(found) if bound <= max_error]
    if not passed:
        return None
    right, wrong = max((counts[at] for at in passed), key=lambda count: (count[0], -count[1]))
    tied = [at for at in passed if counts[at][0] >= TIE * right and counts[at][1] <= wrong]
    return max(tied, key=lambda at: (-away[at], at))


def growth_needed(counts: HitsByThreshold, max_error: float, confidence: float) -> float | None:
    """Return how many times as many pairs would qualify a threshold, at the same rates."""
    factor = 1.0
    hopeful = any(wrong < max_error * (right + wrong) for right, wrong in counts)
    while hopeful and factor < 10_000:
        factor *= 1.05
        scaled = [(right * factor, wrong * factor) for right, wrong in counts]
        if choose(scaled, max_error, confidence) is not None:
            return factor
    return None
