"""The judge's model: logistic regressions from a match's features to its score.

The score is the log odds that the cached result is the same as a fresh one would be.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from semcache.semantic.judge.features import GENERAL, NAMES, SEARCH
from semcache.semantic.judge.labels import TrainingExample

Array = NDArray[np.float64]

PENALTY = 1.0  # of the L2 regularisation, which pulls towards the starting weights
FEWEST_VERIFIED = 30  # examples, before the verifier's score gets any weight
ENOUGH_FULL = 400  # examples, after which those with only the general features add little

# Until labels say more, a search hit's odds follow search mode's own score: at its serving line,
# about one hit in five is taken to be wrong. The parts of the score are reweighed only slowly.
_SEARCH_START = {"score": 0.5, "approved": 1.0, "agreed": 3.0, "intercept": 1.5}
SEARCH_PENALTY = 30.0


def _search_start() -> Array:
    return np.array([_SEARCH_START.get(name, 0.0) for name in (*SEARCH, "intercept")])


@dataclass(frozen=True, slots=True)
class ScoringModel:
    """The coefficients of the regressions. The last of each array is the intercept."""

    general: Array  # over GENERAL
    full: Array  # over NAMES
    search: Array = field(default_factory=_search_start)  # over SEARCH
    verified: Array | None = None  # over the model's and the verifier's log odds
    examples: int = 0  # how many it was fitted on
    share: float = 1.0  # the weight of `full` against `general`, which grows with its examples
    pairs_seen: float = 0.0  # by the lexicon, as a median over those examples

    def odds(self, features: Sequence[Sequence[float]], pairs_seen: int) -> list[float]:
        """Return the score of each row of features, as a blend of `general` and `full`."""
        rows = np.array(features, dtype=np.float64)
        odds = rows[:, : len(GENERAL)] @ self.general[:-1] + self.general[-1]
        if rows.shape[1] > len(GENERAL):
            # Trust `full` less if this lexicon has seen fewer pairs than those it was trained with.
            trust = self.share * min(1.0, (pairs_seen + 1) / (self.pairs_seen + 1))
            odds += trust * (rows @ self.full[:-1] + self.full[-1] - odds)
        return odds.tolist()  # type: ignore[no-any-return]

    def search_odds(self, features: Sequence[float]) -> float:
        """Return the score of a match in search mode."""
        return float(self.search @ (*features, 1.0))

    def with_verifier(self, odds: float, verifier: float) -> float:
        """Return a score combined with the verifier's log odds."""
        return odds if self.verified is None else float(self.verified @ (odds, verifier, 1.0))


@functools.cache
def starting(path: Path | None = None) -> ScoringModel:
    """Load the model that every judge starts from, which models/fit_judge.py writes.

    It ranks matches well, but is not calibrated for any one tool.
    """
    package = Path(__file__).parents[2]
    shipped = package / "_data" / "models"
    path = path or (shipped if shipped.is_dir() else package.parent / "models") / "judge.json"
    table = msgspec.json.decode(path.read_bytes())
    general = [table["general"][name] for name in (*GENERAL, "intercept")]
    full = [table["full"][name] for name in (*NAMES, "intercept")]
    return ScoringModel(general=np.array(general), full=np.array(full))


def fit(
    examples: Sequence[TrainingExample], weights: Sequence[float], start: ScoringModel
) -> ScoringModel:
    """Fit every regression to weighted examples, regularised towards `start`. Deterministic."""
    same = np.array([example.same for example in examples], dtype=np.float64)
    weight = np.array(weights)

    def regress(
        rows: Mapping[int, Sequence[float]], prior: Array, penalty: float = PENALTY
    ) -> Array:
        if not rows:
            return prior
        # Row by row, as one long conversion would hold the GIL against an event loop.
        design = np.stack([np.array([*row, 1.0]) for row in rows.values()])
        return _regress(design, same[list(rows)], weight[list(rows)], prior, penalty)

    numbered = list(enumerate(examples))
    search = {at: each.features for at, each in numbered if len(each.features) == len(SEARCH)}
    general = {at: each.features[: len(GENERAL)] for at, each in numbered if at not in search}
    full = {at: each.features for at, each in numbered if len(each.features) > len(GENERAL)}
    asked = {at: each.verified for at, each in numbered if each.verified}
    ignore_verifier = np.array([1.0, 0.0, 0.0])
    return ScoringModel(
        general=regress(general, start.general),
        full=regress(full, start.full),
        search=regress(search, start.search, SEARCH_PENALTY),
        verified=regress(asked, ignore_verifier, 10.0) if len(asked) >= FEWEST_VERIFIED else None,
        examples=len(examples),
        share=min(1.0, len(full) / min(ENOUGH_FULL, len(examples))),
        pairs_seen=float(np.median([examples[at].pairs_seen for at in full])) if full else 0.0,
    )


def _regress(design: Array, same: Array, weight: Array, prior: Array, strength: float) -> Array:
    """Fit a logistic regression by Newton's method, with an L2 penalty centred on `prior`.

    Thanks to the penalty, there is a solution even when all labels are equal.
    """
    penalty = np.append(np.full(len(prior) - 1, strength), 0.1)

    def loss(coefficients: Array) -> Any:
        log_loss = np.logaddexp(0, (design @ coefficients) * (1 - 2 * same))
        return weight @ log_loss + penalty @ (coefficients - prior) ** 2 / 2

    coefficients = prior
    for _ in range(25):
        chance = (1 + np.tanh(design @ coefficients / 2)) / 2
        gradient = design.T @ (weight * (same - chance)) - penalty * (coefficients - prior)
        hessian = (design.T * (weight * chance * (1 - chance))) @ design + np.diag(penalty)
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < 1e-3:
            break
        before = loss(coefficients)
        while loss(coefficients + step) > before:
            step /= 2
        coefficients = coefficients + step
    return coefficients
