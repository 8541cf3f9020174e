"""The entry point of the semantic tier.

After an exact miss, the read flow calls `SemanticTier.search`. The tier only nominates the key of
an earlier call: that entry must still pass the same checks as an exact hit. If the tool has to run,
the flow hands its result to `Search.learn`, and the call becomes a candidate for later ones.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from cachetools import FIFOCache

from semcache.driver import SYNC, Driver, run
from semcache.options import Options
from semcache.reasons import Reason
from semcache.semantic.comparators import is_empty
from semcache.semantic.index.neighbours import Nearby, Neighbours, Unsupported
from semcache.semantic.items import Item, items_of
from semcache.semantic.judge.budget import JudgeStatus
from semcache.semantic.judge.judges import Judges
from semcache.semantic.judge.tool import read_saved
from semcache.semantic.load_limit import Arrival, Busy, tool_seconds
from semcache.semantic.loading import Loader
from semcache.semantic.lookup import Lookup
from semcache.semantic.matcher import LONGEST_TEXT
from semcache.semantic.models.threads import Exiting, ForkSafeLock
from semcache.semantic.pipeline import Pipeline
from semcache.semantic.query import Learn, LoadEntry, Query, Search
from semcache.semantic.search_mode.retries import RecentSearches
from semcache.semantic.settings import Semantic
from semcache.semantic.shadow_pairs import record_pair
from semcache.stores.base import Entry, Owner, Store

WRONG_PAIRS = 10_000  # the most matches that are remembered as reported wrong
# A query is embedded on another thread while its tool runs, unless the tool takes fewer seconds
# than this: handing the work over would then take longer than the tool.
INSTANT = 0.0002
PATIENCE = 60.0  # seconds that a lone caller waits for an embedding after its tool


@dataclass(slots=True)
class _Miss:
    """What the tier keeps about a call while its tool runs."""

    query: Query
    lookup: Lookup
    arrival: Arrival
    source: str | None  # the key of the nearest candidate
    label: Learn | None  # lets the judge learn from the tool's result
    unfinished: Search | None = None  # the answer, if the query is still to be embedded and ranked
    ranking: Future[Nearby | Exception] | None = None  # that work, if it has been started


def _name_match(search: Search, nearby: Nearby) -> None:
    """Add to an answer the texts of the candidate that it is about, if that is alive."""
    for neighbour, found in nearby.loaded.items():
        if found and neighbour.key == search.source:
            search.matched = neighbour.texts


def _items(query: Query, result: Any) -> list[Item]:
    """Return the ranked items of a search tool's result, and warn if none has any text."""
    if is_empty(result):
        return []
    items = items_of(result, query.settings.items)
    if not any(item.text for item in items):
        query.warn(
            "items",
            "search mode found no text in a result, so it can't check that result against a new "
            'query. Say where the text is, as in Semantic(..., items="hits.body")',
        )
    return items


class SemanticTier:
    """One cache's models, index of earlier calls, and judges."""

    def __init__(
        self,
        store: Store,
        options: Options,
        clock: Callable[[], float],
        notify: Callable[[str, Reason, str], None],
    ) -> None:
        self._loader = Loader(notify)
        self._neighbours = Neighbours(store, options, clock)
        self.backlog = self._neighbours.backlog
        self._wrong: FIFOCache[tuple[str, str], None] = FIFOCache(WRONG_PAIRS)
        self._reporting = ForkSafeLock()
        self._judges = Judges(store, options, self._neighbours, notify)
        self.recent = RecentSearches(store, clock)
        self._pairs_path = options.shadow_pairs

    def declare(self, tool: str, settings: Semantic) -> None:
        """Note a tool before its first call. An unreadable saved judge is a ConfigError."""
        if settings.max_error:
            self._judges.declare(tool, settings)

    async def search(
        self, io: Driver, query: Query, load_entry: LoadEntry, match: bool = True
    ) -> Search:
        """Look for an earlier call that means the same, after an exact miss.

        Pass `match=False` if the tool has to run anyway, as in a refresh. Nothing is then
        searched, but the answer's `learn` still makes the call a candidate.
        """
        load = await self._loader.get(io, query.tool, query.settings)
        if load.matcher is None:
            if load.error:
                return Search("model_unavailable", detail=str(load.error))
            return Search("model_loading")
        if max(map(len, query.texts)) > LONGEST_TEXT:
            return Search("text_unsupported")
        arrival = self._neighbours.limit.arrive(io.is_async)
        lookup = Lookup(
            texts=query.texts,
            matcher=load.matcher,
            patience=tool_seconds(query),
            judged=bool(query.settings.max_error),
            query=query,
            nearby=self._neighbours.begin(query, load.matcher),
            neighbours=self._neighbours,
            load_entry=load_entry,
            barred=self._wrong,
        )
        try:
            answer = await self._choose(io, lookup) if match else None
        except (Busy, Exiting):
            answer = Search("semantic_busy")
        except Unsupported:
            return Search("text_unsupported")
        search = answer or Search("no_neighbour" if match else "refresh")
        _name_match(search, lookup.nearby)
        miss = _Miss(query, lookup, arrival, source=search.source, label=search.learn)
        if answer is None:  # the query has no vector yet, so embed it while the tool runs
            miss.unfinished = search
            if query.tool_seconds is None or query.tool_seconds > INSTANT:
                miss.ranking = self._neighbours.rank_later(query, lookup.matcher, lookup.nearby)
        search.learn = partial(self._learn, miss)
        return search

    async def _choose(self, io: Driver, lookup: Lookup) -> Search | None:
        """Run the pipeline. Return None for a miss that is certain without an embedding."""
        judge = await self._judges.choice(io, lookup) if lookup.judged else None
        search = await Pipeline(lookup, self.recent, judge).run(io)
        if search and judge:
            search.learn = judge.learn
        return search

    async def _learn(self, miss: _Miss, io: Driver, result: Any, stored: Entry | None) -> None:
        """Make a call whose tool has run into a candidate, and show the judge its result.

        `stored` is the entry that is now under the query's key, if there is one.
        """
        query, lookup, neighbours = miss.query, miss.lookup, self._neighbours
        alone = neighbours.limit.leave(query, miss.arrival)
        with suppress(Unsupported, Busy, Exiting):
            await self._finish_search(io, miss, wait=alone)
            if stored and stored.approximate:  # built on a semantic hit, which may be wrong
                return
            if stored:
                items = _items(query, result) if query.settings.search else None
                new = await neighbours.add(io, query, lookup.matcher, lookup.nearby, stored, items)
                if miss.ranking and not new.vector:
                    miss.ranking.add_done_callback(partial(neighbours.complete, new))
            if miss.label:
                await miss.label(io, result, stored)
            if self._pairs_path and query.shadow:
                await record_pair(io, self._pairs_path, query, miss.source, lookup, result)

    async def _finish_search(self, io: Driver, miss: _Miss, wait: bool) -> None:
        """Collect the embedding that `search` put off, and add the nearest call to its answer.

        Only a lone caller waits for it, so that what it reports never depends on timing.
        """
        query, lookup, job = miss.query, miss.lookup, miss.ranking
        search, miss.unfinished = miss.unfinished, None
        if search is None:
            return
        if job and not job.cancel():
            if not (job.done() or (wait and await io.wait(job, PATIENCE))):
                return
            ranking = job.result()
        elif wait:
            ranking = await self._neighbours.rank_now(io, query, lookup.matcher, lookup.nearby)
        else:
            return
        if isinstance(ranking, Exception):
            unsupported = isinstance(ranking, Unsupported)
            search.reason = "text_unsupported" if unsupported else "semantic_error"
            raise ranking
        lookup.nearby = ranking
        if search.reason != "refresh":
            why = await Pipeline(lookup, self.recent).describe_miss(io)
            search.reason = why.reason
            search.detail = why.detail
            search.similarity = why.similarity
            search.source = miss.source = why.source
            _name_match(search, ranking)

    async def forget(self, io: Driver, buckets: Iterable[str]) -> None:
        """Drop an ended session's buckets, here and in the store."""
        if names := list(buckets):
            await self._neighbours.forget(io, names)

    def buckets(self, owner: Owner) -> set[str]:
        """Return the names of this process's buckets that hold any text of this owner."""
        return self._neighbours.buckets.names(owner)

    def purge(self, owner: Owner) -> None:
        """Drop this owner's texts and vectors from this process."""
        self._neighbours.purge(owner)
        self._judges.purge(owner)

    async def report_wrong(self, io: Driver, tool: str, key: str, source: str) -> None:
        """Never again serve the entry at `source` to the call whose key is `key`."""
        with self._reporting:
            self._wrong[key, source] = None
        self._judges.report_wrong(key)

    def judges(self) -> dict[str, JudgeStatus]:
        """Return the state of each tool's judge, by tool name."""
        return self._judges.statuses()

    def save_judge(self, tool: str, path: str | os.PathLike[str]) -> None:
        """Write what a tool's judge has learned to a file."""
        self._judges.save(tool, path)

    def load(self, settings: Semantic, wait: bool) -> None:
        """Start loading a tool's models. With `wait`, block, and raise `ModelError` on failure."""
        self._loader.load(settings, wait)
        if wait and settings.judge:
            matcher = run(self._loader.get(SYNC, "", settings)).matcher
            if matcher:
                read_saved(settings, matcher.model_signature)  # raises if it is for another model

    def close(self) -> None:
        self._neighbours.close()
