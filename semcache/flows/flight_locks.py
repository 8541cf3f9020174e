"""Single-flight between processes: the leaders of each compete for a lock in the shared store.

The lock expires within seconds unless it is renewed, so a process that dies holds up nobody for
long. It only saves work: if the store fails, each process runs the tool.
"""

import contextlib
import os
import time
from collections.abc import AsyncIterator

from semcache.driver import SYNC, Driver
from semcache.stores.base import SharedStore
from semcache.stores.renewal import Renewer


class FlightLocks:
    """Takes locks that last `seconds` between renewals, and waits up to `timeout` for them."""

    def __init__(self, store: SharedStore, seconds: float, timeout: float) -> None:
        self._store, self._seconds, self._timeout = store, seconds, timeout
        self._renewer = Renewer(seconds / 5)

    @contextlib.asynccontextmanager
    async def leading(
        self, io: Driver, name: str, elections: int, allowed: float
    ) -> AsyncIterator[bool]:
        """Enter the block when it is this process's turn. Yields True if another went first.

        A process that had to wait for one election's lock tries the next election's. So if the tool
        keeps failing, the workers don't run it one by one: after the last election, all go ahead.

        A leader keeps its lock for at most `allowed` seconds, in case its tool has hung. The next
        may keep it twice as long, and the last for as long as anyone waits.
        """
        deadline = time.monotonic() + self._timeout
        for election in range(elections):
            longest = allowed * 2**election if election < elections - 1 else self._timeout
            async with self._lock(io, f"{name}:{election}", deadline, longest) as waited:
                if not waited:
                    yield election > 0
                    return
        yield True

    @contextlib.asynccontextmanager
    async def _lock(
        self, io: Driver, name: str, deadline: float, longest: float
    ) -> AsyncIterator[bool]:
        """Poll for one lock until `deadline`, and hold it for at most `longest` seconds.

        Yields True if it had to wait. The block is entered even if the lock was never had.
        """
        store, holder = self._store, os.urandom(8).hex()
        held = False
        overdue_at = 0.0  # when to stop renewing it
        pause = 0.0  # between tries; it grows from 2 ms to 50 ms

        async def lock(io: Driver) -> None:
            nonlocal held, overdue_at
            overdue_at = time.monotonic() + longest
            held = await store.lock(io, name, holder, min(self._seconds, longest))

        async def renew(io: Driver) -> None:
            if (left := overdue_at - time.monotonic()) > 0:
                await store.lock(io, name, holder, min(self._seconds, left))
            else:
                await unlock(io)

        async def unlock(io: Driver) -> None:
            with contextlib.suppress(Exception):  # it expires
                await store.unlock(io, name, holder)

        renewal = self._renewer.renewing(renew, unlock)
        try:
            with contextlib.suppress(Exception):  # without the store, each process runs the tool
                while time.monotonic() < deadline:
                    await io.protect(lock(io))  # or a cancelled caller might hold it unawares
                    if held:
                        renewal.start()
                        break
                    pause = min(2 * pause + 0.002, 0.05)
                    await io.sleep(pause)
            try:
                yield pause > 0
            finally:
                renewal.stop()
        except GeneratorExit:
            io = SYNC  # a coroutine that is being closed may not suspend
            raise
        finally:
            renewal.stop()  # again, as an interrupt may have come before the first
            if held:
                await io.protect(unlock(io))
