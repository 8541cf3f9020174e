"""Renewing leases and locks in a shared store for as long as their holder runs."""

import _thread
import contextlib
import threading
import time
import weakref
from collections.abc import Callable

from semcache.driver import SYNC, Driver, Flow, run
from semcache.support import forks

Step = Callable[[Driver], Flow[object]]


class Renewal:
    """Goes on from `start` to `stop`, or for a `with` block. It also ends if it is collected."""

    def __init__(self, renewer: "Renewer", renew: Step, release: Step) -> None:
        self._renewer, self._renew, self._release = renewer, renew, release
        self._since: float | None = None

    def start(self) -> None:
        self._since = time.monotonic()
        self._renewer._add(self)

    def stop(self, *exception: object) -> None:
        self._since = None
        self._renewer._held.pop(id(self), None)

    __enter__, __exit__ = start, stop

    def _turn(self, period: float) -> None:
        if (since := self._since) is not None and time.monotonic() - since >= period:
            with contextlib.suppress(Exception):  # the next round tries again
                run(self._renew(SYNC))
                if self._since is None:
                    run(self._release(SYNC))


class Renewer:
    """Uses one thread, so that renewal goes on while a tool blocks its own thread or loop."""

    def __init__(self, period: float) -> None:
        self._period = period
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()  # a finaliser may write while it is held
        self._held: dict[int, weakref.ref[Renewal]] = {}
        self._running = False

    def renewing(self, renew: Step, release: Step) -> Renewal:
        """The caller releases after stopping. We do so again if a renewal may have followed."""
        return Renewal(self, renew, release)

    def _add(self, renewal: Renewal) -> None:
        held, name = self._held, id(renewal)
        with self._lock:
            held[name] = weakref.ref(renewal, lambda _: held.pop(name, None))
            if not self._running:
                # `Thread.start` waits on a lock, which an interrupt there leaves broken.
                _thread.start_new_thread(self._work, ())
                self._running = True

    def _work(self) -> None:
        while True:
            time.sleep(self._period)
            with self._lock:
                if not self._held:
                    self._running = False
                    return
            self._round()

    def _round(self) -> None:
        for reference in self._held.copy().values():
            if renewal := reference():
                renewal._turn(self._period)
