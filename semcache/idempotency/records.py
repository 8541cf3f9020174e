"""Choosing the idempotency store, and getting outcomes to it when it fails for a while."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from semcache.driver import SYNC, Driver, run
from semcache.errors import ConfigError, SemcacheError
from semcache.options import Options
from semcache.stores.attempts import ABSENT, TAG, Attempts, decode_attempt, encode_attempt
from semcache.stores.base import Owner
from semcache.stores.finalisers import elsewhere
from semcache.stores.sqlite.file import is_sqlite, path_of
from semcache.support import forks
from semcache.support.loops import BackgroundLoop

log = logging.getLogger("semcache")

_RETRY_SECONDS = 0.2
_MAX_OWED = 10_000  # one that is dropped reads as an unknown outcome, which is safe

PURGED = "it was purged"  # the note of an attempt whose result was erased

Change = tuple[str, Sequence[bytes], bytes, float]  # the arguments of `Attempts.swap`


def _location(store_target: object, options: Options) -> object:
    """A file, a Redis URL or client, or None if there is nowhere durable."""
    named = options.idempotency_store
    target = store_target if named is None else named
    if not isinstance(target, str):
        is_client = hasattr(target, "execute_command")
        return target if is_client else None
    if is_sqlite(target):
        path = path_of(target)
        return path if named else path.with_name(f"{path.stem}.idempotency{path.suffix}")
    return target if target.lower().startswith(("redis://", "rediss://", "unix://")) else None


class Records:
    """Opens nothing until a write has a key."""

    def __init__(self, store_target: object, options: Options, clock: Callable[[], float]) -> None:
        self._location = _location(store_target, options)
        self._options, self._clock = options, clock
        self._loop = BackgroundLoop(self._turn, name="semcache-records", at_exit=self.close)
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._owed: deque[Change] = deque(maxlen=_MAX_OWED)  # the parent pays its own

    @cached_property
    def attempts(self) -> Attempts:
        if self._location is None:
            raise ConfigError(
                "idempotency keys need a store that outlives the process; set idempotency_store"
                ' to a SQLite or Redis URL, such as "sqlite:///idempotency.db"'
            )
        if isinstance(self._location, Path):
            from semcache.stores.sqlite.attempts import SQLiteAttempts

            return SQLiteAttempts(self._location, self._clock)
        from semcache.stores.redis.attempts import RedisAttempts

        return RedisAttempts(self._location, self._options)

    async def erase_results(
        self, io: Driver, owner: Owner, reaches: Callable[[Iterable[str]], bool] | None
    ) -> None:
        """Take the results out of a purge's records. Each still keeps its write from running."""
        location = self._location
        if location is None or (isinstance(location, Path) and not location.exists()):
            return
        async for name, record in self.attempts.scan(io):
            found = decode_attempt(record)
            if found is None or (found.result is None and found.owner is None):
                continue
            if found.state == "running" and found.alive_until > self._clock():  # it is in flight
                continue
            if found.owner and not owner.covers(found.owner):
                continue
            if reaches and found.tokens is not None and not reaches(found.tokens):
                continue
            note = found.note if found.result is None else PURGED
            bare = replace(found, result=None, note=note, owner=None, tokens=None)
            left = max(found.expires_at - self._clock(), 0)
            tag = record[:TAG]
            await self.attempts.swap(io, name, [tag], encode_attempt(tag, bare), left)
        await self.attempts.scrub(io)

    async def deliver(self, io: Driver, change: Change) -> None:
        """Make a change now, or else in the background. Only cancellation is raised."""
        try:
            await io.protect(self.attempts.swap(io, *change))
        except SemcacheError as error:
            if not self._owed:
                log.warning("a write's outcome has yet to reach the idempotency store (%s)", error)
            self.owe(change)
        except BaseException:  # a loop that shuts down cancels the protected task too
            self.owe(change)
            raise

    async def deliver_after(
        self, error: BaseException, io: Driver, change: Callable[[], Change]
    ) -> None:
        """As `deliver`, for a flow that is being unwound."""
        if not isinstance(error, GeneratorExit):
            return await self.deliver(io, change())
        # The garbage collector may be closing it, in a thread that holds any lock.
        elsewhere(lambda: run(self.deliver(SYNC, change())))

    def owe(self, change: Change) -> None:
        with self._lock:
            # Outcomes go first, and survive a flood of refused writes.
            if change[2] != ABSENT:
                self._owed.appendleft(change)
            elif len(self._owed) < _MAX_OWED:
                self._owed.append(change)
            self._loop.wake()

    def close(self) -> None:
        if "attempts" in vars(self):
            self._pay()
            with self._lock:
                self._owed.clear()
            self.attempts.close()

    def _turn(self) -> float | None:
        self._pay()
        return _RETRY_SECONDS if self._owed else None

    def _pay(self) -> None:
        """Until one fails. Tags make it harmless to send a change twice."""
        with self._lock:
            owed = list(self._owed)
        for change in owed:
            try:
                run(self.attempts.swap(SYNC, *change))
            except SemcacheError:
                with self._lock:
                    self._owed.rotate(-1)  # so that one dead shard doesn't hold up the rest
                return
            with self._lock:
                if change in self._owed:
                    self._owed.remove(change)
