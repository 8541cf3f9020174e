"""Renewing leases and locks in a shared store for as long as their holder runs."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from semcache.driver import SYNC, Driver, Flow, run
from semcache.support import forks

Step = Callable[[Driver], Flow[object]]


class Keeper:
    """Uses one thread, so that renewal goes on while a tool blocks its own thread or loop."""

    def __init__(self, period: float) -> None:
        self._period = period
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._held: dict[Step, tuple[Step, float]] = {}
        self._running = False

    @contextlib.contextmanager
    def renewing(self, renew: Step, release: Step) -> Iterator[None]:
        """The caller releases after the block. We do so again if a renewal may have followed."""
        with self._lock:
            self._held[renew] = (release, time.monotonic())
            if not self._running:
                threading.Thread(target=self._work, name="semcache-keeper", daemon=True).start()
                self._running = True
        try:
            yield
        finally:
            self._held.pop(renew, None)

    def _work(self) -> None:
        while True:
            time.sleep(self._period)
            with self._lock:
                held = self._held.copy()
                if not held:
                    self._running = False
                    return
            for renew, (release, since) in held.items():
                if renew in self._held and time.monotonic() - since >= self._period:
                    with contextlib.suppress(Exception):  # the next round tries again
                        run(renew(SYNC))
                        if renew not in self._held:
                            run(release(SYNC))
