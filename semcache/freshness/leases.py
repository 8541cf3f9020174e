"""The lease that keeps reads of some resources out of the cache while a write to them runs.

Deleting a write's tokens once is not enough. If that is done before the write, a read can fetch
the old data meanwhile and store it under new tokens. If it is done afterwards, hits are stale from
the commit until then, and for good if the writer dies in between. So a write takes a lease:

1. Before the tool runs, `take` deletes the tokens and stops the store from issuing them again.
   Reads of those resources now go to the tool, and store nothing.
2. While the tool runs, a thread renews the lease. If the process dies, it soon expires.
3. After the tool has returned, `end` deletes the tokens once more and lets them be issued again.

With a path such as `orders/{@result.id}`, the id is unknown until the tool returns. Meanwhile all
reads under `orders` are suspended: they miss, but their entries are kept. Afterwards only that
one order is invalidated, and the others hit again.
"""

import os

from semcache.driver import Driver
from semcache.stores import names
from semcache.stores.base import Store
from semcache.stores.renewal import Renewal, Renewer, StoreAction


class Lease:
    """One write's lease.

    Args:
        tokens: The write tokens of the resources that the call's arguments name.
        parents: The write tokens of the resources below which its result will name some.
        seconds: How long the lease lasts if it is not renewed.
        grace: How long it lasts after `end`, if the write may yet commit.

    Before it calls `end`, the writer sets `from_result` and `gave_up` if they apply.
    """

    def __init__(
        self, store: Store, tokens: list[str], parents: list[str], seconds: float, grace: float
    ) -> None:
        # The write tokens of the resources that the result named. None if that is not known.
        self.from_result: list[str] | None = None
        # True if the caller stopped waiting, as after a time-out, but the back end may yet commit.
        self.gave_up = False
        self._store, self._seconds, self._grace = store, seconds, grace
        self._holder = os.urandom(8).hex()
        # Every reader below a parent holds its `n` token, so that one is only suspended. Its `b`
        # tokens are held by the readers at or above it, whom the write reaches in any case.
        suspended = {name for name in parents if names.kind_of(name) == "n"}.difference(tokens)
        self._suspended = sorted(suspended)
        self._deleted = sorted({*tokens, *parents} - suspended)
        self.ended = not self._deleted  # a write with no resources has nothing to take or end
        self._renewal: Renewal | None = None

    @property
    def reached(self) -> list[str]:
        """The tokens that are gone once the lease has ended."""
        return self._deleted + (self._named() if self._is_narrowed() else self._suspended)

    def again(self) -> "Lease":
        """Return a lease that needs no taking, and whose `end` deletes the same tokens again."""
        return Lease(self._store, self.reached, [], seconds=self._seconds, grace=self._grace)

    async def take(self, io: Driver, renewer: Renewer) -> None:
        """Take the lease before the tool runs, and keep it renewed if the store is shared."""
        if self.ended:
            return
        await self._uninterrupted(io, self._take)
        if self._store.shared:
            self._renewal = renewer.renewing(self._take, self._release)
            self._renewal.start()

    async def end(self, io: Driver) -> None:
        """Invalidate what the write reached, and end the lease.

        It is safe to call this again, as the writer does if an interrupt cut it short.
        """
        if renewal := self._renewal:
            renewal.stop()
            self._renewal = None
        if not self.ended:
            await self._uninterrupted(io, self._end)

    async def _take(self, io: Driver) -> None:
        await self._store.lease(io, self._deleted, self._holder, self._seconds)
        if self._suspended:
            await self._suspend(io)

    async def _suspend(self, io: Driver) -> None:
        await self._store.suspend(io, self._suspended, self._holder, self._seconds)

    async def _end(self, io: Driver) -> None:
        if self._suspended and self._is_narrowed():
            # The result's tokens go by `release`, since `delete` may raise during an outage.
            await self._store.release(io, self.reached, self._holder, 0.0)
            await self._store.resume(io, self._suspended, self._holder)
        else:
            await self._release(io)
        self.ended = True

    async def _release(self, io: Driver) -> None:
        """End the lease and delete all of its tokens, the suspended ones included."""
        grace = self._grace if self.gave_up else 0.0
        await self._store.release(io, self._deleted + self._suspended, self._holder, grace)

    def _is_narrowed(self) -> bool:
        """Return True if the result has said which resources below the parents were written."""
        return self.from_result is not None and not self.gave_up

    def _named(self) -> list[str]:
        """Return the tokens that the result adds to those that were deleted from the start."""
        return sorted(set(self.from_result or ()).difference(self._deleted))

    async def _uninterrupted(self, io: Driver, action: StoreAction) -> None:
        """Run an action to its end, even if the calling task is cancelled."""
        # A store in this process never awaits anything, so there is nothing to interrupt.
        await (io.protect(action(io)) if self._store.shared else action(io))
