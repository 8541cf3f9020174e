"""Recognise common results: those that many unrelated queries share, such as "nothing found".

That two calls both got such a result is no evidence that they asked the same.
"""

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
COMMON_AFTER = 4  # a result is common once this many unrelated queries have given it
MOST_RESULTS = 1000
RECENT_CALLS = 16
MEMORY = 200  # calls behind the average


class RecentCall(NamedTuple):
    """A call that ran the tool, with its embedding."""

    bucket: str
    key: str
    vector: Vectors


class CommonResults:
    """One tenant's recent results, by digest, each with the unrelated queries that gave it."""

    def __init__(self) -> None:
        # For each result, the vectors of its unrelated queries, or None once it is common.
        self._askers: LRUCache[bytes, list[NDArray[np.int8]] | None] = LRUCache(MOST_RESULTS)
        self._recent: deque[RecentCall] = deque(maxlen=RECENT_CALLS)
        self.varied = False  # the tool has given more than one result
        self._mean_similarity = 0.0
        self._calls = 0

    def __len__(self) -> int:
        return len(self._askers) + len(self._recent)

    def is_common(self, answer: Answer) -> bool:
        """Return True if a result is empty, or is known to be common."""
        return answer.empty or self._askers.get(answer.digest, ()) is None

    def strangers(self, asked: RecentCall) -> list[str]:
        """Return the keys of recent calls in the same bucket that are unrelated to this one."""
        return [
            other.key
            for other in self._recent
            if other.bucket == asked.bucket and asked.vector @ other.vector < self._unrelated
        ]

    def observe(self, answer: Answer, asked: RecentCall) -> None:
        """Record that a call gave this result."""
        vector = asked.vector
        if self._recent:  # compare with the oldest, as a call often rewords the one before it
            self._calls = min(MEMORY, self._calls + 1)
            similarity = float(vector @ self._recent[0].vector)
            self._mean_similarity += (similarity - self._mean_similarity) / self._calls
        self._recent.append(asked)
        askers, limit = self._askers.get(answer.digest, []), self._unrelated * SCALE
        if askers is not None and all(vector @ asker < limit for asker in askers):
            askers.append(np.rint(vector * SCALE).astype(np.int8))
        self._askers[answer.digest] = askers if askers and len(askers) < COMMON_AFTER else None
        self.varied = len(self._askers) > 1

    def mark(self, digest: bytes) -> None:
        """Record a result as common, where the tool's comparator has shown that it is."""
        self._askers[digest] = None

    @property
    def _unrelated(self) -> float:
        """The cosine below which two of this tool's queries are unrelated."""
        return min(max(UNRELATED, self._mean_similarity), SURELY_RELATED)
