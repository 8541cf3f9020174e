"""The write flow: invalidate, hold a lease while the tool runs, and invalidate again.

Taking the lease deletes the tokens of the write's resources, which invalidates every entry that
was stamped with them. While it is held no new tokens are issued, so reads of those resources go to
their tools and store nothing. Ending it deletes the tokens once more.

Most of this file is about when a write has really ended, which may be later than its tool's return:

- inside a transaction, when that commits or rolls back;
- if it returns a future or a stream, when that finishes;
- if the back end may still commit, as after a time-out, only after the `grace` period.
"""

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


class Writer:
    """Runs the writes of one cache, and its calls of `invalidate`."""

    def __init__(self, runtime: Runtime, store_target: Any) -> None:
        self._runtime, self._store = runtime, runtime.store
        self._renewer = Renewer(period=runtime.options.lease / 4)
        self.idempotency = Idempotency(store_target, runtime.options, runtime.clock, runtime.codec)

    async def write(self, io: Driver, call: WriteCall) -> Any:
        """Run a write tool under a lease, report the call, and return the tool's result."""
        tool, caller, reporter = call.tool, call.session.identity, self._runtime.reporter
        named, parents = tool.resources(caller, call.arguments)
        run_under_lease = partial(
            self._run_under_lease,
            tokens=_tokens(tool.name, caller, named),
            parents=_tokens(tool.name, caller, parents),
            function=call.execute,  # before an idempotency key wraps it
        )
        self._spoil_outer_read(call.session)
        self._runtime.background.begin()
        # End the leases of earlier transactions now, before this write opens a new one.
        await self._runtime.databases.settle(io)
        call.transaction = self._runtime.open_transaction
        try:
            key = _idempotency_key(call)
            if key is None:
                result = await run_under_lease(io, call)
            else:
                perform = partial(run_under_lease, io, call)
                result = await self.idempotency.once(io, call, key, perform)
        except BaseException as error:
            await reporter.finish(io, reporter.write(call, None, error), error)
            raise
        await reporter.finish(io, reporter.write(call, result, None))
        if inspect.iscoroutine(result):
            # A plain function handed back work that hasn't run yet: that is the real write.
            return run_under_lease(ASYNC, replace(call, execute=lambda: result))
        return result

    async def invalidate(
        self, io: Driver, session: Session, caller: Identity, resources: list[Resource]
    ) -> None:
        """Invalidate the readers of some resources, for a change that was made by no tool."""
        tokens = _tokens("invalidate", caller, resources)
        self._spoil_outer_read(session)
        self._runtime.reporter.writes.forget(tokens)
        if self._runtime.open_transaction:
            # The change isn't committed yet, so it needs a lease until the transaction ends.
            write = _RunningWrite(self._runtime, tokens, parents=[])
            return await write.run(io, self._renewer, partial(write.end, gave_up=False))
        if not self._runtime.options.autocommit:  # the session invalidates again when it ends
            session.uncommitted.add(self._store, tokens, self._runtime.clock())
        deletion = self._store.delete(io, tokens)
        await (io.protect(deletion) if self._store.shared else deletion)

    def _run_under_lease(
        self,
        io: Driver,
        call: WriteCall,
        tokens: list[str],
        parents: list[str],
        function: Callable[[], Any],
    ) -> Flow[Any]:
        write = _ToolWrite(self._runtime, call, tokens, parents, function)
        return write.run(io, self._renewer, write.perform)

    def _spoil_outer_read(self, session: Session) -> None:
        """Keep a read or workflow that made this write from being stored: a hit would skip it."""
        runtime = self._runtime
        if read := dependencies.running_read.get():
            read.spoil("nested_write")
        elif runtime.stray_steps.wanted(who := runtime.who(session)):
            # It may have come from a workflow's thread pool. A step with no entry spoils that.
            step = Step(store=self._store, caller=session.identity, scope="public")
            runtime.stray_steps.add(who, step)


class _RunningWrite:
    """A write's lease, which ends with the write or with the `cache.transaction()` around it."""

    def __init__(self, runtime: Runtime, tokens: list[str], parents: list[str]) -> None:
        options = runtime.options
        self.lease = Lease(runtime.store, tokens, parents, options.lease, options.grace)
        self._transaction = runtime.open_transaction

    async def run(self, io: Driver, renewer: Renewer, perform: Callable[[Driver], Flow[T]]) -> T:
        """Take the lease and call `perform`, which sees to its end. If it raises, end it here."""
        try:
            try:
                await self.lease.take(io, renewer)
                return await perform(io)
            except BaseException as error:
                await self.end(io.after(error), gave_up=False)
                raise
        except BaseException:
            # End it again, in case a KeyboardInterrupt cut the cleanup above short.
            run(self.end(SYNC, gave_up=False))
            raise

    async def end(self, io: Driver, gave_up: bool) -> None:
        """End the lease, or leave that to the open transaction. It is safe to call this again.

        `gave_up` means that the back end may still commit, so the lease gets the grace period.
        """
        self.lease.gave_up |= gave_up
        left_to_transaction = self._transaction and self._transaction.keep(self._transaction_ended)
        if not left_to_transaction:
            await self._end_outside_transaction(io)

    async def _end_outside_transaction(self, io: Driver) -> None:
        await self.lease.end(io)

    async def _transaction_ended(self, io: Driver, error: BaseException | None) -> None:
        self.lease.gave_up |= may_still_commit(error)
        await self.lease.end(io)


class _ToolWrite(_RunningWrite):
    """One run of a write tool, whose result says when and how its lease ends.

    Args:
        tokens: The tokens of the resources that the call's arguments name.
        parents: The tokens of the resources below which its result will name some. With the path
            `orders/{@result.id}`, the id is unknown until the tool returns. Meanwhile all reads
            under `orders` bypass the cache. Afterwards only that order is invalidated.
        function: The tool's own function, in which to look for database connections.
    """

    def __init__(
        self,
        runtime: Runtime,
        call: WriteCall,
        tokens: list[str],
        parents: list[str],
        function: Callable[[], Any],
    ) -> None:
        super().__init__(runtime, tokens, parents)
        self._runtime, self._call, self._function = runtime, call, function
        self._tokens, self._parents = tokens, parents
        self._resources_in = call.tool.result_resources(call.session.identity, call.arguments)

    async def perform(self, io: Driver) -> Any:
        """Run the tool, and end the lease or arrange for its end."""
        self._note_for_events()
        try:
            result = await self._call.run_tool(io)
        except BaseException as error:
            gave_up = may_still_commit(error) or bool(self._call.info.timed_out(error))
            await self.end(io.after(error), gave_up)
            raise
        if not (self._tokens or self._parents):  # `writes=[]`, so there is no lease
            return result
        if isinstance(result, asyncio.Future | Future):  # the real write is still running
            result.add_done_callback(self._future_finished)
        elif (stream := write_streams.watched(result, self.end)) is not None:
            return stream
        elif inspect.iscoroutine(result):  # it hasn't begun, and takes a lease of its own
            self.lease.from_result = []
            await self.end(io, gave_up=False)
        else:
            await self._end_with_result(io, result)
        return result

    async def _end_with_result(self, io: Driver, result: Any) -> None:
        """End the lease, after reading from the result what was written and whether it is over."""
        call, info = self._call, self._call.info
        gave_up = True  # if the result can't be read
        with contextlib.suppress(Exception):
            content = info.content(result)
            fields = opened(content)  # once, for the three tests that look inside it
            gave_up = (
                inspect.isawaitable(result)
                or bool(info.timed_out(result))
                or write_streams.holds_work(fields)
                or may_still_commit(fields, call.tool.name)
            )
            # An error names nothing reliably, so then all that is under `parents` is invalidated.
            if self._resources_in and info.accepts(result) and not is_error(fields):
                named = self._resources_in(content)
                self.lease.from_result = write_tokens(named, call.session.identity)
        self._note_for_events()
        await self.end(io, gave_up)

    async def _end_outside_transaction(self, io: Driver) -> None:
        """End the lease, allowing for a database transaction that the cache wasn't told of."""
        runtime, lease = self._runtime, self.lease
        if not (runtime.options.autocommit or lease.ended):
            # The request may commit later, so the session invalidates again when it ends.
            self._call.session.uncommitted.add(runtime.store, lease.reached, runtime.clock())
            if connections := open_connections(self._function):
                if not all(map(is_in_memory, connections)):
                    runtime.databases.keep(lease, connections)  # until they commit or roll back
                    return
                # All callers see the same rows in memory, so reads may be stored until a rollback.
                runtime.databases.keep(lease.again(), connections)
        await lease.end(io)

    def _future_finished(self, future: Any) -> None:
        if future.cancelled():
            run(self.end(SYNC, gave_up=True))
        elif (error := future.exception()) is not None:
            run(self.end(SYNC, gave_up=may_still_commit(error)))
        else:
            run(self._end_with_result(SYNC, future.result()))

    def _note_for_events(self) -> None:
        """Record this write, so that the event of a later miss can name it as the cause."""
        call = self._call
        tokens = [*self._tokens, *(self.lease.from_result or self._parents)]
        now = self._runtime.clock()
        self._runtime.reporter.writes.add(call.session.identity.space, call.tool.name, tokens, now)


def _tokens(what: str, caller: Identity, resources: list[Resource]) -> list[str]:
    """Return the tokens that a write to these resources deletes. `what` names it in an error."""
    if caller.tenant is None and not all(resource.public for resource in resources):
        raise IdentityError(f"{what} changes a tenant's data but has no tenant; {HOW_TO_IDENTIFY}")
    return write_tokens(resources, caller)


def _idempotency_key(call: WriteCall) -> Any:
    """Return the key that the caller gave, or else the one that the policy takes from arguments."""
    if call.idempotency_key is not None:
        return call.idempotency_key
    source = call.tool.policy.idempotency_key  # an argument's name, or a function of them all
    if source is None or call.info.follow_up:
        return None
    return call.arguments.get(source) if isinstance(source, str) else source(call.arguments)
