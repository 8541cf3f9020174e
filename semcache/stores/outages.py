"""What a process remembers while its store fails: which shards are down, and what it owes them.

Neither class locks. `Resilient` holds one lock over both.
"""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from semcache.errors import StoreError
from semcache.stores.names import roots, space_of

MAX_NAMES = 10_000  # past this, whole spaces are invalidated
MAX_SPACES = 50_000  # past this, the whole namespace is purged


class StoreFull(StoreError):
    """A store refuses new data, but still serves hits and takes invalidations."""


def by_space(names: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(space_of(name), []).append(name)
    return groups


@dataclass
class Breaker:
    """A shard that has failed since it last answered."""

    space: str  # one that lives there, to probe with
    wanted_at: float
    failures: int = 0
    slow: bool = False  # the last failure took time, as against a refused connection

    @property
    def stops_reads(self) -> bool:
        return self.failures >= 2

    @property
    def stops_writes(self) -> bool:
        # An invalidation that isn't tried leaves other processes stale, so this takes more.
        return self.failures >= 3 and self.slow


@dataclass(frozen=True, eq=False)
class Debt:
    """Names of one space to delete. With a holder, its lease on them is to end at `until`."""

    names: tuple[str, ...]
    holder: str | None = None
    until: float = 0.0  # on the monotonic clock


class Backlog:
    """Invalidations that the store hasn't acknowledged.

    A debt stays until that very object is settled. So one that is added while another is being
    sent, even for the same names, is sent too.
    """

    def __init__(self) -> None:
        self.spaces: dict[str, dict[object, Debt]] = {}
        self.overflow: object | None = None  # set when we no longer know which spaces
        self.settled = 0
        self._names = 0  # not counting collapsed spaces
        self._collapsed = False

    def __bool__(self) -> bool:
        return bool(self.spaces or self.overflow)

    def affects(self, space: str) -> bool:
        return space in self.spaces or self.overflow is not None

    def add(self, names: Sequence[str], holder: str | None = None, seconds: float = 0.0) -> None:
        until = time.monotonic() + seconds
        for space, group in by_space(names).items():
            self._add(space, Debt(tuple(group), holder, until))
        if self._names > MAX_NAMES:
            self._collapsed = True
            for space, debts in list(self.spaces.items()):
                self._collapse(space, debts.values())
            self._names = 0
        if self.overflow or len(self.spaces) > MAX_SPACES:
            self.overflow = object()
            self.spaces, self._names, self._collapsed = {}, 0, False

    def _add(self, space: str, debt: Debt) -> None:
        debts = self.spaces.setdefault(space, {})
        if self._collapsed:
            self._collapse(space, [debt, *debts.values()])
            return
        key = debt.holder, debt.names
        self._names += len(debt.names) - (len(debts[key].names) if key in debts else 0)
        debts[key] = debt

    def _collapse(self, space: str, debts: Iterable[Debt]) -> None:
        until, holder = max(debt.until for debt in debts), os.urandom(8).hex()
        self.spaces[space] = {space: Debt(roots(space), holder, until)}

    def debts(self) -> Iterator[tuple[str, object, Debt]]:
        for space, debts in list(self.spaces.items()):
            for key, debt in list(debts.items()):
                yield space, key, debt

    def settle(self, space: str, key: object, debt: Debt) -> None:
        debts = self.spaces.get(space, {})
        if debts.get(key) is debt:
            self.settled += 1
            del debts[key]
            self._names -= 0 if self._collapsed else len(debt.names)
            if not debts:
                del self.spaces[space]
            self._collapsed = self._collapsed and bool(self.spaces)
