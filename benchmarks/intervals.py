"""Computes and formats means over seeds, with 95% Student's t intervals."""

from collections.abc import Sequence

import numpy as np
from scipy import stats


def interval(values: Sequence[float]) -> tuple[float, float]:
    """Return the mean and its interval's half-width, which is NaN for a single value."""
    if len(values) < 2:
        return values[0], float("nan")
    return float(np.mean(values)), float(stats.sem(values) * stats.t.ppf(0.975, len(values) - 1))


def spread(values: Sequence[float], digits: int = 1, unit: str = "") -> str:
    """Format the mean with its interval, as in "4.9 ± 0.2"."""
    mean, half = interval(values)
    margin = f" ± {half:,.{digits}f}" if len(values) > 1 else ""
    return f"{mean:,.{digits}f}{margin}{unit}"


def percent(shares: Sequence[float], digits: int = 1) -> str:
    return spread([100 * share for share in shares], digits, "%")
