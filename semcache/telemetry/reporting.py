"""Handing events to the ledger, the hooks and the log."""

import logging
from collections.abc import Callable
from time import perf_counter
from typing import Any

from semcache.events import Event
from semcache.flows.calls import Call
from semcache.ledger import MAX_TOOLS, Ledger
from semcache.options import Options
from semcache.telemetry import explanations

Hook = Callable[[Event], object]

log = logging.getLogger("semcache")
event_log = logging.getLogger("semcache.events")


class Reporter:
    def __init__(self, options: Options, ledger: Ledger) -> None:
        self.hooks: list[Hook] = []
        self._explain, self._record_data = options.explain, options.record_data
        self._ledger = ledger
        self._warned: set[tuple[str, str]] = set()

    def finish(self, call: Call, result: Any) -> None:
        event = call.event
        event.duration = duration = perf_counter() - call.began
        event.overhead = duration - call.waited
        if self._explain:
            event.explanation = explanations.explain(event, call.detail, call.invalidated_by)
        if self._record_data:
            event.arguments, event.result = call.arguments, result
        self._ledger.record(event, call.session.account, call.invalidated_by)
        if self.hooks or event_log.isEnabledFor(logging.DEBUG):
            self._publish(event, logging.DEBUG)

    def notify(self, tool: str, reason: str, words: str) -> None:
        """Report a change in a tool's state. The words hold no arguments."""
        self._publish(Event(tool, "notice", reason, explanation=words), logging.INFO)

    def warn_once(self, tool: str, kind: str, message: str) -> None:
        if (tool, kind) not in self._warned and len(self._warned) < 10 * MAX_TOOLS:
            self._warned.add((tool, kind))
            log.warning("%s: %s", tool, message)

    def _publish(self, event: Event, level: int) -> None:
        for hook in self.hooks:
            try:
                hook(event)
            except Exception as error:
                self.warn_once(event.tool, "hook", f"an event hook raised {type(error).__name__}")
        if event_log.isEnabledFor(level):
            words = f" ({event.explanation})" if event.explanation else ""
            message = (event.tool, event.outcome, event.reason, words)
            event_log.log(level, "%s %s: %s%s", *message, extra={"event": event})
