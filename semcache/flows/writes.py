"""The write flow: invalidate, hold a lease while the tool runs, and invalidate again."""

import asyncio
import contextlib
import inspect
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from semcache.calls.call import WriteCall
from semcache.driver import ASYNC, SYNC, Driver, Flow, run
from semcache.errors import IdentityError
from semcache.flows import write_streams
from semcache.flows.runtime import Runtime
from semcache.freshness import dependencies
from semcache.freshness.databases import is_in_memory, open_connections
from semcache.freshness.dependencies import Step
from semcache.freshness.leases import Lease
from semcache.freshness.resources import Resource, write_tokens
from semcache.idempotency.once import Idempotency
from semcache.keys.identity import HOW_TO_IDENTIFY, Identity
from semcache.keys.sessions import Session
from semcache.stores.renewal import Renewer
from semcache.values.results import is_error, may_still_commit
from semcache.values.results.reading import opened

T = TypeVar("T")
Execute = Callable[[], Any]


class Writer:
    def __init__(self, runtime: Runtime, store_target: Any) -> None:
        self._runtime, self._store = runtime, runtime.store
        self._renewer = Renewer(runtime.options.lease / 4)
        self.idempotency = Idempotency(store_target, runtime.options, runtime.clock, runtime.codec)

    async def invalidate(
        self, io: Driver, session: Session, caller: Identity, resources: list[Resource]
    ) -> None:
        tokens = _tokens("invalidate", caller, resources)
        self._spoil_readers(session)
        self._runtime.reporter.writes.forget(tokens)
        if self._runtime.open_transaction:
            write = _RunningWrite(self._runtime, tokens, [])
            return await write.run(io, self._renewer, lambda io: write.end(io, gave_up=False))
        if not self._runtime.options.autocommit:
            session.uncommitted.add(self._store, tokens, self._runtime.clock())
        deletion = self._store.delete(io, tokens)
        await (io.protect(deletion) if self._store.shared else deletion)

    async def write(self, io: Driver, call: WriteCall) -> Any:
        tool, caller, reporter = call.tool, call.session.identity, self._runtime.reporter
        named, parents = tool.resources(caller, call.arguments)
        leased = partial(
            self._leased,
            tokens=_tokens(tool.name, caller, named),
            parents=_tokens(tool.name, caller, parents),
            tool=call.execute,  # before an idempotency key wraps it
        )
        self._spoil_readers(call.session)
        self._runtime.background.begin()
        await self._runtime.databases.settle(io)  # before this write opens a new transaction
        call.transaction = self._runtime.open_transaction
        try:
            if (key := _idempotency_key(call)) is None:
                result = await leased(io, call)
            else:
                result = await self.idempotency.once(io, call, key, lambda: leased(io, call))
        except BaseException as error:
            await reporter.finish(io, reporter.write(call, None, error), error)
            raise
        await reporter.finish(io, reporter.write(call, result, None))
        if inspect.iscoroutine(result):
            # A plain function handed back work that hasn't run yet: that is the real write.
            return leased(ASYNC, replace(call, execute=lambda: result))
        return result

    def _spoil_readers(self, session: Session) -> None:
        """Keep a read or workflow that this write is a step of from being stored."""
        runtime = self._runtime
        if read := dependencies.running_read.get():
            read.spoil("nested_write")
        elif runtime.stray_steps.wanted(who := runtime.who(session)):
            runtime.stray_steps.add(who, Step(self._store, session.identity, "public"))

    def _leased(
        self, io: Driver, call: WriteCall, tokens: list[str], parents: list[str], tool: Execute
    ) -> Flow[Any]:
        write = _ToolWrite(self._runtime, call, tokens, parents, tool)
        return write.run(io, self._renewer, write.perform)


class _RunningWrite:
    """A lease, which ends with the write or with the transaction that the write is in."""

    def __init__(self, runtime: Runtime, tokens: list[str], parents: list[str]) -> None:
        options = runtime.options
        self.lease = Lease(runtime.store, tokens, parents, options.lease, options.grace)
        self._transaction = runtime.open_transaction

    async def run(self, io: Driver, renewer: Renewer, perform: Callable[[Driver], Flow[T]]) -> T:
        """`perform` sees to the ending, unless it is cut short."""
        try:
            try:
                await self.lease.take(io, renewer)
                return await perform(io)
            except BaseException as error:
                await self.end(io.after(error), gave_up=False)
                raise
        except BaseException:
            # An interrupt can land anywhere, even in the handler above, but not in both.
            run(self.end(SYNC, gave_up=False))
            raise

    async def end(self, io: Driver, gave_up: bool) -> None:
        self.lease.gave_up |= gave_up
        if not (self._transaction and self._transaction.keep(self._transaction_ended)):
            await self._end_outside_transaction(io)

    async def _end_outside_transaction(self, io: Driver) -> None:
        await self.lease.end(io)

    async def _transaction_ended(self, io: Driver, error: BaseException | None) -> None:
        self.lease.gave_up |= may_still_commit(error)
        await self.lease.end(io)


class _ToolWrite(_RunningWrite):
    """`parents` has the tokens of the resources below which its result will name some."""

    def __init__(
        self,
        runtime: Runtime,
        call: WriteCall,
        tokens: list[str],
        parents: list[str],
        tool: Execute,
    ) -> None:
        super().__init__(runtime, tokens, parents)
        self._runtime, self._call, self._tokens, self._parents = runtime, call, tokens, parents
        self._tool = tool
        self._named_by = call.tool.result_resources(call.session.identity, call.arguments)

    async def perform(self, io: Driver) -> Any:
        self._note()
        try:
            result = await self._call.run_tool(io)
        except BaseException as error:
            gave_up = may_still_commit(error) or bool(self._call.info.timed_out(error))
            await self.end(io.after(error), gave_up)
            raise
        if not (self._tokens or self._parents):
            return result
        if isinstance(result, asyncio.Future | Future):  # the real write is still running
            result.add_done_callback(self._when_done)
        elif (stream := write_streams.watched(result, self.end)) is not None:
            return stream
        elif inspect.iscoroutine(result):  # it hasn't begun, and takes a lease of its own
            self.lease.from_result = []
            await self.end(io, gave_up=False)
        else:
            await self._returned(io, result)
        return result

    async def _returned(self, io: Driver, result: Any) -> None:
        info, gave_up = self._call.info, True
        with contextlib.suppress(Exception):  # a reply that can't be read is in doubt
            content = info.content(result)
            outside = opened(content)  # once, for the three questions
            gave_up = (
                inspect.isawaitable(result)
                or bool(info.timed_out(result))
                or write_streams.holds_work(outside)
                or may_still_commit(outside, self._call.tool.name)
            )
            if self._named_by and info.accepts(result) and not is_error(outside):
                named = self._named_by(content)
                self.lease.from_result = write_tokens(named, self._call.session.identity)
        self._note()
        await self.end(io, gave_up)

    async def _end_outside_transaction(self, io: Driver) -> None:
        """The database may have a transaction open all the same."""
        runtime, lease = self._runtime, self.lease
        if not (runtime.options.autocommit or lease.ended):
            self._call.session.uncommitted.add(runtime.store, lease.reached, runtime.clock())
            if connections := open_connections(self._tool):
                if not all(map(is_in_memory, connections)):
                    return runtime.databases.keep(lease, connections)
                # Everyone sees the same rows there, so reads may be stored until a rollback.
                runtime.databases.keep(lease.again(), connections)
        await lease.end(io)

    def _when_done(self, future: Any) -> None:
        if future.cancelled() or future.exception() is not None:
            run(self.end(SYNC, future.cancelled() or may_still_commit(future.exception())))
        else:
            run(self._returned(SYNC, future.result()))

    def _note(self) -> None:
        call, tokens = self._call, [*self._tokens, *(self.lease.from_result or self._parents)]
        space, now = call.session.identity.space, self._runtime.clock()
        self._runtime.reporter.writes.add(space, call.tool.name, tokens, now)


def _tokens(what: str, caller: Identity, resources: list[Resource]) -> list[str]:
    if caller.tenant is None and not all(resource.public for resource in resources):
        raise IdentityError(f"{what} changes a tenant's data but has no tenant; {HOW_TO_IDENTIFY}")
    return write_tokens(resources, caller)


def _idempotency_key(call: WriteCall) -> Any:
    source = None if call.info.follow_up else call.tool.policy.idempotency_key
    if call.idempotency_key is not None or source is None:
        return call.idempotency_key
    return call.arguments.get(source) if isinstance(source, str) else source(call.arguments)
