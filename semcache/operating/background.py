"""A cache's part in a service: one thread that reads the switches and reports the counts."""

import _thread
import atexit
import contextlib
import threading
import time
import weakref
from collections.abc import Callable

from semcache.driver import SYNC, Driver, run
from semcache.operating.counts import Counts, Publisher
from semcache.operating.switches import Switches
from semcache.stores.base import Store
from semcache.support import forks

POLL_SECONDS = 0.75
REPORT_SECONDS = 2.0

Gather = Callable[[], tuple[Counts, dict[str, str]]]  # the totals, and the judges' states

_running: "weakref.WeakSet[Background]" = weakref.WeakSet()


class Background:
    def __init__(self, store: Store, namespace: str, gather: Gather) -> None:
        self.switches = Switches(namespace)
        self._store, self._namespace, self._gather = store, namespace, gather
        # In the background a failure is simply tried again, and is no business of the breaker's.
        self._bare: Store = getattr(store, "inner", store)
        self._reset({})
        forks.watch(self)

    def after_fork(self) -> None:
        self._reset(None)

    def _reset(self, totals: Counts | None) -> None:
        self.unstarted = (
            self._store.shared
        )  # until its first call, so that no store is contacted early
        self._totals = totals
        self._publisher: Publisher | None = None
        self._lock, self._starting = threading.RLock(), threading.Lock()

    def begin(self) -> None:
        if self.unstarted and self._starting.acquire(blocking=False):
            # A forked child has its parent's totals, which the parent reports.
            totals = self._gather()[0] if self._totals is None else self._totals
            self._publisher = Publisher(self._namespace, totals)
            _running.add(self)
            _thread.start_new_thread(_work, (weakref.ref(self),))

    async def start(self, io: Driver) -> None:
        """Read the switches once in the caller's time, so that even the first read obeys them."""
        self.begin()
        with contextlib.suppress(Exception):
            await self.switches.load(io, self._store)
        self.unstarted = False

    def close(self) -> None:
        with self._lock:
            if publisher := self._publisher:
                with contextlib.suppress(Exception):
                    run(publisher.publish(SYNC, self._store, *self._gather(), time.time()))
                    run(publisher.finish(SYNC, self._store))
            self._publisher = None

    def _turn(self, reports: bool) -> bool:
        """False once it is closed."""
        with self._lock:
            if publisher := self._publisher:
                with contextlib.suppress(Exception):
                    if run(self.switches.load(SYNC, self._bare)):
                        run(self.switches.save(SYNC, self._bare))
                    if reports:
                        run(publisher.publish(SYNC, self._bare, *self._gather(), time.time()))
            return publisher is not None


def _work(reference: "weakref.ref[Background]") -> None:
    reported = time.monotonic()
    while True:
        time.sleep(POLL_SECONDS)
        if due := time.monotonic() - reported >= REPORT_SECONDS:
            reported = time.monotonic()
        background = reference()
        if background is None or not background._turn(due):
            return
        del background  # a cache that is dropped takes its thread along


@atexit.register
def _close_all() -> None:
    for background in list(_running):
        background.close()
