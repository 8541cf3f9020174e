"""Encoding callers and arguments as bytes, which are then hashed into cache keys."""

from hashlib import sha256
from typing import Any

import msgspec

from semcache.keys.order import Survey, has_members
from semcache.values import codec

FORMAT = 1  # part of every key, so raising it retires all stored entries
MAX_ARGUMENT_BYTES = 2**20

_SCALARS = frozenset({str, int, float, bool, type(None)})
_sorted_dumps = msgspec.msgpack.Encoder(order="deterministic").encode


def part(*values: Any) -> bytes:
    """Encode one piece of a key. MessagePack is self-delimiting, so pieces can be joined."""
    return codec.encode(list(values), MAX_ARGUMENT_BYTES, canonical=True)


def space(namespace: str, tenant: str | None) -> str:
    """Return the hash that starts a tenant's names in the store. None stands for public data."""
    return sha256(part(namespace, tenant)).hexdigest()[:24]


def digest(prefix: bytes, arguments: dict[str, Any], values: codec.Codec = codec.BUILT_IN) -> str:
    """Return the hash of a prefix, which names the caller and the tool, and the arguments."""
    return sha256(prefix + encode(arguments, values)).hexdigest()


def encode(arguments: dict[str, Any], values: codec.Codec = codec.BUILT_IN) -> bytes:
    """Encode the arguments, whatever their order. Raises `codec.Unstorable` if that can't be."""
    for value in arguments.values():
        if type(value) not in _SCALARS:
            return _encode_nested(arguments, values)
    try:  # a fast path for scalars, which gives the same bytes as the codec
        data = _sorted_dumps(arguments)
        if len(data) <= MAX_ARGUMENT_BYTES:
            return data
    except (OverflowError, TypeError, UnicodeError):
        pass
    return values.encode(arguments, MAX_ARGUMENT_BYTES, canonical=True)


def _encode_nested(arguments: dict[str, Any], values: codec.Codec) -> bytes:
    """Encode arguments that hold containers, adding the order of any dict whose order matters."""
    for value in arguments.values():
        is_flat_tuple = type(value) is tuple and _SCALARS.issuperset(map(type, value))
        if not is_flat_tuple and has_members(value.__class__):
            break
    else:
        return values.encode(arguments, MAX_ARGUMENT_BYTES, canonical=True)
    survey = Survey(arguments, MAX_ARGUMENT_BYTES)
    try:
        data = _sorted_dumps(arguments) if survey.is_json else None
    except (OverflowError, TypeError, UnicodeError):
        data = None
    if data is None or len(data) > MAX_ARGUMENT_BYTES:
        data = values.encode(arguments, MAX_ARGUMENT_BYTES, canonical=True)
    return data + part(survey.orders) if survey.orders else data
