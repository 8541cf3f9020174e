"""The bytes of which keys are hashes."""

from hashlib import sha256
from typing import Any

import msgspec

from semcache.keys.order import Survey, has_members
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
            return _encode_nested(arguments, values)
    try:  # the usual call, for which these are the codec's very bytes
        data = _sorted_dumps(arguments)
        if len(data) <= MAX_ARGUMENT_BYTES:
            return data
    except (OverflowError, TypeError, UnicodeError):
        pass
    return values.encode(arguments, MAX_ARGUMENT_BYTES, canonical=True)


def _encode_nested(arguments: dict[str, Any], values: codec.Codec) -> bytes:
    """Members are sorted, so an object whose order is its meaning adds that order."""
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
