"""Results that many unrelated queries share, such as "nothing found". They prove no sameness."""

from collections import OrderedDict

import numpy as np
from numpy.typing import NDArray

from semcache.semantic.embedding import Vectors
from semcache.semantic.judge.profiles import SCALE, Answer

UNRELATED = 0.45  # cosine
MANY = 4  # queries, each unrelated to all the others
MOST_RESULTS = 1000


class CommonResults:
    """One tenant's recent results, as hashes, each with the unrelated queries that gave it."""

    def __init__(self) -> None:
        self._askers: OrderedDict[bytes, list[NDArray[np.int8]] | None] = OrderedDict()

    def __len__(self) -> int:
        return len(self._askers)

    def says_nothing(self, answer: Answer) -> bool:
        return answer.empty or self._askers.get(answer.digest, ()) is None

    def see(self, answer: Answer, vector: Vectors) -> None:
        askers = self._askers.pop(answer.digest, [])
        if askers is not None and all(vector @ asker < UNRELATED * SCALE for asker in askers):
            askers.append(np.rint(vector * SCALE).astype(np.int8))
        self._keep(answer, askers if askers and len(askers) < MANY else None)

    def mark(self, answer: Answer) -> None:
        """Note a result that is known in another way to be common."""
        self._keep(answer, None)

    def _keep(self, answer: Answer, askers: list[NDArray[np.int8]] | None) -> None:
        self._askers[answer.digest] = askers
        if len(self._askers) > MOST_RESULTS:
            self._askers.popitem(last=False)
