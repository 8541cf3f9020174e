"""Opening the store that the first argument of `Cache` names.

Each kind of store is imported only when it is used, so a program pays for no other.
"""

# The SQLite store needs this module, which can't be imported once the main thread has ended.
import concurrent.futures.thread  # noqa: F401
from collections.abc import Callable
from typing import cast

from semcache.errors import ConfigError
from semcache.options import Options
from semcache.stores.base import SharedStore, Store

_CHOICES = "memory://, sqlite:///path, redis://host:port/db, rediss://host:port/db or unix:///path"


def open_store(target: object, options: Options, clock: Callable[[], float]) -> Store:
    """Return the store for a URL, a redis-py client or a store of the user's own.

    A shared store is wrapped in `Resilient`. No server is contacted here, so a program can start
    while its store is down.
    """
    store = _open(target, options, clock)
    if not store.shared:
        return store
    from semcache.stores.resilient import Resilient

    if isinstance(store, Resilient):
        return store
    return Resilient(cast(SharedStore, store), options, clock)


def _open(target: object, options: Options, clock: Callable[[], float]) -> Store:
    if target is None or target == "memory://":
        from semcache.stores.memory import MemoryStore

        return MemoryStore(options.max_bytes, clock)
    if isinstance(target, str):
        scheme = target.partition("://")[0].lower()
        if scheme == "sqlite":
            from semcache.stores.sqlite.store import SQLiteStore

            return SQLiteStore(target, options, clock)
        if scheme not in ("redis", "rediss", "unix"):
            # The URL stays out of the message: it may hold a password.
            raise ConfigError(
                f"store: the URL must be {_CHOICES} (for Redis Cluster, give any node's URL)"
            )
    elif isinstance(target, Store):
        return target
    elif not hasattr(target, "execute_command"):
        raise ConfigError(f"store: {_why_not_a_store(target)}")
    from semcache.stores.redis import RedisStore

    return RedisStore(target, options)


def _why_not_a_store(target: object) -> str:
    name = type(target).__name__
    if hasattr(target, "stamp"):  # it is meant to be one
        members = ["shared", *(member for member in vars(Store) if not member.startswith("_"))]
        missing = ", ".join(member for member in members if not hasattr(target, member))
        return f"{name} lacks {missing}, which semcache.stores.base.Store describes"
    return f"expected a URL ({_CHOICES}), one redis-py client or a Store, not {name}"
