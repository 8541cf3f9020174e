"""Learn from one tenant's traffic which of its words matter. This stays in the tenant and process.

Two small models learn online. A diagonal Kalman filter forecasts the words of a result from the
terms of the query, and learns from every call. A logistic regression learns from compared pairs
which changes of wording change the result. A term is the hash of a stem or of a pair of stems.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from semcache.semantic.judge.profiles import SLOTS, Answer, Profile, stem_hash
from semcache.semantic.models.embedding import Vectors

MOST_TERMS = 16_000
MOST_EDITS = 40_000
# The prior variance of a term's effect on the result, for each sort of term.
CONTENT, FUNCTION, BIGRAM = 1.0, 0.3, 0.15
NOISE = 1.0  # the Kalman filter's observation variance
SETTLING = 0.7  # a full Kalman step would be too sure, as terms are not independent
ECHO = 0.5  # the starting chance that a result repeats a content word
LEARNING_RATE = 0.5  # of AdaGrad
EVERY_CALL = 0  # the term that stands for a result's boilerplate

Edits = dict[int, float]  # how two texts differ: the hash of each change, and its size


class Forecast(NamedTuple):
    """The words that a call's result is expected to have, hashed into slots."""

    chances: Vectors  # that the result has a word in each slot
    terms: dict[int, tuple[Vectors, float]]  # each one's effect on the slots, and its variance


class Lexicon:
    """One tenant's two word models. Not thread-safe."""

    FEATURES = (
        "harm",  # what the edits add to the log odds of another result
        "worst_harm",  # the most that one edit adds
        "unfamiliar",  # the uncertainty about the terms that differ
        "misfit",  # the largest error of the new call's forecast, against the cached result
        "worse_fit",  # its squared error, relative to that of the old call's forecast
        "shift",  # how far the change of wording moves the forecast away from that result
        "worst_shift",  # the same, in the worst slot
        "best_fit",  # how much better the forecast fits that result than any other group's
    )

    def __init__(self) -> None:
        self.pairs_seen = 0
        self._terms: LRUCache[int, tuple[Vectors, float]] = LRUCache(MOST_TERMS)
        # Each edit's weight, and AdaGrad's sum of its squared gradients.
        self._edits: LRUCache[int, tuple[float, float]] = LRUCache(MOST_EDITS)

    @property
    def size(self) -> int:
        """Its rough size in bytes."""
        return len(self._terms) * (4 * SLOTS + 350) + len(self._edits) * 300

    def forecast(self, profile: Profile) -> Forecast:
        """Predict the words of a call's result, as the sum of its terms' effects."""
        priors = {EVERY_CALL: CONTENT}
        for text in profile.texts:
            priors.update(dict.fromkeys(text.bigrams, BIGRAM))
            for stem in text.stems:
                priors[stem_hash(stem)] = CONTENT if stem in text.content else FUNCTION
        terms = {
            term: self._terms.get(term) or _unseen(term, prior) for term, prior in priors.items()
        }
        effects = np.array([effect for effect, _ in terms.values()])
        return Forecast(chances=effects.sum(0).clip(0, 1), terms=terms)

    def features(
        self, new: Forecast, old: Profile, edits: Edits, others: Iterable[Answer]
    ) -> list[float]:
        """Return `FEATURES`, which say whether the old call's result suits the new call.

        `others` are the results of the competing groups.
        """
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

    def observe_call(self, profile: Profile, answer: Answer) -> None:
        """Take one Kalman step, in which the least familiar terms absorb most of the error."""
        chances, terms = self.forecast(profile)
        error = answer.slots - chances
        total = NOISE + sum(variance for _, variance in terms.values())
        for term, (effect, variance) in terms.items():
            gain = variance / total
            self._terms[term] = effect + gain * error, variance * (1 - SETTLING * gain)

    def observe_pair(self, edits: Edits, similarity: float, same: bool) -> None:
        """Take one AdaGrad step of the regression from edits to whether the results differ."""
        self.pairs_seen += 1
        odds = sum(self._harm(edits)) + 12 * (0.87 - similarity)
        residual = (not same) - (1 + math.tanh(odds / 2)) / 2
        for edit, size in edits.items():
            weight, squares = self._edits.get(edit, (0.0, 0.3))
            squares += (residual * size) ** 2
            self._edits[edit] = (
                weight + LEARNING_RATE * residual * size / math.sqrt(squares),
                squares,
            )

    def _harm(self, edits: Edits) -> list[float]:
        """Return what each known edit adds to the log odds that the results differ."""
        known = self._edits
        return [known[edit][0] * size for edit, size in edits.items() if edit in known]


def _unseen(term: int, variance: float) -> tuple[Vectors, float]:
    """Return a new term's prior effect and variance. A content word may recur in the result."""
    effect = np.zeros(SLOTS, np.float32)
    effect[term % SLOTS] = ECHO if variance == CONTENT and term != EVERY_CALL else 0.0
    return effect, variance
