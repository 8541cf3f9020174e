"""The protocol of an idempotency store, and the record that it holds for each key.

Unlike the cache, this store may never evict: a lost record could let a write run twice. A record
is a random tag, a version byte, a CRC-32 and an `Attempt` in MessagePack. The tag says who wrote
the record, so that every change can be a compare-and-swap.
"""

import os
import zlib
from collections.abc import AsyncIterator, Sequence
from typing import Literal, Protocol

import msgspec

from semcache.driver import Driver
from semcache.stores.base import Owner

TAG = 16  # the length of the random tag that starts a record
ABSENT = b""  # the record, and so the tag, of a key that has none
_VERSION = b"\x01"


class Attempts(Protocol):
    """An idempotency store. `sqlite/attempts.py` and `redis/attempts.py` implement it."""

    async def swap(
        self, io: Driver, name: str, accepted: Sequence[bytes], record: bytes, ttl: float
    ) -> bytes:
        """Durably set a key's record if its present tag is in `accepted`. Return what it now holds.

        Raises `StoreError` if the outcome is unknown, or `ConfigError` if it could lose records.
        """

    def scan(self, io: Driver) -> AsyncIterator[tuple[str, bytes]]:
        """Go through the keys and their records, in short steps."""

    async def scrub(self, io: Driver) -> None:
        """Clear the store's files of records that have been replaced or have expired."""

    def close(self) -> None: ...


def new_tag() -> bytes:
    return os.urandom(TAG // 2).hex().encode()


class Attempt(msgspec.Struct, frozen=True, array_like=True):
    """One run of a write under an idempotency key. Times are on the cache's clock."""

    caller: bytes  # a hash
    arguments: bytes  # a hash too
    state: Literal["running", "raised", "returned"] = "running"
    alive_until: float = 0.0  # a running attempt that isn't renewed by then has died
    expires_at: float = 0.0
    result: bytes | None = None
    note: str = ""  # the class of the exception, or why there is no result
    deferred: bool = False  # a plain function returned a coroutine, so a repeat must too
    # A purge finds the result by these two. It erases the result of any record that lacks them.
    owner: Owner | None = None
    tokens: tuple[str, ...] | None = None  # those that a read of what it wrote would hold


_decoder = msgspec.msgpack.Decoder(Attempt)


def _header(body: bytes) -> bytes:
    return _VERSION + zlib.crc32(body).to_bytes(4)


def encode_attempt(tag: bytes, attempt: Attempt) -> bytes:
    body = msgspec.msgpack.encode(attempt)
    return tag + _header(body) + body


def decode_attempt(record: bytes) -> Attempt | None:
    """Return a record's attempt, or None if it is damaged or of another version."""
    header, body = record[TAG : TAG + 5], record[TAG + 5 :]
    try:
        return _decoder.decode(body) if header == _header(body) else None
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
