"""The read flow: answer a call from the cache if that is safe, and otherwise from its tool.

`Reader._answer` has the main steps, and is the diagram in docs/architecture.md. A lookup gives a
`Hit` or a `Miss`, and a run of the tool gives a `Ran`. The call's event is built last, from those.
"""

import contextlib
from typing import Any

from semcache.calls.call import Call
from semcache.calls.outcomes import Hit, Miss, Ran
from semcache.declaring import contexts
from semcache.declaring.wrapping import TurnedOutAsync
from semcache.driver import Driver
from semcache.flows import workflow_steps
from semcache.flows.comparing import Comparer
from semcache.flows.entries import Entries
from semcache.flows.fetching import Fetcher
from semcache.flows.refresh_ahead import RefreshAhead
from semcache.flows.runtime import Runtime
from semcache.flows.similar import SimilarCalls
from semcache.flows.single_flight import SingleFlight
from semcache.freshness.dependencies import running_read
from semcache.policy import Scope
from semcache.stores import names
from semcache.support.blocks import BlockVar, counts_as_inside
from semcache.values import codec

# True inside `with cache.refresh():`, where every read runs its tool and replaces its entry.
refreshing = BlockVar[bool](counts_as_inside("cache.refresh()"))


class Reader:
    """Answers the reads and workflows of one cache."""

    def __init__(self, runtime: Runtime) -> None:
        self._entries = Entries(runtime)
        self._fetcher = Fetcher(runtime)
        self._similar = SimilarCalls(runtime, self._entries, self._fetcher.usual_seconds)
        self._single_flight = SingleFlight(runtime, self._entries, self._fetcher)
        self._comparer = Comparer(runtime, self._fetcher)
        self._refresh_ahead = RefreshAhead(runtime, self._fetcher)
        # Every hit uses these, so they are kept at hand.
        self._runtime, self._reporter = runtime, runtime.reporter
        self._background, self._switches = runtime.background, runtime.switches
        self._stray_steps, self._databases = runtime.stray_steps, runtime.databases

    async def read(self, io: Driver, call: Call) -> Any:
        """Return a call's result, or raise its tool's error, and report the call.

        If it was made by another cached read, such as a workflow, it is a step of that outer read,
        whose entry must then depend on all that this one depends on.
        """
        key = "" if call.info.bypass else self._key(call)
        if refresh_if := call.tool.refresh_if:
            call.refresh = refresh_if.asks(call.arguments)
        if outer := running_read.get():
            outer.step_began()
            if call.refresh:  # a hit on the outer read would keep this call from its tool
                outer.spoil("nested_uncacheable")
            call.refresh |= outer.refresh
        step = None
        try:
            outcome = await self._answer(io, call, key)
            if call.tool.searches and key:
                await self._similar.note_given(io, call, key, outcome)
            if outer or self._stray_steps.logs:  # or a workflow is running in some other thread
                step = await workflow_steps.ended(
                    io, self._runtime, call, outcome, nested=outer is not None
                )
        except TurnedOutAsync:
            raise  # the tool returned a coroutine, so the call begins again as an async one
        except BaseException as error:  # a cancellation or an interrupt; a tool's error is a `Ran`
            step = workflow_steps.failed(self._runtime, call, nested=outer is not None)
            cut_short = Ran(Miss(key, "not_found"), error=error, not_stored="error")
            self._reporter.interrupted(call, cut_short)
            raise
        finally:
            if outer:
                outer.step_ended(step)
        if async_hooks := self._reporter.read(call, outcome):
            await self._reporter.finish(io, async_hooks)
        if type(outcome) is Ran and outcome.error is not None:
            raise outcome.error
        return outcome.value

    async def _answer(self, io: Driver, call: Call, key: str) -> Hit | Ran:
        """Find a valid entry for the call, or else run its tool."""
        if self._databases.waiting:  # earlier writes may have been committed since the last call
            await self._databases.settle(io)

        # 1. May this call use the cache at all? These cheap tests spare most calls the question.
        found: Hit | Miss | None = None
        may_refresh = call.refresh or refreshing.used or call.info.must_run
        if not key or may_refresh or self._switches.any_off or self._background.unstarted:
            found = await self._ruled_out(io, call, key)

        # 2. Look under its key, and then under other keys and among similar calls.
        if found is None:
            found = await self._entries.load(io, call, key, call.tool.scope)
            if type(found) is Miss and not found.bypass:
                found = await self._other_keys_then_similar(io, call, found)

        # 3. On a miss, run the tool, or wait for an identical call that is running it.
        if isinstance(found, Miss):
            outcome = await self._single_flight.fetch(io, call, found)
            return await self._or_stale(io, call, outcome)

        # 4. Serve the hit. Some have more to do first, such as an audit.
        if call.tool.watches_hits or found.miss:
            return await self._serve_or_compare(io, call, found)
        return found

    def _key(self, call: Call) -> str:
        """Return the call's key, or "" after a warning if its arguments can't be keyed."""
        tool, caller = call.tool, call.session.identity
        try:
            return tool.key(caller, call.arguments, tool.scope)
        except Exception as error:  # instance_key is the user's code
            caller.scoped(tool.scope, tool.name)  # raises if the cause is a missing identity
            if isinstance(error, codec.Unstorable):
                why = contexts.why_unkeyable(tool.keyed(call.arguments), error, tool.codec)
            else:
                why = f"instance_key raised {type(error).__name__}"
            message = f"a call was not cached, as an argument can't be keyed: {why}"
            self._reporter.warn_once(tool.name, "arguments", message)
            return ""

    async def _ruled_out(self, io: Driver, call: Call, key: str) -> Miss | None:
        """Return a miss if no entry may answer this call, or None to go on and look for one."""
        if not key:
            return Miss(key, call.info.bypass or "arguments_unkeyable", bypass=True)
        if self._background.unstarted:  # the first call loads the switches
            await self._background.start(io)
        if self._switches.off(call.tool.name):
            return Miss(key, "disabled", bypass=True)
        if reason := call.info.must_run:  # unlike a refresh, this drops no entry
            return await self._similar.prepare(io, call, Miss(key, reason))
        if call.refresh or refreshing.get():
            # The old entry goes first, so that it is gone even if the new result isn't stored.
            with contextlib.suppress(Exception):
                await self._runtime.drop(io, _replaced_by_refresh(call))
            return await self._similar.prepare(io, call, Miss(key, "refresh"))
        return None

    async def _other_keys_then_similar(self, io: Driver, call: Call, miss: Miss) -> Hit | Miss:
        """Go on looking after a miss under the call's usual key."""
        found = await self._entries.under_other_keys(io, call, miss)
        if isinstance(found, Miss) and call.tool.semantic and not found.bypass:
            return await self._similar.find(io, call, found)
        return found

    async def _serve_or_compare(self, io: Driver, call: Call, hit: Hit) -> Hit | Ran:
        """Serve a hit, unless shadow mode or an audit runs the tool in its place."""
        outcome = await self._comparer.check(io, call, hit)
        if isinstance(outcome, Ran):
            return await self._or_stale(io, call, outcome)
        search = hit.miss.search if hit.miss else None  # set for a semantic hit
        if call.tool.policy.adaptive:  # an adaptive lifetime learns from the hits that it allows
            source = search.source if search else None
            self._fetcher.lifetimes.served(call.tool, source or hit.key, hit.now, hit.entry)
        if call.tool.policy.refresh_ahead and not search and not self._runtime.open_transaction:
            self._refresh_ahead.on_hit(io, call, hit)
        return hit

    async def _or_stale(self, io: Driver, call: Call, outcome: Hit | Ran) -> Hit | Ran:
        """Return the outcome, or an expired entry if the tool raised and has `stale_if_error`."""
        if not call.tool.policy.stale_if_error or call.tool.shadow:
            return outcome
        if not isinstance(outcome, Ran) or not isinstance(outcome.error, Exception):
            return outcome
        miss = outcome.miss
        if miss.bypass or miss.reason == "refresh" or call.info.must_run:
            return outcome  # no entry may answer this call, however fresh
        return await self._entries.stale_in_place_of(io, call, miss, outcome.error) or outcome


def _replaced_by_refresh(call: Call) -> list[str]:
    """Return the keys of all the entries that a refresh outdates.

    With `refresh_if`, a refresh such as `get(id=7, fresh=True)` also outdates `get(id=7)`.
    """
    tool, caller = call.tool, call.session.identity
    forms = [call.arguments]
    if tool.refresh_if:
        forms += map(tool.complete, tool.refresh_if.plain_forms(call.arguments))
    scopes: set[Scope] = {tool.scope, "session"} if tool.kind == "workflow" else {tool.scope}
    keys = {tool.key(caller, form, scope) for form in forms for scope in scopes}
    # The entry may also be under a key of its own code version or limit: see `Entries`.
    for variant in (str(call.code), tool.limit_of(call.arguments)):
        if variant:
            keys |= {names.for_code(key, str(variant)) for key in keys}
    return list(keys)
