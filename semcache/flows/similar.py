"""Asking the semantic tier for an earlier call that means the same."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from semcache.calls.call import Call
from semcache.calls.outcomes import Hit, Miss
from semcache.driver import Driver
from semcache.errors import StoreError
from semcache.flows.entries import Entries
from semcache.flows.runtime import Runtime
from semcache.semantic.search import Found, Query


class SimilarCalls:
    def __init__(self, runtime: Runtime, entries: Entries, seconds: Mapping[str, float]) -> None:
        self._runtime, self._entries, self._seconds = runtime, entries, seconds

    async def find(self, io: Driver, call: Call, miss: Miss) -> Hit | Miss:
        miss = await self._search(io, call, miss, match=True)
        search = miss.search
        if search is None or search.found is None:
            return miss
        entry, value, now = search.found.entry, search.found.value, self._runtime.clock()
        staleness = (now - entry.fetched_at) / (entry.expires_at - entry.fetched_at)
        return Hit(
            key=miss.key,
            entry=entry,
            value=value,
            scope=call.tool.scope,
            now=now,
            staleness=staleness,
            tier="semantic",
            reason=search.reason,
            miss=miss,
        )

    async def prepare(self, io: Driver, call: Call, miss: Miss) -> Miss:
        """Let a call that has to run become a neighbour."""
        return await self._search(io, call, miss, match=False) if call.tool.semantic else miss

    async def _search(self, io: Driver, call: Call, miss: Miss, match: bool) -> Miss:
        tool, runtime, settings = call.tool, self._runtime, call.tool.semantic
        assert settings
        texts: Any = tuple(call.arguments.get(field) for field in settings.fields)
        if absent := [field for field in settings.fields if field not in call.arguments]:
            message = f"a call was matched only exactly, as it has no argument {absent[0]!r}"
            runtime.reporter.warn_once(tool.name, "fields", message)
        if runtime.switches.off(tool.name, semantic=True):
            return _because(miss, "disabled")
        if tool.name in runtime.exact_only or not all(type(text) is str for text in texts):
            return miss

        async def load(key: str) -> Found | None:
            found = await self._entries.load(io, call, key, tool.scope)
            if isinstance(found, Miss) and found.bypass:
                raise StoreError("the store failed")
            if isinstance(found, Miss):
                return None
            unfit = "expired" if self._entries.is_of_another_day(call, found) else None
            return Found(found.entry, found.value, unfit)

        try:
            bucket = tool.bucket(call.session.identity, call.arguments, call.code)
            about = settings, miss.key, bucket, texts, call.owner, tool.shadow
            query = Query(tool.name, tool.policy.version, *about, self._seconds.get(tool.name))
            search = await runtime.semantic.search(io, query, load, match)
            return replace(miss, search=search, bucket=bucket)
        except Exception as error:
            message = f"the semantic tier failed with {type(error).__name__}"
            runtime.reporter.warn_once(tool.name, "semantic", message)
            return replace(miss, reason="semantic_error")


def _because(miss: Miss, reason: str) -> Miss:
    return replace(miss, reason=reason) if miss.reason == "not_found" else miss
