"""Running transactions on a SQLite file that threads, event loops and processes share.

This file owns the connections, the waiting for SQLite's one write lock, and what must happen
around a fork. It knows nothing of the tables: callers pass in functions that take a connection.
"""

import os
import random
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from semcache.driver import Driver, Flow
from semcache.errors import StoreError
from semcache.stores.outages import StoreFull
from semcache.stores.sqlite.file import Schema, connect

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]  # the body of a transaction

PATIENT = 10.0  # seconds that work which must not be lost waits for a lock that isn't moving
_PAUSE = 0.002  # the mean wait between tries

_jitter = random.SystemRandom()  # leaves the program's own random numbers alone


class Held(StoreError):
    """Another process has held the write lock too long for this work, but it is no outage yet."""


class _Busy(Exception):
    """A checkpoint met a lock, which SQLite reports as a result rather than as an error."""


class _Lane:
    """A connection with its lock, and the thread that runs event loops' work on it."""

    def __init__(self) -> None:
        self.connection: sqlite3.Connection | None = None
        self.inode: int | None = None  # of the file that the connection has open
        self.synchronous = ""  # the connection's present value of that pragma
        self.blocked: tuple[int | None, float] | None = None  # at which commit, and since when
        self.reset()

    def reset(self) -> None:
        """Make a new lock and thread, as a forked child needs."""
        self.lock = threading.RLock()
        self.thread = ThreadPoolExecutor(1, "semcache-sqlite")

    def close(self) -> None:
        with self.lock:
            if self.connection:
                self.connection.close()
            self.connection, self.synchronous = None, ""

    def __del__(self) -> None:
        if self.connection:
            self.connection.close()


class Database:
    """One SQLite file, as a process uses it.

    Reads, writes and scans each have a connection, so that a hit never queues behind a write.
    Waiting for the file's one write lock is no failure while other processes keep committing.
    Work fails only when nothing has been committed for `patience` seconds.
    """

    def __init__(self, path: Path, schema: Schema, patience: float, wal_bytes: int) -> None:
        self.path, self._schema = path, schema
        self._patience, self._wal_bytes = patience, wal_bytes
        self._reader, self._writer, self._scanner = self._lanes = _Lane(), _Lane(), _Lane()
        with _registry:
            _all_lanes.update(self._lanes)

    def open(self) -> None:
        """Connect now, so that a wrong file is reported at once."""
        self._run(self._reader, lambda db: None, self._patience)

    def read(self, io: Driver, work: Work[T], *, scan: bool = False) -> Flow[T]:
        """Run a read transaction. Set `scan` for a long one, which must not hold up hits."""
        lane = self._scanner if scan else self._reader
        return self._submit(io, lane, partial(_transaction, "BEGIN", work), self._patience)

    async def write_or(self, io: Driver, work: Work[T], otherwise: T) -> T:
        """Run a write that a call can do without. Return `otherwise` if the lock stays taken.

        That happens during another process's purge, or its slow sync to disk.
        """
        try:
            return await self.write(io, work)
        except Held:
            return otherwise

    def write(
        self, io: Driver, work: Work[T], *, patient: bool = False, durable: bool = False
    ) -> Flow[T]:
        """Run a write transaction, which survives a crash once it has returned.

        A `durable` one survives a power cut too. That and a `patient` one wait at least `PATIENT`
        seconds for the lock.
        """
        patience = max(PATIENT, self._patience) if patient or durable else self._patience
        return self._submit(io, self._writer, partial(self._commit, work, durable), patience)

    async def write_if_free(self, io: Driver, work: Work[object]) -> None:
        """Run a write only if the lock is free, and ignore any error. This is for upkeep."""

        def attempt() -> None:
            if self._writer.lock.acquire(blocking=False):
                try:
                    with suppress(sqlite3.Error):
                        self._commit(work, False, self._connection(self._writer))
                finally:
                    self._writer.lock.release()

        await io.offload(attempt, on=self._reader.thread)

    async def scrub(self, io: Driver) -> None:
        """Leave no trace of deleted rows in the file or its log.

        `secure_delete` isn't enough: it misses the copies that rebalancing leaves in a page.
        """
        await self._submit(io, self._scanner, lambda db: db.execute("VACUUM"), PATIENT)
        await self._submit(io, self._scanner, _empty_log, PATIENT)

    def close(self) -> None:
        for lane in self._lanes:
            lane.close()

    def _submit(self, io: Driver, lane: _Lane, work: Work[T], patience: float) -> Flow[T]:
        return io.offload(self._run, lane, work, patience, on=lane.thread)

    def _run(self, lane: _Lane, work: Work[T], patience: float) -> T:
        """Run the work on a lane's connection, and try again while the file is locked."""
        give_up = time.monotonic() + PATIENT + 2 * patience  # however busy the others are
        while True:
            with lane.lock:
                try:
                    result = work(self._connection(lane))
                except (sqlite3.Error, OSError, _Busy) as error:
                    if not _is_busy(error):
                        if _code(error) == sqlite3.SQLITE_ERROR:
                            # A table is missing, as in a restored backup of an earlier release.
                            lane.inode = None  # the next use reconnects, and so migrates it
                        kind = StoreFull if _code(error) == sqlite3.SQLITE_FULL else StoreError
                        raise kind(f"{self.path}: {error}") from error
                    blocked = _blocked_for(lane)
                    if blocked > patience or time.monotonic() > give_up:
                        kind = StoreError if blocked > PATIENT else Held
                        raise kind(f"{self.path} is locked by another process") from None
                else:
                    lane.blocked = None
                    return result
            time.sleep(_jitter.uniform(0, 2 * _PAUSE))

    def _connection(self, lane: _Lane) -> sqlite3.Connection:
        # Left on a file that was deleted or replaced, we would miss others' invalidations.
        if lane.connection is None or lane.inode != _inode(self.path):
            lane.close()
            before = _inode(self.path)
            lane.connection = connect(self.path, self._schema, self._wal_bytes)
            lane.inode = before or _inode(self.path)
        return lane.connection

    def _commit(self, work: Work[T], durable: bool, db: sqlite3.Connection) -> T:
        synchronous = "FULL" if durable else "NORMAL"
        if self._writer.synchronous != synchronous and not db.in_transaction:
            db.execute(f"PRAGMA synchronous = {synchronous}")
            self._writer.synchronous = synchronous
        result = _transaction("BEGIN IMMEDIATE", work, db)
        # SQLite's own checkpoints never catch up with writers that don't pause.
        with suppress(sqlite3.Error, OSError, _Busy):
            if os.stat(f"{self.path}-wal").st_size > self._wal_bytes:
                _empty_log(db)
        return result


def _transaction(begin: str, work: Work[T], db: sqlite3.Connection) -> T:
    if db.in_transaction:  # a finaliser or signal handler has interrupted this thread's own
        return work(db)
    with db:
        db.execute(begin)
        return work(db)


def _empty_log(db: sqlite3.Connection) -> None:
    """Copy the write-ahead log into the file, and cut the log to nothing."""
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise _Busy


def _code(error: Exception) -> int:
    """Return SQLite's primary result code, without the detail in its upper bits."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _is_busy(error: Exception) -> bool:
    return isinstance(error, _Busy) or _code(error) in (
        sqlite3.SQLITE_BUSY,
        sqlite3.SQLITE_PROTOCOL,
    )


def _blocked_for(lane: _Lane) -> float:
    """Return the seconds since a waiting lane last saw another process commit.

    The count runs on from one call to the next, so a stuck lock is waited out only once.
    """
    commit = None
    if lane.connection:
        with suppress(sqlite3.Error):
            commit = lane.connection.execute("PRAGMA data_version").fetchone()[0]
    now = time.monotonic()
    if lane.blocked is None or lane.blocked[0] != commit:
        lane.blocked = (commit, now)
    return now - lane.blocked[1]


def _inode(path: Path) -> int | None:
    try:
        return os.stat(path).st_ino
    except FileNotFoundError:
        return None


# Opening new connections in a child is not enough. It would inherit SQLite's record of the file
# locks that this process holds, but not the locks. So no connection is open during a fork.
_registry = threading.RLock()
_all_lanes: weakref.WeakSet[_Lane] = weakref.WeakSet()
_paused: list[_Lane] = []


def _close_before_fork() -> None:
    _registry.acquire()
    for lane in list(_all_lanes):
        lane.lock.acquire()
        _paused.append(lane)
        lane.close()


def _unlock_after_fork(in_child: bool) -> None:
    while _paused:
        lane = _paused.pop()
        lane.lock.release()
        if in_child:
            lane.reset()
    _registry.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_before_fork,
        after_in_parent=partial(_unlock_after_fork, in_child=False),
        after_in_child=partial(_unlock_after_fork, in_child=True),
    )
