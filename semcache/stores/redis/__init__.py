"""The Redis store: stock Redis 7 or Valkey, alone, behind Sentinel, or as a cluster."""

from semcache.stores.redis.store import RedisStore

__all__ = ["RedisStore"]
