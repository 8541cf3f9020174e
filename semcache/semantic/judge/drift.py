"""A change detector on audits: CUSUM tests of the budget against a few higher error rates."""

import math

WORSE = (2.5, 8.0, 30.0)  # multiples of the budget's odds
ALARM = 5.5  # log likelihood ratio; at a 5% budget, three wrong audits in about ten
SUSPICION = 1.5


class Drift:
    def __init__(self, budget: float) -> None:
        rights = [-math.log(1 + budget * (times - 1)) for times in WORSE]
        self._steps = [
            (right, right + math.log(times)) for right, times in zip(rights, WORSE, strict=True)
        ]
        self.clear()

    def clear(self) -> None:
        self._sums = [0.0] * len(WORSE)

    def add(self, wrong: bool, weight: float = 1.0) -> None:
        self._sums = [
            max(0.0, total + weight * steps[wrong])
            for total, steps in zip(self._sums, self._steps, strict=True)
        ]

    @property
    def suspicious(self) -> bool:
        return max(self._sums) >= SUSPICION

    @property
    def alarmed(self) -> bool:
        return max(self._sums) >= ALARM
