"""Turning an entry into the bytes that SQLite and Redis hold, and back.

A record is a version byte, the CRC-32 of the rest, and the entry as a MessagePack array. The
Redis scripts read this layout too, so a change needs a new version in both places.
"""

import zlib

import msgspec

from semcache.stores.base import COMPLETE_STAMPS, Entry
from semcache.stores.migration import migrated

VERSION = b"\x01"
_HEADER_BYTES = 5
_EIGHT_FIELDS = b"\x98"  # how MessagePack starts the array of an entry of release 0.1

_encoder = msgspec.msgpack.Encoder()
_decoder = msgspec.msgpack.Decoder(Entry)


def encode_entry(entry: Entry) -> bytes:
    body = _encoder.encode(entry)
    return _header(body) + body


def decode_entry(record: bytes) -> Entry | None:
    """Return a record's entry, or None, which is a miss, if it is damaged or of another version."""
    body = record[_HEADER_BYTES:]
    if record[:_HEADER_BYTES] != _header(body):
        return None
    try:
        entry = _decoder.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    if entry.flags & COMPLETE_STAMPS:
        return entry
    return migrated(entry, is_of_first_release=body.startswith(_EIGHT_FIELDS))


def _header(body: bytes) -> bytes:
    return VERSION + zlib.crc32(body).to_bytes(4)
