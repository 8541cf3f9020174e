"""The store of idempotency records: finding it, and delivering outcomes to it through an outage.

A write that has run must not raise just because its outcome can't be recorded. So a change that
fails is queued, and a background loop sends it again.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from semcache.driver import SYNC, Driver, Flow, run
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
_MAX_OWED = 10_000  # queued changes; one that is dropped reads as an unknown outcome, which is safe

PURGED = "it was purged"  # the note of an attempt whose result was erased


class RecordChange(NamedTuple):
    """A compare-and-swap of one key's record."""

    name: str
    accepted: Sequence[bytes]  # the tags that the present record may have
    record: bytes  # the new record, or `ABSENT` to free the key
    ttl: float


def _location(store_target: object, options: Options) -> object:
    """Return where records are kept: a file, a Redis URL or client, or None if nowhere is durable.

    Without `idempotency_store`, that is the cache's own Redis, or a file beside its SQLite file.
    """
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
    """One cache's access to the idempotency store, which is opened only when it is first needed."""

    def __init__(self, store_target: object, options: Options, clock: Callable[[], float]) -> None:
        self._location = _location(store_target, options)
        self._options, self._clock = options, clock
        self._loop = BackgroundLoop(self._turn, name="semcache-records", at_exit=self.close)
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._owed: deque[RecordChange] = deque(maxlen=_MAX_OWED)  # the parent sends its own

    @cached_property
    def attempts(self) -> Attempts:
        """The store itself. Raises `ConfigError` if there is no durable one."""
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

    def apply(self, io: Driver, change: RecordChange) -> Flow[bytes]:
        """Try a change once, and return the record that the key then has."""
        return self.attempts.swap(io, change.name, change.accepted, change.record, change.ttl)

    async def erase_results(
        self, io: Driver, owner: Owner, reaches: Callable[[Iterable[str]], bool] | None
    ) -> None:
        """Erase the results and owners from the records that a purge covers.

        The records stay, so their writes still can't run twice. A record that doesn't say whose it
        is may be anyone's, so every purge covers it.
        """
        location = self._location
        if location is None or (isinstance(location, Path) and not location.exists()):
            return
        async for name, record in self.attempts.scan(io):
            found = decode_attempt(record)
            if found is None or (found.result is None and found.owner is None):
                continue  # there is nothing to erase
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

    async def deliver(self, io: Driver, change: RecordChange) -> None:
        """Make a change now, or else in the background. Only cancellation is raised."""
        try:
            await io.protect(self.apply(io, change))
        except SemcacheError as error:
            if not self._owed:
                log.warning("a write's outcome has yet to reach the idempotency store (%s)", error)
            self.owe(change)
        except BaseException:  # a loop that shuts down cancels the protected task too
            self.owe(change)
            raise

    async def deliver_after(
        self, error: BaseException, io: Driver, change: Callable[[], RecordChange]
    ) -> None:
        """Deliver a change while `error` unwinds a flow. It is built only where that is safe."""
        if not isinstance(error, GeneratorExit):
            return await self.deliver(io, change())
        # The garbage collector may be closing it, in a thread that holds any lock.
        elsewhere(lambda: run(self.deliver(SYNC, change())))

    def owe(self, change: RecordChange) -> None:
        """Queue a change for the background loop."""
        with self._lock:
            # Outcomes go first, and survive a flood of refused writes.
            if change.record != ABSENT:
                self._owed.appendleft(change)
            elif len(self._owed) < _MAX_OWED:
                self._owed.append(change)
            self._loop.wake()

    def close(self) -> None:
        """Try the queue one last time, and close the store if it was opened."""
        if "attempts" in vars(self):
            self._send_owed()
            with self._lock:
                self._owed.clear()
            self.attempts.close()

    def _turn(self) -> float | None:
        self._send_owed()
        return _RETRY_SECONDS if self._owed else None

    def _send_owed(self) -> None:
        """Send the queued changes until one fails. Tags make it harmless to send one twice."""
        with self._lock:
            owed = list(self._owed)
        for change in owed:
            try:
                run(self.apply(SYNC, change))
            except SemcacheError:
                with self._lock:
                    self._owed.rotate(-1)  # so that one dead shard doesn't hold up the rest
                return
            with self._lock:
                if change in self._owed:
                    self._owed.remove(change)
