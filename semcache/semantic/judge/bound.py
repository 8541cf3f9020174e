"""A bound on the error rate that stays valid however often it is looked at.

For each of a few fixed score thresholds, a gambler starts with 1 and bets that the next call
above it is right, at odds that are fair if the error rate equals the budget. If the true rate is
the budget or worse, the chance that the gambler ever holds 1/risk is at most risk (Ville's
inequality). So reaching it puts the upper confidence bound within the budget.
"""

import math
from typing import Self

from semcache.semantic.judge.labels import Trial

# A level admits pairs whose odds of being wrong, by the model, are at most this many times the
# budget's. They are tested strictest first, each only once those before have passed, which is
# why several levels cost no extra risk.
LEVELS = (1.0, 2.0, 4.0, 8.0)
STAKES = (1.0, 0.8, 0.6, 0.4)  # each is the best bet at an error rate of (1 - stake) * budget
RESERVE = 0.1  # is paid out over time, so that a bad start doesn't ruin the gambler for ever
RESERVE_HALF_LIFE = 200
LENT = 2  # levels that a record from other traffic can vouch for
CEILING = 1e4  # so that long-gone success is soon spent


def threshold(level: int, budget: float) -> float:
    """The least score that a level admits."""
    return math.log((1 - budget) / budget / LEVELS[level])


class Bound:
    def __init__(self, budget: float) -> None:
        self._gain = budget / (1 - budget)
        self._thresholds = [threshold(level, budget) for level in range(len(LEVELS))]
        self._purses = [[(1 - RESERVE) / len(STAKES)] * len(STAKES) for _ in LEVELS]
        self._bets = [0] * len(LEVELS)
        self.passed = 0  # how many levels

    def add(self, trial: Trial, risk: float) -> None:
        payoff = trial.weight * (-1.0 if trial.wrong else self._gain)
        for level, least in enumerate(self._thresholds):
            if trial.score >= least:
                allowance = _allowance(self._bets[level]) / len(STAKES)
                self._bets[level] += 1
                self._purses[level] = [
                    min(CEILING / risk, purse * (1 + stake * payoff) + allowance)
                    for purse, stake in zip(self._purses[level], STAKES, strict=True)
                ]
        passed = 0
        # A level that has passed is given up again once its winnings are gone.
        for level, purses in enumerate(self._purses):
            if sum(purses) < (1.0 if level < self.passed else 1 / risk):
                break
            passed += 1
        self.passed = passed

    @classmethod
    def on_credit(cls, budget: float, risk: float) -> Self:
        """One that has passed every level with no winnings to spare, and so can only be refuted."""
        bound = cls(budget)
        bound._purses = [[1 / risk / len(STAKES)] * len(STAKES) for _ in LEVELS]
        bound.passed = len(LEVELS)
        return bound

    def discount(self, risk: float) -> None:
        """Keep only the strictest levels, and those with no winnings to spare."""
        self.passed = min(LENT, self.passed)
        for level, purses in enumerate(self._purses):
            scale = min(1.0, (1 / risk if level < LENT else 1.0) / sum(purses))
            purses[:] = [purse * scale for purse in purses]


def _allowance(bets: int) -> float:
    """These sum to RESERVE."""
    at = bets + RESERVE_HALF_LIFE
    return RESERVE * RESERVE_HALF_LIFE / (at * (at + 1))


def interval(wrong: int, total: int, confidence: float) -> tuple[float, float]:
    """The rates that a likelihood ratio mixed over Jeffreys' prior has not ruled out."""
    right = total - wrong
    mixed = math.lgamma(wrong + 0.5) + math.lgamma(right + 0.5) - math.lgamma(total + 1)
    least = mixed - math.log(math.pi) + math.log(1 - confidence)

    def edge(outside: float) -> float:
        inside = wrong / total
        for _ in range(40 if inside != outside else 0):
            rate = (inside + outside) / 2
            if wrong * math.log(rate) + right * math.log1p(-rate) >= least:
                inside = rate
            else:
                outside = rate
        return outside

    return edge(0.0), edge(1.0)
