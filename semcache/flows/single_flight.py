"""Single-flight: when identical reads miss at the same time, only one of them runs the tool.

That one is the flight's leader, and the others are its followers. A flight carries no result. When
it lands, its followers look the key up again, so they pass the same scope, stamp and lifetime
checks as any hit, and each gets its own copy.

If the leader fails, the followers elect another. If it takes too long, it may have hung, so one of
them leads a new flight, which is allowed twice as long. Thus a retry reaches the tool, and a tool
that is only slow runs a few times.

This file does that within one process, and `flight_locks` among the leaders of several processes.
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
    """One fetch that other calls may wait for."""

    def __init__(self, leader: Identity, allowed: float) -> None:
        self.leader = leader
        self.thread = threading.get_ident()  # the leader's
        self.began = perf_counter()
        self.allowed = allowed  # seconds, after which it is taken to have hung
        self.overdue = False  # a follower has given up on it
        self.landing: Future[None] = Future()  # what the followers wait on
        self.failed = True  # until it succeeds, so that a cancelled leader is replaced too
        self.failure: Ran | None = None  # the leader's outcome, if the tool gave an error

    def wake_followers(self) -> None:
        with contextlib.suppress(InvalidStateError):  # they have been woken already
            self.landing.set_result(None)

    def error_for(self, caller: Identity) -> BaseException | None:
        """Return the leader's exception, if this follower may see it.

        An exception may quote what the leader saw, so it goes only where the result would have.
        """
        ran = self.failure
        if ran is None or ran.fetch is None or ran.fetch.foreign:
            return None
        return ran.error if self.leader.shares(caller, ran.fetch.scope) else None


class SingleFlight:
    """Lets each miss lead a flight or follow one."""

    def __init__(self, runtime: Runtime, entries: Entries, fetcher: Fetcher) -> None:
        self._runtime, self._entries, self._fetcher = runtime, entries, fetcher
        self._longest_wait = runtime.options.flight_timeout
        self._timeouts = FlightTimeouts(runtime.options)
        store = cast(SharedStore, runtime.store)
        self._locks = FlightLocks(store, LOCK_SECONDS, self._longest_wait) if store.shared else None
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._flying: dict[str, _Flight] = {}  # by name

    async def fetch(self, io: Driver, call: Call, miss: Miss) -> Hit | Ran:
        """Answer a miss: with a `Ran` if this call ran the tool, or a `Hit` if another call did."""
        stamped = await self._fetcher.stamp(io, call, miss)
        elections_left = 0 if self._flies_alone(call, miss) else MAX_ELECTIONS
        allowed = self._timeouts.for_leader(call.tool.name)
        deadline = perf_counter() + self._longest_wait
        while elections_left and isinstance(stamped, Stamped):
            # The stamps are in the name, so a read never joins a flight from before a write.
            digest = sha256(digests.part(miss.key, stamped.own, call.code)).hexdigest()
            name = names.flight(names.space_of(miss.key), digest)

            # Lead, if no one else does.
            mine = _Flight(call.session.identity, allowed)
            try:
                flight = self._flying.setdefault(name, mine)  # atomic, so one caller leads
                if flight is mine:
                    outcome = await self._lead(io, call, miss, stamped, name, allowed)
                    self._note_outcome(call, name, mine, outcome)
                    return outcome
            finally:
                self._end(name, mine)

            # Otherwise follow, and then look for what the leader stored.
            may_wait_again = await self._follow(io, call, name, flight, deadline)
            if hit := await self._stored_by_leader(io, call, miss):
                return hit

            # It stored nothing. Go round again, if another leader might do better.
            if flight.overdue:
                allowed = 2 * flight.allowed
            else:
                elections_left -= 1
            error = None if elections_left else flight.error_for(call.session.identity)
            if error is not None:
                return Ran(replace(miss, reason="shared_failure"), error=error, not_stored="error")
            earlier = stamped
            stamped = await self._fetcher.stamp(io, call, miss)
            written = isinstance(stamped, Miss) or stamped.own != earlier.own
            if not may_wait_again:
                break
            if not (flight.failed or written):
                break  # its result is of a kind that isn't stored, so each call needs its own run
        return await self._fetcher.fetch(io, call, miss, stamped)

    def _flies_alone(self, call: Call, miss: Miss) -> bool:
        """Return True if the call may neither lead nor follow."""
        if call.tool.shadow or miss.reason == "refresh" or call.info.must_run:
            return True  # it must run the tool itself
        if self._runtime.open_transaction:
            return True  # it sees other data than other calls do
        outer = running_read.get()
        return outer is not None and outer.within(miss.key)  # recursion: it would wait for itself

    async def _lead(
        self, io: Driver, call: Call, miss: Miss, stamped: Stamped, name: str, allowed: float
    ) -> Hit | Ran:
        """Fetch for this process's followers, once no other process is fetching the same."""
        began = perf_counter()
        lock = self._locks.leading(io, name, MAX_ELECTIONS, allowed) if self._locks else None
        async with lock or contextlib.nullcontext(False) as waited:
            if waited:
                call.waited += perf_counter() - began
            # An earlier leader may have landed since the first lookup.
            if hit := await self._stored_by_leader(io, call, miss):
                return hit
            # After a wait, the stamps may be out of date, so the fetch takes new ones.
            return await self._fetcher.fetch(io, call, miss, None if waited else stamped)

    def _note_outcome(self, call: Call, name: str, mine: _Flight, outcome: Hit | Ran) -> None:
        """Record how a leader fared, for its followers and for later flights of its tool."""
        if isinstance(outcome, Ran) and outcome.not_stored in ("error", "error_result"):
            mine.failure = outcome
            return
        mine.failed = False
        # If it was overdue, a later flight has its followers, who need wait no longer.
        if current := self._flying.get(name):
            self._timeouts.learn(call.tool.name, perf_counter() - mine.began)
            current.failed = False
            self._end(name, current)

    async def _follow(
        self, io: Driver, call: Call, name: str, flight: _Flight, deadline: float
    ) -> bool:
        """Wait until the leader lands or is overdue. Return False if this call can wait no more."""
        on_a_loop = asyncio._get_running_loop() is not None
        if not io.is_async and (flight.thread == threading.get_ident() or on_a_loop):
            return False  # the leader may need this very thread to finish
        began = perf_counter()
        seconds = self._timeouts.for_follower(
            call.tool.name, age=began - flight.began, allowed=flight.allowed
        )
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

    async def _stored_by_leader(self, io: Driver, call: Call, miss: Miss) -> Hit | None:
        """Return a hit if another call has stored the result since this one missed."""
        found = await self._entries.reload(io, call, miss)
        if isinstance(found, Miss):
            return None
        return replace(found, reason="shared_flight", miss=replace(miss, search=None))
