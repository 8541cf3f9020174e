"""The parts of a cache that its flows share."""

import contextlib
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from semcache.driver import Driver
from semcache.errors import InputError
from semcache.events import Event
from semcache.freshness.dependencies import Workflows
from semcache.freshness.resources import match_token
from semcache.ledger import Account, Ledger
from semcache.options import Options
from semcache.stores.base import Store
from semcache.telemetry.reporting import Reporter

if TYPE_CHECKING:
    from semcache.semantic.tier import SemanticTier


class Runtime:
    def __init__(self, store: Store, options: Options, clock: Callable[[], float]) -> None:
        self.store, self.options, self.clock = store, options, clock
        self.ledger = Ledger()
        self.reporter = Reporter(options, self.ledger)
        self.workflows = Workflows(store)
        self.exact_only: set[str] = set()  # tools whose semantic tier is switched off

    @cached_property
    def semantic(self) -> "SemanticTier":
        """Made when a tool first asks for it, so an exact cache never imports its libraries."""
        from semcache.semantic.tier import SemanticTier

        return SemanticTier(self.store, self.options, self.clock, self.reporter.notify)

    @property
    def has_semantic(self) -> bool:
        return "semantic" in vars(self)

    async def forget(self, io: Driver, keys: list[str], buckets: list[str]) -> None:
        """Remove what no caller can reach any more. If the store is down, it expires instead."""
        with contextlib.suppress(Exception):
            await self.store.delete(io, keys)
            if buckets:
                await self.semantic.forget(io, buckets)

    async def report_wrong(self, io: Driver, event: Event, session: Account) -> None:
        if event.outcome != "hit" or event.key is None:
            raise InputError(f"only a hit can be reported wrong, and this was a {event.outcome}")
        self.ledger.record_wrong(event.tool, session)
        names = [event.key, match_token(event.key)]
        if event.tier == "semantic" and event.source:
            # The source goes too, or other workers would go on making the same match.
            names.append(event.source)
            await self.semantic.report_wrong(io, event.tool, event.key, event.source)
        await self.store.delete(io, names)
