"""Where every call begins: this finds out who is calling, and whether it is a read or a write."""

from collections.abc import Callable, Mapping
from functools import partial
from time import perf_counter
from typing import Any

from msgspec.structs import replace

from semcache.calls.call import Call, WriteCall
from semcache.calls.info import NO_INFO, CallInfo, is_yes
from semcache.declaring.read_if import likely_connection_change
from semcache.declaring.tools import Tool
from semcache.driver import Driver, Flow, run
from semcache.events import Event
from semcache.flows import plans
from semcache.flows.reads import Reader
from semcache.flows.runtime import Runtime
from semcache.flows.sql_connections import ConnectionStates
from semcache.flows.writes import Writer
from semcache.policy import Policy
from semcache.reasons import Reason


class Dispatcher:
    """Builds the `Call` for each use of a tool, and hands it to the `Reader` or the `Writer`.

    Its methods return a flow that has not begun, which the caller awaits or gives to `run`.
    """

    def __init__(self, runtime: Runtime, store_target: Any) -> None:
        self._reader = Reader(runtime)
        self.writer = Writer(runtime, store_target)
        self._connections = ConnectionStates(runtime.reporter)
        self._plan_tool = runtime.tools.make("(plan)", "workflow", Policy())
        self._runtime, self._reporter, self._codes = runtime, runtime.reporter, runtime.codes
        self._tools, self._sessions = runtime.tools, runtime.session

    def start(
        self,
        io: Driver,
        tool: Tool,
        arguments: dict[str, Any],
        execute: Callable[[], Any],
        info: CallInfo = NO_INFO,
        idempotency_key: Any = None,
    ) -> Flow[Any]:
        """Start a call of a tool. `execute` runs the tool itself, with these arguments."""
        began = perf_counter()
        session = self._sessions.get(tool.scope)

        # With `read_if`, as for a SQL tool, the arguments decide between a read and a write.
        if read_if := tool.read_if:
            if read_if.writes(arguments):
                tool = tool.as_write
            elif read_if.is_volatile(arguments):  # such as SELECT random()
                info = replace(info, bypass="volatile")

        if tool.kind == "write":
            # A tool that nobody has declared counts as a write, since it might be one.
            reason: Reason = "write" if tool.name in self._tools else "no_policy"
            write = WriteCall(
                tool=tool,
                session=session,
                arguments=arguments,
                execute=execute,
                info=info,
                began=began,
                event=Event(tool.name, "write", reason, tool.policy.version),
                idempotency_key=idempotency_key,
            )
            if self._reporter.recorder:
                self._reporter.before(write, self._runtime.clock())
            find_change = read_if.connection_change if read_if else likely_connection_change
            if change := find_change(arguments):  # such as BEGIN or USE
                return self._connections.write(io, write, change, perform=self.writer.write)
            return self.writer.write(io, write)

        # A read may use only entries of its own code version. Mostly that is known already.
        code = tool.fixed_code
        if info is not NO_INFO or (code is None and tool.binder):
            code, info = self._codes.find(tool, info, arguments)
        if tool.wraps_async and io.is_async:
            code = f"{code} awaited"  # a sync lookup must not hand back what its caller will await
        call = Call(
            tool=tool,
            session=session,
            arguments=arguments,
            execute=execute,
            info=info,
            began=began,
            code=code,
        )
        if self._connections.by_tool:
            self._connections.keep_apart(call)
        if self._reporter.recorder:
            self._reporter.before(call, self._runtime.clock())
        return self._reader.read(io, call)

    def by_name(
        self,
        io: Driver,
        name: str,
        arguments: Mapping[str, Any],
        execute: Callable[[], Any],
        cache_if: Callable[[Any], object] | None = None,
        idempotency_key: Any = None,
        info: CallInfo | None = None,
    ) -> Flow[Any]:
        """Start a call that names its tool, as `cache.call` and the adapters do."""
        tool = self._tools[name]
        arguments = tool.complete(arguments)
        if info is None:
            info = NO_INFO
        elif info.writes is not None:  # the adapter overrides the policy: this call is a write
            # Without `read_if` the statement's tables are unknown, so every table is invalidated.
            paths = tuple(path.replace("{@tables}", "*") for path in info.writes)
            tool = self._tools.make(name, "write", Policy(writes=paths))
            idempotency_key = None
        elif info.warning:
            self._reporter.warn_once(name, info.bypass or "adapter", info.warning)
        if cache_if:  # it applies as well as the adapter's own test
            is_answer = info.is_answer
            info = replace(
                info,
                is_answer=lambda reply: is_yes(is_answer(reply)) and cache_if(reply),
                replaces_default=True,
            )
        return self.start(io, tool, arguments, execute, info, idempotency_key)

    def plan(self, io: Driver, steps: plans.Steps, execute: plans.Execute) -> Flow[list[Any]]:
        """Start `cache.plan`: a list of calls that is cached as one workflow, if it can be."""
        steps = list(steps)
        caller = self._sessions.get().identity
        step_keys = plans.step_keys([(self._tools[name], args) for name, args in steps], caller)
        run_steps = partial(plans.run_steps, io, steps, execute, self.by_name)
        if step_keys is None or caller.user is None:  # each step may still hit by itself
            return run_steps()
        body = run_steps if io.is_async else lambda: run(run_steps())
        return self.start(io, self._plan_tool, {"steps": step_keys}, body)
