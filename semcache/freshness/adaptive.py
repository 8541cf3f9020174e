"""Learning one tool's lifetimes from whether its results had changed when they were refetched.

Giving every key the same share of stale answers saves nothing over one fixed lifetime. Calls are
fewest when every *fetch* may cause the same number of stale answers, its allowance. A lifetime
then goes with one over the square root of how often the key changes and how often it is asked
for. Feedback moves the allowance until the tool's stale share is the stated one.
"""

import math
import threading

import msgspec
from cachetools import LRUCache

from semcache.policy import Adaptive
from semcache.stores.base import Entry
from semcache.support import forks

MAX_KEYS = 10_000  # per tool; a forgotten key starts again from the tool's average
# No key's expected stale share may pass this multiple of the stated one. Without a limit, the
# cheapest plan gives up on the keys that change fastest and serves them stale all the time.
WORST_KEY = 4.0

_PRIOR_CHANGES = 0.5  # what the tool's average counts for in a key's rate of change
_KEY_MEMORY = 0.9  # the weight that a key's history keeps at each change or fetch
_SURPRISE = 0.05  # a change within this share of the expected gap suggests a new pace
_SURPRISED_MEMORY = 0.3  # the weight that its history keeps after such a change
_TOOL_MEMORY = 0.995  # the weight that the tool's average keeps at each change
_MIN_WINDOW = 100  # fetches over which feedback acts
# Bounds on the credit, in windows' worth of allowance. Credit is short, so that a calm spell can't
# pay for a bad one.
_MAX_CREDIT, _MAX_DEBT = 2.0, 8.0


class _Key(msgspec.Struct, gc=False):
    """What has been seen of one cache key."""

    # The latest entry, and its hits.
    digest: int  # a hash of its result
    fetched_at: float
    hits: int = 0
    ages: float = 0.0  # the sum of its ages at those hits
    # Fading totals: changes in the seconds watched, and answers in the seconds elapsed.
    changes: float = 0.0
    watched: float = 0.0
    answers: float = 0.0
    elapsed: float = 0.0
    calm: float = 0.0  # seconds watched since the last change


class Learner:
    """Learns the lifetimes of one tool's keys. A source is taken to change as a Poisson process."""

    def __init__(self, settings: Adaptive, ttl: float) -> None:
        self._settings = settings
        self._first = self._bounded(ttl)  # the lifetime until something has been learnt
        self._keys: LRUCache[str, _Key] = LRUCache(MAX_KEYS)
        # The tool's average starts at the rate of change for which `ttl` would be right.
        self._changes = _PRIOR_CHANGES
        self._watched = _PRIOR_CHANGES * self._first / (2 * settings.stale_share)
        self._fetches = self._answers = 0.0  # fading totals over about one window
        self._since = math.inf  # the first fetch
        self._credit = 0.0  # stale answers allowed so far, less those probably given
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()  # a finaliser may call a tool while it is held

    def fetched(self, key: str, payload: bytes, now: float, after_write: bool) -> float:
        """Learn from a result whose fetch began at `now`, and return its lifetime."""
        with self._lock:
            best = self._lifetime(self._observe(key, payload, now, after_write))
            # Keys can all be calm at once, as at night, and a lifetime can't be taken back. This
            # keeps the harm of their all changing next within the stated share of the time so far.
            earned = self._first + 2 * self._settings.stale_share * (now - self._since)
            return self._bounded(min(best, earned))

    def served(self, key: str, entry: Entry, now: float) -> None:
        """Count a hit on an entry, and its age."""
        with self._lock:
            known = self._keys.get(key)
            if known is None or known.fetched_at != entry.fetched_at:
                # Another process fetched it, which is as good a look at the source as our own.
                known = self._observe(key, entry.payload, entry.fetched_at, after_write=False)
            known.hits += 1
            known.ages += max(now - known.fetched_at, 0.0)

    def _observe(self, key: str, payload: bytes, fetched_at: float, after_write: bool) -> _Key:
        """Compare a new result with the key's previous one, and return the key's updated record."""
        digest, self._since = hash(payload), min(self._since, fetched_at)
        known = self._keys.get(key)
        if known is None:
            if len(self._keys) >= MAX_KEYS:
                _, forgotten = self._keys.popitem()
                self._settle(forgotten, self._stale_chance(forgotten))
            known = self._keys[key] = _Key(digest, fetched_at)
            return known
        gap, chance = fetched_at - known.fetched_at, self._stale_chance(known)
        # A write says nothing of the source's own pace, so the forecast stands.
        if gap > 0 and not after_write:
            changed = digest != known.digest
            self._learn_rate(known, gap, changed)
            # The chance that the change came before the hits, given that it came in the gap.
            within_gap = -math.expm1(-self._rate(known) * gap)
            chance = min(self._stale_chance(known) / within_gap, 1.0) if changed else 0.0
        self._settle(known, chance)
        known.answers = known.answers * _KEY_MEMORY + known.hits + 1
        known.elapsed = known.elapsed * _KEY_MEMORY + max(gap, 0.0)
        known.digest, known.fetched_at, known.hits, known.ages = digest, fetched_at, 0, 0.0
        return known

    def _rate(self, known: _Key) -> float:
        """Estimate a key's changes a second: its own record, drawn towards the tool's average."""
        usual_gap = self._watched / self._changes
        return (known.changes + _PRIOR_CHANGES) / (known.watched + _PRIOR_CHANGES * usual_gap)

    def _stale_chance(self, known: _Key) -> float:
        """Estimate the chance that a hit of the average age on the latest entry was stale."""
        return -math.expm1(-self._rate(known) * known.ages / max(known.hits, 1))

    def _learn_rate(self, known: _Key, gap: float, changed: bool) -> None:
        """Record whether a key's result changed in the `gap` seconds between two fetches."""
        rate = self._rate(known)
        if changed:
            # Any number of changes look like one, so only the time up to the first counts.
            gap = _until_first_change(rate, gap)
            surprised = rate * (known.calm + gap) < _SURPRISE
            memory = _SURPRISED_MEMORY if surprised else _KEY_MEMORY
            known.changes, known.watched = known.changes * memory + 1, known.watched * memory
            self._changes = self._changes * _TOOL_MEMORY + 1
            self._watched *= _TOOL_MEMORY
        known.calm = 0.0 if changed else known.calm + gap
        known.watched += gap
        self._watched += gap

    def _settle(self, known: _Key, stale_chance: float) -> None:
        """Set the stale answers that an entry probably gave against those that it was allowed."""
        answers = known.hits + 1
        window = self._window()
        self._fetches += 1 - self._fetches / window
        self._answers += answers - self._answers / window
        self._credit += self._settings.stale_share * answers - stale_chance * known.hits
        unit = self._even_allowance() * window
        self._credit = min(max(self._credit, -_MAX_DEBT * unit), _MAX_CREDIT * unit)

    def _window(self) -> float:
        """Return the number of fetches over which feedback acts."""
        # A new lifetime takes effect one key at a time, so more keys need slower feedback.
        return max(_MIN_WINDOW, len(self._keys) / 2)

    def _even_allowance(self) -> float:
        """Return the stale answers for each fetch that would give exactly the stated share."""
        return self._settings.stale_share * self._answers / self._fetches

    def _lifetime(self, known: _Key) -> float:
        """Return the lifetime in which a key's entry is expected to use up one allowance."""
        if not self._fetches:
            return self._first
        rate, even = self._rate(known), self._even_allowance()
        allowance = even * math.exp(self._credit / (even * self._window()))
        demand = (known.answers + 1) / (known.elapsed + self._first)
        # The root of rate * t + demand * rate * t**2 / 2 = allowance.
        best = 2 * allowance / (rate + math.sqrt(rate * (rate + 2 * demand * allowance)))
        return min(best, 2 * WORST_KEY * self._settings.stale_share / rate)

    def _bounded(self, lifetime: float) -> float:
        return min(max(lifetime, self._settings.min_ttl), self._settings.max_ttl)


def _until_first_change(rate: float, gap: float) -> float:
    """Return the expected time to a source's first change, given that it came within `gap`."""
    expected = rate * gap
    if expected < 1e-3:  # where the formula below loses its digits
        return gap / 2
    return 1 / rate - gap * math.exp(-expected) / -math.expm1(-expected)
