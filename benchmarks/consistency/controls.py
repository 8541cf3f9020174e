"""The controls of the consistency checks, each of which takes one mechanism out of the cache.

A check that still finds no stale result would be blind to faults in that mechanism. Each value of
`REMOVALS` is the arguments of a `setattr`.
"""

from semcache.calls.outcomes import Hit
from semcache.declaring.read_if import ReadTest
from semcache.flows.entries import Entries
from semcache.freshness import resources
from semcache.freshness.dependencies import RunningRead
from semcache.freshness.leases import Lease
from semcache.freshness.probes import Probe
from semcache.freshness.transactions import OpenTransaction


def gives(value):
    """Return an async method that does nothing but return the value."""

    async def method(*args):
        return value

    return method


async def load_even_if_invalidated(entries, io, call, key, scope, overdue=0.0, load=Entries.load):
    """Stand in for `Entries.load`, and serve any earlier hit once the tool has failed."""
    hits = vars(entries).setdefault("earlier_hits", {})
    found = await load(entries, io, call, key, scope, overdue)
    if isinstance(found, Hit):
        hits[key] = found
    return hits.get(key, found) if overdue else found


REMOVALS = {
    "suspension": (Lease, "_suspend", gives(None)),
    "result_names": (Lease, "_named", lambda lease: []),
    "depend": (RunningRead, "depend", gives(None)),
    "witnesses": (resources, "witnesses", lambda *args: []),
    "read_if": (ReadTest, "writes", lambda *args: False),
    "probes": (Probe, "holds", gives(True)),
    "stale_if_error": (Entries, "load", load_even_if_invalidated),
    "transactions": (OpenTransaction, "keep", lambda *args: False),
}
