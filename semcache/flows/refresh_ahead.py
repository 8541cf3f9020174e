"""Fetching a hot entry again in the background, before it expires."""

import contextlib
import contextvars
import threading
from collections import OrderedDict
from collections.abc import Callable
from time import perf_counter

import msgspec

from semcache.driver import Driver, Flow
from semcache.events import Event
from semcache.flows.calls import Call, Check
from semcache.freshness.dependencies import current_frame
from semcache.stores.base import Entry
from semcache.support import forks
from semcache.telemetry.reporting import Reporter

HOT = 2  # hits in this process on one entry
MAX_TRACKED = 10_000
MAX_RUNNING = 8


class RefreshAhead:
    def __init__(
        self, renew: Callable[[Driver, Call, str], Flow[None]], reporter: Reporter
    ) -> None:
        self._renew, self._reporter = renew, reporter
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        # Hits by key and fetch time; None once a refresh has been tried, as each entry gets one.
        self._hits: OrderedDict[tuple[str, float], int | None] = OrderedDict()
        self._running = 0

    def on_hit(self, io: Driver, call: Call, key: str, entry: Entry) -> None:
        due = (call.event.staleness or 0.0) >= (call.tool.policy.refresh_ahead or 1.0)
        with self._lock:
            hits = self._hits.pop((key, entry.fetched_at), 0)
            start = hits is not None and hits + 1 >= HOT and due and self._running < MAX_RUNNING
            self._hits[key, entry.fetched_at] = None if start or hits is None else hits + 1
            self._running += start
            if len(self._hits) > MAX_TRACKED:
                self._hits.popitem(last=False)
        if start:
            event = Event(call.tool.name, "miss", "refresh_ahead", call.event.version, key)
            again = msgspec.structs.replace(call, event=event, stored=None, began=perf_counter())
            # It keeps the caller's identity, but is no part of a read that the caller is in.
            context = contextvars.copy_context()
            context.run(current_frame.set, None)
            io.spawn(self._refresh(io, again, key), context)

    async def _refresh(self, io: Driver, call: Call, key: str) -> None:
        tool, caller = call.tool, call.session.identity

        def unchanged() -> bool:
            # The caller has moved on, and may have reused a list or model that it passed.
            return tool.key(caller, call.arguments, tool.scope) == key

        check = call.check
        call.check = Check(lambda result: unchanged() and check(result), check.content)
        try:
            with contextlib.suppress(Exception):  # the old entry serves on, until it expires
                if unchanged():
                    await self._renew(io, call, key)
        finally:
            with self._lock:
                self._running -= 1
            self._reporter.finish(call, None)
