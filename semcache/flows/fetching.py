"""Running a read tool after a miss, and storing its result if that is safe.

A fetch has three parts:

1. Stamp: copy the tokens of the resources that the call reads, before the tool runs.
2. Run the tool, and collect whatever else it turns out to depend on.
3. Store the result with those stamps. The store refuses if a write has deleted one of the tokens
   meanwhile, so a result that raced with a write is never kept.
"""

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
    """The values that a call's tokens had before its tool began."""

    own: Stamps  # of the resources that its arguments name; these go into the entry
    before: Stamps  # `own`, plus the tokens of the ancestors of resources that it may name later


class _NotStored(Exception):
    """Raised by any check that keeps a result out of the store."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


async def run_tool(io: Driver, call: Call, miss: Miss) -> Ran:
    """Run the tool and store nothing. Its exception is returned in the `Ran`, not raised."""
    try:
        return Ran(miss, await call.run_tool(io))
    except Exception as error:
        return Ran(miss, error=error)


class Fetcher:
    """Runs read tools and stores their results."""

    def __init__(self, runtime: Runtime) -> None:
        self.lifetimes = Lifetimes(runtime.options.seed)
        self.usual_seconds: dict[str, float] = {}  # that a run of each semantic tool takes
        self._runtime, self._store, self._clock = runtime, runtime.store, runtime.clock
        self._warn = runtime.reporter.warn_once

    async def stamp(self, io: Driver, call: Call, miss: Miss) -> Stamped | Miss:
        """Take the call's stamps.

        If that is impossible, because a write is running or the store has failed, this returns a
        miss with `bypass` set: the tool is to run, but its result can't be stored.
        """
        if miss.bypass:
            return miss
        tool, caller = call.tool, call.session.identity
        try:
            named, parents = tool.resources(caller, call.arguments)
            named += [each for path in call.info.reads for each in Template(path).fill({})]
            own = resources.read_tokens(named, caller)
            needed = set(own)
            if parents:  # such as `orders`, for the path `orders/{@result.id}`
                needed.update(resources.read_tokens(parents, caller))
            taken = await self._take_tokens(io, needed, spare=resources.root_tokens(caller))
        except Exception:
            return replace(miss, reason="store_error", bypass=True)
        if taken is None:
            return replace(miss, reason="write_in_progress", bypass=True)
        self._runtime.reporter.writes.forget(own)  # no earlier write can explain a later miss
        return Stamped(own={token: taken[token] for token in taken.keys() & own}, before=taken)

    async def _take_tokens(self, io: Driver, needed: set[str], spare: list[str]) -> Stamps | None:
        """Return the needed tokens' values, or None if a write holds a lease on one of them.

        The `spare` tokens are taken too, as many as possible from the start of the list. They serve
        only a tool that calls `cache.depend` after it has read its data: then tokens from before
        it began must show that nothing was written in between.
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
        """Run the tool and try to store its result. Pass `stamped` if the call has its stamps."""
        stamped = stamped or await self.stamp(io, call, miss)
        if isinstance(stamped, Miss):
            return await run_tool(io, call, stamped)
        tool, caller = call.tool, call.session.identity

        # The tool may change its arguments, so all that follows from them is worked out first.
        key_by_scope = {tool.scope: miss.key}
        if tool.kind == "workflow" and tool.scope != "session":  # a step may narrow its scope
            session_key = miss.session_key or tool.key(caller, call.arguments, "session")
            key_by_scope["session"] = session_key
        resources_in = tool.result_resources(caller, call.arguments)
        bucket = miss.bucket or _bucket(call)
        limit = tool.limit_of(call.arguments)

        began = self._clock()
        read = await self._begin_read(io, call, miss, stamped, began)
        ran = await self._run(io, call, miss, read)
        fetch = Fetch(
            key=key_by_scope.get(read.scope, miss.key),
            began=began,
            ended=self._clock(),
            cost=tool.policy.cost + read.cost,
            approximate=read.approximate,
            scope=read.scope,
            foreign=read.foreign,
            limit=limit,
        )

        try:
            payload = self._payload(call, ran)
            if resources_in:  # its paths use `{@result...}`
                await read.depend(io, self._store, caller, resources_in(_content(call, ran.value)))
            if read.spoiled:
                raise _NotStored(read.spoiled)
            if read.scope not in key_by_scope:
                raise _NotStored("nested_narrower_scope")
            # A session adopts the entries of its scope, so that it can delete them when it ends.
            if read.scope == "session" and not call.session.adopt(fetch.key, miss.bucket):
                raise _NotStored("session_ended")
            entry = self._entry(call, ran, fetch, read, payload)
            if bucket:  # a purge needs these to find the call's text in the semantic index
                late = LATE_RESOURCES if read.stamps.keys() != stamped.own.keys() else 0
                entry = replace(entry, bucket=bucket, flags=entry.flags | late)
            await self._put(io, call, fetch.key, entry)
        except _NotStored as refusal:
            ran = replace(ran, fetch=fetch, not_stored=refusal.reason)
        else:
            ran = replace(ran, fetch=replace(fetch, entry=entry))
        if ran.not_stored not in _TEACHES_NOTHING:
            await self.teach(io, call, ran)
        return ran

    def accepts(self, call: Call, result: Any) -> bool:
        """Return True if a result is an answer, which may be stored or compared with a hit."""
        return self._why_no_answer(call, result) is None

    def _why_no_answer(self, call: Call, result: Any) -> Reason | None:
        """Return why a result is no answer, such as an error that was returned as a value.

        The adapter's test comes first, and then the user's `cache_if` or else the built-in test.
        """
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
        """Give the tool's result to the semantic tier, to index the call and to learn from."""
        try:
            if (search := ran.miss.search) and search.learn:
                entry = ran.fetch.entry if ran.fetch else None
                await search.learn(io, call.info.content(ran.value), entry)
        except Exception as error:
            message = f"the semantic tier failed with {type(error).__name__}"
            self._warn(call.tool.name, "semantic", message)

    async def _begin_read(
        self, io: Driver, call: Call, miss: Miss, stamped: Stamped, now: float
    ) -> RunningRead:
        """Return the record of what the read depends on, with all that is known before it runs."""
        tool = call.tool
        read = RunningRead(
            store=self._store,
            caller=call.session.identity,
            key=miss.key,
            scope=tool.scope,
            stamps=stamped.own,
            before=stamped.before,
        )
        read.refresh = call.refresh
        if tool.is_relative(call.arguments):  # "today" means another day after midnight
            read.expires_at = midnight.after(now, self._runtime.options.timezone)
        if self._runtime.open_transaction:  # it may see what is uncommitted, or an old snapshot
            read.spoil("in_transaction")
        elif approvals.graph_holds_an_answer():  # a person's answer is for one call only
            read.spoil("human_input")
        elif tool.probe:
            await self._probe(io, call, tool.probe, read)
        return read

    async def _probe(self, io: Driver, call: Call, probe: Probe, read: RunningRead) -> None:
        """Note the source's version before the tool runs. Without one, the result isn't stored."""
        try:
            if version := await probe.take(io, call.arguments):
                read.probes.add(version)
                return
        except codec.Unstorable as error:
            self._warn(call.tool.name, "probe", f"its probe's version can't be compared: {error}")
        except Exception as error:
            self._warn(call.tool.name, "probe", f"its probe raised {type(error).__name__}")
        read.spoil("probe_failed")

    async def _run(self, io: Driver, call: Call, miss: Miss, read: RunningRead) -> Ran:
        """Run the tool as the running read, to which its steps and `cache.depend` add."""
        tool, runtime = call.tool, self._runtime
        waited_before, lost_before = call.waited, runtime.lost_dependencies
        is_workflow = tool.kind == "workflow"  # whose steps may run in other threads
        outer = running_read.set(read)
        try:
            with runtime.stray_steps.watching(read) if is_workflow else contextlib.nullcontext():
                ran = await run_tool(io, call, miss)
        finally:
            read.close()
            with contextlib.suppress(ValueError):  # an abandoned call is closed in any context
                running_read.reset(outer)
        if runtime.lost_dependencies != lost_before:  # one of them may have been this read's
            read.spoil("nested_uncacheable")
        if tool.semantic:
            # A busy event loop inflates times, so the estimate falls at once but rises slowly.
            took = call.waited - waited_before
            usual = self.usual_seconds.get(tool.name, math.inf)
            self.usual_seconds[tool.name] = min(took, 0.9 * usual + 0.1 * took)
        return ran

    def _payload(self, call: Call, ran: Ran) -> bytes:
        """Encode the result. Raises `_NotStored` if it is no answer or can't be encoded."""
        if ran.failed:
            raise _NotStored("error")
        if reason := self._why_no_answer(call, ran.value):
            raise _NotStored(reason)
        try:
            return self._runtime.codec.encode(ran.value, self._runtime.options.max_entry_bytes)
        except codec.Unstorable as error:
            self._warn(call.tool.name, "result", f"a result was not cached, because {error}")
            raise _NotStored("result_unstorable") from None

    def _entry(
        self, call: Call, ran: Ran, fetch: Fetch, read: RunningRead, payload: bytes
    ) -> Entry:
        """Choose the result's lifetime, and return its entry."""
        tool, began = call.tool, fetch.began
        after_write = ran.miss.stale_token is not None
        try:
            lifetime = self.lifetimes.choose(
                tool, fetch.key, ran.value, payload, began, after_write
            )
        except Exception as error:
            self._warn(tool.name, "ttl", f"its ttl function failed: {type(error).__name__}")
            raise _NotStored("no_lifetime") from None
        return Entry(
            payload=payload,
            stamps=read.stamps,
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
        """Store an entry. Raises `_NotStored` if it has expired already, or the store refuses."""
        remaining = entry.expires_at - self._clock()
        if remaining <= 0:
            raise _NotStored("no_lifetime")
        kept = remaining + (call.tool.policy.stale_if_error or 0.0)
        try:
            stored = await self._store.put(io, key, entry, kept)
        except Exception:
            raise _NotStored("store_error") from None
        if not stored:
            raise _NotStored("raced_write")


def _bucket(call: Call) -> str | None:
    """Return a call's semantic bucket, for a fetch that made no search, such as an audit.

    An earlier fetch of the same call may have left its text there.
    """
    tool = call.tool
    return tool.bucket(call.session.identity, call.arguments, call.code) if tool.semantic else None


def _content(call: Call, result: Any) -> Any:
    """Return the tool's own result from an adapter's reply, or None if it can't be read."""
    try:
        return call.info.content(result)
    except Exception:
        return None
