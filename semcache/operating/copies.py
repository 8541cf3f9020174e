"""Opening a cache again in the process that unpickles it, as a worker of joblib, Dask or Ray does.

A pickle holds the store's URL, the options and the policies. Entries stay in the store, and event
hooks, the ledger and the current session stay in their own process.
"""

import logging
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec

from semcache.driver import Driver
from semcache.errors import StoreError
from semcache.options import Options
from semcache.stores.base import Entry
from semcache.stores.memory import MemoryStore
from semcache.stores.sqlite.file import is_sqlite, path_of

C = TypeVar("C")

_OUT_OF_REACH = (
    "this cache was pickled in another process, and its store is in that one's memory, so here "
    "reads aren't cached and writes are refused; give it a store such as "
    'Cache("sqlite:///cache.db")'
)

# The caches that this process has pickled or unpickled, by the id of their origin.
_caches: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_recent: deque[object] = deque(maxlen=16)  # keeps a worker's connections from one task to the next
lock = threading.RLock()  # a worker may unpickle in several threads


class Origin(msgspec.Struct):
    """The arguments that a cache was made with, and an id that all of its copies share."""

    store: Any
    options: dict[str, Any]
    clock: Callable[[], float]
    id: str = msgspec.field(default_factory=lambda: os.urandom(16).hex())

    @classmethod
    def of(cls, store: Any, options: Options, clock: Callable[[], float]) -> "Origin":
        """Return a new cache's origin, with absolute paths, as a worker may run elsewhere."""
        given = options.given()
        if options.idempotency_store:
            given["idempotency_store"] = _absolute(options.idempotency_store)
        for name in ("record", "shadow_pairs"):
            if given.get(name):
                given[name] = os.path.abspath(os.path.expanduser(given[name]))
        return cls(store=_absolute(store), options=given, clock=clock)


def _absolute(store: Any) -> Any:
    return f"sqlite:///{path_of(store)}" if is_sqlite(store) else store


def register(cache: object, origin: Origin) -> None:
    """Note a cache that is being pickled, so that its own process gets the same one back."""
    if not isinstance(origin.store, str | None):
        raise TypeError(
            f"a cache on a {type(origin.store).__name__} can't be pickled; give Cache a URL"
        )
    _caches[origin.id] = cache


def reopen(cls: Callable[..., C], origin: Origin) -> C:
    """Unpickle a cache: return this process's copy of it, which is opened the first time."""
    with lock:
        cache: C | None = _caches.get(origin.id)
        if cache is None:
            store = origin.store
            if store in (None, "memory://"):
                logging.getLogger("semcache").warning(_OUT_OF_REACH)
                store = _OutOfReach(1, origin.clock)
            cache = _caches[origin.id] = cls(store, clock=origin.clock, **origin.options)
            vars(cache)["_origin"] = origin  # so that it can be passed on, or back
            _recent.append(cache)
        return cache


class _OutOfReach(MemoryStore):
    """Stands in for a store in another process's memory: it stores nothing, and refuses writes.

    A working store here would never hear of that process's writes, nor tell it of ours.
    """

    async def put(self, io: Driver, key: str, entry: Entry, ttl: float) -> bool:
        raise StoreError(_OUT_OF_REACH)

    async def delete(self, io: Driver, names: Sequence[str]) -> None:
        if names:
            raise StoreError(_OUT_OF_REACH)

    async def lease(self, io: Driver, tokens: Sequence[str], holder: str, seconds: float) -> None:
        await self.delete(io, tokens)

    suspend = lease
