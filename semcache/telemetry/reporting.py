"""Reports each call to the ledger, the event hooks, the log and the recording."""

import asyncio
import contextlib
import contextvars
import inspect
import logging
from collections.abc import Awaitable, Sequence
from time import perf_counter
from typing import Any

from semcache.calls.call import Call, WriteCall
from semcache.calls.outcomes import Hit, Ran
from semcache.driver import ASYNC, Driver
from semcache.events import Event, Hook
from semcache.freshness import resources
from semcache.ledger import MAX_TOOLS, Ledger
from semcache.options import Options
from semcache.reasons import Reason
from semcache.telemetry import explanations, recording
from semcache.telemetry.building import event_of
from semcache.telemetry.recent_writes import RecentWrites

# What async hooks returned and has yet to be awaited, each with the name of the event's tool.
Unfinished = Sequence[tuple[str, Awaitable[object]]]

log = logging.getLogger("semcache")
event_log = logging.getLogger("semcache.events")

_PLAIN = (str, int, float, bool, list, dict, type(None))  # the types that a model can send


class Reporter:
    """Delivers the events and warnings of one cache.

    `read` and `write` call the hooks at once. What async hooks return is handed back, for the flow
    to pass to `finish`.
    """

    def __init__(self, options: Options, ledger: Ledger) -> None:
        self.hooks: list[Hook] = []
        self.writes = RecentWrites()
        self.literals: set[str] = set()  # the segments of paths that a policy spells out
        self.recorder = None
        if options.record is not None:
            self.recorder = recording.Recorder(
                options.record,
                results=options.record_results,
                max_bytes=options.record_max_bytes,
                warn=log.warning,
            )
        self._explain, self._record_data = options.explain, options.record_data
        self._ledger = ledger
        self._warned: set[tuple[str, str]] = set()

    def before(self, call: Call, now: float) -> None:
        """Copy a call's arguments for the recording, since the tool may change them."""
        assert self.recorder
        tool = call.tool
        with contextlib.suppress(Exception):  # instance_key is the user's code
            kept = {**call.arguments, **tool.keyed(call.arguments)}
            for name in tool.policy.ignore:
                # An ignored argument that is an object is a framework's context or a connection.
                if name not in call.arguments or not isinstance(call.arguments[name], _PLAIN):
                    kept.pop(name, None)
            call.recorded = self.recorder.arguments(kept, tool.policy.ignore), now

    def read(self, call: Call, outcome: Hit | Ran) -> Unfinished:
        """Report a read that has ended."""
        miss = outcome.miss
        listening = self.hooks or call.recorded or event_log.isEnabledFor(logging.DEBUG)
        if type(outcome) is Hit and not (listening or miss) and outcome.in_place_of is None:
            # The fast path: a plain hit that nobody listens to needs no event.
            entry = outcome.entry
            self._ledger.record_hit(
                call.tool.name,
                call.session.account,
                overhead=perf_counter() - call.began,
                tier=outcome.tier,
                staleness=outcome.staleness,
                seconds=entry.fetch_seconds,
                cost=entry.cost,
            )
            return ()
        event = event_of(call, outcome)
        resource = None
        if miss and miss.stale_token:
            resource = resources.describe(miss.stale_token)
            event.resource = (
                resource if self._explain or self._record_data else self._masked(resource)
            )
            event.written_by = miss.written_by
        if self._explain:
            event.explanation = explanations.explain(event, miss.search if miss else None)
        self._ledger.record(event, call.session.account, resource)
        error = outcome.error if isinstance(outcome, Ran) else None
        reused = isinstance(outcome, Hit) or event.reason == "shared_failure"
        return self._deliver(call, event, outcome.value, error, reused)

    def write(self, call: WriteCall, result: Any, error: BaseException | None) -> Unfinished:
        """Report a write that has ended."""
        event = call.event
        event.error = event.error or (type(error).__name__ if error is not None else None)
        event.duration = perf_counter() - call.began
        event.overhead = event.duration - call.waited
        if self._explain:
            event.explanation = explanations.explain(event, None)
        self._ledger.record(event, call.session.account, None)
        reused = event.reason == "idempotent_repeat"
        return self._deliver(call, event, result, error, reused)

    def interrupted(self, call: Call, outcome: Ran) -> None:
        """Report a read that was cancelled or abandoned, and so can't wait for async hooks."""
        self._detach(self.read(call, outcome))

    async def finish(
        self, io: Driver, hooks: Unfinished, error: BaseException | None = None
    ) -> None:
        """Await async hooks, unless the caller is sync or is being cancelled."""
        if io.is_async and (error is None or isinstance(error, Exception)):
            await self._await(hooks)
        else:
            self._detach(hooks)

    def notify(self, tool: str, reason: Reason, words: str) -> None:
        """Report a change in a tool's state. The words hold no arguments."""
        self._detach(self._publish(Event(tool, "notice", reason, explanation=words), logging.INFO))

    def found_stale(self, call: Call, fetched_at: float) -> None:
        """Warn, once for each tool, that an audit found a stale entry, with the likely cause."""
        if (call.tool.name, "audit") in self._warned:
            return
        writes = self.writes.since(call.session.identity.space, fetched_at)
        cause = "no write ran in this process since the fetch, so its lifetime may be too long"
        if writes:
            named = ", ".join(map(repr, writes[:20]))
            cause = f"these writes ran since the fetch, and one may lack a path: {named}"
        self.warn_once(call.tool.name, "audit", f"an audit found a stale entry; {cause}")

    def warn_once(self, tool: str, kind: str, message: str) -> None:
        """Log a warning, unless this tool has already had one of this kind."""
        if (tool, kind) not in self._warned and len(self._warned) < 10 * MAX_TOOLS:
            self._warned.add((tool, kind))
            log.warning("%s: %s", tool, message)

    def _masked(self, resource: str) -> str:
        """Hide the values that arguments put in a path: "orders/7" becomes "orders/*"."""
        if resource in resources.UNNAMED:
            return resource
        return "/".join(part if part in self.literals else "*" for part in resource.split("/"))

    def _deliver(
        self, call: Call, event: Event, result: Any, error: BaseException | None, reused: bool
    ) -> Unfinished:
        """Record a call and publish its event. `reused` says that the tool didn't run for it."""
        if isinstance(error, GeneratorExit):
            return ()  # the collector is closing an abandoned call, and a hook may take a lock
        if self._record_data:
            event.arguments, event.result = call.arguments, result
        if self.recorder and call.recorded:
            _record(self.recorder, call, result, error is not None, reused)
        return self._publish(event, logging.DEBUG)

    def _publish(self, event: Event, level: int) -> Unfinished:
        """Give an event to the hooks and the log."""
        unfinished = []
        for hook in self.hooks:
            try:
                if (answer := hook(event)) is not None and inspect.isawaitable(answer):
                    unfinished.append((event.tool, answer))
            except Exception as error:
                self._hook_failed(event.tool, error)
        if event_log.isEnabledFor(level):
            words = f" ({event.explanation})" if event.explanation else ""
            event_log.log(
                level,
                "%s %s: %s%s",
                event.tool,
                event.outcome,
                event.reason,
                words,
                extra={"event": event},
            )
        return unfinished

    async def _await(self, hooks: Unfinished) -> None:
        for tool, hook in hooks:
            try:
                await hook
            except Exception as error:
                self._hook_failed(tool, error)

    def _detach(self, hooks: Unfinished) -> None:
        """Finish async hooks in the background or, where no event loop is running, right here."""
        if hooks and asyncio._get_running_loop():
            ASYNC.spawn(self._await(hooks), contextvars.copy_context())
        elif hooks:
            with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
                runner.run(self._await(hooks))

    def _hook_failed(self, tool: str, error: Exception) -> None:
        self.warn_once(tool, "hook", f"an event hook raised {type(error).__name__}")


def _record(
    recorder: recording.Recorder, call: Call, result: Any, failed: bool, reused: bool
) -> None:
    """Write a call to the recording, with the tool's own result in place of an adapter's reply."""
    assert call.recorded
    arguments, began = call.recorded
    caller, info = call.session.identity, call.info
    with contextlib.suppress(Exception):
        failed = failed or not info.accepts(result)
        result = info.content(result)
    recorder.write(
        call.tool.name,
        arguments,
        result,
        error=failed,
        tenant=caller.tenant,
        user=caller.user,
        session=caller.session,
        vary=caller.vary,
        time=began,
        duration=call.waited,
        hit=reused,
        workflow=call.tool.kind == "workflow",
        annotations=info.annotations,
    )
