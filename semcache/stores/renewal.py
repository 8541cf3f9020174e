"""Renewing leases and locks in a shared store for as long as their holder runs.

They are taken for a short time, so that they expire soon after their holder dies. While it lives,
a background thread extends them, even if a tool blocks the holder's own thread or event loop.
"""

import contextlib
import logging
import time
import weakref
from collections.abc import Callable

from semcache.driver import SYNC, Driver, Flow, run
from semcache.support import forks
from semcache.support.loops import BackgroundLoop

StoreAction = Callable[[Driver], Flow[object]]


class Renewal:
    """The renewal of one lease or lock, from `start` to `stop` or for a `with` block.

    It also stops if it is garbage-collected, so an abandoned call holds nothing for ever.
    """

    def __init__(self, renewer: "Renewer", renew: StoreAction, release: StoreAction) -> None:
        self._renewer, self._renew, self._release = renewer, renew, release
        self._since: float | None = None  # when it was started, or None if it is stopped

    def start(self) -> None:
        self._since = time.monotonic()
        self._renewer._add(self)

    def stop(self, *exception: object) -> None:
        self._since = None
        self._renewer._held.pop(id(self), None)

    __enter__, __exit__ = start, stop

    def _renew_if_older_than(self, seconds: float) -> None:
        since = self._since
        if since is None or time.monotonic() - since < seconds:
            return
        with contextlib.suppress(Exception):  # the next turn tries again
            run(self._renew(SYNC))
            if self._since is None:  # the holder has just released it, and we took it again
                run(self._release(SYNC))


class Renewer:
    """Renews all of its started `Renewal`s every `period` seconds.

    They share one thread, so use a separate `Renewer` for each store.
    """

    def __init__(self, period: float) -> None:
        self._period = period
        # `name=None` starts the thread without taking a lock. That is needed because a write may
        # run in a finaliser, or be cut short by a KeyboardInterrupt.
        self._loop = BackgroundLoop(self._renew_all, name=None, first_pause=period)
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._held: dict[int, weakref.ref[Renewal]] = {}  # by id

    def renewing(self, renew: StoreAction, release: StoreAction) -> Renewal:
        """Return a renewal that has not been started.

        After stopping it, the caller releases what it holds. `release` is used here only to undo
        a renewal that raced with that.
        """
        return Renewal(self, renew, release)

    def _add(self, renewal: Renewal) -> None:
        held, name = self._held, id(renewal)
        held[name] = weakref.ref(renewal, lambda _: held.pop(name, None))
        if not self._loop.wake():
            logging.getLogger("semcache").warning(
                "no thread could be started, so a lease or lock may lapse while its tool runs"
            )

    def _renew_all(self) -> float | None:
        if not self._held:
            return None
        for reference in self._held.copy().values():
            if renewal := reference():
                renewal._renew_if_older_than(self._period)
        return self._period
