"""The read flow: exact lookup, then the semantic tier, then one shared run of the tool."""

import contextlib
from contextvars import ContextVar
from functools import partial
from time import perf_counter
from typing import Any

from msgspec.structs import replace

from semcache.declaring.tools import Tool
from semcache.driver import Driver
from semcache.events import Tier
from semcache.flows.calls import Call
from semcache.flows.fetching import Fetcher, owner_of
from semcache.flows.flights import MAX_ELECTIONS, Flights
from semcache.flows.refresh_ahead import RefreshAhead
from semcache.flows.runtime import Runtime
from semcache.freshness import resources
from semcache.freshness.dependencies import current_frame
from semcache.freshness.lifetimes import Lifetimes
from semcache.policy import Scope
from semcache.semantic.search import Found, Query, Search
from semcache.stores.base import Entry, Stale, Stamps
from semcache.values import codec

# Tokens must outlast the fetch. Storing an entry then keeps them for its whole lifetime.
TOKEN_SECONDS = 3600.0
# How far ahead of ours another machine's clock may be, in seconds.
CLOCK_SKEW = 5.0

refreshing: ContextVar[bool] = ContextVar("semcache.refreshing", default=False)


class _Bypass(Exception):
    """The cache can do nothing for this call."""


def _hit(call: Call, entry: Entry, scope: Scope, tier: Tier, reason: str, now: float) -> None:
    event, fetched_at = call.event, entry.fetched_at
    event.outcome, event.tier, event.reason = "hit", tier, reason
    event.fetched_at, event.fetch_seconds = fetched_at, entry.fetch_seconds
    event.ttl_remaining = entry.expires_at - now
    event.staleness = (now - fetched_at) / (entry.expires_at - fetched_at)
    event.cost, event.approximate = entry.cost, entry.approximate or tier == "semantic"
    call.stored = (entry, scope)


class Reader:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._store, self._clock, self._reporter = runtime.store, runtime.clock, runtime.reporter
        self._shadow, self._workflows = runtime.options.shadow, runtime.workflows
        self._lifetimes = Lifetimes(runtime.options.seed)
        self._fetcher = Fetcher(runtime, self._lifetimes)
        self._flights = Flights(runtime.store, runtime.options.flight_timeout)
        self._ahead = RefreshAhead(self._renew, runtime.reporter)

    async def read(self, io: Driver, call: Call) -> Any:
        tool, event = call.tool, call.event
        call.session.identity.scoped(tool.scope, tool.name)  # raises before anything is reported
        if frame := current_frame.get():
            frame.step_began()
        result = None
        try:
            try:
                key = event.key = self._key(call, tool.scope)
                if refreshing.get():
                    result = await self._refresh(io, call, key)
                elif found := await self._find(io, call, key, tool.scope):
                    result = found.value
                    if self._shadow or tool.shadow:
                        result = await self._compare(io, call, result, None)
                    elif tool.watches_hits:
                        self._watch(io, call, key, found.entry)
                else:
                    result = await self._miss(io, call, key)
                return result
            except _Bypass as bypass:
                event.outcome, event.reason = "bypass", bypass.args[0]
            result = await call.run_tool(io)
            return result
        finally:
            self._reporter.finish(call, result)
            if frame:
                frame.step_ended(self._store, call.session.identity, call.stored)
            elif self._workflows.running:
                self._workflows.adopt(call.session.identity, call.stored)

    def _key(self, call: Call, scope: Scope) -> str:
        tool = call.tool
        try:
            return tool.key(call.session.identity, call.arguments, scope)
        except Exception as error:  # instance_key is the user's code
            ours = isinstance(error, codec.Unstorable)
            why = error if ours else f"instance_key raised {type(error).__name__}"
            message = f"a call was not cached, as an argument can't be keyed: {why}"
            self._reporter.warn_once(tool.name, "arguments", message)
            raise _Bypass("arguments_unkeyable") from None

    def _open(self, entry: Entry | Stale | None, tool: Tool, now: float) -> Found | str | None:
        """What the store gave, if it is alive. Otherwise why not, or None if there is nothing."""
        if type(entry) is not Entry:
            return "invalidated" if entry else None
        # An entry from the future means that a clock has jumped, so its age is unknown.
        if now >= entry.expires_at or not -CLOCK_SKEW <= now - entry.fetched_at < tool.max_ttl:
            return "expired"
        try:
            return Found(entry, codec.decode(entry.payload))
        except Exception:
            return "unreadable"

    async def _load(self, io: Driver, tool: Tool, key: str) -> Found | None:
        found = self._open(await self._store.get(io, key), tool, self._clock())
        return found if type(found) is Found else None

    async def _find(self, io: Driver, call: Call, key: str, scope: Scope) -> Found | None:
        """Look a call's own key up, and note in its event what was there."""
        tool = call.tool
        try:
            entry = await self._store.get(io, key)
        except Exception:
            raise _Bypass("store_error") from None
        now = self._clock()
        found = self._open(entry, tool, now)
        if type(found) is Found:
            call.event.key = key
            tier: Tier = "workflow" if tool.kind == "workflow" else "exact"
            _hit(call, found.entry, scope, tier, "same_arguments", now)
            return found
        if type(found) is str:
            call.event.reason = found
        if type(entry) is Stale:
            call.invalidated_by = resources.describe(entry.token)
        if tool.kind == "workflow" and scope != "session":  # where it is if a step had that scope
            return await self._find(io, call, self._key(call, "session"), "session")
        return None

    async def _miss(self, io: Driver, call: Call, key: str) -> Any:
        tool, frame = call.tool, current_frame.get()
        shadow = self._shadow or tool.shadow
        search = await self._search(io, call, key, shadow) if tool.semantic else None
        if search and search.found and not search.audit:
            entry, value = search.found.entry, search.found.value
            _hit(call, entry, tool.scope, "semantic", search.reason, self._clock())
            if shadow:
                return await self._compare(io, call, value, search)
            if tool.policy.adaptive and search.source:
                self._lifetimes.served(tool, search.source, self._clock(), entry)
            if frame:
                await self._mark_match(io, call, key, entry)
            return value

        elections = 0 if shadow or (frame and frame.within(key)) else MAX_ELECTIONS
        stamps = await self._stamp(io, call)
        for _ in range(elections):
            flight, leads = self._flights.join(key, stamps)
            began = perf_counter()
            if leads:
                async with self._flights.leading(io, flight) as waited:
                    call.waited += perf_counter() - began if waited else 0.0
                    # An earlier leader may have landed since the first lookup.
                    if found := await self._find_shared(io, call, key):
                        return found.value
                    if waited:
                        stamps = await self._stamp(io, call)
                    return await self._fetcher.fetch(io, call, key, stamps, search)
            failed = await self._flights.follow(io, flight)
            call.waited += perf_counter() - began
            if found := await self._find_shared(io, call, key):
                return found.value
            before, stamps = stamps, await self._stamp(io, call)
            if not failed and stamps == before:
                break  # the result can't be stored, so there is nothing to share
        return await self._fetcher.fetch(io, call, key, stamps, search)

    async def _find_shared(self, io: Driver, call: Call, key: str) -> Found | None:
        reason = call.event.reason
        found = await self._find(io, call, key, call.tool.scope)
        call.event.reason = "shared_flight" if found else reason
        return found

    async def _search(self, io: Driver, call: Call, key: str, shadow: bool) -> Search | None:
        tool, event, settings = call.tool, call.event, call.tool.semantic
        assert settings
        texts: Any = tuple(call.arguments.get(field) for field in settings.fields)
        if tool.name in self._runtime.exact_only or not all(type(text) is str for text in texts):
            return None
        try:
            bucket = tool.bucket(call.session.identity, call.arguments, settings.fields)
            owner = owner_of(call)
            query = Query(tool.name, event.version, settings, key, bucket, texts, owner, shadow)
            search = await self._runtime.semantic.search(
                io, query, partial(self._load, io, tool), match=not refreshing.get()
            )
        except Exception as error:
            message = f"the semantic tier failed with {type(error).__name__}"
            self._reporter.warn_once(tool.name, "semantic", message)
            event.reason = "semantic_error"
            return None
        event.similarity, event.source = search.similarity, search.source
        call.detail = search.detail
        if event.reason == "not_found":  # what became of its own entry says more
            event.reason = search.reason
        return search

    async def _stamp(self, io: Driver, call: Call) -> Stamps:
        caller = call.session.identity
        try:
            tokens = resources.read_tokens(call.tool.resources(caller, call.arguments), caller)
            stamps = await self._store.stamp(io, tokens, TOKEN_SECONDS) if tokens else {}
        except Exception:
            raise _Bypass("store_error") from None
        if stamps is None:
            raise _Bypass("write_in_progress")
        return stamps

    async def _mark_match(self, io: Driver, call: Call, key: str, entry: Entry) -> None:
        """Let a report that this semantic hit was wrong invalidate the read that uses it."""
        call.stored = None
        with contextlib.suppress(Exception):  # that read is then not stored
            if match := await self._store.stamp(io, [resources.match_token(key)], TOKEN_SECONDS):
                marked = replace(entry, stamps=entry.stamps | match, approximate=True)
                call.stored = (marked, call.tool.scope)

    async def _refresh(self, io: Driver, call: Call, key: str) -> Any:
        call.event.reason = "refresh"
        old = [key]
        if call.tool.kind == "workflow":
            old.append(call.tool.key(call.session.identity, call.arguments, "session"))
        with contextlib.suppress(Exception):  # even if the new result can't be stored
            await self._store.delete(io, old)
        search = await self._search(io, call, key, False) if call.tool.semantic else None
        return await self._fetcher.fetch(io, call, key, await self._stamp(io, call), search)

    async def _compare(self, io: Driver, call: Call, cached: Any, search: Search | None) -> Any:
        """Shadow mode: run the tool in place of a hit, and leave the entry as a hit would."""
        event, settings = call.event, call.tool.semantic
        event.outcome = "shadow"
        stored, call.stored = call.stored, None
        result = await call.run_tool(io)
        if self._fetcher.accepts(call, result):
            call.stored = stored
            with contextlib.suppress(Exception):  # a comparator that fails gives no verdict
                event.right = bool(settings.same(cached, result) if settings else cached == result)
            if search:
                await self._fetcher.learn(io, call, search, result, None)
        return result

    def _watch(self, io: Driver, call: Call, key: str, entry: Entry) -> None:
        if call.tool.policy.adaptive:
            self._lifetimes.served(call.tool, key, self._clock(), entry)
        if call.tool.policy.refresh_ahead:
            self._ahead.on_hit(io, call, key, entry)

    async def _renew(self, io: Driver, call: Call, key: str) -> None:
        await self._fetcher.fetch(io, call, key, await self._stamp(io, call))
