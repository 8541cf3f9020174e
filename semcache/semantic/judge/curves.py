"""Calibration curves, which turn a score into the probability that a hit is wrong.

A curve is `noise + (1 - noise) / (1 + exp(slope * score + shift))`. Noise is the share of matches
that are wrong however sure the model is. For a match that the guard approves, a low score is first
lifted part of the way to a good one.

Which curve fits a tool is unknown. So this is Bayesian inference on a grid: each of some 2,000
curves has a prior probability, which every label updates.
"""

import numpy as np

from semcache.semantic.judge.model import Array

LOWEST, HIGHEST, STEP = -6.0, 10.0, 0.25  # of the scores that are told apart
GOOD = 4.5  # the score towards which an approved match is lifted

# The grid's axes: each parameter's values, with their prior weights.
_NOISES = {0.001: 3, 0.004: 3, 0.01: 3, 0.02: 2, 0.035: 1.2, 0.06: 0.8, 0.1: 0.6, 0.17: 0.4}
_NOISES |= {0.3: 0.3, 0.55: 0.2, 0.9: 0.2}
_SLOPES = {0.5: 0.2, 0.7: 0.6, 0.95: 1, 1.25: 0.5}
_SHIFTS = {shift: np.exp(-(((shift - 0.2) / 0.6) ** 2) / 2) for shift in np.arange(-2.7, 1.9, 0.3)}
_LIFTS = {0.0: 1, 0.35: 2, 0.7: 2}
_AXES = (_NOISES, _SLOPES, _SHIFTS, _LIFTS)

_noise, _slope, _shift, _lift = (axis.ravel() for axis in np.meshgrid(*map(list, _AXES)))
_scores = np.arange(LOWEST, HIGHEST + STEP, STEP)[:, None]
# The error probabilities, by whether the guard approves, then by score, then by curve.
_ERRORS: list[Array] = [
    _noise + (1 - _noise) / (1 + np.exp(_slope * scores + _shift))
    for scores in (_scores, _scores + _lift * np.maximum(0, GOOD - _scores))
]

PRIOR: Array = np.prod(np.meshgrid(*(list(axis.values()) for axis in _AXES)), axis=0).ravel()
PRIOR /= PRIOR.sum()


def errors(score: float, approved: bool) -> Array:
    """Return each curve's probability that a match with this score is wrong."""
    row: Array = _ERRORS[approved][round((min(max(score, LOWEST), HIGHEST) - LOWEST) / STEP)]
    return row


def posterior(prior: Array, log_likelihood: Array) -> Array:
    """Return each curve's probability by Bayes' rule, given its log likelihood for the labels."""
    weights: Array = prior * np.exp(log_likelihood - log_likelihood.max())
    return weights / float(weights.sum())
