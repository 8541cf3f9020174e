"""A set of vectors with a nearest-neighbour search.

A small set is scored in full. A larger one gets the FAISS index from `shortlists.py` that suits it.
"""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from operator import itemgetter
from types import ModuleType
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

import msgspec

if TYPE_CHECKING:
    from semcache.semantic.index.shortlists import VectorIndex

UNINDEXED = 32  # up to here, scoring every row is cheaper than keeping an index


class Embedded(Protocol):
    """A member of `Rows`: a neighbour or a passage."""

    vector: bytes
    row: int  # its place in its `Rows`


T = TypeVar("T", bound=Embedded)


def ranked(members: Sequence[T], vector: bytes, fields: int = 1) -> list[tuple[T, float]]:
    """Return each member with its similarity to the vector, the most similar first."""
    if not members:
        return []
    scores = _shortlists().score([each.vector for each in members], vector, fields)
    return sorted(zip(members, scores, strict=True), key=itemgetter(1), reverse=True)


@cache
def _shortlists() -> ModuleType:
    """Import FAISS, which is put off until a model has loaded: on macOS it must follow PyTorch."""
    return import_module("semcache.semantic.index.shortlists")


class Rows(msgspec.Struct, Generic[T], gc=False):
    """The vectors of one bucket. It is not thread-safe, so use it under the lock of `Buckets`."""

    members: list[T] = []  # as the index numbers them
    index: "VectorIndex | None" = None

    def add(self, member: T) -> None:
        member.row = len(self.members)
        self.members.append(member)
        if self.index:
            self.index.add([member.vector])
        self._refit()

    def remove(self, member: T) -> bool:
        """Remove a member. Return True if the set has shrunk so far that its index was rebuilt."""
        if self.index:
            self.index.remove(member.row)
        last = self.members.pop()
        if last is not member:
            self.members[member.row], last.row = last, member.row
        return self._refit()

    def nearest(self, vector: bytes, count: int, fields: int = 1) -> list[tuple[T, float]]:
        """Return up to `count` members with their similarities, the most similar first."""
        if self.index is None:
            return ranked(self.members, vector, fields)[:count]
        # With several fields an index ranks by their sum, and what counts is the least of them.
        rows, scores = self.index.search(vector, count if fields == 1 else 2 * count)
        found = [self.members[row] for row in rows]
        if self.index.is_exact and fields == 1:
            return list(zip(found, scores, strict=True))
        return ranked(found, vector, fields)[:count]

    def _refit(self) -> bool:
        """Replace the index if it no longer suits the size, and return True if so."""
        size = len(self.members)
        still_suits = size in self.index.suits if self.index else size <= UNINDEXED
        if still_suits:
            return False
        self.index = None
        if size > UNINDEXED:
            self.index = _shortlists().build([each.vector for each in self.members])
        return True
