"""Which tools are switched off, for every worker on a store.

A record holds all the switches, each with the time at which it was set, and the later setting wins.
So records can be merged in any order, and any worker can put back what the store has lost.
"""

import threading
import time

import msgspec

from semcache.driver import Driver
from semcache.operating.feeds import Feed
from semcache.stores.base import Store
from semcache.support import forks

_KEPT_SECONDS = 10 * 365 * 86_400.0
_KEPT_RECORDS = 8  # as many people may set switches at the same moment


class Switch(msgspec.Struct, frozen=True, array_like=True):
    tool: str | None  # None for every tool
    semantic: bool  # for that tier alone
    off: bool
    at: float


Settings = dict[tuple[str | None, bool], Switch]


def _merged(*groups: list[Switch]) -> Settings:
    settings: Settings = {}
    for switch in sorted((each for group in groups for each in group), key=lambda s: (s.at, s.off)):
        if switch.tool is None:  # it overrides all that came before
            settings = {name: s for name, s in settings.items() if s.semantic != switch.semantic}
        settings[switch.tool, switch.semantic] = switch
    return settings


class Switches:
    def __init__(self, namespace: str) -> None:
        self.any_off = False
        self._feed = Feed(namespace, "switches", list[Switch], _KEPT_SECONDS, _KEPT_RECORDS)
        self._settings: Settings = {}
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def off(self, tool: str, semantic: bool = False) -> bool:
        settings = self._settings
        switch = settings.get((tool, semantic)) or settings.get((None, semantic))
        return switch is not None and switch.off

    def in_force(self) -> list[Switch]:
        """Those that are off, and those that exempt a tool from one for every tool."""
        settings = self._settings
        for_all = {s.semantic for s in settings.values() if s.tool is None and s.off}
        return [s for s in settings.values() if s.off or s.semantic in for_all]

    async def load(self, io: Driver, store: Store) -> bool:
        """Take in the store's switches. True if it lacks one that matters."""
        stored = _merged(*await self._feed.all(io, store))
        self._take(list(stored.values()))
        return stored != self._settings and (self.any_off or any(s.off for s in stored.values()))

    async def save(self, io: Driver, store: Store) -> None:
        await self._feed.add(io, store, list(self._settings.values()))

    async def set(
        self, io: Driver, store: Store, tool: str | None, semantic: bool, off: bool
    ) -> None:
        """It holds in this process even if the store fails."""
        try:
            if store.shared:
                await self.load(io, store)
        finally:
            # Later than every setting so far, whatever the clocks of those who made them.
            at = max([time.time(), *(switch.at + 0.001 for switch in self._settings.values())])
            tiers = [semantic] if off or semantic else [False, True]
            self._take([Switch(tool, tier, off, at) for tier in tiers])
        if store.shared:
            await self.save(io, store)

    def _take(self, switches: list[Switch]) -> None:
        with self._lock:
            self._settings = _merged(list(self._settings.values()), switches)
            self.any_off = any(switch.off for switch in self._settings.values())
