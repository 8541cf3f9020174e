"""Where every call begins: who makes it, and whether it is a read or a write."""

from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any

from msgspec.structs import replace

from semcache.calls.call import Call, WriteCall
from semcache.calls.info import NO_INFO, CallInfo, is_yes
from semcache.declaring.read_if import likely_connection_change
from semcache.declaring.tools import Tool
from semcache.driver import Driver, Flow
from semcache.events import Event
from semcache.flows import plans
from semcache.flows.reads import Reader
from semcache.flows.runtime import Runtime
from semcache.flows.sql_connections import ConnectionStates
from semcache.flows.writes import Writer
from semcache.policy import Policy
from semcache.reasons import Reason


class Dispatcher:
    def __init__(self, runtime: Runtime, store_target: Any) -> None:
        self._reader, self.writer = Reader(runtime), Writer(runtime, store_target)
        self._runtime, self._reporter, self._codes = runtime, runtime.reporter, runtime.codes
        self._tools, self._sessions = runtime.tools, runtime.session
        self._connections = ConnectionStates(runtime.reporter)
        self._plan = runtime.tools.make("(plan)", "workflow", Policy())

    def start(
        self,
        io: Driver,
        tool: Tool,
        arguments: dict[str, Any],
        execute: Callable[[], Any],
        info: CallInfo = NO_INFO,
        idempotency_key: Any = None,
    ) -> Flow[Any]:
        """The call goes on in `Reader.read` or `Writer.write`."""
        began, session = perf_counter(), self._sessions.get(tool.scope)
        if read_if := tool.read_if:
            if read_if.writes(arguments):
                tool = tool.as_write
            elif read_if.is_volatile(arguments):
                info = replace(info, bypass="volatile")
        if tool.kind == "write":
            reason: Reason = "write" if tool.name in self._tools else "no_policy"
            event = Event(tool.name, "write", reason, tool.policy.version)
            write = WriteCall(tool, session, arguments, execute, info, began, event=event)
            write.idempotency_key = idempotency_key
            if self._reporter.recorder:
                self._reporter.before(write, self._runtime.clock())
            find_change = read_if.connection_change if read_if else likely_connection_change
            if change := find_change(arguments):
                return self._connections.write(io, write, change, self.writer.write)
            return self.writer.write(io, write)
        code = tool.fixed_code
        if info is not NO_INFO or (code is None and tool.binder):
            code, info = self._codes.find(tool, info, arguments)
        if tool.wraps_async and io.is_async:
            code = f"{code} awaited"  # a sync lookup must not hand back what its caller will await
        call = Call(tool, session, arguments, execute, info, began, code)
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
        tool = self._tools[name]
        arguments = tool.complete(arguments)
        if info is None:
            info = NO_INFO
        elif info.writes is not None:
            # Only a tool with `read_if` knows its tables, so here they are all of them.
            paths = tuple(path.replace("{@tables}", "*") for path in info.writes)
            tool, idempotency_key = self._tools.make(name, "write", Policy(writes=paths)), None
        elif info.warning:
            self._reporter.warn_once(name, info.bypass or "adapter", info.warning)
        if cache_if:
            is_answer = info.is_answer
            info = replace(
                info,
                is_answer=lambda reply: is_yes(is_answer(reply)) and cache_if(reply),
                replaces_default=True,
            )
        return self.start(io, tool, arguments, execute, info, idempotency_key)

    def plan(self, io: Driver, steps: plans.Steps, execute: plans.Execute) -> Flow[list[Any]]:
        steps = list(steps)
        caller = self._sessions.get().identity
        sequence = plans.sequence([(self._tools[name], args) for name, args in steps], caller)
        body = plans.body(io, steps, execute, self.by_name)
        if sequence is None or caller.user is None:
            return plans.run_steps(io, steps, execute, self.by_name)
        return self.start(io, self._plan, {"steps": sequence}, body)
