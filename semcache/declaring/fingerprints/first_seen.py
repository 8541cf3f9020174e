"""Remembering something about an object for as long as it lives, without keeping it alive."""

import sys
import threading
import weakref
from itertools import islice
from typing import Any, Generic, TypeVar

from semcache.support import forks

T = TypeVar("T")

MAX_HELD = 4096  # lists, dicts and other objects that can't be referred to weakly
_RECENT = 16  # of those, as a request's own objects are soon let go


class ByIdentity(Generic[T]):
    """A map from objects, hashable or not, to values that must not refer to them."""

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
        """Let go of what nothing else holds, and look at all only when their number has doubled."""
        is_due = len(self._held) >= self._sweep_at
        alone = _references({0: object()}, 0)
        for key in list(islice(reversed(self._held), None if is_due else _RECENT)):
            if _references(self._held, key) <= alone:
                self._forget(key)
        if len(self._held) > MAX_HELD:  # objects in cycles hold themselves
            for key in list(islice(self._held, MAX_HELD // 2, None)):
                self._forget(key)
        self._sweep_at = 2 * len(self._held) if is_due else self._sweep_at


def _references(held: dict[int, Any], key: int) -> int:
    return sys.getrefcount(held[key])
