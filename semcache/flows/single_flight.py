"""Letting one of several identical reads run the tool while the others wait.

A flight carries no result. When it lands, its followers look the key up again, so they pass the
same scope, stamp and lifetime checks as any hit, and each gets its own copy.

A leader that takes too long may have hung. One of its followers then leads a new flight, which is
allowed twice as long. So a retry reaches the tool, and a tool that is only slow runs a few times.
"""

import asyncio
import contextlib
import threading
from concurrent.futures import Future, InvalidStateError
from hashlib import sha256
from time import perf_counter
from typing import cast

from msgspec.structs import replace

from semcache.calls.call import Call
from semcache.calls.outcomes import Hit, Miss, Ran
from semcache.driver import Driver
from semcache.flows.entries import Entries
from semcache.flows.fetching import Fetcher, Stamped
from semcache.flows.flight_locks import FlightLocks
from semcache.flows.flight_timeouts import FlightTimeouts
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
    def __init__(self, leader: Identity, allowed: float) -> None:
        self.leader, self.thread = leader, threading.get_ident()
        self.began = perf_counter()
        self.allowed = allowed  # seconds, after which it is taken to have hung
        self.overdue = False
        self.landing: Future[None] = Future()
        self.failed = True  # so that it is worth electing another leader
        self.failure: Ran | None = None

    def wake_followers(self) -> None:
        with contextlib.suppress(InvalidStateError):  # they have been woken already
            self.landing.set_result(None)

    def error_for(self, caller: Identity) -> BaseException | None:
        """An error may quote what the leader saw, so it goes only where the result would have."""
        if (ran := self.failure) and ran.fetch and not ran.fetch.foreign:
            return ran.error if self.leader.shares(caller, ran.fetch.scope) else None
        return None


class SingleFlight:
    def __init__(self, runtime: Runtime, entries: Entries, fetcher: Fetcher) -> None:
        self._runtime, self._entries, self._fetcher = runtime, entries, fetcher
        self._timeout = runtime.options.flight_timeout
        self._patience = FlightTimeouts(runtime.options)
        store = cast(SharedStore, runtime.store)
        self._locks = FlightLocks(store, LOCK_SECONDS, self._timeout) if store.shared else None
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._flying: dict[str, _Flight] = {}

    async def fetch(self, io: Driver, call: Call, miss: Miss) -> Hit | Ran:
        stamped = await self._fetcher.stamp(io, call, miss)
        elections = 0 if self._flies_alone(call, miss) else MAX_ELECTIONS
        allowed = self._patience.for_leader(call.tool.name)
        deadline = perf_counter() + self._timeout
        while elections and isinstance(stamped, Stamped):
            digest = sha256(digests.part(miss.key, stamped.own, call.code)).hexdigest()
            name = names.flight(names.space_of(miss.key), digest)
            flight = mine = _Flight(call.session.identity, allowed)
            try:
                flight = self._flying.setdefault(name, mine)  # atomic, so one caller leads
                if flight is mine:
                    outcome = await self._lead(io, call, miss, stamped, name, allowed)
                    self._note(call, name, mine, outcome)
                    return outcome
            finally:
                self._end(name, mine)
            followed = await self._follow(io, call, name, flight, deadline)
            if hit := await self._shared(io, call, miss):
                return hit
            if flight.overdue:
                allowed = 2 * flight.allowed
            else:
                elections -= 1
            if not elections and (error := flight.error_for(call.session.identity)) is not None:
                return Ran(replace(miss, reason="shared_failure"), error=error, not_stored="error")
            before, stamped = stamped, await self._fetcher.stamp(io, call, miss)
            written = isinstance(stamped, Miss) or stamped.own != before.own
            if not followed or not (flight.failed or written):
                break  # waiting is of no use, or the result can't be stored and so can't be shared
        return await self._fetcher.fetch(io, call, miss, stamped)

    def _flies_alone(self, call: Call, miss: Miss) -> bool:
        if call.tool.shadow or miss.reason == "refresh" or call.info.must_run:
            return True
        outer = running_read.get()
        return bool(self._runtime.open_transaction or (outer and outer.within(miss.key)))

    async def _lead(
        self, io: Driver, call: Call, miss: Miss, stamped: Stamped, name: str, allowed: float
    ) -> Hit | Ran:
        began = perf_counter()
        lock = self._locks.leading(io, name, MAX_ELECTIONS, allowed) if self._locks else None
        async with lock or contextlib.nullcontext(False) as waited:
            call.waited += perf_counter() - began if waited else 0.0
            # An earlier leader may have landed since the first lookup.
            if hit := await self._shared(io, call, miss):
                return hit
            return await self._fetcher.fetch(io, call, miss, None if waited else stamped)

    def _note(self, call: Call, name: str, mine: _Flight, outcome: Hit | Ran) -> None:
        """Record how a leader fared, for its followers and for later flights of its tool."""
        if isinstance(outcome, Ran) and outcome.not_stored in ("error", "error_result"):
            mine.failure = outcome
            return
        mine.failed = False
        # If it was overdue, a later flight has its followers, who need wait no longer.
        if waiting := self._flying.get(name):
            self._patience.learn(call.tool.name, perf_counter() - mine.began)
            waiting.failed = False
            self._end(name, waiting)

    async def _follow(
        self, io: Driver, call: Call, name: str, flight: _Flight, deadline: float
    ) -> bool:
        """Wait until the leader lands or is overdue. False if this call can wait no more."""
        on_a_loop = asyncio._get_running_loop() is not None
        if not io.is_async and (flight.thread == threading.get_ident() or on_a_loop):
            return False  # the leader may need this very thread to finish
        began = perf_counter()
        seconds = self._patience.for_follower(call.tool.name, began - flight.began, flight.allowed)
        landed = await io.wait(flight.landing, max(min(seconds, deadline - began), 0.0))
        call.waited += perf_counter() - began
        if not landed:
            flight.overdue = True
            self._end(name, flight)
        return not flight.overdue or perf_counter() < deadline

    def _end(self, name: str, flight: _Flight) -> None:
        """Let no one else join this flight, and wake those who have."""
        if self._flying.get(name) is flight:
            self._flying.pop(name, None)
        flight.wake_followers()

    async def _shared(self, io: Driver, call: Call, miss: Miss) -> Hit | None:
        found = await self._entries.reload(io, call, miss)
        if isinstance(found, Miss):
            return None
        return replace(found, reason="shared_flight", miss=replace(miss, search=None))
