"""Telling, without a store, whether a write to some resources would invalidate a read.

A connection that has written may see other data than the rest do. This is how it knows which of
its reads that concerns.
"""

from collections.abc import Iterable, Iterator

from semcache.freshness.resources import Resource

MAX_NODES = 10_000  # past this a reach covers everything

_Node = tuple[bool, tuple[str, ...]]  # whether it is public, and its segments


class Reach:
    """A growing set of written resources. It covers each of them, and all above and below them."""

    def __init__(self, written: Iterable[Resource] = ()) -> None:
        self._written: set[_Node] = set()
        self._at_or_above: set[_Node] = set()
        self.add(written)

    def add(self, written: Iterable[Resource]) -> None:
        for resource in written:
            if len(self._at_or_above) <= MAX_NODES:
                *_, node = nodes = list(_from_the_root(resource))
                self._written.add(node)
                self._at_or_above.update(nodes)

    def covers(self, read: Iterable[Resource]) -> bool:
        """Return True if the writes so far would invalidate a read of these resources."""
        for resource in read:
            *above, node = _from_the_root(resource)
            is_full = len(self._at_or_above) > MAX_NODES
            if is_full or node in self._at_or_above or not self._written.isdisjoint(above):
                return True
        return False


def _from_the_root(resource: Resource) -> Iterator[_Node]:
    for depth in range(len(resource.segments) + 1):
        yield resource.public, resource.segments[:depth]
