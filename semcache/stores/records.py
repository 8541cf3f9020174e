"""The bytes of an entry in a shared store: version, CRC-32 of the rest, entry in MessagePack.

The Redis scripts read this layout too, so a change needs a new version in both places.
"""

import zlib

import msgspec

from semcache.stores.base import Entry

VERSION = b"\x01"

_encoder = msgspec.msgpack.Encoder()
_decoder = msgspec.msgpack.Decoder(Entry)


def _header(body: bytes) -> bytes:
    return VERSION + zlib.crc32(body).to_bytes(4)


def encode_entry(entry: Entry) -> bytes:
    body = _encoder.encode(entry)
    return _header(body) + body


def decode_entry(record: bytes) -> Entry | None:
    """None, which is a miss, for a damaged record or one of another version."""
    body = record[5:]
    if record[:5] != _header(body):
        return None
    try:
        return _decoder.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
