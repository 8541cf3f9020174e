"""Keeping one worker in touch with the others that share its store.

A background loop reads the switches that an operator may have set, such as `semcache disable`, and
publishes this worker's counts for `semcache stats`. With a store in memory it never starts.
"""

import contextlib
import threading
import time
import weakref
from collections.abc import Callable
from typing import TypeVar

from semcache.driver import SYNC, Driver, run
from semcache.operating.counts import Counts, Publisher
from semcache.operating.switches import Switches
from semcache.stores.base import Store
from semcache.support import forks
from semcache.support.loops import BackgroundLoop

T = TypeVar("T")

POLL_SECONDS = 0.75  # between readings of the switches
REPORT_SECONDS = 2.0  # between reports of the counts

# Returns this worker's totals, and the state of each tool's judge.
Gather = Callable[[], tuple[Counts, dict[str, str]]]


class Background:
    """Polls the switches and reports the counts, from a cache's first call until it is closed."""

    def __init__(self, store: Store, namespace: str, gather: Gather) -> None:
        self.switches = Switches(namespace)
        self._store, self._namespace, self._gather = store, namespace, gather
        # The loop goes round the circuit breaker: if it fails, it simply tries again next turn.
        self._bare: Store = getattr(store, "inner", store)
        self._loop = BackgroundLoop(
            _weakly(self._turn), name=None, first_pause=POLL_SECONDS, at_exit=_weakly(self.close)
        )
        self._reset(forked=False)
        forks.watch(self)

    def after_fork(self) -> None:
        self._reset(forked=True)

    def _reset(self, forked: bool) -> None:
        # Nothing starts before the first call, so that making a cache contacts no store.
        self.unstarted = self._store.shared
        self._forked = forked
        self._publisher: Publisher | None = None  # None before the start and after the close
        self._reported_at = 0.0
        self._lock = threading.RLock()
        self._starting = threading.Lock()  # taken by the one call that starts the loop, and kept

    def begin(self) -> None:
        """Start the loop, unless it has been started, without waiting for the store."""
        if self.unstarted and self._starting.acquire(blocking=False):
            # A forked child has its parent's totals, which the parent reports.
            reported = self._gather()[0] if self._forked else {}
            self._publisher = Publisher(self._namespace, reported)
            self._reported_at = time.monotonic()
            if not self._loop.wake():  # out of threads, so the next call tries again
                self._starting.release()

    async def start(self, io: Driver) -> None:
        """Start the loop and read the switches now, so that even the first read obeys them."""
        self.begin()
        with contextlib.suppress(Exception):
            await self.switches.load(io, self._store)
        self.unstarted = not self._starting.locked()

    def close(self) -> None:
        """Publish the last counts, and let the loop end."""
        with self._lock:
            if publisher := self._publisher:
                with contextlib.suppress(Exception):
                    self._report(publisher, self._store)
                    run(publisher.finish(SYNC, self._store))
            self._publisher = None

    def _turn(self) -> float | None:
        report_is_due = time.monotonic() - self._reported_at >= REPORT_SECONDS
        if report_is_due:
            self._reported_at = time.monotonic()
        with self._lock:
            if self._publisher is None:
                return None
            with contextlib.suppress(Exception):
                if run(self.switches.load(SYNC, self._bare)):
                    run(self.switches.save(SYNC, self._bare))
                if report_is_due:
                    self._report(self._publisher, self._bare)
        return POLL_SECONDS

    def _report(self, publisher: Publisher, store: Store) -> None:
        totals, judges = self._gather()
        run(publisher.publish(SYNC, store, totals, judges, time.time()))


def _weakly(method: Callable[[], T]) -> Callable[[], T | None]:
    """Wrap a method without keeping its object alive, so a dropped cache's loop ends."""
    reference = weakref.WeakMethod(method)

    def call() -> T | None:
        alive = reference()
        return alive() if alive else None

    return call
