"""Converts any Python value to JSON for a recording, keeping equal values equal and others apart.

A type that JSON lacks becomes its usual text, or an object with one `$` key such as `$bytes`. An
object that is not plain data, a dataclass or a model is given only as its class and a hash of its
state, since it may be a client that holds a password.
"""

import dataclasses
import hmac
import json
import math
import re
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from hashlib import sha256
from ipaddress import IPv4Address, IPv6Address
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any
from uuid import UUID

import pydantic

from semcache.values.results import why_no_answer

MAX_DEPTH = 100
MAX_VALUES = 1_000_000
MAX_HIDDEN_VALUES = 10_000  # behind one object, which may lead to the whole application

_TEXTUAL = (Decimal, Fraction, UUID, complex, PurePath, timedelta, IPv4Address, IPv6Address)
_ERROR_WORD = re.compile(r"\W{0,3}(error|exception|fail(ed|ure)|traceback)\b:?", re.IGNORECASE)
_ERROR_KEYS = {"error", "errors", "exception"}
# The value of each flag that means an error.
_ERROR_FLAGS = {"ok": False, "success": False, "isError": True, "is_error": True}
_canonical = json.JSONEncoder(sort_keys=True).encode


class _TooLarge(Exception):
    """A value is nested too deeply, or has too many parts, to be recorded."""

    pass


def snapshot(value: Any, key: bytes = b"") -> tuple[Any, bool]:
    """Return a value's JSON form, and whether that tells it from all other values. Never raises.

    `key` goes into every hash, so that whoever lacks it can't test a guess.
    """
    walk = _Walk(MAX_VALUES, key)
    try:
        return walk.plain(value, 0), walk.whole
    except (_TooLarge, RecursionError):
        return {"$object": type(value).__qualname__}, False


def digest(plain: Any, key: bytes) -> str:
    """Return a keyed hash of a JSON value.

    The JSON text is never built, and a string that occurs many times is read only once.
    """
    total = hmac.new(key, digestmod=sha256)
    texts: dict[int, bytes] = {}

    def add(value: Any) -> None:
        if isinstance(value, dict):
            total.update(b"{%d:" % len(value))
            for name in sorted(value):
                add(name)
                add(value[name])
        elif isinstance(value, list):
            total.update(b"[%d:" % len(value))
            for item in value:
                add(item)
        elif isinstance(value, str):
            if id(value) not in texts:
                texts[id(value)] = b'"' + sha256(value.encode(errors="surrogatepass")).digest()
            total.update(texts[id(value)])
        else:
            total.update(f"{value!r},".encode())

    add(plain)
    return "hmac:" + total.hexdigest()[:32]


def hashed(plain: Any, key: bytes, tool: str) -> Any:
    """Return the hash to record in place of a result.

    An error or an unfinished job keeps enough of its shape that a replay recognises it as one, as
    in `{"error": "hmac:..."}`.
    """
    mark, reason = digest(plain, key), why_no_answer(plain, tool)
    alike = _in_own_words(plain, mark)
    if why_no_answer(alike, tool) == reason:
        return alike
    if reason == "unfinished":
        return {"job_id": mark, "status": "running"}
    return {"error": mark} if reason else mark


def _in_own_words(plain: Any, mark: str) -> Any:
    """Return the hash `mark`, beside any word or flag by which `cache_if` could know an error."""
    if not isinstance(plain, str):
        return _error_shape(plain, mark) or mark
    if word := _ERROR_WORD.match(plain):
        return f"{word[0]} {mark}"
    try:
        shape = _error_shape(json.loads(plain), mark) if plain.startswith("{") else None
    except (ValueError, RecursionError):
        shape = None
    return json.dumps(shape) if shape else mark


def _error_shape(plain: Any, mark: str) -> dict[str, Any] | None:
    """Return only those fields of a dict that mark it as an error, or None if it has none."""
    shape: dict[str, Any] = {}
    for key, value in plain.items() if isinstance(plain, dict) else ():
        if key in _ERROR_KEYS and value:
            shape[key] = mark
        elif (key in _ERROR_FLAGS and value is _ERROR_FLAGS[key]) or (
            key == "status" and isinstance(value, str) and _ERROR_WORD.fullmatch(value)
        ):
            shape[key] = value
    return {**shape, "$hash": mark} if shape else None


class _Walk:
    """One conversion of a value, within a limit on the number of its parts."""

    def __init__(self, limit: int, key: bytes) -> None:
        self.whole = True  # until a part can't be told from other values
        self._left, self._hash_key = limit, key
        self._bytes: dict[int, tuple[object, str]] = {}  # by id, as one may occur many times
        self._above: dict[int, int] = {}  # the depth of each enclosing value, by id

    def plain(self, value: Any, depth: int) -> Any:
        """Return the JSON form of a value that lies at this depth."""
        cls = type(value)
        self._left -= 1
        if self._left < 0 or depth > MAX_DEPTH:
            raise _TooLarge
        if cls is str or cls is bool or value is None:
            return value
        if cls is int:
            return value if value.bit_length() < 2048 else {"$int": hex(value)}
        if cls is float:
            return value if math.isfinite(value) else {"$float": repr(value)}
        if id(value) in self._above:
            return {"$cycle": depth - self._above[id(value)]}
        self._above[id(value)] = depth
        try:
            return self._compound(value, depth + 1)
        except _TooLarge:
            raise
        except Exception:  # users' classes can raise anything
            return self._unknown(value)
        finally:
            del self._above[id(value)]

    def _compound(self, value: Any, depth: int) -> Any:
        """Convert anything but the exact types that JSON has for single values."""
        if isinstance(value, Enum):
            return self.plain(value.value, depth)
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            return self.plain(value._asdict(), depth)
        if isinstance(value, list | tuple):
            return [self.plain(item, depth) for item in value]
        if isinstance(value, Mapping):
            return {self._key(key, depth): self.plain(item, depth) for key, item in value.items()}
        if isinstance(value, Set):
            return sorted((self.plain(item, depth) for item in value), key=self._order)
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, int | float):
            return self.plain(int(value) if isinstance(value, int) else float(value), depth)
        if isinstance(value, bytes | bytearray | memoryview):
            if id(value) not in self._bytes:
                mark = hmac.digest(self._hash_key, bytes(value), sha256).hex()[:32]
                self._bytes[id(value)] = value, mark
            return {"$bytes": self._bytes[id(value)][1]}
        if isinstance(value, date | time):
            return value.isoformat()
        if isinstance(value, Decimal) and value.is_finite() and str(value) == repr(float(value)):
            return float(value)  # as the proxy passes a JSON number
        if isinstance(value, (*_TEXTUAL, pydantic.AnyUrl)):
            return str(value)
        if isinstance(value, type | FunctionType | BuiltinFunctionType | ModuleType):
            return {"$name": getattr(value, "__qualname__", value.__name__)}
        if isinstance(value, Iterator | AsyncIterator | Awaitable):
            return self._unknown(value)  # to look would use it up
        if isinstance(value, pydantic.BaseModel):
            return self.plain({**vars(value), **(value.model_extra or {})}, depth)
        if dataclasses.is_dataclass(value):
            names = (field.name for field in dataclasses.fields(value))
            return self.plain({name: getattr(value, name) for name in names}, depth)
        return self._hidden(value, depth)

    def _order(self, plain: Any) -> str:
        """Return a sort key that puts equal sets in the same order."""
        return digest(plain, b"") if isinstance(plain, list | dict) else _canonical(plain)

    def _key(self, key: Any, depth: int) -> str:
        """Return a mapping's key as text. One that was no string starts with `$`."""
        plain = self.plain(key, depth)
        return plain if isinstance(plain, str) else f"${_canonical(plain)}"

    def _hidden(self, value: Any, depth: int) -> Any:
        """Describe an object by its class and a hash of its state, which stays out of the trace."""
        cls: Any = type(value)
        ordinary = cls.__new__ is object.__new__ and hasattr(value, "__dict__")
        if ordinary and not hasattr(cls, "__array__"):
            state = object.__getstate__(value)  # runs none of its code, which may be a lazy query
        else:
            parts = value.__reduce_ex__(2)
            state = [list(part) if isinstance(part, Iterator) else part for part in parts]
        before = self._left
        self._left = allowed = min(before, MAX_HIDDEN_VALUES)
        try:
            mark = digest(self.plain(state, depth), self._hash_key)
            return {"$object": f"{cls.__qualname__} {mark}"}
        except _TooLarge:
            return self._unknown(value)
        finally:
            self._left = before - (allowed - self._left)

    def _unknown(self, value: Any) -> Any:
        """Describe a value by its class alone, which doesn't tell it from others."""
        self.whole = False
        return {"$object": type(value).__qualname__}
