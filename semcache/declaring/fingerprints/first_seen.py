"""A map keyed by object identity, which remembers how an object looked when first seen."""

import sys
import threading
import weakref
from itertools import islice
from typing import Any, Generic, TypeVar

from semcache.support import forks

T = TypeVar("T")

MAX_HELD = 4096  # objects that can't be referred to weakly
_RECENT = 16  # how many of the latest every sweep checks, as a request's objects soon die


class ByIdentity(Generic[T]):
    """A map from objects, hashable or not, to values. An entry goes when its object does.

    Lists, dicts and some other objects can't be referred to weakly. They are held, and dropped once
    their reference count shows that nothing else holds them. A value must not refer to its object.
    """

    def __init__(self) -> None:
        self._values: dict[int, T] = {}
        self._weak: dict[int, weakref.ref[Any]] = {}
        self._held: dict[int, Any] = {}  # holding an object keeps its id from being reused
        self._sweep_at = 0
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def get(self, owner: Any) -> T | None:
        return self._values.get(id(owner))

    def setdefault(self, owner: Any, value: T) -> T:
        key = id(owner)
        with self._lock:
            if key not in self._values:
                try:
                    self._weak[key] = weakref.ref(owner, lambda _: self._forget(key))
                except TypeError:
                    self._sweep()
                    self._held[key] = owner
            return self._values.setdefault(key, value)

    def _forget(self, key: int) -> None:
        self._values.pop(key, None)
        self._weak.pop(key, None)
        self._held.pop(key, None)

    def _sweep(self) -> None:
        """Drop the held objects that nothing else refers to.

        Only the latest few are checked, unless their number has doubled since the last full sweep.
        """
        is_due = len(self._held) >= self._sweep_at
        alone = _references({0: object()}, 0)  # the count of an object that only a dict holds
        for key in list(islice(reversed(self._held), None if is_due else _RECENT)):
            if _references(self._held, key) <= alone:
                self._forget(key)
        if len(self._held) > MAX_HELD:  # objects in cycles hold themselves
            for key in list(islice(self._held, MAX_HELD // 2, None)):
                self._forget(key)
        self._sweep_at = 2 * len(self._held) if is_due else self._sweep_at


def _references(held: dict[int, Any], key: int) -> int:
    return sys.getrefcount(held[key])
