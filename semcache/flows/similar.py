"""Asking the semantic tier for an earlier call that means the same."""

from collections.abc import Mapping
from functools import partial
from hashlib import sha256
from typing import Any

from msgspec.structs import replace

from semcache.calls.call import Call
from semcache.calls.outcomes import Hit, Miss, Ran
from semcache.driver import Driver
from semcache.errors import StoreError
from semcache.flows.entries import Entries
from semcache.flows.runtime import Runtime
from semcache.keys import nested
from semcache.reasons import Reason
from semcache.semantic.query import Asker, Found, Query
from semcache.stores import names
from semcache.values.objects import fields_of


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

    async def note_given(self, io: Driver, call: Call, key: str, outcome: Hit | Ran) -> None:
        """Remember which result a search gave its session, so as to know a retry of it."""
        if type(outcome) is Ran and outcome.failed:
            return
        search = outcome.miss and outcome.miss.search
        # A refused retry counts too, so that a long run of them doesn't come back to the first.
        source = search.source if search and (search.found or search.reason == "retry") else None
        own = outcome.key if isinstance(outcome, Hit) else outcome.miss.key
        await self._runtime.semantic.recent.note(io, _asker(call), call.owner, own or key, source)

    async def _search(self, io: Driver, call: Call, miss: Miss, match: bool) -> Miss:
        tool, runtime, settings = call.tool, self._runtime, call.tool.semantic
        assert settings
        warn = partial(runtime.reporter.warn_once, tool.name)
        texts = tuple([nested.get(call.arguments, field) for field in settings.fields])
        if runtime.switches.off(tool.name, semantic=True):
            return _because(miss, "disabled")
        for field, text in zip(settings.fields, texts, strict=True):
            if type(text) is not str:
                if text is not None:  # an optional argument may be text in other calls
                    warn("fields", _not_text(field, text))
                return miss
        try:
            query = Query(
                tool=tool.name,
                version=tool.policy.version,
                settings=settings,
                key=miss.key,
                bucket=tool.bucket(call.session.identity, call.arguments, call.code),
                texts=texts,
                owner=call.owner,
                shadow=tool.shadow,
                tool_seconds=self._seconds.get(tool.name),
                limit=tool.limit_of(call.arguments),
                asker=_asker(call) if settings.search else None,
                warn=warn,
            )
            search = await runtime.semantic.search(io, query, partial(self._load, io, call), match)
            return replace(miss, search=search, bucket=query.bucket)
        except Exception as error:
            warn("semantic", f"the semantic tier failed with {type(error).__name__}")
            return replace(miss, reason="semantic_error")

    async def _load(self, io: Driver, call: Call, key: str) -> Found | None:
        """A candidate's entry, checked as for an exact hit. None if it is no good to anyone."""
        found = await self._entries.load(io, call, key, call.tool.scope)
        if isinstance(found, Hit):
            unfit: Reason | None = (
                "expired" if self._entries.is_of_another_day(call, found) else None
            )
            return Found(found.entry, found.value, call.info.content(found.value), unfit)
        if found.bypass:
            raise StoreError("the store failed")
        return Found(found.entry, None, None, unfit=found.reason) if found.entry else None


def _asker(call: Call) -> Asker:
    caller = call.session.identity
    digest = sha256(ascii((caller.user, caller.session, call.tool.name)).encode()).hexdigest()
    return Asker(names.searches(caller.space, digest), call.session.is_resumable)


def _not_text(field: str, value: Any) -> str:
    start = "a call was matched only exactly, as"
    if value is nested.ABSENT:
        return f"{start} it has no argument {field!r}"
    inside = [name for name, part in (fields_of(value) or {}).items() if type(part) is str]
    hint = f'. Name the text inside it, as in Semantic("{field}.{inside[0]}")' if inside else ""
    return f"{start} its semantic argument {field!r} is a {type(value).__name__}, not text{hint}"


def _because(miss: Miss, reason: Reason) -> Miss:
    return replace(miss, reason=reason) if miss.reason == "not_found" else miss
