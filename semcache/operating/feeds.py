"""Typed, append-only logs in a shared store, through which workers share switches and counts."""

import contextlib
import zlib
from typing import Generic, TypeVar, cast

import msgspec

from semcache.driver import Driver
from semcache.keys import digests
from semcache.stores import names
from semcache.stores.base import Owner, SharedStore, Store

T = TypeVar("T")

VERSION = b"\x01"  # the first byte of a record; the rest is compressed MessagePack
_PAGE = 200  # records in one read


class Feed(Generic[T]):
    """One topic's log of values of type `of`. It keeps the last `limit` for `ttl` seconds."""

    def __init__(self, namespace: str, topic: str, of: type[T], ttl: float, limit: int) -> None:
        self._name = names.service(digests.space(namespace, None), topic)
        self._owner = Owner(f"{namespace} (service)")  # which a purge leaves, and stats don't count
        self._of, self._ttl, self._limit = of, ttl, limit

    async def add(self, io: Driver, store: Store, value: T) -> None:
        record = VERSION + zlib.compress(msgspec.msgpack.encode(value))
        shared = cast(SharedStore, store)
        await shared.append(io, self._name, record, self._owner, self._ttl, self._limit)

    async def all(self, io: Driver, store: Store) -> list[T]:
        """Return the values, oldest first. Damaged records and other versions are skipped."""
        values, cursor = [], None
        while True:
            page = await cast(SharedStore, store).read(io, self._name, cursor, _PAGE)
            for record in page.records:
                with contextlib.suppress(zlib.error, msgspec.DecodeError):
                    if record[:1] == VERSION:
                        data = zlib.decompress(record[1:])
                        values.append(msgspec.msgpack.decode(data, type=self._of))
            if len(page.records) < _PAGE:
                return values
            cursor = page.cursor
