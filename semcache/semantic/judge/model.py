"""The model: logistic regressions from a pair's features to the log odds of the same result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from semcache.semantic.judge.features import GENERAL, NAMES, UNSIGNED, WITHOUT_RESULT
from semcache.semantic.judge.labels import Example

Array = NDArray[np.float64]

PENALTY = 2.0
LEANING = 0.15  # the prior weight of a feature: all that is assumed is which way it points
LEAST_SPREAD = 0.4  # so that a feature that has hardly varied isn't blown up by scaling
FEWEST_VERIFIED = 30
FEWEST_WITH_RESULT = 100


class Line(NamedTuple):
    """Weights and their covariance. The last of each is the intercept's."""

    weights: Array
    covariance: Array

    def __call__(self, rows: Array) -> Array:
        """For each row, the log odds and their standard error."""
        design = np.ones((len(rows), len(self.weights)))
        design[:, :-1] = rows[:, : len(self.weights) - 1]
        variance = ((design @ self.covariance) * design).sum(axis=1)
        return np.column_stack([design @ self.weights, np.sqrt(variance)])


class Estimate(NamedTuple):
    odds: float  # log odds of the same result
    error: float

    @property
    def score(self) -> float:
        """The error is large for a kind of pair that training has not seen, so those wait."""
        return self.odds - self.error


@dataclass(frozen=True, slots=True)
class Model:
    general: Line  # reads no feature that depends on a lexicon
    full: Line
    lessons: float  # how much the lexicons behind its examples had typically seen
    verified: Line | None
    examples: int
    guard_erred: bool  # results have differed for a pair that the guard approved
    from_pairs: bool  # it has seen too few results to read one

    def estimates(self, features: Sequence[Sequence[float]], lessons: int) -> list[Estimate]:
        rows = np.array(features, dtype=np.float64)
        for name, value in WITHOUT_RESULT.items() if self.from_pairs else ():
            rows[:, NAMES.index(name)] = value
        # A lexicon that is thinner than those it was trained with is trusted that much less.
        trust = min(1.0, lessons / self.lessons) if self.lessons else 0.0
        blend = trust * self.full(rows) + (1 - trust) * self.general(rows)
        return [Estimate(*row) for row in blend.tolist()]

    def with_verifier(self, estimate: Estimate, verifier: float) -> Estimate:
        if self.verified is None:
            return estimate
        odds, _ = self.verified(np.array([[estimate.odds, verifier]]))[0]
        return estimate._replace(odds=float(odds))


def fit(examples: Sequence[Example], weights: Sequence[float]) -> Model:
    """Deterministic."""
    # Row by row, as one long conversion would hold the GIL against an event loop.
    rows = np.stack([np.array(example.features, dtype=np.float64) for example in examples])
    same = np.array([example.same for example in examples], dtype=np.float64)
    weight = np.array(weights)

    verified = None
    asked = [index for index, example in enumerate(examples) if example.verified]
    if len(asked) >= FEWEST_VERIFIED:
        inputs = np.array([examples[index].verified for index in asked])
        verified = _regress(inputs, same[asked], weight[asked], np.array([1.0, 0.0]), 10.0)

    # Examples from a file of pairs have neither a result nor a lexicon behind them.
    of_traffic = np.flatnonzero(rows[:, NAMES.index("no_result")] == 0).tolist()
    from_pairs = len(of_traffic) < min(FEWEST_WITH_RESULT, len(examples) / 2)
    return Model(
        _scaled(rows[:, : len(GENERAL)], same, weight),
        _scaled(rows, same, weight),
        0.0 if from_pairs else float(np.median([examples[index].lessons for index in of_traffic])),
        verified,
        len(examples),
        bool(np.any((rows[:, NAMES.index("unsure")] == 0) & (same == 0))),
        from_pairs,
    )


def _scaled(rows: Array, same: Array, weight: Array) -> Line:
    centre, spread = rows.mean(axis=0), np.sqrt(rows.var(axis=0) + LEAST_SPREAD**2)
    prior = np.array([0.0 if name in UNSIGNED else -LEANING for name in NAMES[: rows.shape[1]]])
    line = _regress((rows - centre) / spread, same, weight, prior, PENALTY)
    unscale = np.diag(np.append(1 / spread, 1.0))
    unscale[-1, :-1] = -centre / spread
    return Line(unscale @ line.weights, unscale @ line.covariance @ unscale.T)


def _regress(rows: Array, same: Array, weight: Array, prior: Array, penalty: float) -> Line:
    """Newton's method, with weights drawn towards `prior`, which scikit-learn can't express.

    It also has an answer when every label is the same.
    """
    design = np.column_stack([rows, np.ones(len(rows))])
    prior = np.append(prior, 0.0)
    pull = np.append(np.full(rows.shape[1], penalty), 0.1)

    def loss(line: Array) -> Any:
        misfit = np.logaddexp(0, (design @ line) * (1 - 2 * same))
        return weight @ misfit + pull @ (line - prior) ** 2 / 2

    line = prior
    for _ in range(25):
        chance = (1 + np.tanh(design @ line / 2)) / 2
        slope = design.T @ (weight * (same - chance)) - pull * (line - prior)
        curve = (design.T * (weight * chance * (1 - chance))) @ design + np.diag(pull)
        step = np.linalg.solve(curve, slope)
        if step @ slope < 1e-3:
            break
        before = loss(line)
        while loss(line + step) > before:
            step /= 2
        line = line + step
    return Line(line, np.linalg.inv(curve))
