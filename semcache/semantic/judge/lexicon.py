"""What one tenant's traffic shows about its words. It never leaves the tenant or the process.

Two small models learn online. One forecasts the words of a result from those of the query, and
learns from every call. The other learns from compared pairs which changes of wording matter.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from semcache.semantic.judge.profiles import SLOTS, Answer, Profile, code
from semcache.semantic.models.embedding import Vectors

MOST_TERMS = 16_000
MOST_EDITS = 40_000
# How much a term may do to a result, as a variance, before it has been seen.
CONTENT, FUNCTION, BIGRAM = 1.0, 0.3, 0.15
NOISE = 1.0
SETTLING = 0.7  # a full Kalman step would be too sure, as terms are not independent
ECHO = 0.5  # the starting chance that a result repeats a content word
STEP = 0.5
EVERY_CALL = 0  # the term that stands for a result's boilerplate

Edits = dict[int, float]  # how two texts differ: the hash of each change, and its size


class Forecast(NamedTuple):
    chances: Vectors  # that the result has a word in each slot
    terms: dict[int, tuple[Vectors, float]]  # each one's effect on the slots, and its variance


class Lexicon:
    """Not thread-safe."""

    FEATURES = (
        *("harm", "worst_harm", "unfamiliar"),
        *("misfit", "worse_fit", "shift", "worst_shift", "best_fit"),
    )

    def __init__(self) -> None:
        self.lessons = 0
        self._terms: LRUCache[int, tuple[Vectors, float]] = LRUCache(MOST_TERMS)
        self._edits: LRUCache[int, tuple[float, float]] = LRUCache(MOST_EDITS)

    @property
    def size(self) -> int:
        """In bytes, roughly."""
        return len(self._terms) * (4 * SLOTS + 350) + len(self._edits) * 300

    def forecast(self, profile: Profile) -> Forecast:
        kinds = {EVERY_CALL: CONTENT}
        for text in profile.texts:
            kinds.update(dict.fromkeys(text.bigrams, BIGRAM))
            for stem in text.stems:
                kinds[code(stem)] = CONTENT if stem in text.content else FUNCTION
        terms = {term: self._terms.get(term) or _unseen(term, kind) for term, kind in kinds.items()}
        return Forecast(np.array([effect for effect, _ in terms.values()]).sum(0).clip(0, 1), terms)

    def features(
        self, new: Forecast, old: Profile, edits: Edits, others: Iterable[Answer]
    ) -> list[float]:
        """Whether the old call's result is what the new call should get, or one of `others` is."""
        assert old.answer
        slots, before = old.answer.slots, self.forecast(old)
        misfit, old_misfit = np.abs(slots - new.chances), np.abs(slots - before.chances)
        shift = np.maximum(misfit - old_misfit, 0)  # away from that result
        error = float(misfit @ misfit)

        lead = 1.0
        if theirs := [other.slots for other in others]:
            errors = np.square(np.array(theirs) - new.chances).sum(axis=1)
            apart = np.count_nonzero(theirs[errors.argmin()] != slots)
            lead = (float(errors.min()) - error) / max(1, int(apart))

        terms, differing = new.terms | before.terms, new.terms.keys() ^ before.terms.keys()
        harm = self._harm(edits)
        return [
            sum(harm),
            max(harm, default=0.0),
            math.sqrt(sum(terms[term][1] for term in differing)),
            float(misfit.max()),
            math.log((0.5 + error) / (0.5 + float(old_misfit @ old_misfit))),
            math.log(0.1 + float(shift @ shift)),
            float((shift * misfit).max()),
            lead,
        ]

    def see_call(self, profile: Profile, answer: Answer) -> None:
        """Share the forecast's error among the terms, the least familiar taking the most."""
        chances, terms = self.forecast(profile)
        error, total = answer.slots - chances, NOISE + sum(each for _, each in terms.values())
        for term, (effect, variance) in terms.items():
            gain = variance / total
            self._terms[term] = effect + gain * error, variance * (1 - SETTLING * gain)

    def see_pair(self, edits: Edits, similarity: float, same: bool) -> None:
        """One AdaGrad step of a logistic regression that shares the blame among the edits."""
        self.lessons += 1
        odds = sum(self._harm(edits)) + 12 * (0.87 - similarity)
        surprise = (not same) - (1 + math.tanh(odds / 2)) / 2
        for edit, size in edits.items():
            weight, squares = self._edits.get(edit, (0.0, 0.3))
            squares += (surprise * size) ** 2
            self._edits[edit] = (weight + STEP * surprise * size / math.sqrt(squares), squares)

    def _harm(self, edits: Edits) -> list[float]:
        """What each edit adds to the log odds that the results differ."""
        known = self._edits
        return [known[edit][0] * size for edit, size in edits.items() if edit in known]


def _unseen(term: int, variance: float) -> tuple[Vectors, float]:
    effect = np.zeros(SLOTS, np.float32)
    effect[term % SLOTS] = ECHO if variance == CONTENT and term != EVERY_CALL else 0.0
    return effect, variance
