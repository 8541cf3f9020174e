"""Results that many unrelated queries share, such as "nothing found". They prove no sameness."""

from collections import deque
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from semcache.semantic.judge.profiles import SCALE, Answer
from semcache.semantic.models.embedding import Vectors

# Two queries are unrelated if they are no more similar than this tool's are on average, since in
# a narrow domain all of them look alike. That cosine is kept within these limits.
UNRELATED, SURELY_RELATED = 0.45, 0.70
MANY = 4  # queries, each unrelated to all the others
MOST_RESULTS = 1000
RECENT_CALLS = 16
MEMORY = 200  # calls behind the average


class Asked(NamedTuple):
    bucket: str
    key: str
    vector: Vectors


class CommonResults:
    """One tenant's recent results, as hashes, each with the unrelated queries that gave it."""

    def __init__(self) -> None:
        self._askers: LRUCache[bytes, list[NDArray[np.int8]] | None] = LRUCache(MOST_RESULTS)
        self._recent: deque[Asked] = deque(maxlen=RECENT_CALLS)
        self.varied = False
        self._usual = 0.0
        self._calls = 0

    def __len__(self) -> int:
        return len(self._askers) + len(self._recent)

    def says_nothing(self, answer: Answer) -> bool:
        return answer.empty or self._askers.get(answer.digest, ()) is None

    def strangers(self, asked: Asked) -> list[str]:
        """The keys of recent calls in the same bucket that are unrelated to this one."""
        return [
            other.key
            for other in self._recent
            if other.bucket == asked.bucket and asked.vector @ other.vector < self._unrelated
        ]

    def see(self, answer: Answer, asked: Asked) -> None:
        vector = asked.vector
        if self._recent:  # the oldest, as a call often rewords the one before it
            self._calls = min(MEMORY, self._calls + 1)
            similarity = float(vector @ self._recent[0].vector)
            self._usual += (similarity - self._usual) / self._calls
        self._recent.append(asked)
        askers, limit = self._askers.get(answer.digest, []), self._unrelated * SCALE
        if askers is not None and all(vector @ asker < limit for asker in askers):
            askers.append(np.rint(vector * SCALE).astype(np.int8))
        self._askers[answer.digest] = askers if askers and len(askers) < MANY else None
        self.varied = len(self._askers) > 1

    def mark(self, digest: bytes) -> None:
        """Note a result that is known in another way to be common."""
        self._askers[digest] = None

    @property
    def _unrelated(self) -> float:
        return min(max(UNRELATED, self._usual), SURELY_RELATED)
