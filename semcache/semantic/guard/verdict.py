"""The guard's answer about two texts, and helpers to word it."""

from dataclasses import dataclass
from typing import Literal

from semcache.reasons import Reason

Level = Literal["same", "unsure", "different"]

_SHOWN_CHARACTERS = 60


@dataclass(frozen=True, slots=True)
class Verdict:
    """Whether two texts ask for the same thing, and why.

    "same" allows a hit. "unsure" is a doubt, which a verifier or judge may overrule. "different" is
    a veto, which is final.

    `reason` is a code that is safe to log, while `detail` quotes the texts. An unsure verdict gives
    its first doubt as the reason, and the codes of all its doubts in `doubts`.
    """

    level: Level
    reason: Reason
    detail: str
    doubts: frozenset[Reason] = frozenset()


EQUIVALENT = Verdict("same", "equivalent", "the wording is equivalent")


def veto(reason: Reason, detail: str, *, is_sure: bool = True) -> Verdict:
    """Return a veto, or only a doubt where the difference may be one of wording."""
    return Verdict("different" if is_sure else "unsure", reason, detail)


def difference(left: str, right: str) -> str:
    """Describe a difference in plain words; either side may be empty."""
    left, right = left[:_SHOWN_CHARACTERS], right[:_SHOWN_CHARACTERS]
    if left and right:
        return f"{left} and {right} differ"
    return f"only one has {left or right}"
