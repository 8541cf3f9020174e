"""What one tenant's traffic shows about its words. It never leaves the tenant or the process."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from semcache.semantic.judge.profiles import Answer, Profile, Text, code

MOST_WORDS = 20_000
MOST_EDITS = 40_000
STEP = 0.5

Edits = dict[int, float]  # how two texts differ: the hash of each change, and its size


class Word:
    __slots__ = ("asked", "differed", "echoed", "harmless", "reworded")

    def __init__(self) -> None:
        self.asked = 0  # calls that had it
        self.echoed = 0  # of those, how many more results had it than chance would give
        self.reworded = 0  # pairs with the same result, in which either text had it
        self.differed = 0  # pairs in which only one text had it
        self.harmless = 0  # of those, the ones with the same result


class Belief(NamedTuple):
    """Three views of how much a word matters. Each starts at what is usual for its kind."""

    echo: float  # results tend to repeat it
    kept: float  # rewordings tend to keep it
    risk: float  # results differ when it does


_UNSEEN = Word()


class Lexicon:
    def __init__(self) -> None:
        self.lessons = 0
        self._words: dict[int, Word] = {}
        self._weights: dict[int, tuple[float, float]] = {}  # and their squared gradients
        self._last: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self._words) + len(self._weights)

    def belief(self, stem: str, content: bool) -> Belief:
        word = self._words.get(code(stem), _UNSEEN)
        return Belief(
            max(0.0, word.echoed + (0.4 if content else 0.0)) / (word.asked + 1),
            -math.log((word.harmless + (0.2 if content else 0.6)) / (word.reworded + 1)),
            -math.log((word.harmless + (0.3 if content else 1.0)) / (word.differed + 2)),
        )

    def harm(self, edits: Edits) -> list[float]:
        """What each edit adds to the log odds that the results differ."""
        weights = self._weights
        return [weights[edit][0] * size for edit, size in edits.items() if edit in weights]

    def see_call(self, texts: Sequence[Text], answer: Answer) -> None:
        for stem in sorted(_stems(texts)):
            word = self._word(stem)
            word.asked += 1
            # The result before is a control: a word in every result's boilerplate is no echo.
            word.echoed += (stem in answer.words) - (stem in self._last)
        self._last = answer.words

    def see_pair(self, a: Profile, b: Profile, edits: Edits, similarity: float, same: bool) -> None:
        self.lessons += 1
        first, second = _stems(a.texts), _stems(b.texts)
        for stem in sorted(first ^ second):
            word = self._word(stem)
            word.differed += 1
            word.harmless += same
        for stem in sorted(first | second) if same else ():
            self._word(stem).reworded += 1

        # One AdaGrad step of a logistic regression that shares the blame among the edits.
        odds = sum(self.harm(edits)) + 12 * (0.87 - similarity)
        surprise = (not same) - (1 + math.tanh(odds / 2)) / 2
        for edit, size in edits.items():
            weight, squares = self._weights.pop(edit, (0.0, 0.3))
            squares += (surprise * size) ** 2
            self._weights[edit] = (weight + STEP * surprise * size / math.sqrt(squares), squares)
        _trim(self._weights, MOST_EDITS)

    def _word(self, stem: str) -> Word:
        word = self._words.pop(code(stem), None) or Word()
        self._words[code(stem)] = word
        _trim(self._words, MOST_WORDS)
        return word


def _stems(texts: Sequence[Text]) -> set[str]:
    return {stem for text in texts for stem in text.stems}


def _trim(table: dict[int, Word] | dict[int, tuple[float, float]], limit: int) -> None:
    """Drop the tenth that was used longest ago."""
    stale: Iterable[int] = list(islice(table, limit // 10)) if len(table) > limit else ()
    for key in stale:
        del table[key]
