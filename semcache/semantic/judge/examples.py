"""The pool of examples that a model is trained on, in which no tenant outweighs the others."""

from collections import deque
from collections.abc import Iterable

from semcache.semantic.judge.labels import Example

MOST = 5000
FREE_SHARE = 400  # the weight that a tenant may have even if the others have less
FADED = 0.25  # the weight of an example from before a change
FEWEST = 16


class Examples:
    def __init__(self) -> None:
        self._by_tenant: dict[str, deque[tuple[Example, int]]] = {}
        self._era = 0
        self._count = 0
        self._fresh = 0.0

    def add(self, tenant: str, examples: Iterable[Example]) -> None:
        for example in examples:
            self._by_tenant.setdefault(tenant, deque()).append((example, self._era))
            self._count += 1
            self._fresh += 3 if example.same else 1  # these are rarer, and what serving rests on
        if self._count > MOST + MOST // 50:
            self._shed()

    def fade(self) -> None:
        self._era += 1

    def drop(self, tenant: str) -> None:
        self._count -= len(self._by_tenant.pop(tenant, ()))

    @property
    def due(self) -> bool:
        """Whether enough is new to train again."""
        return self._count >= FEWEST and self._fresh >= min(300, max(FEWEST, self._count / 6))

    def take(self) -> tuple[list[Example], list[float]]:
        """Every example and its weight."""
        self._fresh = 0
        examples, weights = [], []
        for rows in self._by_tenant.values():
            others = self._count - len(rows)
            share = min(1.0, max(others, FREE_SHARE) / len(rows)) if others else 1.0
            examples += [example for example, _ in rows]
            weights += [share if era == self._era else share * FADED for _, era in rows]
        return examples, weights

    def all(self) -> list[Example]:
        return [example for rows in self._by_tenant.values() for example, _ in rows]

    def _shed(self) -> None:
        """The tenant with the most gives up its oldest."""
        while self._count > MOST:
            tenant = max(self._by_tenant, key=lambda name: len(self._by_tenant[name]))
            self._by_tenant[tenant].popleft()
            self._count -= 1
            if not self._by_tenant[tenant]:
                del self._by_tenant[tenant]
