"""The bytes of which keys are hashes."""

from hashlib import sha256
from typing import Any

import msgspec

from semcache.values import codec

FORMAT = 1
MAX_ARGUMENT_BYTES = 2**20

_SCALARS = frozenset({str, int, float, bool, type(None)})
_sorted_dumps = msgspec.msgpack.Encoder(order="deterministic").encode


def part(*values: Any) -> bytes:
    """A piece of a key. MessagePack delimits itself, so joined pieces are unambiguous."""
    return codec.encode(list(values), MAX_ARGUMENT_BYTES, canonical=True)


def space(namespace: str, tenant: str | None) -> str:
    """The first part of every name that belongs to a tenant, or with None to the public."""
    return sha256(part(namespace, tenant)).hexdigest()[:24]


def digest(prefix: bytes, arguments: dict[str, Any], values: codec.Codec = codec.BUILT_IN) -> str:
    return sha256(prefix + encode(arguments, values)).hexdigest()


def encode(arguments: dict[str, Any], values: codec.Codec = codec.BUILT_IN) -> bytes:
    """Raises `codec.Unstorable` if the arguments can't be keyed."""
    for value in arguments.values():
        if type(value) not in _SCALARS:
            break
    else:
        try:  # the usual call, for which these are the codec's very bytes
            data = _sorted_dumps(arguments)
            if len(data) <= MAX_ARGUMENT_BYTES:
                return data
        except (OverflowError, TypeError, UnicodeError):
            pass
    return values.encode(arguments, MAX_ARGUMENT_BYTES, canonical=True)
