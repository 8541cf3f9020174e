"""The idempotency store in Redis, under names that the cache's own scans never match."""

import logging
from collections.abc import AsyncIterator, Sequence
from typing import Any

import redis

from semcache.driver import Driver
from semcache.errors import ConfigError, StoreError
from semcache.options import Options
from semcache.stores.attempts import ABSENT, TAG
from semcache.stores.recovery import describe
from semcache.stores.redis.router import Router, Script
from semcache.stores.redis.store import escape_glob, milliseconds

log = logging.getLogger("semcache")

_LEAST_TIMEOUT = 2.0  # giving up refuses a write, and the server may sync its disk first

# `Attempts.swap`. ARGV has the record, its lifetime, 1 if a server without `appendonly` will do,
# and then the accepted tags. It returns any risk in the server's settings, and the present record
# if that was not replaced. The settings are read each time that a key is absent, since they can
# change and each master of a cluster has its own.
_SWAP = Script(f"""
local present, risk = redis.call('GET', KEYS[1]) or '', ''
if present == '' and ARGV[1] ~= '' then
  local memory, disk = redis.pcall('INFO', 'memory'), redis.pcall('INFO', 'persistence')
  if type(memory) ~= 'string' or type(disk) ~= 'string' then
    risk = 'unchecked'
  elseif not memory:find('\\nmaxmemory:0\\r') and not memory:find('policy:noeviction') then
    return {{'evicts', ''}}
  elseif not disk:find('aof_enabled:1') and ARGV[3] ~= '1' then
    return {{'forgets', ''}}
  end
end
for i = 4, #ARGV do
  if present:sub(1, {TAG}) == ARGV[i] then
    if ARGV[1] == '' then
      redis.call('DEL', KEYS[1])
    else
      redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
    end
    return {{risk}}
  end
end
return {{risk, present}}
""")

_REFUSALS = {
    b"evicts": "this Redis evicts keys, so it can't keep idempotency keys; set idempotency_store"
    " to a Redis with maxmemory-policy noeviction, or to a SQLite URL",
    b"forgets": "this Redis has appendonly off, so a restart would forget idempotency keys and a"
    " write could run twice; turn appendonly on, set idempotency_store to another Redis or a"
    " SQLite URL, or accept the risk with idempotency_may_forget = true",
}
_UNCHECKED = (
    "the idempotency store's Redis refuses INFO; check that it has appendonly on and never evicts"
)


class RedisAttempts:
    """Implements `stores.attempts.Attempts`, and refuses a server that could lose a record."""

    def __init__(self, target: Any, options: Options) -> None:
        self._router = Router(target, max(options.store_timeout, _LEAST_TIMEOUT))
        self._prefix = f"{options.prefix}-idempotency:"
        self._may_forget = int(options.idempotency_may_forget)
        self._warned = False

    async def swap(
        self, io: Driver, name: str, accepted: Sequence[bytes], record: bytes, ttl: float
    ) -> bytes:
        lifetime = 0 if record == ABSENT else max(1, milliseconds(ttl))
        try:
            risk, *kept = await self._router.run(
                io, _SWAP, [self._prefix + name], [record, lifetime, self._may_forget, *accepted]
            )
        except (redis.RedisError, OSError) as error:
            raise StoreError(describe(error)) from error
        if risk in _REFUSALS:
            raise ConfigError(_REFUSALS[risk])
        if risk == b"unchecked" and not self._warned:
            self._warned = True
            log.warning(_UNCHECKED)
        return bytes(kept[0]) if kept else record

    async def scan(self, io: Driver) -> AsyncIterator[tuple[str, bytes]]:
        pattern = escape_glob(self._prefix) + "*"
        try:
            for node in await self._router.masters(io):
                cursor = None
                while cursor != b"0":
                    command: list[Any] = ["SCAN", cursor or 0, "MATCH", pattern, "COUNT", 500]
                    cursor, keys = await node.send(io, command)
                    for key in keys:
                        name = key.decode(errors="replace").removeprefix(self._prefix)
                        # A swap that accepts no tag only reads.
                        yield name, await self.swap(io, name, accepted=(), record=ABSENT, ttl=0)
        except (redis.RedisError, OSError) as error:
            raise StoreError(describe(error)) from error

    async def scrub(self, io: Driver) -> None:
        """Do nothing, since Redis rewrites its own files."""

    def close(self) -> None:
        self._router.close()
