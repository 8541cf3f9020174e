"""The switches that stop the cache from serving a tool, or only its semantic hits.

`Cache.disable` sets a shared switch, which every worker on the store obeys. Each record in the
store holds all of those, with the time at which each was set, and the later setting wins. So
records can be merged in any order, and any worker can put back what the store has lost.

`Cache.set_semantic` sets a local switch, which is never stored. A tool is off if either kind is.
"""

import threading
import time
from collections.abc import Iterable
from itertools import chain

import msgspec

from semcache.driver import Driver
from semcache.operating.feeds import Feed
from semcache.stores.base import Store
from semcache.support import forks

_KEPT_SECONDS = 10 * 365 * 86_400.0
_KEPT_RECORDS = 8  # as many people may set switches at the same moment


class Switch(msgspec.Struct, frozen=True, array_like=True):
    """One setting of a shared switch, as it is stored."""

    tool: str | None  # None for every tool
    semantic: bool  # for that tier alone
    off: bool
    at: float  # when it was set, in seconds since the epoch


# The latest setting of each switch, by its `tool` and `semantic`.
Latest = dict[tuple[str | None, bool], Switch]


def _merged(switches: Iterable[Switch]) -> Latest:
    """Apply settings in the order of their times. At equal times, off wins."""
    latest: Latest = {}
    for switch in sorted(switches, key=lambda each: (each.at, each.off)):
        if switch.tool is None:  # it overrides all earlier settings for its tier
            latest = {name: old for name, old in latest.items() if old.semantic != switch.semantic}
        latest[switch.tool, switch.semantic] = switch
    return latest


class Switches:
    """What one process knows of the switches of a namespace."""

    def __init__(self, namespace: str) -> None:
        self.any_off = False  # lets a hit skip `off` in the usual case
        self._feed = Feed(namespace, "switches", list[Switch], _KEPT_SECONDS, _KEPT_RECORDS)
        self._shared: Latest = {}
        self._off_locally: set[tuple[str, bool]] = set()
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def off(self, tool: str, semantic: bool = False) -> bool:
        """Return True if the whole tool is switched off or, with `semantic`, that tier is."""
        shared = self._shared
        switch = shared.get((tool, semantic)) or shared.get((None, semantic))
        return (switch is not None and switch.off) or (tool, semantic) in self._off_locally

    def in_force(self) -> list[Switch]:
        """Return the shared switches that are off, and the exemptions from one for every tool."""
        switches = self._shared.values()
        tiers_off_for_all = {each.semantic for each in switches if each.tool is None and each.off}
        return [each for each in switches if each.off or each.semantic in tiers_off_for_all]

    async def load(self, io: Driver, store: Store) -> bool:
        """Merge in the store's switches. Return True if it lacks one that should be saved again."""
        stored = _merged(chain.from_iterable(await self._feed.all(io, store)))
        self._merge(stored.values())
        shared = self._shared
        return stored != shared and any(each.off for each in (*shared.values(), *stored.values()))

    async def save(self, io: Driver, store: Store) -> None:
        """Write all the shared switches to the store, as one record."""
        await self._feed.add(io, store, list(self._shared.values()))

    async def set(
        self, io: Driver, store: Store, tool: str | None, semantic: bool, off: bool
    ) -> None:
        """Set a shared switch. It holds in this process even if the store fails."""
        try:
            if store.shared:
                await self.load(io, store)
        finally:
            # Later than every setting so far, whatever the clocks of those who made them.
            at = max([time.time(), *(switch.at + 0.001 for switch in self._shared.values())])
            # Enabling a whole tool also enables its semantic tier.
            tiers = [semantic] if off or semantic else [False, True]
            self._merge(Switch(tool=tool, semantic=tier, off=off, at=at) for tier in tiers)
        if store.shared:
            await self.save(io, store)

    def set_locally(self, tool: str, semantic: bool, off: bool) -> None:
        """Set a switch for this process alone, without the store."""
        with self._lock:
            if off:
                self._off_locally.add((tool, semantic))
            else:
                self._off_locally.discard((tool, semantic))
            self._update_any_off()

    def _merge(self, switches: Iterable[Switch]) -> None:
        with self._lock:
            self._shared = _merged([*self._shared.values(), *switches])
            self._update_any_off()

    def _update_any_off(self) -> None:
        self.any_off = bool(self._off_locally) or any(each.off for each in self._shared.values())
