"""Labels: what a judge keeps of a call that ran the tool.

They hold only numbers. They are stored as arrays in feeds and saved judges, so the order of their
fields is part of those formats.
"""

import math
from typing import Annotated

import msgspec

from semcache.semantic.judge.features import GENERAL, NAMES, SEARCH

Number = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]  # which rules out NaN
Count = Annotated[int, msgspec.Meta(ge=0)]


class TrainingExample(msgspec.Struct, array_like=True, gc=False):
    """The features of one match, and whether its result was the same as the fresh one.

    The features are those of `NAMES`, of `GENERAL` for labelled pairs, or of `SEARCH` in search
    mode.
    """

    features: list[Number]
    same: bool
    pairs_seen: Count  # how many pairs the lexicon had seen
    verified: tuple[Number, Number] | None = None  # the model's and the verifier's log odds

    def __post_init__(self) -> None:
        if len(self.features) not in (len(GENERAL), len(NAMES), len(SEARCH)):
            raise ValueError("an example has the wrong number of features")


class JudgeTrial(msgspec.Struct, array_like=True, gc=False):
    """How the judge's choice for one call turned out.

    The match was scored before the model was trained on it, so this is an out-of-sample test.
    """

    score: Number | None  # None if it says nothing of the model, as with a common result
    wrong: bool  # the fresh result differed
    audit: bool  # it would have been served
    # The predicted probability of error, for the CUSUM test. None leaves it out of that test.
    expected: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    approved: bool = False  # by the guard


class Label(msgspec.Struct, array_like=True, gc=False):
    """All that one call taught: examples for the model, and a trial for the error budget."""

    tenant: str  # a hash
    examples: list[TrainingExample]
    trial: JudgeTrial | None


def log_odds(chance: float) -> float:
    """Return the logit of a probability, clipped so that it is finite."""
    chance = min(max(chance, 1e-4), 1 - 1e-4)
    return math.log(chance / (1 - chance))
