"""What a judge keeps of a call that ran the tool: numbers only, in memory, store and file."""

import math
from typing import Annotated

import msgspec

from semcache.semantic.judge.features import NAMES

UNSCORED = -99.0  # the score of a pair before there is a model

Number = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]  # which rules out NaN


class Example(msgspec.Struct, array_like=True, gc=False):
    """A pair to train on."""

    features: Annotated[list[Number], msgspec.Meta(min_length=len(NAMES), max_length=len(NAMES))]
    same: bool
    lessons: Annotated[int, msgspec.Meta(ge=0)]  # how many pairs the lexicon had seen
    verified: tuple[Number, Number] | None = None  # log odds: the model's then, the verifier's


class Trial(msgspec.Struct, array_like=True, gc=False):
    """How the judge's choice for one call turned out. It was scored before it was trained on."""

    score: Number
    wrong: bool
    audit: bool  # it would have been served
    # Relative to an audit. Once a judge serves, calls below its threshold are all labelled and
    # calls above it only sampled, so the former count for less.
    weight: Annotated[float, msgspec.Meta(ge=0, le=1)] = 1.0


class Label(msgspec.Struct, array_like=True, gc=False):
    tenant: str  # a hash
    examples: list[Example]
    trial: Trial | None


def log_odds(chance: float) -> float:
    chance = min(max(chance, 1e-4), 1 - 1e-4)
    return math.log(chance / (1 - chance))
