"""What an idempotency store holds for a key, and the one operation that it offers."""

import os
import zlib
from collections.abc import Sequence
from typing import Literal, Protocol

import msgspec

from semcache.driver import Driver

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

    def close(self) -> None: ...


def new_tag() -> bytes:
    return os.urandom(TAG // 2).hex().encode()


class Attempt(msgspec.Struct, frozen=True, array_like=True):
    """Times are on the cache's clock. The caller and the arguments are kept only as hashes."""

    caller: bytes
    arguments: bytes
    state: Literal["running", "raised", "returned"] = "running"
    alive_until: float = 0.0  # a running attempt that isn't renewed by then has died
    expires_at: float = 0.0
    result: bytes | None = None
    note: str = ""  # the class of the exception, or why there is no result
    deferred: bool = False  # a plain function returned a coroutine, so a repeat must too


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
