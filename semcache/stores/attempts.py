"""What an idempotency store holds for a key, and the operations that it offers."""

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
    async def swap(
        self, io: Driver, name: str, accepted: Sequence[bytes], record: bytes, ttl: float
    ) -> bytes:
        """Durably set a key's record, if its present tag is accepted. Gives what it then holds.

        Raises `StoreError` if it can't tell, or `ConfigError` if it is unfit to keep records.
        """

    def scan(self, io: Driver) -> AsyncIterator[tuple[str, bytes]]:
        """Go through the keys and their records, in short steps."""

    async def scrub(self, io: Driver) -> None:
        """Clear the store's files of records that have been replaced or have expired."""

    def close(self) -> None: ...


def new_tag() -> bytes:
    return os.urandom(TAG // 2).hex().encode()


class Attempt(msgspec.Struct, frozen=True, array_like=True):
    """Times are on the cache's clock. The arguments are kept only as a hash."""

    caller: bytes
    arguments: bytes
    state: Literal["running", "raised", "returned"] = "running"
    alive_until: float = 0.0  # a running attempt that isn't renewed by then has died
    expires_at: float = 0.0
    result: bytes | None = None
    note: str = ""  # the class of the exception, or why there is no result
    deferred: bool = False  # a plain function returned a coroutine, so a repeat must too
    # By these a purge finds its result. A record that lacks them may be anyone's.
    owner: Owner | None = None
    tokens: tuple[str, ...] | None = None  # those that a read of what it wrote would hold


_decoder = msgspec.msgpack.Decoder(Attempt)


def _header(body: bytes) -> bytes:
    return _VERSION + zlib.crc32(body).to_bytes(4)


def encode_attempt(tag: bytes, attempt: Attempt) -> bytes:
    body = msgspec.msgpack.encode(attempt)
    return tag + _header(body) + body


def decode_attempt(record: bytes) -> Attempt | None:
    """None for a damaged record or one of another version."""
    header, body = record[TAG : TAG + 5], record[TAG + 5 :]
    try:
        return _decoder.decode(body) if header == _header(body) else None
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
