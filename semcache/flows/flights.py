"""Letting one of several identical reads run the tool while the others wait.

A flight carries no result. When it lands, its followers look the key up again, so they pass the
same scope, stamp and lifetime checks as any hit, and each gets its own copy.
"""

import asyncio
import contextlib
import os
import threading
import time
from collections.abc import AsyncIterator
from concurrent.futures import Future
from hashlib import sha256
from typing import NamedTuple, cast

from semcache.driver import Driver
from semcache.keys import digests
from semcache.stores.base import SharedStore, Stamps, Store
from semcache.support import forks
from semcache.support.renewal import Keeper

LOCK_SECONDS = 5.0  # how long a dead leader holds up other processes
# After this many leaders have failed, followers stop queueing behind each other.
MAX_ELECTIONS = 3


class Flight(NamedTuple):
    name: str
    landing: Future[bool]  # True if the leader failed, so that it is worth electing another
    thread: int


def _blocks_a_loop(io: Driver) -> bool:
    return not io.is_async and asyncio._get_running_loop() is not None


class Flights:
    def __init__(self, store: Store, timeout: float) -> None:
        self._store = store
        self._timeout = timeout
        self._keeper = Keeper(LOCK_SECONDS / 5)
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._flying: dict[str, Flight] = {}

    def join(self, key: str, stamps: Stamps) -> tuple[Flight, bool]:
        """The flight for this key under these stamps, and whether the caller leads it."""
        name = f"{key.partition(':')[0]}:f:{sha256(digests.part(key, stamps)).hexdigest()}"
        mine = Flight(name, Future(), threading.get_ident())
        flight = self._flying.setdefault(name, mine)  # atomic, so one caller leads
        return flight, flight is mine

    async def follow(self, io: Driver, flight: Flight) -> bool:
        """Wait for the leader. True if it failed."""
        if not io.is_async and (flight.thread == threading.get_ident() or _blocks_a_loop(io)):
            return False  # the leader may need this very thread to finish
        return await io.wait(flight.landing, self._timeout) and flight.landing.result()

    @contextlib.asynccontextmanager
    async def leading(self, io: Driver, flight: Flight) -> AsyncIterator[bool]:
        """Lead in this process, and among processes. Gives whether another led meanwhile."""
        failed = True
        try:
            if self._store.shared:
                async with self._locked(io, flight.name) as waited:
                    yield waited
            else:
                yield False
            failed = False
        finally:
            self._flying.pop(flight.name, None)
            flight.landing.set_result(failed)

    @contextlib.asynccontextmanager
    async def _locked(self, io: Driver, name: str) -> AsyncIterator[bool]:
        """Each election has its own lock, so that a failing tool doesn't make workers queue."""
        deadline = time.monotonic() + self._timeout
        for election in range(MAX_ELECTIONS):
            async with self._lock(io, f"{name}:{election}", deadline) as waited:
                if not waited:
                    yield election > 0
                    return
        yield True

    @contextlib.asynccontextmanager
    async def _lock(self, io: Driver, name: str, deadline: float) -> AsyncIterator[bool]:
        store, holder = cast(SharedStore, self._store), os.urandom(8).hex()
        pause, held = 0.0, False

        async def lock(io: Driver) -> None:
            nonlocal held
            held = await store.lock(io, name, holder, LOCK_SECONDS) or held

        async def unlock(io: Driver) -> None:
            with contextlib.suppress(Exception):  # it expires
                await store.unlock(io, name, holder)

        try:
            with contextlib.suppress(Exception):  # without the store, each process runs the tool
                while time.monotonic() < deadline:
                    await io.protect(lock(io))  # or a cancelled caller might hold it unawares
                    if held:
                        break
                    pause = min(2 * pause + 0.002, 0.05)
                    await io.sleep(pause)
            with self._keeper.renewing(lock, unlock) if held else contextlib.nullcontext():
                yield pause > 0
        finally:
            if held:
                await io.protect(unlock(io))
