"""What an adapter for a framework needs besides `Cache`. Ours use nothing else.

An adapter opens a session, and passes each tool call to `cache.call` or `cache.acall` with a
`CallInfo`, beneath the framework's approvals. To serve sync and async calls with one flow, write
it as a coroutine that waits only through a `Driver`: await it with `ASYNC`, or `run` it with
`SYNC`.
"""

from semcache.calls.info import CallInfo
from semcache.declaring.fingerprints import fingerprint
from semcache.driver import ASYNC, SYNC, Driver, Flow, run
from semcache.freshness import dependencies
from semcache.values.results import may_still_commit, says_timed_out

__all__ = [
    "ASYNC",
    "SYNC",
    "CallInfo",
    "Driver",
    "Flow",
    "do_not_store",
    "fingerprint",
    "may_still_commit",
    "run",
    "says_timed_out",
]


def do_not_store(reason: str = "cache_if") -> None:
    """Keep the result of the read that is running out of the cache, with any built on it.

    Call it from a tool or from `execute`. `reason` becomes the event's `not_stored`.
    """
    dependencies.spoil(reason)
