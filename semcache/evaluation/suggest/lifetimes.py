"""Chooses a read's `ttl`: how long its result stays right when no write reaches it."""

from typing import NamedTuple

import numpy as np

from semcache.evaluation.blame.windows import AGES, Flags, Windows
from semcache.support.words import counted

DEFAULT_TTL = 300  # seconds, where the trace gives no evidence
_STEADY_TTL = 60  # the least for a result that never changed, however short the trace
STALE_SHARE = 0.01  # the share of stale hits that a lifetime may allow
# The rates of change, per second, among which the likeliest is chosen.
_RATES = np.geomspace(1e-9, 1e3, 120)


class Lifetime(NamedTuple):
    """A suggested `ttl`, and the evidence for it."""

    ttl: float | None  # None if no lifetime is both safe and of use
    why: str
    unexplained: int  # changes that no write accounts for


def lifetime(windows: Windows, ended: Flags) -> Lifetime:
    """Choose a `ttl` from the windows that no write `ended`, since only those would have hit."""
    kept = ~ended & ~windows.failed
    repeats, changes = int(kept.sum()), int((kept & windows.changed).sum())
    seen = f"{changes:,} of {counted(repeats, 'repeat')} changed with no write to explain it"
    timed = kept & ~np.isnan(windows.age)
    if not timed.any():
        if changes > STALE_SHARE * repeats:
            return Lifetime(None, seen, changes)
        lacking = "the trace has no times" if repeats else "no repeat without a write before it"
        return Lifetime(DEFAULT_TTL, f"a guess: {lacking}", changes)
    age, changed = windows.age[timed], windows.changed[timed]
    if not changed.any():
        ttl = max(step for step in AGES if step <= max(windows.longest_held, _STEADY_TTL))
        held = f"{counted(repeats, 'repeat')} would have hit"
        why = f"{held}, one result for {windows.longest_held:,.0f} s"
        if windows.longest_held < ttl:
            why = f"a guess: {held}, but the trace follows no result for this long"
        return Lifetime(ttl, why, changes)
    # Changes that come at random make a hit stale with a chance of about rate * age.
    waits = np.maximum(age[changed], 1e-3)
    log_likelihoods = [
        np.log(-np.expm1(-rate * waits)).sum() - rate * age[~changed].sum() for rate in _RATES
    ]
    rate = _RATES[np.argmax(log_likelihoods)]
    safe = [step for step in AGES if rate * step / 2 <= STALE_SHARE]
    if not safe or not (age[~changed] <= safe[-1]).any():
        return Lifetime(None, seen, changes)
    return Lifetime(safe[-1], f"{seen}: about one change in {1 / rate:,.0f} s", changes)
