"""The read flow. `Reader._answer` is the diagram of docs/architecture.md."""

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

refreshing = BlockVar[bool](counts_as_inside("cache.refresh()"))


class Reader:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._reporter = runtime, runtime.reporter
        self._background, self._switches = runtime.background, runtime.switches
        self._stray_steps, self._databases = runtime.stray_steps, runtime.databases
        self._entries = Entries(runtime)
        self._fetcher = Fetcher(runtime)
        self._similar = SimilarCalls(runtime, self._entries, self._fetcher.usual_seconds)
        self._comparer = Comparer(runtime, self._fetcher)
        self._flights = SingleFlight(runtime, self._entries, self._fetcher)
        self._refresh_ahead = RefreshAhead(runtime, self._fetcher)

    async def _answer(self, io: Driver, call: Call, key: str) -> Hit | Ran:
        if self._databases.waiting:
            await self._databases.settle(io)
        found: Hit | Miss | None = None
        may_refresh = call.refresh or refreshing.used or call.info.must_run
        if not key or may_refresh or self._switches.any_off or self._background.unstarted:
            found = await self._ruled_out(io, call, key)
        if found is None:
            found = await self._entries.load(io, call, key, call.tool.scope)
            if type(found) is Miss and not found.bypass:
                found = await self._other_keys_then_similar(io, call, found)
        if isinstance(found, Miss):
            return await self._or_stale(io, call, await self._flights.fetch(io, call, found))
        if call.tool.watches_hits or found.miss:
            return await self._serve_or_compare(io, call, found)
        return found

    async def read(self, io: Driver, call: Call) -> Any:
        """Answer a call, tell the read that it is a step of, and report it."""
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
            if outer or self._stray_steps.logs:
                step = await workflow_steps.ended(
                    io, self._runtime, call, outcome, nested=outer is not None
                )
        except TurnedOutAsync:
            raise  # the call begins again, under the other driver
        except BaseException as error:  # a cancellation or an interrupt; a tool's error is a `Ran`
            step = workflow_steps.failed(self._runtime, call, nested=outer is not None)
            cut_short = Ran(Miss(key, "not_found"), error=error, not_stored="error")
            self._reporter.interrupted(call, cut_short)
            raise
        finally:
            if outer:
                outer.step_ended(step)
        if hooks := self._reporter.read(call, outcome):
            await self._reporter.finish(io, hooks)
        if type(outcome) is Ran and outcome.error is not None:
            raise outcome.error
        return outcome.value

    def _key(self, call: Call) -> str:
        """Empty if the arguments can't be keyed."""
        tool, caller = call.tool, call.session.identity
        try:
            return tool.key(caller, call.arguments, tool.scope)
        except Exception as error:  # instance_key is the user's code
            caller.scoped(tool.scope, tool.name)  # a missing identity is an error all the same
            if isinstance(error, codec.Unstorable):
                why = contexts.why_unkeyable(tool.keyed(call.arguments), error, tool.codec)
            else:
                why = f"instance_key raised {type(error).__name__}"
            message = f"a call was not cached, as an argument can't be keyed: {why}"
            self._reporter.warn_once(tool.name, "arguments", message)
            return ""

    async def _ruled_out(self, io: Driver, call: Call, key: str) -> Miss | None:
        """A miss, if no entry may answer this call."""
        tool = call.tool
        if not key:
            return Miss(key, call.info.bypass or "arguments_unkeyable", bypass=True)
        if self._background.unstarted:
            await self._background.start(io)
        if self._switches.off(tool.name):
            return Miss(key, "disabled", bypass=True)
        if reason := call.info.must_run:  # unlike a refresh, this drops no entry
            return await self._similar.prepare(io, call, Miss(key, reason))
        if not (call.refresh or refreshing.get()):
            return None
        with contextlib.suppress(Exception):  # even if the new result can't be stored
            await self._runtime.drop(io, _replaced_by_refresh(call))
        return await self._similar.prepare(io, call, Miss(key, "refresh"))

    async def _other_keys_then_similar(self, io: Driver, call: Call, miss: Miss) -> Hit | Miss:
        found = await self._entries.under_other_keys(io, call, miss)
        if isinstance(found, Miss) and call.tool.semantic and not found.bypass:
            return await self._similar.find(io, call, found)
        return found

    async def _serve_or_compare(self, io: Driver, call: Call, hit: Hit) -> Hit | Ran:
        """Serve a hit, unless the tool is to run anyway."""
        outcome = await self._comparer.check(io, call, hit)
        if isinstance(outcome, Ran):
            return await self._or_stale(io, call, outcome)
        search = hit.miss and hit.miss.search
        if call.tool.policy.adaptive:
            source = search.source if search else None
            self._fetcher.lifetimes.served(call.tool, source or hit.key, hit.now, hit.entry)
        if call.tool.policy.refresh_ahead and not search and not self._runtime.open_transaction:
            self._refresh_ahead.on_hit(io, call, hit)
        return hit

    async def _or_stale(self, io: Driver, call: Call, outcome: Hit | Ran) -> Hit | Ran:
        """Under `stale_if_error`, an expired entry in place of the tool's error."""
        allowed = call.tool.policy.stale_if_error and not call.tool.shadow
        if allowed and isinstance(outcome, Ran) and isinstance(error := outcome.error, Exception):
            miss = outcome.miss
            if not miss.bypass and miss.reason != "refresh" and not call.info.must_run:
                return await self._entries.in_place_of(io, call, miss, error) or outcome
        return outcome


def _replaced_by_refresh(call: Call) -> list[str]:
    """The keys of the entries that a refresh outdates: the call's own, and its plain forms'."""
    tool, forms = call.tool, [call.arguments]
    if tool.refresh_if:
        forms += map(tool.complete, tool.refresh_if.plain_forms(call.arguments))
    scopes: set[Scope] = {tool.scope, "session"} if tool.kind == "workflow" else {tool.scope}
    keys = {tool.key(call.session.identity, form, scope) for form in forms for scope in scopes}
    for own in filter(None, [str(call.code), tool.limit_of(call.arguments)]):
        keys |= {names.for_code(key, str(own)) for key in keys}
    return list(keys)
