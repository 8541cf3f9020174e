"""A set of vectors that can be searched, under the kind of index that suits its size."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

import msgspec

if TYPE_CHECKING:
    from semcache.semantic.index.shortlists import Index

UNINDEXED = 32  # up to here, scoring every row is cheaper than keeping an index


class Embedded(Protocol):
    vector: bytes
    row: int  # its place in its `Rows`


T = TypeVar("T", bound=Embedded)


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

    def shortlist(self, vector: bytes, count: int) -> Sequence[T]:
        """Some members, among which are the `count` nearest."""
        if self.index is None:
            return self.members[:]
        return [self.members[row] for row in self.index.search(vector, count)]

    def _refit(self) -> bool:
        from semcache.semantic.index.shortlists import build

        size = len(self.members)
        if size in self.index.suits if self.index else size <= UNINDEXED:
            return False
        self.index = build([each.vector for each in self.members]) if size > UNINDEXED else None
        return True
