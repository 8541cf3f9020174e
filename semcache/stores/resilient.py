"""The wrapper around every shared store, which makes it safe to use while it fails.

Reads raise `StoreError` at once while a shard is down, so that the tool runs. Invalidations
that fail wait in a backlog, and until it is applied this process uses nothing from the
spaces that it touches. `Recovery` holds that state, shares it with the other workers on this
machine through a `Spool`, and mends it in the background.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from semcache.driver import SYNC, Driver, Flow, run
from semcache.errors import SemcacheError, StoreError
from semcache.options import Options
from semcache.stores.base import (
    MAX_STAMPS,
    Entry,
    Owner,
    Page,
    Scanned,
    SharedStore,
    Stale,
    Stamps,
    Stats,
)
from semcache.stores.finalisers import collector, elsewhere
from semcache.stores.names import space_of
from semcache.stores.outages import StoreFull, by_space
from semcache.stores.recovery import Recovery, describe

T = TypeVar("T")


class Resilient:
    """A `SharedStore` that passes each call on to `inner`, and handles its failures.

    Calls that only save work go through `_attempt`, and fail fast. Calls that invalidate go
    through `_invalidate`, and are never lost. The rest just raise `StoreError`.
    """

    shared = True

    def __init__(
        self, store: SharedStore, options: Options, clock: Callable[[], float] = time.time
    ) -> None:
        self.inner = store
        self._refuses = options.on_outage == "refuse"
        self._recovery = recovery = Recovery(store, options, clock)
        self._backlog, self._breakers = recovery.backlog, recovery.breakers

    @property
    def pending(self) -> bool:
        """Whether some invalidation still waits for the store to acknowledge it."""
        return bool(self._backlog)

    async def get(self, io: Driver, key: str) -> Entry | Stale | None:
        self._recovery.take_over()
        backlog = self._backlog
        was_owed, settled = bool(backlog), backlog.settled
        entry = await self._attempt([key], self.inner.get, io, key)
        if type(entry) is Entry:
            if entry.fetched_at <= self._recovery.overflowed_at:  # we no longer know what was owed
                self._recovery.follow_the_clock()
                return None
            if was_owed:
                # Its stamps may be in other spaces, whose debts were open when they were read.
                others = by_space(entry.stamps).keys() - {space_of(key)}
                if others and (backlog.settled != settled or any(map(backlog.affects, others))):
                    raise StoreError("an invalidation has yet to reach the store")
        return entry

    async def stamp(self, io: Driver, tokens: Sequence[str], ttl: float) -> Stamps | None:
        return await self._attempt(tokens, self.inner.stamp, io, tokens, ttl) if tokens else {}

    async def put(self, io: Driver, key: str, entry: Entry, ttl: float) -> bool:
        if len(entry.stamps) > MAX_STAMPS:
            return False
        stored = await self._attempt([key], self.inner.put, io, key, entry, ttl)
        self._recovery.full = False
        return stored

    async def lock(self, io: Driver, name: str, holder: str, seconds: float) -> bool:
        return await self._attempt([name], self.inner.lock, io, name, holder, seconds)

    async def unlock(self, io: Driver, name: str, holder: str) -> None:
        if collector.running:
            return elsewhere(lambda: run(self.unlock(SYNC, name, holder)))
        # Tried as often as a write is, since other processes wait for a lock that is left.
        if not self._recovery.stops_writes([name]):
            await _or_store_error(self.inner.unlock(io, name, holder))

    async def append(
        self, io: Driver, feed: str, record: bytes, owner: Owner, ttl: float, limit: int
    ) -> None:
        await self._attempt([feed], self.inner.append, io, feed, record, owner, ttl, limit)

    async def read(self, io: Driver, feed: str, cursor: str | None, count: int) -> Page:
        return await self._attempt([feed], self.inner.read, io, feed, cursor, count)

    async def delete(self, io: Driver, names: Sequence[str]) -> None:
        fault = await self._invalidate(names, lambda group: self.inner.delete(io, group))
        if fault and self._refuses:
            raise StoreError(f"the store has not acknowledged the invalidation ({fault})")

    async def lease(self, io: Driver, tokens: Sequence[str], holder: str, seconds: float) -> None:
        await self._hold(tokens, lambda group: self.inner.lease(io, group, holder, seconds))

    async def suspend(self, io: Driver, tokens: Sequence[str], holder: str, seconds: float) -> None:
        await self._hold(tokens, lambda group: self.inner.suspend(io, group, holder, seconds))

    async def resume(self, io: Driver, tokens: Sequence[str], holder: str) -> None:
        # Resuming is safe only once the write's own tokens are deleted. If anything is owed, it
        # may be that deletion, so the suspended tokens are deleted too.
        if self._backlog or collector.running:
            return await self.release(io, tokens, holder, 0.0)
        await self._invalidate(tokens, lambda group: self.inner.resume(io, group, holder), holder)

    async def release(self, io: Driver, tokens: Sequence[str], holder: str, grace: float) -> None:
        if collector.running:
            return elsewhere(lambda: run(self.release(SYNC, tokens, holder, grace)))
        await self._invalidate(
            tokens, lambda group: self.inner.release(io, group, holder, grace), holder, grace
        )

    async def purge(self, io: Driver, owner: Owner) -> int:
        return await _or_store_error(self.inner.purge(io, owner))

    async def stats(self, io: Driver, namespace: str) -> Stats:
        return await _or_store_error(self.inner.stats(io, namespace))

    async def scan(self, io: Driver, owner: Owner, cursor: Any, count: int) -> Scanned:
        return await _or_store_error(self.inner.scan(io, owner, cursor, count))

    async def feeds(self, io: Driver, owner: Owner) -> list[str]:
        return await _or_store_error(self.inner.feeds(io, owner))

    def close(self) -> None:
        self._recovery.close()
        self.inner.close()

    async def _attempt(
        self, names: Sequence[str], method: Callable[..., Flow[T]], *arguments: Any
    ) -> T:
        """Call a method of the inner store that concerns these names, or raise `StoreError`.

        It isn't tried if their shard is down, or if their space is owed an invalidation.
        """
        if self._breakers or self._backlog:
            self._recovery.admit(names)
        began = time.monotonic()
        try:
            result = await method(*arguments)
        except StoreFull as error:
            self._recovery.note_full(error)
            raise
        except Exception as error:
            self._recovery.failed(names, error, began)
            raise StoreError(f"the store failed ({describe(error)})") from error
        if self._breakers:
            self._recovery.answered(names)
        return result

    async def _hold(
        self, tokens: Sequence[str], send: Callable[[Sequence[str]], Flow[None]]
    ) -> None:
        """Take a lease. If that fails, only the deletion of its tokens is owed.

        A lease that was delivered late could arrive after its own release. And if the write is
        still running when the store is back, its next renewal takes the lease.
        """
        fault = await self._invalidate(tokens, send)
        if fault and self._refuses:
            raise StoreError(f"the write was not run, because the store can't be reached ({fault})")

    async def _invalidate(
        self,
        names: Sequence[str],
        send: Callable[[Sequence[str]], Flow[None]],
        holder: str | None = None,
        grace: float = 0.0,
    ) -> str | None:
        """Send an invalidation to each shard, and put what isn't acknowledged in the backlog.

        Return a description of the fault, or None if every shard answered.
        """
        recovery, fault = self._recovery, None
        for group in recovery.by_shard(names):
            if skipped := recovery.stops_writes(group):
                fault = skipped
                recovery.owe(group, holder, grace)
                continue
            began = time.monotonic()
            try:
                await send(group)
            except Exception as error:
                fault = describe(error)
                recovery.owe(group, holder, grace)
                recovery.failed(group, error, began)
            except BaseException:
                owe = partial(recovery.owe, names, holder, grace)
                if collector.running:
                    elsewhere(owe)
                else:
                    owe()
                raise
        return fault


async def _or_store_error(flow: Flow[T]) -> T:
    try:
        return await flow
    except SemcacheError:
        raise
    except Exception as error:
        raise StoreError(f"the store failed ({describe(error)})") from error
