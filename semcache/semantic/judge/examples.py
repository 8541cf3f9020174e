"""The examples that a judge is trained on, weighted so that no tenant outweighs the others."""

from collections import deque
from collections.abc import Iterable

from semcache.semantic.judge.labels import TrainingExample

MOST_EXAMPLES = 5000
FREE_SHARE = 400  # the weight that a tenant may have even if the others have less
FADED = 0.25  # the weight of an example from before a change
FEWEST_EXAMPLES = 16  # to train on


class TrainingSet:
    """The newest examples of each tenant, up to `MOST_EXAMPLES` in all. Not thread-safe."""

    def __init__(self) -> None:
        self._by_tenant: dict[str, deque[tuple[TrainingExample, int]]] = {}
        self._era = 0  # the number of changes in the tool; each example is kept with its own
        self._count = 0
        self._fresh = 0.0  # the weight of the examples added since the last training

    def add(self, tenant: str, examples: Iterable[TrainingExample]) -> None:
        for example in examples:
            self._by_tenant.setdefault(tenant, deque()).append((example, self._era))
            self._count += 1
            self._fresh += 3 if example.same else 1  # positives are rarer, and matter more
        if self._count > MOST_EXAMPLES + MOST_EXAMPLES // 50:
            self._evict()

    def fade(self) -> None:
        """Lower the weight of all examples so far, since the tool has changed."""
        self._era += 1

    def drop(self, tenant: str) -> None:
        self._count -= len(self._by_tenant.pop(tenant, ()))

    @property
    def due(self) -> bool:
        """True if enough examples are new to train again."""
        return self._count >= FEWEST_EXAMPLES and self._fresh >= min(
            300, max(FEWEST_EXAMPLES, self._count / 6)
        )

    def take(self) -> tuple[list[TrainingExample], list[float]]:
        """Return every example and its sample weight, and count none as new any more."""
        self._fresh = 0
        examples, weights = [], []
        for rows in self._by_tenant.values():
            others = self._count - len(rows)
            share = min(1.0, max(others, FREE_SHARE) / len(rows)) if others else 1.0
            examples += [example for example, _ in rows]
            weights += [share if era == self._era else share * FADED for _, era in rows]
        return examples, weights

    def all(self) -> list[TrainingExample]:
        return [example for rows in self._by_tenant.values() for example, _ in rows]

    def _evict(self) -> None:
        """Drop the oldest examples of whichever tenant has the most, until the rest fit."""
        while self._count > MOST_EXAMPLES:
            tenant = max(self._by_tenant, key=lambda name: len(self._by_tenant[name]))
            self._by_tenant[tenant].popleft()
            self._count -= 1
            if not self._by_tenant[tenant]:
                del self._by_tenant[tenant]
