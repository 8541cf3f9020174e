"""Looking up a key, and checking that its entry may answer a call.

Every hit passes through `Entries.load`, whether it is exact, semantic or shared by another call.
"""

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


class Entries:
    """Finds the stored entry for a call.

    A call has one usual key, but its entry may be under another:

    - If an entry of another code version holds the usual key, the call has a key of its version.
    - If a longer list that can't be cut down holds it, the call has a key of its limit.
    - A workflow that turned out to use a step of session scope is under its session's key.

    `overdue`, in several methods, is how many seconds ago an entry may have expired and still do.
    It is 0 except for `stale_if_error`.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._store, self._clock = runtime, runtime.store, runtime.clock
        self._decode = runtime.codec.decode

    async def load(
        self, io: Driver, call: Call, key: str, scope: Scope, overdue: float = 0.0
    ) -> Hit | Miss:
        """Return a hit if the entry under this key passes every check, or a miss that says why."""
        # Has a write invalidated it? The store compares its stamps as it reads it.
        try:
            entry = await self._store.get(io, key)
        except Exception:
            return Miss(key, "store_error", bypass=True)
        if type(entry) is not Entry:
            if type(entry) is Stale:
                writer = self._runtime.reporter.writes.that_deleted(entry.token)
                return Miss(key, "invalidated", stale_token=entry.token, written_by=writer)
            return Miss(key, "not_found")

        # Has it expired, by its own lifetime or by a `ttl` that has been shortened since?
        tool, now = call.tool, self._clock()
        age = now - entry.fetched_at
        if age < -CLOCK_SKEW:  # a clock has jumped, so its age is unknown
            return await self._discard(io, key, "expired")
        as_of = now - overdue
        if as_of >= entry.expires_at or age - overdue >= tool.max_ttl:
            return Miss(key, "expired")

        # Does it show another session's uncommitted writes, or lack those of this session?
        uncommitted = call.session.uncommitted
        in_doubt = entry.private_to or uncommitted.written or uncommitted.outer
        if in_doubt and entry.private_to != uncommitted.writer_of(entry.stamps, now):
            return Miss(key, "uncommitted")

        # Was it made by another version of the tool, or of a tool that it called?
        if entry.code != call.code and rule_out(entry.code, call.code):
            return Miss(key, "code_changed", other_code=entry.code)
        if entry.steps and (reason := self._check_steps(entry, tool, as_of)):
            return Miss(key, reason)

        # Does a probe say that its source has changed?
        if entry.probes or tool.probe:
            unchanged = await self._check_probes(io, call, entry)
            if unchanged is False:
                return await self._discard(io, key, "probe_changed")
            # `stale_if_error` lets a failed probe pass, as one often fails when its tool does.
            if unchanged is None and not overdue:
                return Miss(key, "probe_failed")

        try:
            value = self._decode(entry.payload)  # which makes the caller's own copy
        except Exception:
            return Miss(key, "unreadable")
        hit = Hit(
            key=key,
            entry=entry,
            value=value,
            scope=scope,
            now=now,
            staleness=age / (entry.expires_at - entry.fetched_at),
            tier=tool.tier,
        )
        return self._cut_to_limit(call, hit) if tool.limit else hit

    async def under_other_keys(
        self, io: Driver, call: Call, miss: Miss, overdue: float = 0.0
    ) -> Hit | Miss:
        """After a miss under the call's usual key, look under the others that it may have."""
        tool = call.tool
        found = await self._under_own_key(io, call, miss, tool.scope, overdue)
        if type(found) is Hit or tool.kind != "workflow" or tool.scope == "session":
            return found
        assert type(found) is Miss

        session_key = tool.key(call.session.identity, call.arguments, "session")
        in_session = await self.load(io, call, session_key, "session", overdue)
        if isinstance(in_session, Miss):
            in_session = await self._under_own_key(io, call, in_session, "session", overdue)
        if isinstance(in_session, Hit):
            return replace(in_session, miss=replace(found, session_key=in_session.key))
        # Report the miss that says more. Keep both keys, as only the fetch will show which applies.
        reported = found if in_session.reason == "not_found" else in_session
        return replace(reported, key=found.key, session_key=in_session.key)

    async def reload(self, io: Driver, call: Call, miss: Miss, overdue: float = 0.0) -> Hit | Miss:
        """Look again for a call that has missed, under all of its keys."""
        found = await self.load(io, call, miss.key, call.tool.scope, overdue)
        if isinstance(found, Hit):
            return found
        return await self.under_other_keys(io, call, found, overdue)

    async def stale_in_place_of(
        self, io: Driver, call: Call, miss: Miss, error: Exception
    ) -> Hit | None:
        """Return an expired entry that `stale_if_error` allows in place of the tool's error.

        It is looked up again, since a write may have invalidated it while the tool ran.
        """
        found = await self.reload(io, call, miss, overdue=call.tool.policy.stale_if_error or 0.0)
        if isinstance(found, Miss) or self.is_of_another_day(call, found):
            return None
        return replace(found, reason="stale_if_error", in_place_of=error)

    def is_of_another_day(self, call: Call, hit: Hit) -> bool:
        """Return True if the call says "today" or the like, and the entry predates midnight."""
        next_day = midnight.after(hit.entry.fetched_at, self._runtime.options.timezone)
        return hit.now >= next_day and call.tool.is_relative(call.arguments)

    async def _under_own_key(
        self, io: Driver, call: Call, miss: Miss, scope: Scope, overdue: float
    ) -> Hit | Miss:
        """Look under the key of the call's own code version or limit, if that is why it missed."""
        if miss.reason == "code_changed" and miss.other_code:  # an entry with no code is replaced
            variant = str(call.code)
        elif miss.reason == "limit_uncuttable":
            variant = str(call.tool.limit_of(call.arguments))
        else:
            return miss
        found = await self.load(io, call, names.for_code(miss.key, variant), scope, overdue)
        if isinstance(found, Hit):
            return found
        if found.reason == "limit_uncuttable":  # the right version, but not the right limit
            return await self._under_own_key(io, call, found, scope, overdue)
        if found.reason != "not_found":
            return found
        if miss.other_code:
            self._runtime.codes.missed(call, miss.other_code)
        return Miss(found.key, miss.reason)  # the result goes under the new key

    def _cut_to_limit(self, call: Call, hit: Hit) -> Hit | Miss:
        """Let the entry of a larger limit answer a smaller one, as a top 10 answers a top 3."""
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
                "That happens if a count or summary stands beside the list, or if the list has "
                "just one item, which might wrap the real results"
            )
            self._runtime.reporter.warn_once(call.tool.name, "limit", message)
            return Miss(hit.key, "limit_uncuttable", entry=hit.entry)

    def _check_steps(self, entry: Entry, tool: Tool, now: float) -> Reason | None:
        """Return why a workflow's entry breaks the present policy of a step, if it does."""
        switches = self._runtime.switches
        for (name, definition, code), fetched_at in entry.steps:
            if switches.off(name) or (entry.approximate and switches.off(name, semantic=True)):
                return "disabled"
            step = self._runtime.tools.get(name)
            if step is None:  # this process doesn't know the tool, so has no policy to hold it to
                continue
            if step.kind == "write" or now - fetched_at >= step.max_ttl:
                return "expired"
            if definition != step.definition or (code and step.find_code() not in (None, code)):
                return "step_changed"
            if step.shadow and not tool.shadow:
                return "step_in_shadow"
            if step.probe and not _has_probe_of(entry, name):
                return "probe_changed"
        return None

    async def _check_probes(self, io: Driver, call: Call, entry: Entry) -> bool | None:
        """Run the entry's probes again, which are its tool's own and those of its steps.

        Returns True if no source has changed, False if one has, and None if a probe failed.
        """
        tool = call.tool
        if tool.probe and not _has_probe_of(entry, OWN):  # it was stored before the tool had one
            return False
        failed = False
        for taken in entry.probes:
            whose, _, _ = taken
            probed = tool if whose == OWN else self._runtime.tools.get(whose)
            if probed is None:  # a step that this process doesn't know
                return False
            arguments = call.arguments if whose == OWN else {}  # a step's are stored with it
            try:
                if probed.probe and not await probed.probe.holds(io, arguments, taken):
                    return False
            except Exception as error:
                message = f"its probe raised {type(error).__name__}"
                self._runtime.reporter.warn_once(whose or tool.name, "probe", message)
                failed = True
        return None if failed else True

    async def _discard(self, io: Driver, key: str, reason: Reason) -> Miss:
        """Delete an entry that must not be served later either, and return the miss."""
        with contextlib.suppress(Exception):
            await self._store.delete(io, [key])
        return Miss(key, reason)


def _has_probe_of(entry: Entry, name: str) -> bool:
    return any(whose == name for whose, _, _ in entry.probes)
