"""Asking the semantic tier for an earlier call that means the same as one that has missed.

The tier only nominates the keys of earlier calls. It loads each through `Entries.load`, so a
semantic hit passes the same checks as an exact one.
"""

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
from semcache.semantic.query import Asker, Found, Query
from semcache.stores import names
from semcache.values.objects import fields_of


class SimilarCalls:
    """The read flow's side of the semantic tier: it turns a call into a `Query`, and back."""

    def __init__(
        self, runtime: Runtime, entries: Entries, usual_seconds: Mapping[str, float]
    ) -> None:
        self._runtime, self._entries = runtime, entries
        self._usual_seconds = usual_seconds  # that each tool takes, which a search should beat

    async def find(self, io: Driver, call: Call, miss: Miss) -> Hit | Miss:
        """Return a semantic hit, or else the miss, with the tier's answer as its `search`."""
        miss = await self._search(io, call, miss, match=True)
        search = miss.search
        if search is None or search.found is None:
            return miss
        entry, now = search.found.entry, self._runtime.clock()
        return Hit(
            key=miss.key,
            entry=entry,
            value=search.found.value,
            scope=call.tool.scope,
            now=now,
            staleness=(now - entry.fetched_at) / (entry.expires_at - entry.fetched_at),
            tier="semantic",
            reason=search.reason,
            miss=miss,
        )

    async def prepare(self, io: Driver, call: Call, miss: Miss) -> Miss:
        """Prepare to index a call that must run its tool, so that later calls can match it."""
        return await self._search(io, call, miss, match=False) if call.tool.semantic else miss

    async def note_given(self, io: Driver, call: Call, key: str, outcome: Hit | Ran) -> None:
        """Remember which result a search gave its session.

        An agent that rewords a search usually wants other results, so the tier won't serve it the
        same ones again.
        """
        if type(outcome) is Ran and outcome.failed:
            return
        search = outcome.miss.search if outcome.miss else None
        # A refused retry counts too, so that a long run of them doesn't come back to the first.
        source = search.source if search and (search.found or search.reason == "retry") else None
        own = outcome.key if isinstance(outcome, Hit) else outcome.miss.key
        await self._runtime.semantic.recent.note(io, _asker(call), call.owner, own or key, source)

    async def _search(self, io: Driver, call: Call, miss: Miss, match: bool) -> Miss:
        """Return the miss with the tier's answer attached. Without `match`, it finds nothing."""
        tool, runtime, settings = call.tool, self._runtime, call.tool.semantic
        assert settings
        warn = partial(runtime.reporter.warn_once, tool.name)
        texts = tuple([nested.get(call.arguments, field) for field in settings.fields])
        if runtime.switches.off(tool.name, semantic=True):
            # A reason such as "expired" says more, so it is kept.
            return replace(miss, reason="disabled") if miss.reason == "not_found" else miss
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
                tool_seconds=self._usual_seconds.get(tool.name),
                limit=tool.limit_of(call.arguments),
                asker=_asker(call) if settings.search else None,
                warn=warn,
            )
            load = partial(self._load_candidate, io, call)
            search = await runtime.semantic.search(io, query, load, match)
            return replace(miss, search=search, bucket=query.bucket)
        except Exception as error:
            warn("semantic", f"the semantic tier failed with {type(error).__name__}")
            # A call that must run its tool keeps its reason, which later steps go by.
            return replace(miss, reason="semantic_error") if match else miss

    async def _load_candidate(self, io: Driver, call: Call, key: str) -> Found | None:
        """Load and check the entry of an earlier call that the tier has nominated.

        Returns None if the entry is dead, so that the tier can forget it. One that is alive but
        can't answer this call, as when its list is too short, is returned as `unfit`.
        """
        found = await self._entries.load(io, call, key, call.tool.scope)
        if isinstance(found, Hit):
            return Found(
                entry=found.entry,
                value=found.value,
                unfit="expired" if self._entries.is_of_another_day(call, found) else None,
                content=call.info.content(found.value),
            )
        if found.bypass:  # which says nothing about the entry
            raise StoreError("the store failed")
        if found.entry:
            return Found(entry=found.entry, value=None, content=None, unfit=found.reason)
        return None


def _asker(call: Call) -> Asker:
    """Return the name under which this session's recent searches with this tool are kept."""
    caller = call.session.identity
    digest = sha256(ascii((caller.user, caller.session, call.tool.name)).encode()).hexdigest()
    return Asker(name=names.searches(caller.space, digest), resumable=call.session.is_resumable)


def _not_text(field: str, value: Any) -> str:
    """Return the warning for a semantic argument that isn't text."""
    start = "a call was matched only exactly, as"
    if value is nested.ABSENT:
        return f"{start} it has no argument {field!r}"
    inside = [name for name, part in (fields_of(value) or {}).items() if type(part) is str]
    hint = f'. Name the text inside it, as in Semantic("{field}.{inside[0]}")' if inside else ""
    return f"{start} its semantic argument {field!r} is a {type(value).__name__}, not text{hint}"
