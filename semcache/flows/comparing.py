"""Running the tool in place of a hit, and comparing the two: shadow mode, and every audit."""

import contextlib
import random
from typing import Any

from msgspec.structs import replace

from semcache.calls.call import Call
from semcache.calls.outcomes import Hit, Miss, Ran
from semcache.driver import Driver
from semcache.flows.fetching import Fetcher, run_tool
from semcache.flows.runtime import Runtime
from semcache.stores import names
from semcache.values.equality import same


class Comparer:
    def __init__(self, runtime: Runtime, fetcher: Fetcher) -> None:
        self._runtime, self._fetcher = runtime, fetcher
        self._random = random.Random(runtime.options.seed)

    async def check(self, io: Driver, call: Call, hit: Hit) -> Hit | Ran:
        """The hit itself, unless it is to be held back."""
        miss = hit.miss or Miss(hit.key, "not_found")
        if call.tool.shadow:  # the entry is left as a hit would leave it
            ran = replace(await run_tool(io, call, miss), shadowing=hit)
        elif self._audits(call, miss):
            ran = await self._fetcher.fetch(io, call, replace(miss, reason="audit"))
        else:
            return hit
        # A difference says nothing if a write came between, or if only a transaction can see it.
        overtaken = ran.miss.bypass or ran.not_stored in ("raced_write", "nested_write")
        if ran.failed or not self._fetcher.accepts(call, ran.value):
            return ran
        if overtaken or self._runtime.open_transaction:
            return ran
        ran = replace(ran, right=_compare(call, hit.value, ran.value))
        if call.tool.shadow:
            await self._fetcher.teach(io, call, ran)
        elif ran.right is False and not miss.search:
            await self._was_stale(io, call, hit, ran)
        return ran

    def _audits(self, call: Call, miss: Miss) -> bool:
        if miss.search:
            return miss.search.audit
        share = call.tool.audit
        return bool(share) and self._random.random() < share and not self._runtime.open_transaction

    async def _was_stale(self, io: Driver, call: Call, hit: Hit, ran: Ran) -> None:
        replaced = ran.fetch and ran.fetch.entry and ran.fetch.key == hit.key
        with contextlib.suppress(Exception):
            gone = [names.reuse_token(hit.key), *([] if replaced else [hit.key])]
            await self._runtime.store.delete(io, gone)
        self._runtime.reporter.found_stale(call, hit.entry.fetched_at)


def _compare(call: Call, cached: Any, fresh: Any) -> bool | None:
    settings, content = call.tool.semantic, call.check.content
    try:
        if settings and settings.same_result:
            return settings.same(cached, fresh)
        return same(content(cached), content(fresh))
    except Exception:  # a comparator that fails gives no verdict
        return None
