"""The Redis store: stock Redis 7 or Valkey, alone, behind Sentinel, or as a cluster.

`store.py` turns each operation into a Lua script of `scripts.py` or `feeds.py`. `router.py` finds
the server for it, among those that `endpoint.py` describes, and `node.py` sends it there.
"""

from semcache.stores.redis.store import RedisStore

__all__ = ["RedisStore"]
