"""Running a read tool, and storing its result if that is safe."""

import contextlib
import math
from typing import Any, NamedTuple

from msgspec.structs import replace

from semcache.calls.call import Call
from semcache.calls.info import is_yes
from semcache.calls.outcomes import Fetch, Miss, Ran
from semcache.declaring import approvals
from semcache.driver import Driver
from semcache.flows.runtime import Runtime
from semcache.freshness import midnight, resources
from semcache.freshness.dependencies import TOKEN_SECONDS, RunningRead, running_read
from semcache.freshness.lifetimes import Lifetimes
from semcache.freshness.probes import Probe
from semcache.freshness.templates import Template
from semcache.reasons import Reason
from semcache.stores.base import COMPLETE_STAMPS, LATE_RESOURCES, Entry, Stamps
from semcache.values import codec
from semcache.values.results import why_no_answer

# The reasons not to store a result that also make it useless to the semantic tier.
_TEACHES_NOTHING: frozenset[Reason] = frozenset(
    {
        "error",
        "error_result",
        "unfinished",
        "cache_if",
        "result_unstorable",
        "in_transaction",
        "human_input",
    }
)


class Stamped(NamedTuple):
    """Tokens as they were before the tool began."""

    own: Stamps  # of the resources that its arguments name
    before: Stamps  # with those above the resources that it may name later


class _NotStored(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason


async def run_tool(io: Driver, call: Call, miss: Miss) -> Ran:
    try:
        return Ran(miss, await call.run_tool(io))
    except Exception as error:
        return Ran(miss, error=error)


class Fetcher:
    def __init__(self, runtime: Runtime) -> None:
        self.lifetimes = Lifetimes(runtime.options.seed)
        self.usual_seconds: dict[str, float] = {}  # of each semantic tool
        self._runtime, self._store, self._clock = runtime, runtime.store, runtime.clock
        self._warn = runtime.reporter.warn_once

    async def stamp(self, io: Driver, call: Call, miss: Miss) -> Stamped | Miss:
        """A miss that bypasses the cache, if the call's resources can't be stamped now."""
        if miss.bypass:
            return miss
        tool, caller = call.tool, call.session.identity
        try:
            named, parents = tool.resources(caller, call.arguments)
            named += [each for path in call.info.reads for each in Template(path).fill({})]
            own = resources.read_tokens(named, caller)
            needed = {*own, *(resources.read_tokens(parents, caller) if parents else ())}
            taken = await self._take(io, needed, spare=resources.root_tokens(caller))
        except Exception:
            return replace(miss, reason="store_error", bypass=True)
        if taken is None:
            return replace(miss, reason="write_in_progress", bypass=True)
        self._runtime.reporter.writes.forget(own)
        return Stamped({token: taken[token] for token in taken.keys() & own}, taken)

    async def _take(self, io: Driver, needed: set[str], spare: list[str]) -> Stamps | None:
        """The needed tokens, with as many of the first spare ones as can be had.

        Any read may call `depend` after it has looked at the data. Only tokens from before can
        show that nothing was written in between, but it can do without them otherwise.
        """
        spare = [token for token in spare if token not in needed]
        while spare:
            with contextlib.suppress(Exception):
                if taken := await self._store.stamp(io, sorted({*needed, *spare}), TOKEN_SECONDS):
                    return taken
            spare.pop()
        return await self._store.stamp(io, sorted(needed), TOKEN_SECONDS) if needed else {}

    async def fetch(
        self, io: Driver, call: Call, miss: Miss, stamped: Stamped | Miss | None = None
    ) -> Ran:
        stamped = stamped or await self.stamp(io, call, miss)
        if isinstance(stamped, Miss):
            return await run_tool(io, call, stamped)
        tool, caller = call.tool, call.session.identity
        read = RunningRead(self._store, caller, miss.key, tool.scope, *stamped)
        read.refresh = call.refresh
        # The tool may change its arguments, so all that follows from them is worked out first.
        keys = {tool.scope: miss.key}
        if tool.kind == "workflow" and tool.scope != "session":
            keys["session"] = miss.session_key or tool.key(caller, call.arguments, "session")
        result_names = tool.result_resources(caller, call.arguments)
        bucket = miss.bucket or _bucket(call)
        limit, began = tool.limit_of(call.arguments), self._clock()
        if tool.is_relative(call.arguments):
            read.expires_at = midnight.after(began, self._runtime.options.timezone)
        if self._runtime.open_transaction:  # it may see what is uncommitted, or an old snapshot
            read.spoil("in_transaction")
        elif approvals.graph_holds_an_answer():
            read.spoil("human_input")
        elif tool.probe:
            await self._probe(io, call, tool.probe, read)

        lost_before = self._runtime.lost_dependencies
        ran = await self._run(io, call, miss, read)
        if self._runtime.lost_dependencies != lost_before:  # one of them may have been this read's
            read.spoil("nested_uncacheable")
        key = keys.get(read.scope, miss.key)
        cost, ended = tool.policy.cost + read.cost, self._clock()
        fetch = Fetch(key, began, ended, cost, read.approximate, read.scope, read.foreign, limit)
        try:
            payload = self._payload(call, ran)
            if result_names:
                await read.depend(io, self._store, caller, result_names(_content(call, ran.value)))
            if read.spoiled or read.scope not in keys:
                raise _NotStored(read.spoiled or "nested_narrower_scope")
            if read.scope == "session" and not call.session.adopt(key, miss.bucket):
                raise _NotStored("session_ended")
            entry = self._entry(call, ran, fetch, read, payload)
            if bucket:
                late = LATE_RESOURCES if read.stamps.keys() != stamped.own.keys() else 0
                entry = replace(entry, bucket=bucket, flags=entry.flags | late)
            await self._put(io, call, key, entry)
        except _NotStored as refusal:
            ran = replace(ran, fetch=fetch, not_stored=refusal.reason)
        else:
            ran = replace(ran, fetch=replace(fetch, entry=entry))
        if ran.not_stored not in _TEACHES_NOTHING:
            await self.teach(io, call, ran)
        return ran

    def accepts(self, call: Call, result: Any) -> bool:
        """Whether a result is an answer, which may be stored or compared with a stored one."""
        return self._refusal(call, result) is None

    def _refusal(self, call: Call, result: Any) -> Reason | None:
        """Why a result is no answer: by the user's `cache_if`, or else by the built-in test."""
        info, policy = call.info, call.tool.policy
        if isinstance(result, BaseException):
            return "error_result"
        try:
            if not info.accepts(result):
                return "cache_if"
            if policy.cache_if:
                return None if is_yes(policy.cache_if(info.content(result))) else "cache_if"
            if info.replaces_default:
                return None
            reason = why_no_answer(info.content(result), call.tool.name)
        except Exception as error:
            self._warn(call.tool.name, "cache_if", f"cache_if raised {type(error).__name__}")
            return "cache_if"
        # A ttl function sees the result, and so can give a running job a short lifetime.
        return None if reason == "unfinished" and callable(policy.ttl) else reason

    async def teach(self, io: Driver, call: Call, ran: Ran) -> None:
        """Tell the semantic tier what the tool said."""
        try:
            if (search := ran.miss.search) and search.learn:
                await search.learn(
                    io, call.info.content(ran.value), ran.fetch.entry if ran.fetch else None
                )
        except Exception as error:
            message = f"the semantic tier failed with {type(error).__name__}"
            self._warn(call.tool.name, "semantic", message)

    async def _probe(self, io: Driver, call: Call, probe: Probe, read: RunningRead) -> None:
        try:
            if version := await probe.take(io, call.arguments):
                return read.probes.add(version)
        except codec.Unstorable as error:
            self._warn(call.tool.name, "probe", f"its probe's version can't be compared: {error}")
        except Exception as error:
            self._warn(call.tool.name, "probe", f"its probe raised {type(error).__name__}")
        read.spoil("probe_failed")

    async def _run(self, io: Driver, call: Call, miss: Miss, read: RunningRead) -> Ran:
        tool, waited = call.tool, call.waited
        watches = tool.kind == "workflow"
        outer = running_read.set(read)
        try:
            with self._runtime.stray_steps.watching(read) if watches else contextlib.nullcontext():
                ran = await run_tool(io, call, miss)
        finally:
            read.close()
            with contextlib.suppress(ValueError):  # an abandoned call is closed in any context
                running_read.reset(outer)
        if tool.semantic:  # a busy loop adds to the time, so it falls at once and rises slowly
            took, usual = call.waited - waited, self.usual_seconds.get(tool.name, math.inf)
            self.usual_seconds[tool.name] = min(took, 0.9 * usual + 0.1 * took)
        return ran

    def _payload(self, call: Call, ran: Ran) -> bytes:
        if ran.failed:
            raise _NotStored("error")
        if reason := self._refusal(call, ran.value):
            raise _NotStored(reason)
        try:
            return self._runtime.codec.encode(ran.value, self._runtime.options.max_entry_bytes)
        except codec.Unstorable as error:
            self._warn(call.tool.name, "result", f"a result was not cached, because {error}")
            raise _NotStored("result_unstorable") from None

    def _entry(
        self, call: Call, ran: Ran, fetch: Fetch, read: RunningRead, payload: bytes
    ) -> Entry:
        tool, began, after_write = call.tool, fetch.began, ran.miss.stale_token is not None
        try:
            lifetime = self.lifetimes.choose(
                tool, fetch.key, ran.value, payload, began, after_write
            )
        except Exception as error:
            self._warn(tool.name, "ttl", f"its ttl function failed: {type(error).__name__}")
            raise _NotStored("no_lifetime") from None
        return Entry(
            payload,
            read.stamps,
            fetched_at=began,
            expires_at=min(began + lifetime, read.expires_at),
            owner=call.owner,
            fetch_seconds=fetch.ended - began,
            cost=fetch.cost,
            approximate=read.approximate,
            code=call.code,
            limit=fetch.limit,
            probes=tuple(read.probes),
            steps=tuple(read.oldest.items()),
            private_to=call.session.uncommitted.writer_of(read.stamps, began),
            flags=COMPLETE_STAMPS,
        )

    async def _put(self, io: Driver, call: Call, key: str, entry: Entry) -> None:
        remaining = entry.expires_at - self._clock()
        if remaining <= 0:
            raise _NotStored("no_lifetime")
        try:
            kept = remaining + (call.tool.policy.stale_if_error or 0.0)
            stored = await self._store.put(io, key, entry, kept)
        except Exception:
            raise _NotStored("store_error") from None
        if not stored:
            raise _NotStored("raced_write")


def _bucket(call: Call) -> str | None:
    """For a fetch with no search, such as an audit: an earlier one may have left its text there."""
    tool = call.tool
    return tool.bucket(call.session.identity, call.arguments, call.code) if tool.semantic else None


def _content(call: Call, result: Any) -> Any:
    try:
        return call.info.content(result)
    except Exception:
        return None
