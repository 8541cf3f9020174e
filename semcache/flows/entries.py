"""Is this entry still good? Every hit, of any tier, passes through `Entries.load`."""

import contextlib

from msgspec.structs import replace

from semcache.calls.call import Call
from semcache.calls.outcomes import Hit, Miss
from semcache.declaring.fingerprints.namesakes import rule_out
from semcache.declaring.tools import Tool
from semcache.driver import Driver
from semcache.flows.runtime import Runtime
from semcache.freshness import midnight
from semcache.freshness.probes import OWN
from semcache.policy import Scope
from semcache.reasons import Reason
from semcache.stores import names
from semcache.stores.base import Entry, Stale
from semcache.values import ranked

# How far ahead of ours another machine's clock may be, in seconds.
CLOCK_SKEW = 5.0
OTHER_CODE: Reason = "code_changed"
UNCUT: Reason = "limit_uncuttable"


class Entries:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._store, self._clock = runtime, runtime.store, runtime.clock
        self._decode = runtime.codec.decode

    async def load(
        self, io: Driver, call: Call, key: str, scope: Scope, overdue: float = 0.0
    ) -> Hit | Miss:
        """The entry under one key. With `overdue`, one that expired no longer ago will do."""
        try:
            entry = await self._store.get(io, key)
        except Exception:
            return Miss(key, "store_error", bypass=True)
        if type(entry) is not Entry:
            if type(entry) is Stale:
                writer = self._runtime.reporter.writes.that_deleted(entry.token)
                return Miss(key, "invalidated", stale_token=entry.token, written_by=writer)
            return Miss(key, "not_found")
        tool, now = call.tool, self._clock()
        age, lifetime = now - entry.fetched_at, entry.expires_at - entry.fetched_at
        if age < -CLOCK_SKEW:  # a clock has jumped, so its age is unknown
            return await self._discard(io, key, "expired")
        then = now - overdue
        if then >= entry.expires_at or age - overdue >= tool.max_ttl:
            return Miss(key, "expired")
        uncommitted = call.session.uncommitted
        in_doubt = entry.private_to or uncommitted.written or uncommitted.outer
        if in_doubt and entry.private_to != uncommitted.writer_of(entry.stamps, now):
            return Miss(key, "uncommitted")
        if entry.code != call.code and rule_out(entry.code, call.code):
            return Miss(key, OTHER_CODE, other_code=entry.code)
        if (entry.steps or tool.kind == "workflow") and (
            why := self._step_fault(entry, tool, then)
        ):
            return Miss(key, why)
        if entry.probes or tool.probe:
            holds = await self._probes_hold(io, call, entry)
            if holds is False:
                return await self._discard(io, key, "probe_changed")
            if holds is None and not overdue:  # a probe often fails when its tool does
                return Miss(key, "probe_failed")
        try:
            value = self._decode(entry.payload)
        except Exception:
            return Miss(key, "unreadable")
        hit = Hit(key, entry, value, scope, now, age / lifetime, tool.tier)
        return self._within_limit(call, hit) if tool.limit else hit

    def _within_limit(self, call: Call, hit: Hit) -> Hit | Miss:
        """An entry that was fetched with a larger limit answers a smaller one, cut down to it."""
        asked, fetched_with = call.tool.limit_of(call.arguments), hit.entry.limit
        if asked == fetched_with:
            return hit
        if asked is None or fetched_with is None or asked > fetched_with:
            return Miss(hit.key, "limit_larger", entry=hit.entry)
        try:
            return replace(hit, value=ranked.cut(hit.value, asked, fetched_with))
        except Exception:
            message = (
                "a result could not be cut down to a smaller limit, so it answers only its own. "
                "Return one list, with no count or summary of it beside it"
            )
            self._runtime.reporter.warn_once(call.tool.name, "limit", message)
            return Miss(hit.key, UNCUT, entry=hit.entry)

    async def under_other_keys(
        self, io: Driver, call: Call, miss: Miss, overdue: float = 0.0
    ) -> Hit | Miss:
        """After a miss under the call's plain key, look in the other places where it may be."""
        tool = call.tool
        found = await self._under_own_key(io, call, miss, tool.scope, overdue)
        if type(found) is Hit or tool.kind != "workflow" or tool.scope == "session":
            return found
        assert type(found) is Miss
        key = tool.key(call.session.identity, call.arguments, "session")
        narrow = await self.load(io, call, key, "session", overdue)
        if isinstance(narrow, Miss):
            narrow = await self._under_own_key(io, call, narrow, "session", overdue)
        if isinstance(narrow, Hit):
            return replace(narrow, miss=replace(found, session_key=narrow.key))
        said = found if narrow.reason == "not_found" else narrow
        return replace(said, key=found.key, session_key=narrow.key)

    async def reload(self, io: Driver, call: Call, miss: Miss, overdue: float = 0.0) -> Hit | Miss:
        found = await self.load(io, call, miss.key, call.tool.scope, overdue)
        return (
            found
            if isinstance(found, Hit)
            else await self.under_other_keys(io, call, found, overdue)
        )

    async def in_place_of(self, io: Driver, call: Call, miss: Miss, error: Exception) -> Hit | None:
        """An entry that `stale_if_error` allows. It is looked up anew, as a write may have come."""
        found = await self.reload(io, call, miss, call.tool.policy.stale_if_error or 0.0)
        if isinstance(found, Miss) or self.is_of_another_day(call, found):
            return None
        return replace(found, reason="stale_if_error", in_place_of=error)

    def is_of_another_day(self, call: Call, hit: Hit) -> bool:
        """Whether the call mentions a relative date, and midnight has passed since the fetch."""
        next_day = midnight.after(hit.entry.fetched_at, self._runtime.options.timezone)
        return hit.now >= next_day and call.tool.is_relative(call.arguments)

    async def _under_own_key(
        self, io: Driver, call: Call, miss: Miss, scope: Scope, overdue: float
    ) -> Hit | Miss:
        """Where an entry that this call can't use holds the plain key, it has a key of its own.

        That entry is a namesake's, or has a longer list that can't be cut.
        """
        if miss.reason == OTHER_CODE and miss.other_code:  # an entry with no code is replaced
            own = str(call.code)
        elif miss.reason == UNCUT:
            own = str(call.tool.limit_of(call.arguments))
        else:
            return miss
        found = await self.load(io, call, names.for_code(miss.key, own), scope, overdue)
        if type(found) is Miss and found.reason == UNCUT:
            return await self._under_own_key(io, call, found, scope, overdue)
        is_new = type(found) is Miss and found.reason == "not_found"
        if is_new and miss.other_code:
            self._runtime.codes.missed(call, miss.other_code)
        return Miss(found.key, miss.reason) if is_new else found

    async def _discard(self, io: Driver, key: str, reason: Reason) -> Miss:
        with contextlib.suppress(Exception):
            await self._store.delete(io, [key])
        return Miss(key, reason)

    def _step_fault(self, entry: Entry, tool: Tool, now: float) -> Reason | None:
        """Hold a workflow to its steps' policies as they are today."""
        switches = self._runtime.switches
        if switches.any_off and not entry.steps and entry.stamps:  # release 0.1 named no steps
            return "disabled"
        for (name, definition, code), fetched_at in entry.steps:
            if switches.off(name) or (entry.approximate and switches.off(name, semantic=True)):
                return "disabled"
            if step := self._runtime.tools.get(name):
                if step.kind == "write" or now - fetched_at >= step.max_ttl:
                    return "expired"
                if definition != step.definition or (code and step.find_code() not in (None, code)):
                    return "step_changed"
                if step.shadow and not tool.shadow:
                    return "step_in_shadow"
                if step.probe and not any(whose == name for whose, _, _ in entry.probes):
                    return "probe_changed"
        return None

    async def _probes_hold(self, io: Driver, call: Call, entry: Entry) -> bool | None:
        """None if one of them can't be taken."""
        tool, verdict = call.tool, True
        if tool.probe and not any(whose == OWN for whose, _, _ in entry.probes):
            return False
        for taken in entry.probes:
            owner = tool if taken[0] == OWN else self._runtime.tools.get(taken[0])
            try:
                if owner is None:
                    return False  # a step that this process doesn't know
                arguments = call.arguments if taken[0] == OWN else {}
                if owner.probe and not await owner.probe.holds(io, arguments, taken):
                    return False
            except Exception as error:
                message = f"its probe raised {type(error).__name__}"
                self._runtime.reporter.warn_once(taken[0] or tool.name, "probe", message)
                verdict = False
        return verdict or None
