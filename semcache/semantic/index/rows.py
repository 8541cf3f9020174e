"""A set of vectors that can be searched, under the kind of index that suits its size."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from operator import itemgetter
from types import ModuleType
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

import msgspec

if TYPE_CHECKING:
    from semcache.semantic.index.shortlists import Index

UNINDEXED = 32  # up to here, scoring every row is cheaper than keeping an index


class Embedded(Protocol):
    vector: bytes
    row: int  # its place in its `Rows`


T = TypeVar("T", bound=Embedded)


def ranked(members: Sequence[T], vector: bytes, fields: int = 1) -> list[tuple[T, float]]:
    """Each member with its similarity, the most similar first."""
    if not members:
        return []
    scores = _shortlists().score([each.vector for each in members], vector, fields)
    return sorted(zip(members, scores, strict=True), key=itemgetter(1), reverse=True)


@cache
def _shortlists() -> ModuleType:
    """FAISS is imported only once a model has loaded: on macOS it must come after PyTorch."""
    return import_module("semcache.semantic.index.shortlists")


class Rows(msgspec.Struct, Generic[T], gc=False):
    """Not thread-safe: its bucket's lock guards it."""

    members: list[T] = []  # as the index numbers them
    index: "Index | None" = None

    def add(self, member: T) -> None:
        member.row = len(self.members)
        self.members.append(member)
        if self.index:
            self.index.add([member.vector])
        self._refit()

    def remove(self, member: T) -> bool:
        """Say whether the set has shrunk so far that its index was built again."""
        if self.index:
            self.index.remove(member.row)
        last = self.members.pop()
        if last is not member:
            self.members[member.row], last.row = last, member.row
        return self._refit()

    def nearest(self, vector: bytes, count: int, fields: int = 1) -> list[tuple[T, float]]:
        """Up to `count` members with their similarities, the most similar first."""
        if self.index is None:
            return ranked(self.members, vector, fields)[:count]
        # With several fields an index ranks by their sum, and what counts is the least of them.
        rows, scores = self.index.search(vector, count if fields == 1 else 2 * count)
        found = [self.members[row] for row in rows]
        if self.index.is_exact and fields == 1:
            return list(zip(found, scores, strict=True))
        return ranked(found, vector, fields)[:count]

    def _refit(self) -> bool:
        size = len(self.members)
        if size in self.index.suits if self.index else size <= UNINDEXED:
            return False
        self.index = None
        if size > UNINDEXED:
            self.index = _shortlists().build([each.vector for each in self.members])
        return True
