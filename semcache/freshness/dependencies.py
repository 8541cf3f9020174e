"""What a running read has come to depend on, through the cached tools that it calls."""

import threading
from contextvars import ContextVar

from semcache.keys.identity import Identity
from semcache.policy import Scope, narrowest
from semcache.stores.base import Entry, Stamps
from semcache.support import forks


class Frame:
    """Tasks and bound threads that the read starts see the same frame, and add to it."""

    def __init__(
        self, store: object, caller: Identity, key: str, scope: Scope, stamps: Stamps
    ) -> None:
        self.scope, self.stamps = scope, dict(stamps)
        self.expires_at = float("inf")
        self.cost = 0.0
        self.approximate = False
        self.spoiled: str | None = None  # the reason why the result can't be stored
        self._parent = current_frame.get()
        self.caller, self.thread = caller, threading.get_ident()
        self._store, self._key = store, key
        self._running = 0
        self._closed = False  # a task may outlive the read that started it
        self._lock = threading.Lock()

    def spoil(self, reason: str) -> None:
        self.spoiled = self.spoiled or reason

    def step_began(self) -> None:
        with self._lock:
            self._running += 1

    def step_ended(
        self, store: object, caller: Identity, stored: tuple[Entry, Scope] | None
    ) -> None:
        """Depend on the entry that holds a step's result."""
        with self._lock:
            self._running -= 1
            if stored is None or self._closed:
                return self.spoil("nested_uncacheable")
            entry, scope = stored
            if store is not self._store or not self.caller.shares(caller, scope):
                self.spoil("nested_other_identity")
            self.scope = narrowest(self.scope, scope)
            self.expires_at = min(self.expires_at, entry.expires_at)
            self.cost += entry.cost
            self.approximate |= entry.approximate
            for token, value in entry.stamps.items():
                if self.stamps.setdefault(token, value) != value:
                    self.spoil("raced_write")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._running:  # the read gave up on a step, so its result may be partial
                self.spoil("nested_uncacheable")

    def within(self, key: str) -> bool:
        """Whether a fetch of this key is among those that led here."""
        frame: Frame | None = self
        while frame is not None and frame._key != key:
            frame = frame._parent
        return frame is not None


class Workflows:
    """The workflows that are running, by user, for the steps that come with no frame.

    A thread pool drops the frame unless `cache.bind` is used, and a step missed would leave its
    workflow stale. So a user's calls from other threads count as steps, though some may not be.
    """

    def __init__(self, store: object) -> None:
        self._store = store
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self.running: dict[tuple[str | None, str | None], set[Frame]] = {}
        self._lock = threading.RLock()  # collecting an abandoned workflow removes it

    def add(self, frame: Frame) -> None:
        with self._lock:
            self.running.setdefault((frame.caller.tenant, frame.caller.user), set()).add(frame)

    def remove(self, frame: Frame) -> None:
        user = frame.caller.tenant, frame.caller.user
        with self._lock:
            frames = self.running.get(user, set())
            frames.discard(frame)
            if not frames:
                self.running.pop(user, None)

    def adopt(self, caller: Identity, stored: tuple[Entry, Scope] | None) -> None:
        """A call with no frame has ended. `stored` is None for a write."""
        for frame in tuple(self.running.get((caller.tenant, caller.user), ())):
            if frame.thread != threading.get_ident():
                frame.step_began()
                frame.step_ended(self._store, caller, stored)


# Shared by all caches, so that a read notices calls to another cache's tools.
current_frame: ContextVar[Frame | None] = ContextVar("semcache.frame", default=None)


def spoil(reason: str) -> None:
    """Keep the read that is running, if there is one, from being stored."""
    frame = current_frame.get()
    if frame is not None:
        frame.spoil(reason)
