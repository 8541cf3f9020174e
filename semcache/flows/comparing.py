"""Running the tool in spite of a hit, to find out whether the hit was right.

Shadow mode does that for every hit, and an audit for a random share. Either way the caller gets the
tool's fresh result.
"""

import contextlib
import random
from typing import Any

from msgspec.structs import replace

from semcache.calls.call import Call
from semcache.calls.outcomes import Hit, Miss, Ran
from semcache.driver import Driver
from semcache.errors import ModelError
from semcache.flows.fetching import Fetcher, run_tool
from semcache.flows.runtime import Runtime
from semcache.keys import nested
from semcache.semantic.comparators import NotComparable
from semcache.stores import names
from semcache.values.equality import same


class Comparer:
    """Decides which hits to hold back, and compares those with the tool's result."""

    def __init__(self, runtime: Runtime, fetcher: Fetcher) -> None:
        self._runtime, self._fetcher = runtime, fetcher
        self._random = random.Random(runtime.options.seed)

    async def check(self, io: Driver, call: Call, hit: Hit) -> Hit | Ran:
        """Return the hit if it is to be served. Otherwise run the tool, and say if they agree."""
        miss = hit.miss or Miss(hit.key, "not_found")
        if call.tool.shadow:  # nothing is stored, so the entry is left as a hit would leave it
            ran = replace(await run_tool(io, call, miss), shadowing=hit)
        elif self._is_audited(call, miss):
            ran = await self._fetcher.fetch(io, call, replace(miss, reason="audit"))
        else:
            return hit

        if ran.failed or not self._fetcher.accepts(call, ran.value):
            return ran  # there is no answer to compare with
        # A difference says nothing if a write came between, or if only a transaction can see it.
        overtaken = ran.miss.bypass or ran.not_stored in ("raced_write", "nested_write")
        if overtaken or self._runtime.open_transaction:
            return ran

        ran = replace(ran, right=await self._compare(io, call, hit, ran.value))
        if call.tool.shadow:  # an audit's fetch has done this already
            await self._fetcher.teach(io, call, ran)
        elif ran.right is False and not miss.search:  # a wrong exact hit was a stale one
            await self._drop_stale(io, call, hit, ran)
        return ran

    def _is_audited(self, call: Call, miss: Miss) -> bool:
        if miss.search and call.tool.semantic and call.tool.semantic.max_error:
            return miss.search.audit  # a judge chooses its own audits
        share = call.tool.audit
        return bool(share) and self._random.random() < share and not self._runtime.open_transaction

    async def _drop_stale(self, io: Driver, call: Call, hit: Hit, ran: Ran) -> None:
        """Remove an entry that an audit found stale, and the workflows built on it, and warn."""
        stale = [names.reuse_token(hit.key)]
        was_replaced = ran.fetch and ran.fetch.entry and ran.fetch.key == hit.key
        if not was_replaced:
            stale.append(hit.key)
        with contextlib.suppress(Exception):
            await self._runtime.store.delete(io, stale)
        self._runtime.reporter.found_stale(call, hit.entry.fetched_at)

    async def _compare(self, io: Driver, call: Call, hit: Hit, result: Any) -> bool | None:
        """Return whether the hit was as good as the fresh result, or None if that is unknown."""
        settings = call.tool.semantic
        try:
            cached, fresh = call.info.content(hit.value), call.info.content(result)
            if settings and (settings.same_result or settings.search):
                query = str(nested.get(call.arguments, settings.fields[0]))
                return await io.offload(settings.same, cached, fresh, query)
            return same(cached, fresh)
        except NotComparable as error:
            self._runtime.reporter.warn_once(call.tool.name, "same_result", str(error))
            return False if hit.tier == "exact" else None
        except Exception as error:
            why = error if isinstance(error, ModelError) else f"it raised {type(error).__name__}"
            message = f"same_result gave no verdict: {why}"
            self._runtime.reporter.warn_once(call.tool.name, "same_result", message)
            return None
