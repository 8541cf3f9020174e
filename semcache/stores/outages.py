"""What a process remembers while its store fails: which shards are down, and what it owes them.

A `Breaker` is the circuit breaker of one shard, and the `Backlog` holds the invalidations that
are yet to be delivered. Neither takes a lock: `Recovery` holds one over both.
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
    """Group names by their space, which a sharded store keeps together."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(space_of(name), []).append(name)
    return groups


@dataclass
class Breaker:
    """The circuit breaker of a shard that has failed since it last answered."""

    space: str  # one that lives on the shard, for its health check
    wanted_at: float  # when a call last needed the shard, on the monotonic clock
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
    """An invalidation that is owed to the store: some names of one space, to be deleted.

    If it has a holder, that holder's lease on them is to end at `until`.
    """

    names: tuple[str, ...]
    holder: str | None = None
    until: float = 0.0  # on the monotonic clock


class Backlog:
    """Invalidations that the store hasn't acknowledged.

    A debt stays until that very object is settled. So one that is added while another is being
    sent, even for the same names, is sent too.

    Its size is bounded in two steps. Past `MAX_NAMES` it collapses: each space owes only its root
    tokens, which invalidates all of it. Past `MAX_SPACES` it overflows, and owes one purge.
    """

    def __init__(self) -> None:
        self.spaces: dict[str, dict[object, Debt]] = {}  # each space's debts, under any key
        # Set when we no longer know which spaces are owed. Each new debt replaces the object, so
        # that a purge which began before that debt doesn't clear it.
        self.overflow: object | None = None
        self.settled = 0  # how many debts have been delivered
        self._names = 0  # not counting collapsed spaces
        self._collapsed = False

    def __bool__(self) -> bool:
        return bool(self.spaces or self.overflow)

    def affects(self, space: str) -> bool:
        """Return True if the store may still serve entries of this space that are stale."""
        return space in self.spaces or self.overflow is not None

    def add(self, names: Sequence[str], holder: str | None = None, seconds: float = 0.0) -> None:
        """Owe the deletion of these names, and the end of a holder's lease in `seconds`."""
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
        """Replace a space's debts by one lease on its root, which lasts as long as any of them."""
        until, holder = max(debt.until for debt in debts), os.urandom(8).hex()
        self.spaces[space] = {space: Debt(roots(space), holder, until)}

    def debts(self) -> Iterator[tuple[str, object, Debt]]:
        """Yield the arguments of `settle` for each debt. The backlog may change meanwhile."""
        for space, debts in list(self.spaces.items()):
            for key, debt in list(debts.items()):
                yield space, key, debt

    def settle(self, space: str, key: object, debt: Debt) -> None:
        """Forget a debt that the store has acknowledged, unless a newer one has its place."""
        debts = self.spaces.get(space, {})
        if debts.get(key) is debt:
            self.settled += 1
            del debts[key]
            self._names -= 0 if self._collapsed else len(debt.names)
            if not debts:
                del self.spaces[space]
            self._collapsed = self._collapsed and bool(self.spaces)
