"""Running a read tool, and storing its result if that is safe."""

import inspect
from typing import Any

from semcache.driver import Driver
from semcache.flows.calls import Call
from semcache.flows.runtime import Runtime
from semcache.freshness.dependencies import Frame, current_frame
from semcache.freshness.lifetimes import Lifetimes
from semcache.semantic.search import Search
from semcache.stores.base import Entry, Owner, Stamps
from semcache.values import codec


class _NotStored(Exception):
    def __init__(self, reason: str) -> None:
        self.reason = reason


def _yes(verdict: object) -> bool:
    if inspect.iscoroutine(verdict):  # which would count as true
        verdict.close()
        raise TypeError("cache_if must be a plain function")
    return bool(verdict)


def owner_of(call: Call) -> Owner:
    caller = call.session.identity
    return Owner(caller.namespace, caller.tenant, caller.user, call.tool.name)


class Fetcher:
    def __init__(self, runtime: Runtime, lifetimes: Lifetimes) -> None:
        self._runtime, self._lifetimes = runtime, lifetimes
        self._store, self._clock = runtime.store, runtime.clock
        self._warn = runtime.reporter.warn_once

    async def fetch(
        self, io: Driver, call: Call, key: str, stamps: Stamps, search: Search | None = None
    ) -> Any:
        """Run the tool under stamps that were taken beforehand."""
        tool, event = call.tool, call.event
        frame = Frame(self._store, call.session.identity, key, tool.scope, stamps)
        # The tool may change its arguments, so a workflow's other key is worked out first.
        keys = {tool.scope: key}
        if tool.kind == "workflow":
            keys["session"] = tool.key(call.session.identity, call.arguments, "session")
        event.fetched_at, event.not_stored = self._clock(), "error"
        outer = current_frame.set(frame)
        if tool.kind == "workflow":
            self._runtime.workflows.add(frame)
        try:
            result = await call.run_tool(io)
        finally:
            current_frame.reset(outer)
            frame.close()
            if tool.kind == "workflow":
                self._runtime.workflows.remove(frame)
            event.fetch_seconds = self._clock() - event.fetched_at
            event.cost, event.approximate = tool.policy.cost + frame.cost, frame.approximate
        entry = None
        try:
            payload = self._payload(call, result)
            if frame.spoiled or frame.scope not in keys:
                raise _NotStored(frame.spoiled or "nested_narrower_scope")
            key = event.key = keys[frame.scope]
            bucket = None
            if search and tool.semantic:
                bucket = tool.bucket(call.session.identity, call.arguments, tool.semantic.fields)
            if frame.scope == "session" and not call.session.adopt(key, bucket):
                raise _NotStored("session_ended")
            entry = self._entry(call, key, frame, result, payload)
            await self._put(io, key, entry)
        except _NotStored as refusal:
            event.not_stored, entry = refusal.reason, None
        else:
            event.not_stored, event.staleness = None, 0.0
            event.ttl_remaining = entry.expires_at - self._clock()
            call.stored = (entry, frame.scope)
        if search and event.not_stored not in ("cache_if", "result_unstorable"):
            await self.learn(io, call, search, result, entry)
        return result

    def accepts(self, call: Call, result: Any) -> bool:
        """Whether a result is no error, by the policy and by the caller."""
        check, test = call.check, call.tool.policy.cache_if
        try:
            return _yes(check(result)) and (test is None or _yes(test(check.content(result))))
        except Exception as error:
            self._warn(call.tool.name, "cache_if", f"cache_if raised {type(error).__name__}")
            return False

    def _payload(self, call: Call, result: Any) -> bytes:
        if isinstance(result, BaseException) or not self.accepts(call, result):
            raise _NotStored("cache_if")
        try:
            return codec.encode(result, self._runtime.options.max_entry_bytes)
        except codec.Unstorable as error:
            self._warn(call.tool.name, "result", f"a result was not cached, because {error}")
            raise _NotStored("result_unstorable") from None

    async def learn(
        self, io: Driver, call: Call, search: Search, result: Any, entry: Entry | None
    ) -> None:
        try:
            if search.learn:
                await search.learn(io, result, entry)
        except Exception as error:
            message = f"the semantic tier failed with {type(error).__name__}"
            self._warn(call.tool.name, "semantic", message)

    def _entry(self, call: Call, key: str, frame: Frame, result: Any, payload: bytes) -> Entry:
        event = call.event
        began, after_write = event.fetched_at or 0.0, call.invalidated_by is not None
        try:
            lifetime = self._lifetimes.choose(call.tool, key, result, payload, began, after_write)
        except Exception as error:
            self._warn(call.tool.name, "ttl", f"its ttl function failed: {type(error).__name__}")
            raise _NotStored("no_lifetime") from None
        return Entry(
            payload,
            frame.stamps,
            fetched_at=began,
            expires_at=min(began + lifetime, frame.expires_at),
            owner=owner_of(call),
            fetch_seconds=event.fetch_seconds or 0.0,
            cost=event.cost,
            approximate=frame.approximate,
        )

    async def _put(self, io: Driver, key: str, entry: Entry) -> None:
        remaining = entry.expires_at - self._clock()
        if remaining <= 0:
            raise _NotStored("no_lifetime")
        try:
            stored = await self._store.put(io, key, entry, remaining)
        except Exception:
            raise _NotStored("store_error") from None
        if not stored:
            raise _NotStored("raced_write")
