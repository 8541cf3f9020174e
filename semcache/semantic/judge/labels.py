"""What a judge keeps of a call that ran the tool: numbers only, in memory, store and file."""

import math
from typing import Annotated

import msgspec

from semcache.semantic.judge.features import GENERAL, NAMES, SEARCH

Number = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]  # which rules out NaN
Count = Annotated[int, msgspec.Meta(ge=0)]


class Example(msgspec.Struct, array_like=True, gc=False):
    """A match to train on. Its features are NAMES, GENERAL if it is from pairs, or SEARCH."""

    features: list[Number]
    same: bool
    lessons: Count  # how many pairs the lexicon had seen
    verified: tuple[Number, Number] | None = None  # log odds: the model's then, the verifier's

    def __post_init__(self) -> None:
        if len(self.features) not in (len(GENERAL), len(NAMES), len(SEARCH)):
            raise ValueError("an example has the wrong number of features")


class Trial(msgspec.Struct, array_like=True, gc=False):
    """How the judge's choice for one call turned out. It was scored before it was trained on."""

    score: Number | None  # None if it says nothing of the model, as with a common result
    wrong: bool
    audit: bool  # it would have been served
    # The chance of an error that a change in the tool is measured against. None if no fair test.
    expected: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    approved: bool = False  # by the guard


class Label(msgspec.Struct, array_like=True, gc=False):
    tenant: str  # a hash
    examples: list[Example]
    trial: Trial | None


def log_odds(chance: float) -> float:
    chance = min(max(chance, 1e-4), 1 - 1e-4)
    return math.log(chance / (1 - chance))
