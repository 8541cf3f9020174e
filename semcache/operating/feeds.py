"""The feeds in which a namespace's workers keep what concerns them all."""

import contextlib
import zlib
from typing import Generic, TypeVar, cast

import msgspec

from semcache.driver import Driver
from semcache.keys import digests
from semcache.stores import names
from semcache.stores.base import Owner, SharedStore, Store

T = TypeVar("T")

VERSION = b"\x01"
_PAGE = 200


class Feed(Generic[T]):
    def __init__(self, namespace: str, topic: str, of: type[T], ttl: float, limit: int) -> None:
        self._name = names.service(digests.space(namespace, None), topic)
        self._owner = Owner(f"{namespace} (service)")  # which a purge leaves, and stats don't count
        self._of, self._ttl, self._limit = of, ttl, limit

    async def add(self, io: Driver, store: Store, value: T) -> None:
        record = VERSION + zlib.compress(msgspec.msgpack.encode(value))
        shared = cast(SharedStore, store)
        await shared.append(io, self._name, record, self._owner, self._ttl, self._limit)

    async def all(self, io: Driver, store: Store) -> list[T]:
        """Oldest first, without records that are damaged or of another version."""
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
