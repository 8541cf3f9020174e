"""Sharing out the changes of a result among the things that could have caused them."""

import numpy as np

from semcache.evaluation.blame.spans import Flags

_ROUNDS = 60
_SUSPECT = 0.25  # a cause with this share of one change is blamed for it


def blame(causes: list[Flags], priors: list[float], changed: Flags) -> list[int]:
    """For each cause, given as the spans that held it, the changes that it is blamed for.

    Each cause changes the result with a chance of its own, fitted by expectation maximisation
    (a noisy-or model). So a write that is merely often present is cleared by its calm spans, and
    by a better suspect. Causes that the spans can't tell apart are all blamed.
    """
    if not causes or not changed.any():
        return [0] * len(causes)
    held, prior = np.array(causes), np.array(priors)
    cases, times = np.unique(held[:, changed].T, axis=0, return_counts=True)
    chance = prior / 2
    for _ in range(_ROUNDS):
        any_cause = -np.expm1(cases @ np.log1p(-chance))
        acted = cases * chance / np.maximum(any_cause, 1e-12)[:, None]
        chance = np.clip((times @ acted + prior / 10) / (held.sum(axis=1) + 1), 1e-9, 0.999)
    likeliest = acted >= 0.7 * acted.max(axis=1, keepdims=True)
    return [int(count) for count in times @ (cases & (likeliest | (acted >= _SUSPECT)))]
