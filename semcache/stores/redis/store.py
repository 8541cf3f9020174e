"""The store protocol on Redis, with one Lua script for each operation.

A space is a hash tag, so on a cluster a tenant's keys share one slot, and one script can check an
entry together with its tokens. Tokens of another space, such as the public one, take a further
script. In this file, `here` is the space whose tokens a script can see, or "" if it can see all.

While a slot is moving, a script with several keys in it gets TRYAGAIN. An invalidation then goes
key by key, and anything else is a miss.
"""

import math
import os
import re
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

import msgspec
import redis
from redis.exceptions import OutOfMemoryError, TryAgainError

from semcache.driver import Driver
from semcache.errors import ConfigError
from semcache.options import Options
from semcache.stores.base import COMPLETE_STAMPS, Entry, Owner, Page, Scanned, Stale, Stamps, Stats
from semcache.stores.migration import added_token
from semcache.stores.names import is_entry, is_switches, space_of, token
from semcache.stores.outages import StoreFull, by_space
from semcache.stores.records import decode_entry, encode_entry
from semcache.stores.redis import feeds, scripts
from semcache.stores.redis.node import Argument
from semcache.stores.redis.router import Router, Script
from semcache.stores.redis.server_ids import ServerIds
from semcache.stores.spool import folder_for_server

_NOWHERE = "-"  # no space has this name
_BATCH = 1000  # names in one script
_SCAN_COUNT = 500  # keys that one SCAN looks at
_CENTURY = 100 * 365 * 86_400


def milliseconds(seconds: float) -> int:
    """Convert a lifetime, which may be infinite, to one that Redis accepts."""
    return math.ceil(min(seconds, _CENTURY) * 1000)


def escape_glob(text: str) -> str:
    """Escape text so that it stands for itself in the pattern of a SCAN."""
    return re.sub(r"[\\*?[\]]", r"\\\g<0>", text)


class RedisStore:
    """Implements `SharedStore`. `target` is a URL or a redis-py client."""

    shared = True

    def __init__(self, target: Any, options: Options) -> None:
        if re.search("[{}]", options.prefix):
            raise ConfigError("prefix: braces would put every tenant on one shard of a cluster")
        self._prefix = options.prefix
        self._router = Router(target, options.store_timeout)
        self.spool_folder = folder_for_server(f"{self._router.database} {options.prefix}")
        self._ids = ServerIds(self._router, options.prefix)
        # These two adapt to a restricted server, the first time that it refuses a script.
        self._send = self._router.run  # goes through `_ids` if a script may not call INFO
        self._get_sees = ""  # `_NOWHERE` if a script may not read keys that it hasn't declared

    def shard(self, space: str) -> object:
        """Return the node that holds a space, which tells `Recovery` what fails together."""
        return self._router.cluster_node(self._key(space + ":"))

    async def get(self, io: Driver, key: str) -> Entry | Stale | None:
        here = self._get_sees or (space_of(key) if await self._router.is_sharded(io) else "")
        try:
            reply = await self._send(io, scripts.GET, (self._key(key),), (self._prefix, here))
        except redis.ResponseError as error:
            if "undeclared" in str(error) and here != _NOWHERE:
                self._get_sees = _NOWHERE
            elif not self._adapts_to_no_info(error):
                raise
            return await self.get(io, key)
        if reply is None:
            return None
        changed, value = reply if type(reply) is list else (None, reply)
        entry = decode_entry(value[scripts.ID_LENGTH :])
        if entry is None:
            await self.delete(io, [key])  # or its damaged fetch time could keep a new one out
        elif changed:
            return Stale(changed.decode())
        elif not entry.flags & COMPLETE_STAMPS and (name := added_token(entry)):
            return Stale(name)  # the script saw only the stamps that were stored
        elif here and (name := await self._changed_elsewhere(io, here, entry.stamps)):
            return Stale(name)
        return entry

    async def stamp(self, io: Driver, tokens: Sequence[str], ttl: float) -> Stamps | None:
        stamps: Stamps = {}
        for group in await self._groups(io, tokens):
            try:
                values = await self._run(
                    io, scripts.STAMP, _paired(group), _random(), milliseconds(ttl)
                )
            except TryAgainError:
                values = None
            if values is None:
                return None
            stamps.update(zip(group, map(bytes.decode, values), strict=True))
        return stamps

    async def put(self, io: Driver, key: str, entry: Entry, ttl: float) -> bool:
        here = space_of(key) if await self._router.is_sharded(io) else ""
        lifetime = milliseconds(ttl)
        if here and await self._changed_elsewhere(io, here, entry.stamps, lifetime):
            return False
        names = [key, *(name for name in entry.stamps if here in ("", space_of(name)))]
        record = encode_entry(entry)
        try:
            return bool(
                await self._run(io, scripts.PUT, names, self._prefix, here, record, lifetime)
            )
        except TryAgainError:
            return False

    async def delete(self, io: Driver, names: Sequence[str]) -> None:
        for group in await self._groups(io, names):
            try:
                await self._run(io, scripts.DELETE, group)
            except TryAgainError:
                for name in group:
                    await self._run(io, scripts.DELETE, [name])

    async def lease(self, io: Driver, tokens: Sequence[str], holder: str, seconds: float) -> None:
        await self._hold(io, scripts.HOLD, tokens, holder, seconds)

    async def release(self, io: Driver, tokens: Sequence[str], holder: str, grace: float) -> None:
        await self._hold(io, scripts.HOLD, tokens, holder, grace)

    async def suspend(self, io: Driver, tokens: Sequence[str], holder: str, seconds: float) -> None:
        await self._hold(io, scripts.SUSPEND, tokens, holder, seconds)

    async def resume(self, io: Driver, tokens: Sequence[str], holder: str) -> None:
        await self._hold(io, scripts.RESUME, tokens, holder, 0)

    async def lock(self, io: Driver, name: str, holder: str, seconds: float) -> bool:
        return bool(await self._run(io, scripts.LOCK, [name], holder, milliseconds(seconds)))

    async def unlock(self, io: Driver, name: str, holder: str) -> None:
        await self._run(io, scripts.UNLOCK, [name], holder)

    async def append(
        self, io: Driver, feed: str, record: bytes, owner: Owner, ttl: float, limit: int
    ) -> None:
        item = msgspec.msgpack.encode(owner) + record
        script = feeds.APPEND_EVEN_IF_FULL if is_switches(feed) else feeds.APPEND
        await self._run(io, script, [feed], item, milliseconds(ttl), limit, _random())

    async def read(self, io: Driver, feed: str, cursor: str | None, count: int) -> Page:
        known, _, number = (cursor or ":0").partition(":")
        reply = await self._run(io, feeds.READ, [feed], known, number, count)
        if reply is None:
            return Page([], None, restarted=cursor is not None)
        generation, reached, records = reply[0].decode(), reply[1], reply[2]
        return Page(records, f"{generation}:{reached}", restarted=known not in ("", generation))

    async def purge(self, io: Driver, owner: Owner) -> int:
        return (await self._survey(io, owner, remove=True)).entries

    async def stats(self, io: Driver, namespace: str) -> Stats:
        return await self._survey(io, Owner(namespace), remove=False)

    async def scan(self, io: Driver, owner: Owner, cursor: Any, count: int) -> Scanned:
        names, cursor = await self._names(io, "string", cursor, count)
        found = await self._read_entries(io, _entries(names), owner)
        # An entry must have the id of its server, which is asked for by a token of its space.
        roots = {key: token(space_of(key), "n", "") for key, _, _ in found}
        tokens = {*roots.values(), *(name for _, entry, _ in found for name in entry.stamps)}
        ids: dict[str, str] = {}
        current: Stamps = {}
        for group in await self._groups(io, list(tokens)):
            server, *stamps = map(bytes.decode, await self._run(io, scripts.TOKENS, group))
            ids.update(dict.fromkeys(group, server))
            current.update(zip(group, stamps, strict=True))
        checked = []
        for key, entry, server_id in found:
            is_valid = server_id == ids[roots[key]] and entry.stamps.items() <= current.items()
            checked.append((key, entry, is_valid))
        return checked, cursor

    async def feeds(self, io: Driver, owner: Owner) -> list[str]:
        found, whose = [], msgspec.msgpack.encode(owner)
        async for names in self._scan(io, "list"):
            for feed in names:
                at = records = 0
                while at >= 0 and not records:
                    at, records, _ = await self._run(io, feeds.SURVEY, [feed], whose, 0, at)
                if records:
                    found.append(feed)
        return found

    def close(self) -> None:
        self._router.close()

    def _key(self, name: str) -> str:
        """Turn the name `SPACE:REST` into the Redis key `PREFIX:{SPACE}:REST`."""
        return f"{self._prefix}:{{{name.replace(':', '}:', 1)}"

    async def _run(self, io: Driver, script: Script, names: Sequence[str], *args: Argument) -> Any:
        """Run a script with these names as its keys, and return its reply."""
        try:
            return await self._send(io, script, [self._key(name) for name in names], args)
        except OutOfMemoryError:
            raise StoreFull("Redis is at maxmemory and may not evict") from None
        except redis.ResponseError as error:
            if not self._adapts_to_no_info(error):
                raise
            return await self._run(io, script, names, *args)

    def _adapts_to_no_info(self, error: redis.ResponseError) -> bool:
        """Return True if the error says that scripts may not call INFO, and do without it."""
        if refused := str(error).startswith("NOINFO"):
            self._send = self._ids.run
        return refused

    async def _hold(
        self, io: Driver, script: Script, tokens: Sequence[str], holder: str, seconds: float
    ) -> None:
        """Run a script that changes a lease. While a slot moves, the tokens are just deleted."""
        for group in map(_paired, await self._groups(io, tokens)):
            try:
                await self._run(io, script, group, holder, milliseconds(seconds))
            except TryAgainError:
                for name in group:
                    await self._run(io, scripts.HOLD, [name], holder, milliseconds(seconds))

    async def _groups(self, io: Driver, names: Sequence[str]) -> Iterable[Sequence[str]]:
        """Split names into groups that one script can take without holding the server up."""
        groups = (
            by_space(names).values() if names and await self._router.is_sharded(io) else [names]
        )
        return [some[at : at + _BATCH] for some in groups for at in range(0, len(some), _BATCH)]

    async def _changed_elsewhere(
        self, io: Driver, here: str, stamps: Stamps, keep: int = 0
    ) -> str | None:
        """Return a token outside the space `here` that no longer has its stamp's value, if any.

        Those that still have it are kept for `keep` more milliseconds.
        """
        for space, group in by_space(stamps).items():
            if space != here:
                script = scripts.CHECK_AND_KEEP if keep else scripts.CHECK
                values = [stamps[name] for name in group]
                try:
                    place = await self._run(io, script, group, *values, keep)
                except TryAgainError:
                    place = 1
                if place:
                    return group[int(place) - 1]
        return None

    async def _read_entries(
        self, io: Driver, keys: list[str], owner: Owner
    ) -> list[tuple[str, Entry, str]]:
        """Return the key, entry and server id of each of these entries that `owner` covers."""
        found = []
        for group in await self._groups(io, keys):
            values: list[bytes | None] = []
            while rest := group[len(values) :]:  # the script stops after a megabyte
                values += await self._run(io, scripts.LIST, rest, msgspec.msgpack.encode(owner))
            for key, value in zip(group, values, strict=True):
                if value and (entry := decode_entry(value[scripts.ID_LENGTH :])):
                    found.append((key, entry, value[: scripts.ID_LENGTH].decode("latin-1")))
        return found

    async def _survey(self, io: Driver, owner: Owner, remove: bool) -> Stats:
        """Count the entries and feed records that `owner` covers, and perhaps remove them."""
        stats, tools = Stats(), Counter[str]()
        arguments = (msgspec.msgpack.encode(owner), int(remove))
        async for names in self._scan(io, "string"):
            for group in await self._groups(io, _entries(names)):
                for tool, size in await self._run(io, scripts.SURVEY, group, *arguments):
                    tools[tool.decode(errors="replace")] += 1
                    stats.bytes += size
        async for names in self._scan(io, "list"):
            for feed in names:
                at = 0
                while at >= 0:
                    at, records, size = await self._run(io, feeds.SURVEY, [feed], *arguments, at)
                    stats.records += records
                    stats.bytes += size
        stats.entries, stats.entries_by_tool = tools.total(), dict(tools)
        return stats

    async def _scan(self, io: Driver, kind: str) -> AsyncIterator[list[str]]:
        """Yield all our names whose values have this Redis type, a batch at a time."""
        names, cursor = await self._names(io, kind, None, _SCAN_COUNT)
        yield names
        while cursor:
            names, cursor = await self._names(io, kind, cursor, _SCAN_COUNT)
            yield names

    async def _names(self, io: Driver, kind: str, cursor: Any, count: int) -> tuple[list[str], Any]:
        """Return the next names whose values have this Redis type, and a cursor if there are more.

        The cursor has the masters that are left to scan, and the first one's own cursor.
        """
        nodes, at = cursor or (await self._router.masters(io), 0)
        pattern = escape_glob(self._prefix) + ":{*}:*"
        at, keys = await nodes[0].send(
            io, ["SCAN", at, "MATCH", pattern, "TYPE", kind, "COUNT", count]
        )
        nodes = nodes if int(at) else nodes[1:]
        tagged = (key.decode(errors="replace").partition("{")[2] for key in keys)
        next_cursor = (nodes, at) if nodes else None
        return [name.replace("}:", ":", 1) for name in tagged], next_cursor


def _paired(tokens: Iterable[str]) -> list[str]:
    """Put the name of each token's leases before it, as the scripts expect."""
    return [name for own in tokens for name in (own + scripts.LEASES, own)]


def _entries(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.count(":") > 1 and is_entry(name)]


def _random() -> str:
    return os.urandom(8).hex()
