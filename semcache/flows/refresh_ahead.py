"""Refresh-ahead: fetching a popular entry again in the background, before it expires."""

import contextlib
import contextvars
import threading
from time import perf_counter

from cachetools import LRUCache
from msgspec.structs import replace

from semcache.calls.call import Call
from semcache.calls.outcomes import Hit, Miss, Ran
from semcache.driver import Driver
from semcache.flows.fetching import Fetcher
from semcache.flows.runtime import Runtime
from semcache.freshness.dependencies import running_read
from semcache.support import forks

HOT = 2  # the hits in this process that make an entry worth refreshing
MAX_TRACKED = 10_000  # entries whose hits are counted
MAX_RUNNING = 8  # refreshes at once


class RefreshAhead:
    """Counts the hits of tools with `refresh_ahead`, and gives each hot entry one refresh."""

    def __init__(self, runtime: Runtime, fetcher: Fetcher) -> None:
        self._runtime, self._fetcher = runtime, fetcher
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()  # collecting an abandoned refresh ends it
        # Hits by key and fetch time; None once a refresh has been tried, as each entry gets one.
        self._hits: LRUCache[tuple[str, float], int | None] = LRUCache(MAX_TRACKED)
        self._running = 0

    def on_hit(self, io: Driver, call: Call, hit: Hit) -> None:
        """Count a hit, and start a refresh in the background if one is due."""
        if not self._claim_refresh(call, hit):
            return
        again = replace(call, began=perf_counter(), waited=0.0, recorded=None)
        miss = hit.miss or Miss(hit.key, "not_found")
        miss = replace(miss, reason="refresh_ahead", stale_token=None)
        key = call.tool.key(call.session.identity, call.arguments, call.tool.scope)
        # It keeps the caller's identity, but is no part of a read that the caller is in.
        context = contextvars.copy_context()
        context.run(running_read.set, None)
        self._runtime.session.blocks.fix(context)
        io.spawn(self._refresh(io, again, miss, key), context)

    def _claim_refresh(self, call: Call, hit: Hit) -> bool:
        """Count a hit. Return True, and count a running refresh, if this hit is to start one."""
        is_old_enough = hit.staleness >= (call.tool.policy.refresh_ahead or 1.0)
        name = hit.key, hit.entry.fetched_at
        with self._lock:
            earlier_hits = self._hits.get(name, 0)
            if earlier_hits is None:
                return False
            if earlier_hits + 1 >= HOT and is_old_enough and self._running < MAX_RUNNING:
                self._hits[name] = None
                self._running += 1
                return True
            self._hits[name] = earlier_hits + 1
            return False

    async def _refresh(self, io: Driver, call: Call, miss: Miss, key: str) -> None:
        """Fetch the call again, as long as its arguments still have this key, and report it."""
        tool, info, reporter = call.tool, call.info, self._runtime.reporter

        def unchanged() -> bool:
            # The caller has moved on, and may have reused a list or model that it passed.
            return tool.key(call.session.identity, call.arguments, tool.scope) == key

        call.info = replace(info, is_answer=lambda result: unchanged() and info.accepts(result))
        ran = None
        try:
            with contextlib.suppress(Exception):  # the old entry serves on, until it expires
                if unchanged():
                    stamped = await self._fetcher.stamp(io, call, miss)
                    if not isinstance(stamped, Miss):
                        ran = await self._fetcher.fetch(io, call, miss, stamped)
        finally:
            with self._lock:
                self._running -= 1
        await reporter.finish(io, reporter.read(call, ran or Ran(miss)))
