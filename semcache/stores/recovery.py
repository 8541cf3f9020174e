"""Getting through an outage of a shared store, and seeing it back to health.

Each shard that fails gets a circuit breaker, so that calls stop waiting for it. Invalidations that
it hasn't acknowledged are kept in a backlog, and reads that they concern bypass the cache.

Only a background loop sends the backlog and checks the shards. So no call waits for either, and an
idle process still delivers its invalidations.
"""

import logging
import math
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from semcache.driver import SYNC, Flow, run
from semcache.errors import StoreError
from semcache.options import Options
from semcache.stores.base import Owner, SharedStore
from semcache.stores.outages import Backlog, Breaker, Debt, by_space
from semcache.stores.spool import Spool
from semcache.support import forks
from semcache.support.loops import BackgroundLoop

log = logging.getLogger("semcache")

RETRY_SECONDS = 0.1  # between tries of a shard that is down
SLOW_SECONDS = 0.02  # a failure that takes longer is a time-out, rather than a refusal
IDLE_SECONDS = 10.0  # a shard that no call has wanted for this long is no longer checked
PARTING_SECONDS = 1.0  # how long closing or exiting waits for a backlog that isn't shrinking
WARNINGS_PER_MINUTE = 5  # a store that passes checks but fails requests has many "outages"


def describe(error: Exception) -> str:
    """Return an error in a few words for a log, without any password that a URL in it holds."""
    return re.sub(r"://\S*@", "://", f"{type(error).__name__}: {error}")[:300]


class Recovery:
    """The circuit breakers and the backlog of one store. `Resilient` tells it what happens."""

    def __init__(self, store: SharedStore, options: Options, clock: Callable[[], float]) -> None:
        self.backlog = Backlog()
        self.breakers: dict[object, Breaker] = {}  # by shard
        self.full = False  # the store has refused an entry for lack of room
        # When the backlog last overflowed, which is made up for by purging the whole namespace.
        # A purge leaves tokens, so a read from before then must be kept from storing its result.
        self.overflowed_at = -math.inf
        self._store, self._namespace, self._clock = store, options.namespace, clock
        self._shard: Callable[[str], object] = getattr(store, "shard", lambda space: None)
        folder = getattr(store, "spool_folder", None)
        self._spool = Spool(folder) if folder else None
        self._fault: str | None = None  # the latest error of the present outage
        self._warned_at = deque([-math.inf] * WARNINGS_PER_MINUTE, maxlen=WARNINGS_PER_MINUTE)
        self._closed = False
        self._loop = BackgroundLoop(self._turn, name="semcache-recovery", at_exit=self.close)
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        # The child keeps the backlog: it must not serve what its parent has overwritten either.
        self._lock = threading.RLock()

    def by_shard(self, names: Sequence[str]) -> Iterable[Sequence[str]]:
        """Group names by the shard that holds them."""
        groups: dict[object, list[str]] = {}
        for space, group in by_space(names).items():
            groups.setdefault(self._shard(space), []).extend(group)
        return groups.values()

    def admit(self, names: Sequence[str]) -> None:
        """Raise `StoreError` if a breaker is open for these names, or the backlog concerns them."""
        with self._lock:
            self._wake()
            if any(breaker.stops_reads for breaker in self._breakers_of(names)):
                raise StoreError(f"the store is down ({self._fault})")
            if any(map(self.backlog.affects, by_space(names))):
                raise StoreError("an invalidation has yet to reach the store")

    def stops_writes(self, names: Sequence[str]) -> str | None:
        """Return the fault if these names' shard is so far down that a write shouldn't try it."""
        stopped = self.breakers and any(b.stops_writes for b in self._breakers_of(names))
        return (self._fault or "it is down") if stopped else None

    def answered(self, names: Sequence[str]) -> None:
        """Note a request that succeeded, which closes the breakers of its shards."""
        with self._lock:
            for space in by_space(names):
                self.breakers.pop(self._shard(space), None)
            self._end_outage()

    def failed(self, names: Sequence[str], error: Exception, began: float) -> None:
        """Note a request that failed. `began` is when it was sent, on the monotonic clock."""
        now = time.monotonic()
        with self._lock:
            spaces = {self._shard(space): space for space in by_space(names)}  # one of each shard
            for shard, space in spaces.items():
                breaker = self.breakers.setdefault(shard, Breaker(space, now))
                breaker.failures += 1
                breaker.slow = now - began > SLOW_SECONDS
            outage_begins = self._fault is None
            self._fault = describe(error)
            self._wake()
        if outage_begins:
            self._warn(f"the store failed ({describe(error)}); tools run uncached until it is back")

    def note_full(self, error: Exception) -> None:
        """Note that the store has no room for an entry, and warn the first time."""
        if not self.full:
            self.full = True
            self._warn(f"the store is full ({error}); new results aren't cached until it has room")

    def owe(self, names: Sequence[str], holder: str | None, grace: float) -> None:
        """Keep an invalidation that the store hasn't acknowledged, in memory and on disk."""
        with self._lock:
            self._add(names, holder, grace)
            try:
                if self._spool and names:
                    self._spool.add(names, holder, grace)
            except OSError as error:
                self._warn(f"other workers can't be told of a refused invalidation ({error})")

    def take_over(self) -> None:
        """Add the backlogs of this machine's other processes to ours, as they may have exited."""
        if self._spool and self._spool.exists():
            with self._lock:
                for owed in self._spool.take_new():
                    self._add(owed.names, owed.holder, owed.until - time.time())
                self._clear_spool()

    def follow_the_clock(self) -> None:
        """Purge again if the clock has been set back to before the last overflow.

        An entry's time then no longer tells whether it was fetched before that overflow.
        """
        with self._lock:
            if self._clock() < self.overflowed_at:
                self.backlog.overflow = object()
                self.owe([], holder=None, grace=0.0)

    def close(self) -> None:
        """Give the backlog a last chance, and say so if some of it is left."""
        if self._closed:
            return
        settled, deadline = -1, 0.0  # the deadline moves on whenever the backlog shrinks
        while self.backlog and self._loop.active:
            if self.backlog.settled != settled:
                settled, deadline = self.backlog.settled, time.monotonic() + PARTING_SECONDS
            elif time.monotonic() > deadline:
                break
            time.sleep(0.01)
        self._closed = True
        with self._lock:
            self._clear_spool()
        if self.backlog:
            until = "a worker on this machine delivers them" if self._spool else "those expire"
            log.warning(
                "some invalidations never reached the store, so others may serve"
                " the entries that they concern until %s",
                until,
            )

    def _add(self, names: Sequence[str], holder: str | None, grace: float) -> None:
        self.backlog.add(names, holder, grace)
        if self.backlog.overflow:
            self.overflowed_at = self._clock()
        self._wake()

    def _clear_spool(self) -> None:
        if self._spool and not self.backlog:
            self._spool.delivered()

    def _breakers_of(self, names: Sequence[str]) -> list[Breaker]:
        """Return the breakers of these names' shards, and note that a call still wants them."""
        found = [b for space in by_space(names) if (b := self.breakers.get(self._shard(space)))]
        for breaker in found:
            breaker.wanted_at = time.monotonic()
        return found

    def _warn(self, message: str) -> None:
        """Log a warning, unless there have been too many in the last minute."""
        now = time.monotonic()
        if now - self._warned_at[0] > 60:
            log.warning("%s", message)
            self._warned_at.append(now)

    def _end_outage(self) -> None:
        if self._fault and not self.breakers and not self.backlog:
            self._fault = None
            log.info("the store is back")

    def _wake(self) -> None:
        if not self._closed:
            self._loop.wake()

    def _turn(self) -> float | None:
        """Do one round of the background loop, which goes on until the store is healthy."""
        began = time.monotonic()
        down = self._mend()
        with self._lock:
            self._clear_spool()
            for shard, breaker in list(self.breakers.items()):
                if began - breaker.wanted_at > IDLE_SECONDS and not self.backlog:
                    del self.breakers[shard]  # the next call finds out for itself
            if self._closed or not (self.breakers or self.backlog):
                return None
        return max(0.0, began + RETRY_SECONDS - time.monotonic()) if down else 0.0

    def _mend(self) -> set[object]:
        """Send the backlog, then check each shard with a breaker. Return the shards that failed."""
        down: set[object] = set()

        def attempt(space: str, request: Callable[[], Flow[object]]) -> bool:
            if self._closed or self._shard(space) in down:
                return False
            began = time.monotonic()
            try:
                run(request())
            except Exception as error:
                down.add(self._shard(space))
                self.failed([space], error, began)
                return False
            return True

        if overflow := self.backlog.overflow:  # we no longer know what is owed, so purge it all
            if not attempt("0", lambda: self._store.purge(SYNC, Owner(self._namespace))):
                return down
            with self._lock:
                if self.backlog.overflow is overflow:
                    self.backlog.settled += 1
                    self.backlog.overflow = None
        for space, key, debt in self.backlog.debts():
            if attempt(space, partial(self._pay, debt)):
                with self._lock:
                    self.backlog.settle(space, key, debt)
                    self.answered([space])
        for shard, breaker in list(self.breakers.items()):
            # A deletion, because a store that only answers reads is not back.
            health_check = Debt(names=(f"{breaker.space}:probe",))
            if attempt(breaker.space, partial(self._pay, health_check)):
                with self._lock:
                    self.breakers.pop(shard, None)  # a failover may have moved its space
                    self.answered([breaker.space])
        return down

    def _pay(self, debt: Debt) -> Flow[None]:
        """Send one invalidation: a deletion, or the end of a lease."""
        if debt.holder is None:
            return self._store.delete(SYNC, debt.names)
        grace = debt.until - time.monotonic()
        if grace > 0:  # a release might not extend a lease that was never taken
            return self._store.lease(SYNC, debt.names, debt.holder, grace)
        return self._store.release(SYNC, debt.names, debt.holder, 0.0)
