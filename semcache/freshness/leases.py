"""Keeping reads of some resources out of the cache for as long as a write to them may commit."""

import os

from semcache.driver import Driver
from semcache.stores import names
from semcache.stores.base import Store
from semcache.stores.renewal import Renewal, Renewer, StoreAction


class Lease:
    """One write's lease.

    `parents` has the tokens of the resources below which its result will name some. Readers there
    are only suspended, and come back if `from_result` is known at the end and doesn't reach them.
    """

    def __init__(
        self, store: Store, tokens: list[str], parents: list[str], seconds: float, grace: float
    ) -> None:
        self.from_result: list[str] | None = None
        self.gave_up = False  # the back end may yet commit
        self._store, self._seconds, self._grace = store, seconds, grace
        self._holder = os.urandom(8).hex()
        self._suspended = sorted({n for n in parents if names.kind_of(n) == "n"}.difference(tokens))
        self._deleted = sorted({*tokens, *parents}.difference(self._suspended))
        self.ended = not self._deleted
        self._renewal: Renewal | None = None

    @property
    def reached(self) -> list[str]:
        """The tokens that are gone once it has ended."""
        narrowed = self.from_result is not None and not self.gave_up
        return self._deleted + (self._named() if narrowed else self._suspended)

    def again(self) -> "Lease":
        """One that is never taken, and whose end deletes the same tokens once more."""
        return Lease(self._store, self.reached, [], self._seconds, self._grace)

    async def take(self, io: Driver, renewer: Renewer) -> None:
        if self.ended:
            return
        await self._protected(io, self._take)
        if self._store.shared:
            self._renewal = renewer.renewing(self._take, self._release)
            self._renewal.start()

    async def end(self, io: Driver) -> None:
        """May be called again, as it is if an interrupt cut it short."""
        if renewal := self._renewal:
            renewal.stop()
            self._renewal = None
        if not self.ended:
            await self._protected(io, self._end)

    async def _take(self, io: Driver) -> None:
        await self._store.lease(io, self._deleted, self._holder, self._seconds)
        if self._suspended:
            await self._suspend(io)

    async def _suspend(self, io: Driver) -> None:
        await self._store.suspend(io, self._suspended, self._holder, self._seconds)

    async def _end(self, io: Driver) -> None:
        if self._suspended and self.from_result is not None and not self.gave_up:
            # As a lease, since a store that fails then owes it rather than raises.
            await self._store.release(io, self.reached, self._holder, 0.0)
            await self._store.resume(io, self._suspended, self._holder)
        else:
            await self._release(io)
        self.ended = True

    def _named(self) -> list[str]:
        return sorted(set(self.from_result or ()).difference(self._deleted))

    async def _release(self, io: Driver) -> None:
        tokens, grace = self._deleted + self._suspended, self._grace if self.gave_up else 0.0
        await self._store.release(io, tokens, self._holder, grace)

    async def _protected(self, io: Driver, step: StoreAction) -> None:
        # A store in this process never suspends, so there is nothing to interrupt.
        await (io.protect(step(io)) if self._store.shared else step(io))
