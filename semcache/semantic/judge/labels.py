"""What a judge keeps of a call that ran the tool: numbers only, in memory, store and file."""

import math
from typing import Annotated

import msgspec

from semcache.semantic.judge.features import GENERAL, NAMES

Number = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]  # which rules out NaN
Count = Annotated[int, msgspec.Meta(ge=0)]

# Version 1 had 61 features of a pair. This is where it kept each of GENERAL.
_IN_VERSION_1 = [6, 7, 10, 11, 12, 25]
_IN_VERSION_1 += [side + at for side in (17, 30) for at in (0, 4, 5, 6, 7, 9, 11, 12)]


class Example(msgspec.Struct, array_like=True, gc=False):
    """A match to train on. One of version 1, or from pairs, has the GENERAL features alone."""

    features: list[Number]
    same: bool
    lessons: Count  # how many pairs the lexicon had seen
    verified: tuple[Number, Number] | None = None  # log odds: the model's then, the verifier's

    def __post_init__(self) -> None:
        if len(self.features) == 61:
            self.features = [self.features[at] for at in _IN_VERSION_1]
        elif len(self.features) not in (len(GENERAL), len(NAMES)):
            raise ValueError("an example has the wrong number of features")


class Trial(msgspec.Struct, array_like=True, gc=False):
    """How the judge's choice for one call turned out. It was scored before it was trained on."""

    score: Number | None  # None if it says nothing of the model, as with an empty result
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
