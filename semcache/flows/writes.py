"""The write flow: invalidate, hold a lease while the tool runs, and invalidate again."""

import asyncio
import inspect
import os
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Any

import msgspec

from semcache.driver import ASYNC, SYNC, Driver, Flow, run
from semcache.errors import IdentityError
from semcache.flows.calls import Call
from semcache.flows.runtime import Runtime
from semcache.freshness import dependencies
from semcache.freshness.resources import Resource, write_tokens
from semcache.idempotency.once import Idempotency
from semcache.keys.identity import HOW_TO_IDENTIFY, Identity
from semcache.support.renewal import Keeper, Step


def may_still_commit(error: BaseException | None) -> bool:
    """Whether the caller gave up on the back end, rather than heard from it."""
    for _ in range(10):  # clients wrap a time-out in their own errors; chains can loop
        if error is None:
            break
        # HTTP, database and RPC clients each have a time-out class that isn't TimeoutError.
        names = " ".join(cls.__name__.lower() for cls in type(error).__mro__)
        if not isinstance(error, Exception) or any(
            word in names for word in ("timeout", "timedout", "deadline", "cancelled")
        ):
            return True
        if isinstance(error, ExceptionGroup):
            return any(map(may_still_commit, error.exceptions))
        error = error.__cause__ or error.__context__
    return False


class Writer:
    def __init__(self, runtime: Runtime, store_target: Any) -> None:
        self._runtime = runtime
        self._store = runtime.store
        self._keeper = Keeper(runtime.options.lease / 4)
        self.idempotency = Idempotency(store_target, runtime.options, runtime.clock)

    async def invalidate(self, io: Driver, caller: Identity, resources: list[Resource]) -> None:
        tokens = _tokens("invalidate", caller, resources)
        dependencies.spoil("nested_write")
        await self._protected(io, lambda io: self._store.delete(io, tokens))

    async def write(self, io: Driver, call: Call) -> Any:
        tool, caller = call.tool, call.session.identity
        tokens = _tokens(tool.name, caller, tool.resources(caller, call.arguments))
        dependencies.spoil("nested_write")
        if dependencies.current_frame.get() is None:
            self._runtime.workflows.adopt(caller, None)
        result = None
        try:
            key = _idempotency_key(call)
            if key is None:
                result = await self._leased(io, call, tokens)
            else:
                result = await self.idempotency.once(
                    io, call, key, lambda: self._leased(io, call, tokens)
                )
        finally:
            self._runtime.reporter.finish(call, result)
        if inspect.iscoroutine(result):
            # A plain function handed back work that hasn't run yet: that is the real write.
            rest = msgspec.structs.replace(call, execute=lambda: result)
            return self._leased(ASYNC, rest, tokens)
        return result

    async def _leased(self, io: Driver, call: Call, tokens: list[str]) -> Any:
        if not tokens:
            return await call.run_tool(io)
        store, options = self._store, self._runtime.options
        holder, grace = os.urandom(8).hex(), 0.0

        def lease(io: Driver) -> Flow[None]:
            return store.lease(io, tokens, holder, options.lease)

        def release(io: Driver) -> Flow[None]:
            return store.release(io, tokens, holder, grace)

        def when_done(future: Any) -> None:
            nonlocal grace
            gave_up = future.cancelled() or may_still_commit(future.exception())
            grace = options.grace if gave_up else 0.0
            renewal.close()
            run(release(SYNC))

        renewal, result = ExitStack(), None
        try:
            await self._protected(io, lease)
            if store.shared:
                renewal.enter_context(self._keeper.renewing(lease, release))
            try:
                result = await call.run_tool(io)
            except BaseException as error:
                grace = options.grace if may_still_commit(error) else 0.0
                if isinstance(error, GeneratorExit):
                    io = SYNC  # a coroutine that is being closed may not suspend
                raise
            return result
        finally:
            if isinstance(result, asyncio.Future | Future):  # the real write is still running
                result.add_done_callback(when_done)
            else:
                renewal.close()
                await self._protected(io, release)

    async def _protected(self, io: Driver, step: Step) -> None:
        # A store in this process never suspends, so there is nothing to interrupt.
        await (io.protect(step(io)) if self._store.shared else step(io))


def _tokens(what: str, caller: Identity, resources: list[Resource]) -> list[str]:
    if caller.tenant is None and not all(resource.public for resource in resources):
        raise IdentityError(f"{what} changes a tenant's data but has no tenant; {HOW_TO_IDENTIFY}")
    return write_tokens(resources, caller)


def _idempotency_key(call: Call) -> Any:
    source = call.tool.policy.idempotency_key
    if call.idempotency_key is not None or source is None:
        return call.idempotency_key
    return call.arguments.get(source) if isinstance(source, str) else source(call.arguments)
