"""Where every call begins: who makes it, and whether it is a read or a write."""

from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any

from msgspec.structs import replace

from semcache.calls.call import NO_CHECK, Call, Check, WriteCall
from semcache.declaring.tools import Tool
from semcache.driver import Driver, Flow
from semcache.events import Event
from semcache.flows import plans
from semcache.flows.reads import Reader
from semcache.flows.runtime import Runtime
from semcache.flows.writes import Writer
from semcache.policy import Policy


class Dispatcher:
    def __init__(self, runtime: Runtime, store_target: Any) -> None:
        self._reader, self.writer = Reader(runtime), Writer(runtime, store_target)
        self._runtime, self._reporter = runtime, runtime.reporter
        self._tools, self._sessions = runtime.tools, runtime.session
        self._plan = runtime.tools.make("(plan)", "workflow", Policy())

    def start(
        self,
        io: Driver,
        tool: Tool,
        arguments: dict[str, Any],
        execute: Callable[[], Any],
        check: Check = NO_CHECK,
        idempotency_key: Any = None,
    ) -> Flow[Any]:
        """The call goes on in `Reader.read` or `Writer.write`."""
        began, session = perf_counter(), self._sessions.get()
        if read_if := tool.read_if:
            if read_if.writes(arguments):
                tool = tool.as_write
            elif read_if.is_volatile(arguments):
                check = replace(check, bypass="volatile")
        if tool.kind == "write":
            reason = "write" if tool.name in self._tools else "no_policy"
            event = Event(tool.name, "write", reason, tool.policy.version)
            write = WriteCall(tool, session, arguments, execute, check, began, event=event)
            write.idempotency_key = idempotency_key
            if self._reporter.recorder:
                self._reporter.before(write, self._runtime.clock())
            return self.writer.write(io, write)
        code = check.code if check.code and not tool.has_version else tool.code or tool.find_code()
        if tool.wraps_async and io.is_async:
            code = f"{code} awaited"  # a sync lookup must not hand back what its caller will await
        call = Call(tool, session, arguments, execute, check, began, code)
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
    ) -> Flow[Any]:
        tool, check = self._tools[name], cache_if or NO_CHECK
        check = check if isinstance(check, Check) else Check(check, replaces_default=True)
        return self.start(io, tool, tool.complete(arguments), execute, check, idempotency_key)

    def plan(self, io: Driver, steps: plans.Steps, execute: plans.Execute) -> Flow[list[Any]]:
        steps = list(steps)
        caller = self._sessions.get().identity
        sequence = plans.sequence([(self._tools[name], args) for name, args in steps], caller)
        body = plans.body(io, steps, execute, self.by_name)
        if sequence is None or caller.user is None:
            return plans.run_steps(io, steps, execute, self.by_name)
        return self.start(io, self._plan, {"steps": sequence}, body)
