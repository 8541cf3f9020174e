"""The model: logistic regressions from a match's features to the log odds of the same result."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from semcache.semantic.judge.features import GENERAL, NAMES, SEARCH
from semcache.semantic.judge.labels import Example

Array = NDArray[np.float64]

PULL = 1.0  # towards the starting weights
FEWEST_VERIFIED = 30
ENOUGH_FULL = 400  # examples, after which those with only the general features add little

# Until labels say more, a search hit's odds follow search mode's own score: at its serving line,
# about one hit in five is taken to be wrong. The parts of the score are reweighed only slowly.
_SEARCH_START = {"score": 0.5, "approved": 1.0, "agreed": 3.0, "intercept": 1.5}
SEARCH_PULL = 30.0


@dataclass(frozen=True, slots=True)
class Model:
    """The last of each array of weights is the intercept."""

    general: Array
    full: Array
    search: Array = field(
        default_factory=lambda: np.array(
            [_SEARCH_START.get(n, 0.0) for n in (*SEARCH, "intercept")]
        )
    )
    verified: Array | None = None
    examples: int = 0
    share: float = 1.0  # how far `full` has been trained, beside `general`
    lessons: float = 0.0  # how much the lexicons behind its examples had typically seen

    def odds(self, features: Sequence[Sequence[float]], lessons: int) -> list[float]:
        rows = np.array(features, dtype=np.float64)
        odds = rows[:, : len(GENERAL)] @ self.general[:-1] + self.general[-1]
        if rows.shape[1] > len(GENERAL):
            # A lexicon that is thinner than those it was trained with is trusted that much less.
            trust = self.share * min(1.0, (lessons + 1) / (self.lessons + 1))
            odds += trust * (rows @ self.full[:-1] + self.full[-1] - odds)
        return odds.tolist()  # type: ignore[no-any-return]

    def search_odds(self, features: Sequence[float]) -> float:
        return float(self.search @ (*features, 1.0))

    def with_verifier(self, odds: float, verifier: float) -> float:
        return odds if self.verified is None else float(self.verified @ (odds, verifier, 1.0))


@functools.cache
def starting(path: Path | None = None) -> Model:
    """As models/fit_judge.py writes it. It ranks well, but only labels say how far to trust it."""
    package = Path(__file__).parents[2]
    shipped = package / "_data" / "models"
    path = path or (shipped if shipped.is_dir() else package.parent / "models") / "judge.json"
    table = msgspec.json.decode(path.read_bytes())
    general = [table["general"][name] for name in (*GENERAL, "intercept")]
    return Model(np.array(general), np.array([table["full"][n] for n in (*NAMES, "intercept")]))


def fit(examples: Sequence[Example], weights: Sequence[float], start: Model) -> Model:
    """Deterministic."""
    same = np.array([example.same for example in examples], dtype=np.float64)
    weight = np.array(weights)

    def regress(rows: Mapping[int, Sequence[float]], prior: Array, pull: float = PULL) -> Array:
        if not rows:
            return prior
        # Row by row, as one long conversion would hold the GIL against an event loop.
        design = np.stack([np.array([*row, 1.0]) for row in rows.values()])
        return _regress(design, same[list(rows)], weight[list(rows)], prior, pull)

    numbered = list(enumerate(examples))
    search = {at: each.features for at, each in numbered if len(each.features) == len(SEARCH)}
    general = {at: each.features[: len(GENERAL)] for at, each in numbered if at not in search}
    full = {at: each.features for at, each in numbered if len(each.features) > len(GENERAL)}
    asked = {at: each.verified for at, each in numbered if each.verified}
    unmoved = np.array([1.0, 0.0, 0.0])  # by the verifier
    return Model(
        general=regress(general, start.general),
        full=regress(full, start.full),
        search=regress(search, start.search, SEARCH_PULL),
        verified=regress(asked, unmoved, 10.0) if len(asked) >= FEWEST_VERIFIED else None,
        examples=len(examples),
        share=min(1.0, len(full) / min(ENOUGH_FULL, len(examples))),
        lessons=float(np.median([examples[at].lessons for at in full])) if full else 0.0,
    )


def _regress(design: Array, same: Array, weight: Array, prior: Array, strength: float) -> Array:
    """Newton's method, with weights drawn towards `prior`, which scikit-learn can't express.

    It also has an answer when every label is the same.
    """
    pull = np.append(np.full(len(prior) - 1, strength), 0.1)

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
    return line
