"""Turn Python values into bytes and back, with their exact types and without pickle.

JSON-like values are plain MessagePack. Every other supported type is an extension that holds `[tag,
data]`. Subclasses of supported types are refused, since they would come back changed.
"""

import dataclasses
import importlib
import inspect
import ipaddress
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
import pydantic
from pydantic import BaseModel
from pydantic_core import TzInfo

from semcache.errors import ConfigError
from semcache.values import class_names, shapes

MAX_DEPTH = 100

_COLLECTIONS = {cls.__name__: cls for cls in (tuple, set, frozenset)}
_MAPPINGS = {cls.__name__: cls for cls in (dict, OrderedDict, Counter)}
# Types that are rebuilt from their own text.
_TEXTUAL = (Decimal, Fraction, UUID, complex, ipaddress.IPv4Address, ipaddress.IPv6Address)
# The tags of the user's own classes, whose values are stored with a digest of their field types.
_WITH_FIELDS = {"enum", "model", "dataclass", "namedtuple"}
# The module that handles each library's values. Each has `least_bytes`, `take_apart`, `BUILDERS`.
_LIBRARIES = {
    "numpy": "semcache.values.arrays",
    "pandas": "semcache.values.frames",
    "dateutil": "semcache.values.zones",
    "pytz": "semcache.values.zones",
}

_dumps = msgspec.msgpack.Encoder().encode


class Unstorable(Exception):
    """A value can't be encoded so that it comes back unchanged, or is too large or too deep."""


def unsupported(cls: type) -> Unstorable:
    """Return the error for a class that the codec doesn't know."""
    name = f"{cls.__module__}.{cls.__qualname__}"
    return Unstorable(f"it holds a {name}, which needs cache.register_type")


class _Registered(NamedTuple):
    """A type that the user registered, with their functions to convert it and convert it back."""

    name: str
    cls: type
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


class Codec:
    """Encodes and decodes the built-in types, and any that were registered with it."""

    def __init__(self) -> None:
        self._by_class: dict[type, _Registered] = {}
        self._by_name: dict[str, _Registered] = {}
        self.decode: Callable[[bytes | memoryview], Any]
        self.decode = msgspec.msgpack.Decoder(ext_hook=self._rebuild).decode

    def register_type(
        self, cls: type, encode: Callable[[Any], Any], decode: Callable[[Any], Any], code: str = ""
    ) -> None:
        """Store instances of `cls` as what `encode` returns, and rebuild them with `decode`.

        `code` identifies the two functions. A value that was stored under another `code` fails to
        decode, and so is a miss.
        """
        check_registration(cls, encode, decode)
        new = _Registered(f"{class_names.name_of(cls)}:{code}", cls, encode, decode)
        known = self._by_class.setdefault(cls, new)
        if known != new and not (code and known.name == new.name):
            raise ConfigError(f"{cls.__qualname__} is already registered, with other functions")
        self._by_name[known.name] = known

    def encode(
        self, value: Any, limit: int, *, canonical: bool = False, typed: bool = True
    ) -> bytes:
        """Return the value as at most `limit` bytes, or raise `Unstorable`.

        `canonical` makes equal values give equal bytes, as a cache key needs, by sorting dicts and
        sets. Otherwise `typed` stores a digest of each class's field types, so that the value no
        longer decodes once they change.
        """
        packer = _Packer(limit, canonical, typed and not canonical, self._by_class)
        try:
            data = _dumps(packer.pack(value, 0))
        except Unstorable:
            raise
        except Exception as error:  # users' classes can raise anything, and text may be ill-formed
            raise Unstorable(f"encoding it raised {type(error).__name__}") from error
        if len(data) > limit:
            raise Unstorable(f"it is larger than {limit:,} bytes")
        return data

    def _rebuild(self, code: int, packed: memoryview) -> Any:
        """Decode one MessagePack extension, which holds `[tag, data]`."""
        tag, data = self.decode(packed)
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](data)
        if tag in _MAPPINGS:
            return _MAPPINGS[tag](dict(data))
        if tag in _BUILDERS:
            return _BUILDERS[tag](*data)
        if tag != "registered":
            return _library(tag).BUILDERS[data[0]](*data[1:])
        known = self._by_name[data[0]]
        value = known.decode(data[1])
        if type(value) is not known.cls:
            raise TypeError(f"decode gave no {known.cls.__qualname__}")
        return value


def check_registration(cls: object, encode: object, decode: object) -> None:
    """Raise `ConfigError` unless these are valid arguments for `register_type`."""
    if not isinstance(cls, type):
        raise ConfigError(f"register_type takes a class first, not {cls!r:.60}")
    if cls in (str, bytes, int, float, bool, list, dict, type(None)):
        raise ConfigError(f"{cls.__name__} is stored as it is, and can't be registered")
    if cls is object or inspect.isabstract(cls):
        raise ConfigError(f"subclasses aren't covered, so register each in place of {cls.__name__}")
    for name, function in (("encode", encode), ("decode", decode)):
        if not callable(function) or inspect.iscoroutinefunction(function):
            raise ConfigError(f"{name} must be a plain function, not {function!r:.60}")
        try:
            inspect.signature(function).bind(None)
        except ValueError:  # some built-in functions have no signature
            pass
        except TypeError:
            raise ConfigError(f"{name} must take one argument") from None


def _library(name: str) -> Any:
    """Import the module for a library's values. That imports the library, so it is done late."""
    return importlib.import_module(_LIBRARIES[name])


class _Packer:
    """Converts one value into what MessagePack can hold, within the limits on size and depth."""

    def __init__(
        self, limit: int, canonical: bool, typed: bool, registered: dict[type, _Registered]
    ) -> None:
        self._limit = self._left = limit
        self._canonical, self._typed, self._registered = canonical, typed, registered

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
        """Return the tag and the packed data for a value that is not JSON-like."""
        cls = type(value)
        if known := self._registered.get(cls):
            return "registered", [known.name, self.pack(known.encode(value), depth)]
        if cls in _COLLECTIONS.values():
            return cls.__name__, self._items(value, depth, ordered=cls is tuple)
        if cls in _MAPPINGS.values():
            pairs = (list(pair) for pair in value.items())
            return cls.__name__, self._items(pairs, depth - 1, ordered=cls is OrderedDict)
        tag = cls.__module__.partition(".")[0]
        if tag in _LIBRARIES and not _is_named_tuple(cls):
            library = _library(tag)
            if library.least_bytes(value) > self._left:
                raise Unstorable(f"it is larger than {self._limit:,} bytes")
            data = library.take_apart(value)
        else:
            tag, data = _take_apart(value)
            if self._typed and tag in _WITH_FIELDS:
                data.append(shapes.shape_of(cls))
        return tag, [self.pack(part, depth) for part in data]

    def _items(self, items: Iterable[Any], depth: int, ordered: bool) -> list[Any]:
        packed = [self.pack(item, depth) for item in items]
        return sorted(packed, key=_dumps) if self._canonical and not ordered else packed


def _is_textual(cls: type) -> bool:
    """Return True if `cls(str(value))` rebuilds a value of this class."""
    if cls.__module__.startswith("pydantic"):
        return issubclass(cls, pydantic.AnyUrl)  # which is slow to import
    return cls in _TEXTUAL or (issubclass(cls, PurePath) and cls.__module__.startswith("pathlib"))


def _is_plain_dataclass(cls: type) -> bool:
    # One that also derives from list or Exception, say, has state that its fields don't show.
    return dataclasses.is_dataclass(cls) and cls.__new__ is object.__new__


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_make")


def _take_apart(value: Any) -> tuple[str, list[Any]]:
    """Return the tag of one of `_BUILDERS`, and the arguments that rebuild the value."""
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
    if _is_plain_dataclass(cls):
        state: Any = object.__getstate__(value)  # attributes, or those and slots
        attributes, slots = state if type(state) is tuple else (state, {})
        return "dataclass", [class_names.name_of(cls), {**(attributes or {}), **slots}]
    if _is_named_tuple(cls) and not getattr(value, "__dict__", None):
        return "namedtuple", [class_names.name_of(cls), list(value)]
    raise unsupported(cls)


def _class(name: str, check: Callable[[type], bool], shape: bytes | None = None) -> Any:
    """Find a stored class, provided that it passes `check` and its field types are unchanged."""
    # Stored bytes must never get to call a class of their own choosing.
    cls = class_names.named(name)
    if not check(cls):
        raise TypeError(f"{name} can't be rebuilt")
    if shape is not None and not shapes.still_has(cls, shape):
        raise TypeError(f"the fields of {name} have changed")
    return cls


def _model(name: str, state: dict[str, Any], shape: bytes | None = None) -> Any:
    # Validators ran when the tool built the value. Running them again could change it.
    model = object.__new__(_class(name, lambda cls: issubclass(cls, BaseModel), shape))
    model.__setstate__(state)
    return model


def _dataclass(name: str, state: dict[str, Any], shape: bytes | None = None) -> Any:
    record = object.__new__(_class(name, _is_plain_dataclass, shape))
    for attribute, value in state.items():
        object.__setattr__(record, attribute, value)
    return record


def _member(name: str, value: Any, shape: bytes | None = None) -> Any:
    return _class(name, lambda cls: issubclass(cls, Enum), shape)(value)


def _clock_time(cls: Any) -> Callable[..., Any]:
    """Return the builder for `datetime` or `time`."""
    return lambda text, zone, fold: cls.fromisoformat(text).replace(tzinfo=zone, fold=fold)


# For each tag of `_take_apart`, the function that rebuilds a value from its data.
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
    "enum": _member,
    "model": _model,
    "dataclass": _dataclass,
    "namedtuple": lambda name, items, shape=None: _class(name, _is_named_tuple, shape)._make(items),
}


BUILT_IN = Codec()  # nothing is ever registered with this one
encode, decode = BUILT_IN.encode, BUILT_IN.decode
