"""The semantic tier: it nominates the key of an earlier call, and the core checks that entry."""

import os
from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from semcache.driver import SYNC, Driver, run
from semcache.options import Options
from semcache.semantic.index.buckets import Candidate
from semcache.semantic.index.neighbours import Neighbours
from semcache.semantic.judge.judges import Judges
from semcache.semantic.judge.status import JudgeStatus
from semcache.semantic.judge.tool import read_saved
from semcache.semantic.loading import Loader
from semcache.semantic.lookup import Lookup
from semcache.semantic.matcher import reaches
from semcache.semantic.search import Fetch, Found, Learn, Query, Search
from semcache.semantic.settings import Semantic
from semcache.semantic.shadow_pairs import record_pair
from semcache.stores.base import Entry, Owner, Store

VERIFIED = 3  # candidates that a verifier sees in one search
WRONG_PAIRS = 10_000


class SemanticTier:
    def __init__(
        self,
        store: Store,
        options: Options,
        clock: Callable[[], float],
        notify: Callable[[str, str, str], None],
    ) -> None:
        self._loader = Loader(notify)
        self._neighbours = Neighbours(store, options, clock)
        self._wrong: OrderedDict[tuple[str, str], None] = OrderedDict()
        self._judges = Judges(store, options, self._neighbours, notify)
        self._pairs_path = options.shadow_pairs

    def declare(self, tool: str, settings: Semantic) -> None:
        """Note a tool before its first call. An unreadable saved judge is a ConfigError."""
        if settings.max_error:
            self._judges.declare(tool, settings)

    async def search(self, io: Driver, query: Query, fetch: Fetch, match: bool = True) -> Search:
        """Look for an earlier call that means the same, after an exact miss.

        Without `match`, only prepare for `learn`, as the tool has to run.
        """
        load = await self._loader.get(io, query.tool, query.settings)
        if load.matcher is None:
            if load.error:
                return Search("model_unavailable", detail=str(load.error))
            return Search("model_loading")
        nearby = await self._neighbours.find(io, query, load.matcher)
        if nearby is None:
            return Search("text_unsupported")
        lookup = Lookup(nearby, load.matcher, fetch)
        if not match:
            search = Search("refresh")
        elif query.settings.max_error:
            search = await self._judges.choose(io, query, lookup, self._wrong)
        else:
            search = await self._choose(io, query, lookup)
        for neighbour, found in nearby.fetched.items():
            if found and neighbour.key == search.source:
                search.matched = neighbour.texts
        search.learn = partial(self._learn, query, lookup, search.source, search.learn)
        return search

    async def _choose(self, io: Driver, query: Query, lookup: Lookup) -> Search:
        """Serve the most similar candidate that is accepted and alive, or say why none is."""
        nearby, matcher = lookup.nearby, lookup.matcher

        async def live(candidate: Candidate) -> Found | None:
            return await self._neighbours.live(io, nearby, candidate, lookup.fetch)

        def answer(candidate: Candidate, reason: str, detail: str | None) -> Search:
            source, similarity = candidate.neighbour.key, candidate.similarity
            return Search(reason, None, source, similarity, detail)

        refused: list[tuple[Candidate, str, str | None]] = []
        verified = 0
        for candidate in nearby.candidates:
            neighbour, similarity = candidate
            if not reaches(similarity, query.settings.threshold):
                refused.append((candidate, "below_threshold", None))
                continue
            if (query.key, neighbour.key) in self._wrong:
                refused.append((candidate, "reported_wrong", "this match was reported as wrong"))
                continue
            # The cheaper check goes first: the guard, then the store, then a verifier.
            if query.settings.verifier:
                if verified == VERIFIED:
                    break
                if not await live(candidate):
                    continue
            decision = await matcher.decide(io, query.texts, neighbour.texts, similarity)
            verified += decision.reason.startswith("verifier_")
            if not decision.accept:
                why = decision.detail.split("refused: ", 1)[-1]  # the core adds the similarity
                refused.append((candidate, decision.reason, why))
            elif found := await live(candidate):
                self._neighbours.buckets.touch(neighbour)
                search = answer(candidate, "similar", None)
                search.found = found
                return search
        # Only a live candidate is described: a dead one's text may have been purged.
        for candidate, reason, detail in refused:
            if await live(candidate):
                return answer(candidate, reason, detail)
        return Search("no_neighbour")

    async def _learn(
        self,
        query: Query,
        lookup: Lookup,
        source: str | None,
        label: Learn | None,
        io: Driver,
        result: Any,
        stored: Entry | None,
    ) -> None:
        """The tool has run. `stored` is the entry now under the query's key, if there is one."""
        if stored and stored.approximate:  # that may itself be a wrong hit
            return
        if stored:
            await self._neighbours.add(io, query, lookup.nearby, stored)
        if label:
            await label(io, result, stored)
        if self._pairs_path and query.shadow:
            await record_pair(io, self._pairs_path, query, source, lookup, result)

    async def forget(self, io: Driver, buckets: Iterable[str]) -> None:
        """Drop an ended session's buckets, here and in the store."""
        if names := list(buckets):
            await self._neighbours.forget(io, names)

    def purge(self, owner: Owner) -> None:
        """Drop this process's texts and vectors that the filter covers."""
        self._neighbours.purge(owner)
        self._judges.purge(owner)

    async def report_wrong(self, io: Driver, tool: str, key: str, source: str) -> None:
        """Never again serve the entry at `source` to the call whose key is `key`."""
        self._wrong[key, source] = None
        if len(self._wrong) > WRONG_PAIRS:
            self._wrong.popitem(last=False)
        self._judges.report_wrong(key)

    def judges(self) -> dict[str, JudgeStatus]:
        return self._judges.statuses()

    def save_judge(self, tool: str, path: str | os.PathLike[str]) -> None:
        self._judges.save(tool, path)

    def load(self, settings: Semantic, wait: bool) -> None:
        """Load a model now, raising ModelError, or else in the background."""
        self._loader.load(settings, wait)
        if (
            wait
            and settings.judge
            and (matcher := run(self._loader.get(SYNC, "", settings)).matcher)
        ):
            read_saved(settings, matcher.fingerprint)  # raises if it is for another model

    def close(self) -> None:
        self._neighbours.close()
