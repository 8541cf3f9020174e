"""Telling the processes that were forked from one memory store about each other's writes.

Each keeps its own entries. They share only a table in memory, in which every name hashes to a
slot. Deleting a name gives its slot a new random version, and an item is good only while its
slot has the version that it was made under. Names that share a slot cost each other a miss.
"""

import mmap
import os
from collections.abc import Sequence
from zlib import crc32

_SLOTS = 2**16
_PURGES = _SLOTS  # one more slot, for all entries at once


class Siblings:
    """The shared table, which is made before the first fork.

    It uses no lock, since a worker that is killed could leave one held.
    """

    def __init__(self) -> None:
        self._versions = _shared_memory().cast("Q")
        # A slot remembers only the latest lease. Each write gives a new version when it ends, so
        # forgetting an overlapping one's lease can't leave anything stale after it has returned.
        self._holders = _shared_memory().cast("Q")
        self._leased_until = _shared_memory().cast("d")
        self._grace_until = _shared_memory().cast("d")

    def version(self, name: str) -> int:
        return self._versions[_slot(name)]

    @property
    def purges(self) -> int:
        """A number that changes whenever any of the processes purges."""
        return self._versions[_PURGES]

    def is_leased(self, names: Sequence[str], now: float) -> bool:
        """Return True if any process holds a lease on one of these, or its grace period runs."""
        slots = map(_slot, names)
        return any(max(self._leased_until[slot], self._grace_until[slot]) > now for slot in slots)

    def delete(self, names: Sequence[str]) -> None:
        version = _new_version()
        for name in names:
            self._versions[_slot(name)] = version

    def lease(self, names: Sequence[str], holder: str, until: float) -> None:
        for slot in map(_slot, names):
            self._holders[slot], self._leased_until[slot] = crc32(holder.encode()), until
        self.delete(names)

    def release(self, names: Sequence[str], holder: str, grace_until: float) -> None:
        slots = list(map(_slot, names))
        for slot in slots:
            self._grace_until[slot] = max(self._grace_until[slot], grace_until)
        self.delete(names)
        for slot in slots:
            if self._holders[slot] == crc32(holder.encode()):
                self._leased_until[slot] = 0.0

    def purge(self) -> int:
        """Tell the others to drop their entries, and return the new value of `purges`."""
        version = self._versions[_PURGES] = _new_version()
        return version


def _shared_memory() -> memoryview:
    return memoryview(mmap.mmap(-1, 8 * (_SLOTS + 1)))


def _slot(name: str) -> int:
    return crc32(name.encode()) % _SLOTS


def _new_version() -> int:
    return int.from_bytes(os.urandom(8))
