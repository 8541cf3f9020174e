"""Letting one of several identical reads run the tool while the others wait.

A flight carries no result. When it lands, its followers look the key up again, so they pass the
same scope, stamp and lifetime checks as any hit, and each gets its own copy.
"""

import asyncio
import contextlib
import threading
from concurrent.futures import Future
from hashlib import sha256
from time import perf_counter
from typing import cast

from msgspec.structs import replace

from semcache.calls.call import Call
from semcache.calls.outcomes import Hit, Miss, Ran
from semcache.driver import Driver
from semcache.flows.entries import Entries
from semcache.flows.fetching import Fetcher, Stamped
from semcache.flows.locks import Locks
from semcache.flows.runtime import Runtime
from semcache.freshness.dependencies import running_read
from semcache.keys import digests
from semcache.keys.identity import Identity
from semcache.stores import names
from semcache.stores.base import SharedStore
from semcache.support import forks

LOCK_SECONDS = 5.0  # how long a dead leader holds up other processes
# After this many leaders have failed, their followers share the last one's error.
MAX_ELECTIONS = 3


class _Flight:
    def __init__(self, leader: Identity) -> None:
        self.leader, self.thread = leader, threading.get_ident()
        self.landing: Future[None] = Future()
        self.failed = True  # so that it is worth electing another leader
        self.failure: Ran | None = None

    def error_for(self, caller: Identity) -> BaseException | None:
        """An error may quote what the leader saw, so it goes only where the result would have."""
        if (ran := self.failure) and ran.fetch and not ran.fetch.foreign:
            return ran.error if self.leader.shares(caller, ran.fetch.scope) else None
        return None


class Flights:
    def __init__(self, runtime: Runtime, entries: Entries, fetcher: Fetcher) -> None:
        self._runtime, self._entries, self._fetcher = runtime, entries, fetcher
        self._timeout = runtime.options.flight_timeout
        store = cast(SharedStore, runtime.store)
        self._locks = Locks(store, LOCK_SECONDS, self._timeout) if store.shared else None
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._flying: dict[str, _Flight] = {}

    async def fetch(self, io: Driver, call: Call, miss: Miss) -> Hit | Ran:
        stamped = await self._fetcher.stamp(io, call, miss)
        for left in reversed(range(0 if self._flies_alone(call, miss) else MAX_ELECTIONS)):
            if isinstance(stamped, Miss):
                break
            digest = sha256(digests.part(miss.key, stamped.own, call.code)).hexdigest()
            name = names.flight(names.space_of(miss.key), digest)
            flight = mine = _Flight(call.session.identity)
            try:
                flight = self._flying.setdefault(name, mine)  # atomic, so one caller leads
                if flight is mine:
                    outcome = await self._lead(io, call, miss, stamped, name)
                    mine.failure = outcome if isinstance(outcome, Ran) and outcome.failed else None
                    mine.failed = mine.failure is not None
                    return outcome
            finally:
                self._land(name, mine)
            failed = await self._follow(io, call, name, flight)
            if hit := await self._shared(io, call, miss):
                return hit
            if not left and (error := flight.error_for(call.session.identity)) is not None:
                return Ran(replace(miss, reason="shared_failure"), error=error, not_stored="error")
            before, stamped = stamped, await self._fetcher.stamp(io, call, miss)
            if not failed and isinstance(stamped, Stamped) and stamped.own == before.own:
                break  # the result can't be stored, so there is nothing to share
        return await self._fetcher.fetch(io, call, miss, stamped)

    def _flies_alone(self, call: Call, miss: Miss) -> bool:
        if call.tool.shadow or miss.reason == "refresh":
            return True
        outer = running_read.get()
        return bool(self._runtime.open_transaction or (outer and outer.within(miss.key)))

    async def _lead(
        self, io: Driver, call: Call, miss: Miss, stamped: Stamped, name: str
    ) -> Hit | Ran:
        began, locks = perf_counter(), self._locks
        lock = locks.leading(io, name, MAX_ELECTIONS) if locks else contextlib.nullcontext(False)
        async with lock as waited:
            call.waited += perf_counter() - began if waited else 0.0
            # An earlier leader may have landed since the first lookup.
            if hit := await self._shared(io, call, miss):
                return hit
            return await self._fetcher.fetch(io, call, miss, None if waited else stamped)

    async def _follow(self, io: Driver, call: Call, name: str, flight: _Flight) -> bool:
        """Wait for the leader. True if it failed."""
        on_a_loop = asyncio._get_running_loop() is not None
        if not io.is_async and (flight.thread == threading.get_ident() or on_a_loop):
            return False  # the leader may need this very thread to finish
        began = perf_counter()
        landed = await io.wait(flight.landing, self._timeout)
        call.waited += perf_counter() - began
        if not landed and self._flying.get(name) is flight:
            self._flying.pop(name, None)  # later callers need not wait for it too
        return landed and flight.failed

    def _land(self, name: str, flight: _Flight) -> None:
        if self._flying.get(name) is flight:
            self._flying.pop(name, None)
        flight.landing.set_result(None)

    async def _shared(self, io: Driver, call: Call, miss: Miss) -> Hit | None:
        found = await self._entries.reload(io, call, miss)
        if isinstance(found, Miss):
            return None
        return replace(found, reason="shared_flight", miss=replace(miss, search=None))
