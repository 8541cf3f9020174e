"""Shares out the changes of a result among their possible causes, by a noisy-OR model.

In that model each cause that is present in a window changes the result with a chance of its own.
The chances are fitted by expectation maximisation. So a write that is merely often present is
cleared by its calm windows, and by a better suspect.
"""

from typing import NamedTuple

import numpy as np

from semcache.evaluation.blame.windows import Flags

_ROUNDS = 60
# A cause is blamed for a change if it has this share of it, or nearly that of the likeliest cause.
_LARGE_SHARE = 0.25
_NEARLY = 0.7


class FittedCause(NamedTuple):
    """What the model found for one cause."""

    chance: float  # that it changes the result when it is present
    blamed: Flags  # the windows whose change it is blamed for


def fit(present: list[Flags], priors: list[float], changed: Flags) -> list[FittedCause]:
    """Fit each cause, given the windows in which it is `present` and its chance beforehand.

    Causes that the windows can't tell apart are all blamed.
    """
    if not present or not changed.any():
        return [FittedCause(0.0, np.zeros_like(changed)) for _ in present]
    presence, prior = np.array(present), np.array(priors)
    # Changed windows with the same causes form one case, which is worked out once.
    cases, case_of, repeats = np.unique(
        presence[:, changed].T, axis=0, return_inverse=True, return_counts=True
    )
    times_present = presence.sum(axis=1)
    chance = prior / 2
    for _ in range(_ROUNDS):
        chance_of_change = -np.expm1(cases @ np.log1p(-chance))
        shares = cases * chance / np.maximum(chance_of_change, 1e-12)[:, None]
        chance = np.clip((repeats @ shares + prior / 10) / (times_present + 1), 1e-9, 0.999)
    likeliest = shares >= _NEARLY * shares.max(axis=1, keepdims=True)
    blamed_in_case = cases & (likeliest | (shares >= _LARGE_SHARE))
    blamed = np.zeros_like(presence)
    blamed[:, changed] = blamed_in_case[case_of.ravel()].T
    return [FittedCause(float(each), row) for each, row in zip(chance, blamed, strict=True)]
