"""Python values to bytes and back, with their exact types and without pickle.

JSON-like values are plain MessagePack. Every other supported type is an extension that holds
`[tag, data]`. Subclasses of supported types are refused, since they would come back changed.
"""

import dataclasses
import ipaddress
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
import pydantic
from pydantic import BaseModel
from pydantic_core import TzInfo

from semcache.values import class_names

MAX_DEPTH = 100

_COLLECTIONS = {cls.__name__: cls for cls in (tuple, set, frozenset)}
_MAPPINGS = {cls.__name__: cls for cls in (dict, OrderedDict, Counter)}
# Types that are rebuilt from their own text.
_TEXTUAL = (Decimal, Fraction, UUID, complex, ipaddress.IPv4Address, ipaddress.IPv6Address)

_dumps = msgspec.msgpack.Encoder().encode


class Unstorable(Exception):
    """A value can't be encoded faithfully, or is past a limit."""


def encode(value: Any, limit: int, *, canonical: bool = False) -> bytes:
    """With `canonical`, the order of a plain dict's keys is left out, as a cache key needs."""
    try:
        data = _dumps(_Packer(limit, canonical).pack(value, 0))
    except Unstorable:
        raise
    except Exception as error:  # users' classes can raise anything, and text may be ill-formed
        raise Unstorable(f"encoding it raised {type(error).__name__}") from error
    if len(data) > limit:
        raise Unstorable(f"it is larger than {limit:,} bytes")
    return data


class _Packer:
    def __init__(self, limit: int, canonical: bool) -> None:
        self._limit = self._left = limit
        self._canonical = canonical

    def pack(self, value: Any, depth: int) -> Any:
        cls = type(value)
        # Counting on the way bounds the work, even where one list is referred to many times.
        self._left -= 1 + len(value) if cls is str or cls is bytes else 1
        if self._left < 0:
            raise Unstorable(f"it is larger than {self._limit:,} bytes")
        if cls is str or cls is float or cls is bool or cls is bytes or value is None:
            return value
        if cls is int and -(2**63) <= value < 2**64:
            return value
        if depth >= MAX_DEPTH:
            raise Unstorable(f"it is nested more than {MAX_DEPTH} deep")
        depth += 1
        if cls is list:
            return [self.pack(item, depth) for item in value]
        if cls is dict and all(type(key) is str for key in value):
            self._left -= sum(map(len, value))
            keys = sorted(value) if self._canonical else value
            return {key: self.pack(value[key], depth) for key in keys}
        return msgspec.msgpack.Ext(1, _dumps(self._tagged(value, depth)))

    def _tagged(self, value: Any, depth: int) -> tuple[str, Any]:
        cls = type(value)
        if cls in _COLLECTIONS.values():
            return cls.__name__, self._items(value, depth, ordered=cls is tuple)
        if cls in _MAPPINGS.values():
            pairs = (list(pair) for pair in value.items())
            return cls.__name__, self._items(pairs, depth - 1, ordered=cls is OrderedDict)
        tag, data = _take_apart(value)
        return tag, [self.pack(part, depth) for part in data]

    def _items(self, items: Iterable[Any], depth: int, ordered: bool) -> list[Any]:
        packed = [self.pack(item, depth) for item in items]
        return sorted(packed, key=_dumps) if self._canonical and not ordered else packed


def _is_textual(cls: type) -> bool:
    if cls.__module__.startswith("pydantic"):
        return issubclass(cls, pydantic.AnyUrl)  # which is slow to import
    return cls in _TEXTUAL or (issubclass(cls, PurePath) and cls.__module__.startswith("pathlib"))


def _is_record(cls: type) -> bool:
    # One that also derives from list or Exception, say, has state that its fields don't show.
    return dataclasses.is_dataclass(cls) and cls.__new__ is object.__new__


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_make")


def _take_apart(value: Any) -> tuple[str, list[Any]]:
    cls = type(value)
    if cls is int:
        return "int", [hex(value)]
    if cls is bytearray:
        return "bytearray", [bytes(value)]
    if cls is datetime or cls is time:
        return cls.__name__, [value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold]
    if cls is date:
        return "date", [value.isoformat()]
    if cls is timedelta:
        return "timedelta", [value.days, value.seconds, value.microseconds]
    if cls is timezone:
        return "timezone", list(value.__getinitargs__())
    if cls is ZoneInfo and value.key:
        return "zone", [value.key]
    if cls is TzInfo:
        return "offset", [value.utcoffset(None).total_seconds()]
    if _is_textual(cls):
        return "text", [class_names.name_of(cls), str(value)]
    if isinstance(value, Enum):
        return "enum", [class_names.name_of(cls), value.value]
    if isinstance(value, BaseModel):
        return "model", [class_names.name_of(cls), value.__getstate__()]
    if _is_record(cls):
        state: Any = object.__getstate__(value)  # attributes, or those and slots
        attributes, slots = state if type(state) is tuple else (state, {})
        return "dataclass", [class_names.name_of(cls), {**(attributes or {}), **slots}]
    if _is_named_tuple(cls) and not getattr(value, "__dict__", None):
        return "namedtuple", [class_names.name_of(cls), list(value)]
    raise Unstorable(f"it holds a {cls.__module__}.{cls.__qualname__}")


def _class(name: str, check: Callable[[type], bool]) -> Any:
    # Stored bytes must never get to call a class of their own choosing.
    cls = class_names.named(name)
    if not check(cls):
        raise TypeError(f"{name} can't be rebuilt")
    return cls


def _model(name: str, state: dict[str, Any]) -> Any:
    # Validators ran when the tool built the value. Running them again could change it.
    model = object.__new__(_class(name, lambda cls: issubclass(cls, BaseModel)))
    model.__setstate__(state)
    return model


def _dataclass(name: str, state: dict[str, Any]) -> Any:
    record = object.__new__(_class(name, _is_record))
    for attribute, value in state.items():
        object.__setattr__(record, attribute, value)
    return record


def _clock_time(cls: Any) -> Callable[..., Any]:
    return lambda text, zone, fold: cls.fromisoformat(text).replace(tzinfo=zone, fold=fold)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "int": lambda digits: int(digits, 16),
    "bytearray": bytearray,
    "datetime": _clock_time(datetime),
    "time": _clock_time(time),
    "date": date.fromisoformat,
    "timedelta": timedelta,
    "timezone": timezone,
    "zone": ZoneInfo,
    "offset": TzInfo,
    "text": lambda name, text: _class(name, _is_textual)(text),
    "enum": lambda name, value: _class(name, lambda cls: issubclass(cls, Enum))(value),
    "model": _model,
    "dataclass": _dataclass,
    "namedtuple": lambda name, items: _class(name, _is_named_tuple)._make(items),
}


def _rebuild(code: int, packed: memoryview) -> Any:
    tag, data = decode(packed)
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](data)
    if tag in _MAPPINGS:
        return _MAPPINGS[tag](dict(data))
    return _BUILDERS[tag](*data)


decode: Callable[[bytes | memoryview], Any] = msgspec.msgpack.Decoder(ext_hook=_rebuild).decode
