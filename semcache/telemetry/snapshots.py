"""Any Python value as JSON, for a recording: equal values alike, and different ones apart.

What JSON lacks becomes its usual text, or an object with one `$` key. An object that is no record
is given only as its class and a hash of its state, since it may be a client that holds a password.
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
_FLAG_KEYS = {"ok", "success", "isError", "is_error"}
_canonical = json.JSONEncoder(sort_keys=True).encode


class _TooLarge(Exception):
    pass


def snapshot(value: Any, key: bytes = b"") -> tuple[Any, bool]:
    """The JSON form, and whether it tells the value from others. It never raises.

    `key` goes into every hash, so that whoever lacks it can't test a guess.
    """
    walk = _Walk(MAX_VALUES, key)
    try:
        return walk.plain(value, 0), walk.whole
    except (_TooLarge, RecursionError):
        return {"$object": type(value).__qualname__}, False


def digest(plain: Any, key: bytes) -> str:
    """A keyed hash of a JSON value. It is never written out, and a repeated text is read once."""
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
    """A result's hash, inside whatever makes the result look like an error or an unfinished job."""
    mark, reason = digest(plain, key), why_no_answer(plain, tool)
    if why_no_answer(alike := _in_own_words(plain, mark), tool) == reason:
        return alike
    if reason == "unfinished":
        return {"job_id": mark, "status": "running"}
    return {"error": mark} if reason else mark


def _in_own_words(plain: Any, mark: str) -> Any:
    """Keep the word or flag by which a `cache_if` pattern would know an error."""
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
    shape: dict[str, Any] = {}
    for key, value in plain.items() if isinstance(plain, dict) else ():
        if key in _ERROR_KEYS and value:
            shape[key] = mark
        elif (key in _FLAG_KEYS and value is key.startswith("is")) or (
            key == "status" and isinstance(value, str) and _ERROR_WORD.fullmatch(value)
        ):
            shape[key] = value
    return {**shape, "$hash": mark} if shape else None


class _Walk:
    def __init__(self, limit: int, key: bytes) -> None:
        self.whole = True
        self._left, self._hash_key = limit, key
        self._bytes: dict[int, tuple[object, str]] = {}  # by id, as one may occur many times
        self._above: dict[int, int] = {}

    def plain(self, value: Any, depth: int) -> Any:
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
        return digest(plain, b"") if isinstance(plain, list | dict) else _canonical(plain)

    def _key(self, key: Any, depth: int) -> str:
        plain = self.plain(key, depth)
        return plain if isinstance(plain, str) else f"${_canonical(plain)}"

    def _hidden(self, value: Any, depth: int) -> Any:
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
        self.whole = False
        return {"$object": type(value).__qualname__}
