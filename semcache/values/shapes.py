"""Detect that the types of a class's fields have changed since a value of it was stored.

A class's shape is a digest of those types. If `Order.total` changes from float to Decimal, the
shape changes, and stored orders become misses. The shape is kept apart from the class's name
because that name is also a part of cache keys.
"""

import dataclasses
import sys
import typing
import weakref
from enum import Enum
from hashlib import sha256
from types import UnionType
from typing import Annotated, Any

from pydantic import BaseModel

# With each shape, the globals of the class's module if the class was found there.
_known: weakref.WeakKeyDictionary[type, tuple[bytes, dict[str, Any] | None]]
_known = weakref.WeakKeyDictionary()


def shape_of(cls: type) -> bytes:
    """Return the 8-byte digest of a class's field types."""
    return (_known.get(cls) or _learn(cls))[0]


def still_has(cls: type, shape: bytes) -> bool:
    """Return True if the class, and any that has since replaced it, has this shape."""
    own, module = _known.get(cls) or _learn(cls)
    # A reload or a notebook's cell may have put another class in its place.
    current = module.get(cls.__qualname__, cls) if module else cls
    return own == shape and (current is cls or shape_of(current) == shape)


def _learn(cls: type) -> tuple[bytes, dict[str, Any] | None]:
    """Compute a class's shape, and remember it in `_known`."""
    module = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    shape = sha256(repr(_describe(cls, set())).encode()).digest()[:8]
    known = _known[cls] = shape, module if module.get(cls.__qualname__) is cls else None
    return known


def _describe(hint: Any, seen: set[int]) -> Any:
    """Return a type hint as plain data that, unlike its repr, is the same in every process."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return _describe(arguments[0], seen)
    if origin in (typing.Union, UnionType):
        return sorted((_describe(one, seen) for one in sorted(arguments, key=_name)), key=repr)
    if origin is not None or isinstance(hint, list):
        return [_describe(part, seen) for part in ([origin, *arguments] if origin else hint)]
    if id(hint) in seen:
        return _name(hint)
    parts = _parts(hint)
    if not parts:
        return _name(hint)
    seen.add(id(hint))
    return _name(hint), {name: _describe(part, seen) for name, part in parts.items()}


def _name(hint: Any) -> str:
    if isinstance(hint, typing.ForwardRef):
        return hint.__forward_arg__
    if typing.get_origin(hint):
        return f"{_name(typing.get_origin(hint))}{[_name(one) for one in typing.get_args(hint)]}"
    if hint is None or isinstance(hint, str | bytes | int | float | tuple | Enum):
        return repr(hint)
    return str(getattr(hint, "__name__", type(hint).__name__))


def _parts(hint: Any) -> dict[str, Any]:
    """Return what a hint is made of: a class's fields, an enum's values or an alias's target."""
    if not isinstance(hint, type):  # a NewType or an alias stands for another hint
        return {at: getattr(hint, at) for at in ("__supertype__", "__value__") if hasattr(hint, at)}
    if issubclass(hint, Enum):
        return {name: member.value for name, member in hint.__members__.items()}
    if issubclass(hint, BaseModel):
        fields = {name: field.annotation for name, field in hint.model_fields.items()}
        return fields | dict.fromkeys(sorted(hint.__private_attributes__))
    if not dataclasses.is_dataclass(hint) and not issubclass(hint, tuple | dict):
        return {}
    try:
        return typing.get_type_hints(hint)
    except Exception:  # it names something local, or imported only for type checkers
        layers = (getattr(base, "__annotations__", {}) for base in reversed(hint.__mro__))
        return {name: part for layer in layers for name, part in layer.items()}
