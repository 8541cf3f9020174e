"""Names one write call for each change of a result, where the evidence is strong enough.

A result that changes by itself still has suspects, since some write runs in most long windows. So
each cause, from the likeliest down, must show that results change more with it than without.
"""

import math
from typing import NamedTuple

import numpy as np

from semcache.evaluation.blame.calls import TracedCall
from semcache.evaluation.blame.suspects import Cause, Suspect, with_any_write
from semcache.evaluation.blame.windows import Flags, Integers, Windows

_SIGNIFICANT = 3.0  # standard deviations
_FEW = 8  # with fewer changes than this, no test could be significant


class Culprit(NamedTuple):
    """A cause that the evidence bears out."""

    suspect: Suspect
    cause: Cause
    writes: dict[int, TracedCall]  # for each window whose change it explains, the call that did it


def find_culprits(suspects: list[Suspect], windows: Windows) -> list[Culprit]:
    """Return the culprits, likeliest first. A change has one, or none if no write explains it."""
    candidates = [(suspect, cause) for suspect in suspects for cause in suspect.causes]
    candidates.sort(key=lambda pair: -pair[1].chance)
    unexplained, calm = windows.changed.copy(), windows.calm
    without_a_write = int((windows.changed & ~with_any_write(suspects, windows)).sum())
    # Windows in one class differ in length by a quarter at most.
    length_class = (3 * np.log2(np.maximum(windows.end - windows.start, 1))).astype(np.int64)

    culprits = []
    for suspect, cause in candidates:
        changes = np.flatnonzero(cause.blamed & unexplained).tolist()
        if not changes:
            continue
        writes = {at: write_in(windows, at, suspect, cause) for at in changes}
        # One call lies in the windows of many reads, which are then no independent witnesses.
        windows_per_call = len(writes) / len({call.position for call in writes.values()})
        excess = _excess(cause.present, unexplained, calm, length_class)
        # Closely related names are enough, as long as no change came without this cause.
        always_there = not (unexplained & ~cause.present).any()
        if (
            cause.is_obvious
            or (always_there and suspect.kinship in ("same subject", "runs anything"))
            or excess > _SIGNIFICANT * math.sqrt(windows_per_call)
            or _is_likely(cause.present, unexplained, calm, without_a_write)
        ):
            culprits.append(Culprit(suspect, cause, writes))
            unexplained[changes] = False
    return culprits


def write_in(windows: Windows, at: int, suspect: Suspect, cause: Cause) -> TracedCall:
    """Return the last call that makes a cause present in window number `at`."""
    end = int(windows.end[at])
    if cause.link and cause.sources:
        return suspect.writer.last_naming(windows.firsts[at], cause.link.field, cause.sources, end)
    return suspect.writer.last_before(end)


def _excess(present: Flags, changed: Flags, calm: Flags, length_class: Integers) -> float:
    """Return by how many standard deviations results changed more with a cause than overall.

    A result that changes by itself does so more in long windows, which also hold more writes. So
    only windows of like length are compared, by the Cochran-Mantel-Haenszel test.
    """

    def per_class(flags: Flags) -> Integers:
        return np.bincount(length_class[flags], minlength=length_class.max() + 1)

    total = per_class(changed | calm)
    with_cause = per_class((changed | calm) & present)
    rate = per_class(changed) / np.maximum(total, 1)
    excess = (changed & present).sum() - (with_cause * rate).sum()
    spread = with_cause * rate * (1 - rate) * (total - with_cause) / np.maximum(total - 1, 1)
    variance = spread.sum()
    return float((excess - 0.5) / math.sqrt(variance)) if variance else 0.0


def _is_likely(present: Flags, changed: Flags, calm: Flags, without_a_write: int) -> bool:
    """Decide by plain rates where no test can: changes are few, or the cause is always present.

    `without_a_write` counts the changes in windows with no write at all. Each shows that the
    result can change by itself.
    """
    changed_with, changed_without = (changed & present).sum(), (changed & ~present).sum()
    rate_with = changed_with / (changed_with + (calm & present).sum())
    if changed.sum() >= _FEW:
        return bool(rate_with >= (0.9 if changed_without else 0.5) and not without_a_write)
    if rate_with >= 0.5 and not without_a_write:
        return True
    rate_without = (changed_without + 0.1) / (changed_without + (calm & ~present).sum() + 1)
    return bool(rate_with >= 2 * rate_without * (1 + without_a_write))
