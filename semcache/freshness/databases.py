"""Keeping a write's lease while the database connection that it used is still in a transaction.

Until the commit, its rows may be rolled back, and other connections see the older ones.
`cache.transaction()` covers that for any database. This file does so unasked, if it can find the
connection among the tool's arguments and variables. Finding a wrong one costs only misses.
"""

import atexit
import contextlib
import sqlite3
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

from semcache.driver import SYNC, Driver, run
from semcache.freshness.leases import Lease
from semcache.keys.uncommitted import MAX_TRANSACTION_SECONDS
from semcache.stores.renewal import Renewer
from semcache.support import forks

POLL_SECONDS = 0.5

# These bound the search for connections.
_MAX_OBJECTS = 100
_MAX_MEMBERS = 30  # of one object or collection
_MAX_ATTRIBUTES = 2  # as in `self.orders.connection`; deeper lie the connections of a pool
_PLAIN = {str, bytes, int, float, bool, type(None), type}


def in_transaction(connection: Any) -> bool:
    """Return True if this is a database connection with an open transaction."""
    cls = type(connection)  # which, unlike a proxy or a mock, makes no attributes up
    with contextlib.suppress(Exception):  # as from one that is closed
        for name in ("in_transaction", "is_in_transaction"):  # sqlite3, SQLAlchemy; asyncpg
            if hasattr(cls, name):
                state = getattr(connection, name)
                return (state() if callable(state) else state) is True
        if hasattr(cls, "tpc_begin"):  # psycopg; 0 is idle and 4 is broken
            return connection.info.transaction_status in (1, 2, 3)
        if hasattr(cls, "savepoint_rollback"):  # Django
            return connection.in_atomic_block is True
    return False


def is_in_memory(connection: Any) -> bool:
    """Return True for an in-memory SQLite database, which may well never be committed."""
    with contextlib.suppress(Exception):
        if isinstance(connection, sqlite3.Connection):
            cursor = connection.cursor()
            cursor.row_factory = None
            return not any(file for _, _, file in cursor.execute("PRAGMA database_list"))
    return False


def open_connections(tool: Callable[[], Any]) -> list[Any]:
    """Return the connections that are in a transaction among a tool's arguments and variables."""
    start: list[Any] = [tool]
    if django := sys.modules.get("django.db"):  # its models reach their connections unseen
        with contextlib.suppress(Exception):  # it may have no settings
            start += django.connections.all(initialized_only=True)
    return [each for each in _objects_near(start) if in_transaction(each)]


def _objects_near(start: list[Any]) -> list[Any]:
    """Return the objects that these lead to, nearest first, without functions or collections."""
    queue = deque((each, 0) for each in start)
    seen: dict[int, Any] = {}
    objects = []
    while queue and len(seen) < _MAX_OBJECTS:
        value, depth = queue.popleft()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        try:
            if contents := _CONTENTS.get(type(value)):
                inner = contents(value)
            else:
                objects.append(value)
                inner, depth = _attributes(value) if depth < _MAX_ATTRIBUTES else (), depth + 1
            queue += [(each, depth) for each in inner if type(each) not in _PLAIN]
        except Exception:  # another thread may be changing it
            continue
    return objects


def _variables(function: FunctionType) -> Iterator[Any]:
    """Yield the values in a function's closure, and of the globals that its code names."""
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    names = function.__code__.co_names
    for value in map(function.__globals__.get, names):
        # For `db.connection`, where `db` is a module.
        yield from map(vars(value).get, names) if type(value) is ModuleType else (value,)


def _attributes(value: Any) -> Iterable[Any]:
    """Return those attributes of an object that may be a connection or lead to one."""
    cls = type(value)
    is_ours = cls.__module__.startswith("semcache.")  # and so leads to the store's connections
    if is_ours or issubclass(cls, ModuleType | type):
        return ()
    if hasattr(cls, "fetchone"):  # a cursor
        return (value.connection,)
    if hasattr(cls, "query_property"):  # SQLAlchemy's session for the present thread or request
        return (value(),) if value.registry.has() else ()
    return islice(getattr(value, "__dict__", {}).values(), _MAX_MEMBERS)


# What each kind of function can use, and each kind of collection holds.
_CONTENTS: dict[type, Callable[[Any], Iterable[Any]]] = {
    FunctionType: _variables,
    MethodType: lambda method: (method.__self__, method.__func__),
    BuiltinMethodType: lambda method: (method.__self__,),
    partial: lambda function: (function.func, function.args, function.keywords),
    dict: lambda items: islice(items.values(), _MAX_MEMBERS),
    list: lambda items: items[:_MAX_MEMBERS],
    tuple: lambda items: items[:_MAX_MEMBERS],
}


class _Waiting:
    """The leases that wait for the same connections."""

    def __init__(self, connections: list[Any]) -> None:
        self.connections = connections
        self.leases: set[Lease] = set()
        self._until = time.monotonic() + MAX_TRANSACTION_SECONDS

    @property
    def is_over(self) -> bool:
        """Whether every transaction has ended, or the wait has gone on too long."""
        return time.monotonic() > self._until or not any(map(in_transaction, self.connections))


class OpenDatabases:
    """The leases that wait for a commit or a rollback.

    Every call through the cache first checks whether that has come. A thread checks too, so that
    other processes don't have to wait for this one's next call.
    """

    def __init__(self) -> None:
        self._renewer = Renewer(POLL_SECONDS)
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self.waiting: dict[tuple[int, ...], _Waiting] = {}  # by the ids of their connections
        self._lock = threading.RLock()
        self._polling = self._renewer.renewing(self.settle, self.settle)

    def keep(self, lease: Lease, connections: list[Any]) -> None:
        """Take over the ending of a write's lease."""
        with self._lock:
            if not self.waiting:
                self._polling.start()
                atexit.register(self.close)
            key = tuple(map(id, connections))
            self.waiting.setdefault(key, _Waiting(connections)).leases.add(lease)

    async def settle(self, io: Driver) -> None:
        """End the leases whose transactions are over."""
        for key, waiting in self.waiting.copy().items():
            if waiting.is_over:
                leases = waiting.leases.copy()
                for lease in leases:
                    await lease.end(io)
                self._forget(key, waiting, leases)  # only now, so that no other call runs ahead

    def close(self) -> None:
        """Spare other workers the wait for a lease whose transaction has just ended."""
        run(self.settle(SYNC))

    def _forget(self, key: tuple[int, ...], waiting: _Waiting, ended: set[Lease]) -> None:
        with self._lock:
            waiting.leases -= ended
            if not waiting.leases and self.waiting.get(key) is waiting:
                del self.waiting[key]
            if not self.waiting:
                self._polling.stop()
                atexit.unregister(self.close)
