"""Describing a value as text that is the same in every process that builds an equal value.

There are three kinds of value:

- *Constants*, such as text, tuples and functions, are described as they are.
- *Data* is a list, dict, set, dataclass or pydantic model.
- An *instance* is any other object, such as a client. It is described by its attributes, and also
  has a serial number, which tells it from an equal one in this process.

Data and instances are described once, when they are first seen. So a function is still the same
function after it has added to a counter or a table. A value that is too large, or whose state can't
be read, is *opaque*: only its serial number identifies it.
"""

import contextlib
import dataclasses
import functools
import inspect
import os
import re
import threading
import weakref
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from enum import Enum
from hashlib import sha256
from types import (
    BuiltinFunctionType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple
from zlib import crc32

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from semcache.declaring.fingerprints import bytecode, libraries, sources
from semcache.declaring.fingerprints.first_seen import ByIdentity
from semcache.declaring.fingerprints.libraries import Opaque

# An object that exceeds one of the first three limits is opaque.
MAX_ITEMS = 500_000
MAX_LIBRARY_ITEMS = 20_000  # of one object of a library
MAX_DEPTH = 60
MAX_COMPARED_ITEMS = 2000  # larger data is treated as an instance, and so is never read again

_SCALARS = frozenset({str, bytes, float, bool, complex, type(None)})
_SEQUENCES = (list, tuple, deque)
_MAPPINGS = (dict, MappingProxyType)
_SETS = (set, frozenset)
_CONTAINERS = (*_SEQUENCES, *_MAPPINGS, *_SETS)
_CODE = (FunctionType, BuiltinFunctionType, type, ModuleType, classmethod, staticmethod, property)
_HEAP_TYPE = 1 << 9  # in a class's `__flags__`


class Rules(NamedTuple):
    """The choices that decide what a description includes."""

    home: str | None = None  # the tool's own module, if that is a library's
    ignored: frozenset[str] = frozenset()  # names of variables and attributes
    versioned: bool = False  # the user vouches for the code, and for libraries' objects


@dataclasses.dataclass
class Findings:
    """What turned up while values were being described, for the fingerprint to follow up."""

    # The user's functions, classes and modules. Weak, as these may refer to what was described.
    code: list[weakref.ref[Any]] = dataclasses.field(default_factory=list)
    modules: set[str] = dataclasses.field(default_factory=set)  # of libraries
    names: set[str] = dataclasses.field(default_factory=set)  # of libraries' functions and classes
    instances: dict[bytes, str] = dataclasses.field(default_factory=dict)  # names, by serial number
    opaque: list[str] = dataclasses.field(default_factory=list)  # names of unreadable values
    # Context variables and thread-locals, whose values belong to a call.
    per_call: list[tuple[str, Any]] = dataclasses.field(default_factory=list)
    # A checksum for each variable and attribute, only to say which of them differs.
    checksums: Counter[str] = dataclasses.field(default_factory=Counter)

    def add(self, other: "Findings") -> None:
        self.code += other.code
        self.modules |= other.modules
        self.names |= other.names
        self.instances |= other.instances
        self.opaque += other.opaque
        self.per_call += other.per_call
        self.checksums.update(other.checksums)


class SeenData(NamedTuple):
    """A list, dict or other data that holds no instance, with its description when first seen."""

    name: str
    value: Any
    description: str


class _Seen(NamedTuple):
    """What is remembered about an object: its serial number, and how it first looked."""

    serial: bytes
    descriptions: dict[Rules, tuple[str, Findings]]


_seen = ByIdentity[_Seen]()


def serial_of(value: Any) -> bytes:
    """Return a random id for this very object, which also holds in processes forked later."""
    return _record_of(value).serial


def _record_of(value: Any) -> _Seen:
    return _seen.get(value) or _seen.setdefault(value, _Seen(os.urandom(12), {}))


class Describer:
    """Describes the values that one tool holds or names, and gathers what it finds in them."""

    def __init__(self, rules: Rules, inside: str | None = None) -> None:
        self.found = Findings()
        self.data: list[SeenData] = []
        self._rules = rules
        self._inside = inside  # "data" or "instance", while one is being described
        self._name = "the tool"  # of the variable or attribute that is being described
        self._in_library = False  # whether that is inside an object of a library
        self._left = MAX_ITEMS  # how many more items may be described
        self._depth = 0
        # Descriptions by id. Holding the value too keeps its id from being reused.
        self._done: dict[int, tuple[Any, str]] = {}

    def variable(self, name: str, value: Any) -> str:
        """Describe a named value. Warnings and `ignore_settings` refer to it by that name."""
        if name in self._rules.ignored:
            return ""
        if self._in_library:
            return self.describe(value)
        outer, self._name = self._name, name
        named = self.found.checksums.total()
        try:
            text = self.describe(value)
        except Opaque:
            text = self._opaque(value)
        finally:
            self._name = outer
        if self.found.checksums.total() == named and not is_code(value):  # no part has a name
            self.found.checksums[name] += 1 + crc32(text.encode())
        return text

    def describe(self, value: Any) -> str:
        """Return a value's description. Raises `Opaque` if it is too large or can't be read."""
        cls = type(value)
        self._left -= 1 + len(value) // 64 if cls is str or cls is bytes else 1
        if self._left < 0 or self._depth > MAX_DEPTH:
            raise Opaque
        if cls in _SCALARS or cls is int:
            return _short(hex(value) if cls is int else ascii(value))
        if id(value) not in self._done:
            self._done[id(value)] = value, "(itself)"
            self._depth += 1
            try:
                self._done[id(value)] = value, _short(self._by_kind(value))
            except Exception as error:  # such as a dict that another thread has changed
                del self._done[id(value)]
                raise Opaque from error
            finally:
                self._depth -= 1
        return self._done[id(value)][1]

    def _by_kind(self, value: Any) -> str:
        """Describe a value that is no scalar, in the way that suits its type."""
        # Classes are compared, as `isinstance` would run the code of a proxy or a lazy object.
        cls = type(value)
        if cls is FunctionType:
            return self._function(value)
        if issubclass(cls, type | ModuleType):
            return self._namespace(value)
        if (parts := _parts_of_callable(value)) is not None:
            if cls is MethodType and not self._inside and not is_code(value.__self__):
                self.found.instances[serial_of(value.__self__)] = type(value.__self__).__name__
            if cls is BuiltinFunctionType:
                self._note_library(value.__module__ or "builtins", value.__name__)
            return self._join(cls.__name__, parts)
        if issubclass(cls, ContextVar | threading.local) or cls.__name__ == "LocalProxy":
            if not self._in_library:
                self.found.per_call.append((self._name, value))
            return cls.__name__
        if cls is tuple or cls is frozenset:
            return self._contents(value)
        if issubclass(cls, Enum):
            return self._join(cls.__name__, [value.value])
        if cls is re.Pattern:
            return self._join(cls.__name__, [value.pattern, value.flags])
        if cls is object:  # a sentinel
            return cls.__name__
        kind = "data" if is_data(value) else "instance"
        is_immutable = kind == "instance" and not hasattr(cls, "__setitem__")
        if is_immutable and (digest := bytecode.value_digest(value)):
            return digest.hex()  # such as a date or a path
        if self._inside in ("instance", kind):
            return self._object(value)
        return self._as_first_seen(value, kind)

    def _as_first_seen(self, value: Any, kind: str) -> str:
        """Return the description that data or an instance was given when it was first seen."""
        record = _record_of(value)
        if self._rules not in record.descriptions:
            inner = Describer(self._rules, inside=kind)
            inner._left, inner._name = self._left, self._name
            text = inner.afresh(value)
            if self._left - inner._left > MAX_COMPARED_ITEMS:
                inner.found.instances[record.serial] = self._name
            if self._inside:
                self._left = max(inner._left, 0)
            record.descriptions.setdefault(self._rules, (text, inner.found))
        text, found = record.descriptions[self._rules]
        self.found.add(found)
        if kind == "instance" or found.opaque:
            self.found.instances[record.serial] = self._name
        elif not found.instances:
            self.data.append(SeenData(self._name, value, text))
        return text

    def afresh(self, value: Any) -> str:
        """Describe data or an instance as it is now, and not as it was first seen."""
        try:
            return self.describe(value)
        except Opaque:
            return self._opaque(value)

    def _opaque(self, value: Any) -> str:
        """Note that a value can't be described, and return its class's name in its place."""
        if self._left < 0 and self._depth:
            raise Opaque  # too large as a whole, through no fault of this part
        self._left = max(self._left, MAX_LIBRARY_ITEMS)
        self.found.opaque.append(self._name)
        if not self._inside:
            self.found.instances[serial_of(value)] = self._name
        return type(value).__name__

    # Code

    def is_own(self, module: str | None) -> bool:
        """Return True if a module's code counts as the user's, and so is followed."""
        return module == self._rules.home or not sources.is_library(module)

    def _function(self, function: FunctionType) -> str:
        """Describe a function by its bytecode, closure and defaults."""
        module, code = function.__globals__.get("__name__"), function.__code__
        if sources.package_of(module) == "semcache":
            return self.describe(vars(function).get("__wrapped__"))
        is_own = self.is_own(module)
        if is_own:
            self.found.code.append(weakref.ref(function))
        else:
            self._note_library(module, code.co_name)
        summary = bytecode.summarise(code)
        parts = [] if self._rules.versioned else [summary.digest.hex()]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # a variable that has no value yet
                if not is_counter(name, cell.cell_contents, summary.rebound):
                    parts.append(self.variable(name, cell.cell_contents))
        if is_own:  # a default is in the key as well, unless its argument is ignored
            names = reversed(code.co_varnames[: code.co_argcount])
            held = dict(zip(names, reversed(function.__defaults__ or ()), strict=False))
            held |= function.__kwdefaults__ or {}
            # Its attributes may be settings too, but a number there is usually a count of calls.
            held |= {n: v for n, v in vars(function).items() if n[0] != "_" and type(v) is not int}
            parts += [self.variable(name, value) for name, value in held.items()]
        if "__wrapped__" in vars(function):
            parts.append(self.describe(vars(function)["__wrapped__"]))
        return ",".join(parts)

    def _namespace(self, value: type | ModuleType) -> str:
        """Describe a class or module by its name. `ReachableCode` adds the members in use."""
        if isinstance(value, ModuleType):
            if self.is_own(value.__name__):
                self.found.code.append(weakref.ref(value))
            else:
                self._note_library(value.__name__, value.__name__)
            return value.__name__
        for cls in value.__mro__[:-1]:
            if self.is_own(cls.__module__):
                self.found.code.append(weakref.ref(cls))
            else:
                self._note_library(cls.__module__, cls.__name__)
        return value.__name__

    def _note_library(self, module: str | None, name: str) -> None:
        if not self._in_library:
            self.found.modules.add(str(module))
            self.found.names.add(name)

    # Data and instances

    def _object(self, value: Any) -> str:
        """Describe data or an instance: the user's by all its state, a library's by settings."""
        cls = type(value)
        if sources.package_of(cls.__module__) in libraries.MACHINERY:
            return cls.__name__
        is_container = not is_data(value) and hasattr(cls, "__setitem__")
        if is_container and (digest := bytecode.value_digest(value)):
            return digest.hex()  # an array or a frame
        name = self.describe(cls)
        if is_data(value) or self._is_open(cls):
            return name + self._state(value)
        if self._in_library:
            return name + self._settings(value)
        if self._rules.versioned and not hasattr(cls, "get_secret_value"):
            return name
        # A library's object has a smaller budget, and what it uses comes out of the overall one.
        overall, allowed = self._left, min(self._left, MAX_LIBRARY_ITEMS)
        self._left, self._in_library = allowed, True
        try:
            return name + self._settings(value)
        except Opaque:
            self.found.opaque.append(self._name)
            return name
        finally:
            self._left, self._in_library = overall - (allowed - self._left), False

    def _is_open(self, cls: type) -> bool:
        """Return True if all of an instance's attributes count, as for the user's classes."""
        return not sources.is_library(cls.__module__) and not libraries.settings_reader(cls)

    def _settings(self, value: Any) -> str:
        """Describe a library's object without its running state, such as open connections."""
        if reader := libraries.settings_reader(type(value)):
            return self.describe(reader(value))
        return self._state(value, skip=libraries.RUNNING_STATE)

    def _state(self, value: Any, skip: re.Pattern[str] | None = None) -> str:
        """Describe an object by its attributes, its items, and any state in native code."""
        cls, attributes = type(value), vars_of(value)
        parts = [
            f"{name}={self.variable(name, attributes[name])}"
            for name in sorted(attributes)
            if not (skip and skip.fullmatch(name))
        ]
        if issubclass(cls, _CONTAINERS):
            parts.append(self._contents(value))
        elif _has_native_state(cls):
            if not sources.is_standard(_native_base(cls).__module__):
                raise Opaque
            parts.append(self.describe(value.__reduce_ex__(2)[1:3]))  # what pickle would keep
        return f"({','.join(parts)})"

    def _contents(self, value: Any) -> str:
        """Describe the items of a built-in container."""
        cls = type(value)
        if len(value) > self._left:
            self._left = -1
            raise Opaque
        if issubclass(cls, _MAPPINGS):
            items = list((dict if issubclass(cls, dict) else cls).items(value))
            parts = [f"{self.describe(key)}:{self.describe(item)}" for key, item in items]
        else:
            parts = list(map(self.describe, list(value)))
        # A dict's order may be its meaning, but not in a library, which may fill one from a set.
        is_unordered = issubclass(cls, _SETS) or (self._in_library and issubclass(cls, _MAPPINGS))
        return f"{cls.__name__}[{','.join(sorted(parts) if is_unordered else parts)}]"

    def _join(self, kind: str, parts: Iterable[Any]) -> str:
        return f"{kind}({','.join(map(self.describe, parts))})"


def is_code(value: Any) -> bool:
    """Return True for a function, class, module or the like."""
    return issubclass(type(value), _CODE)


def is_data(value: Any) -> bool:
    """Return True for a plain container, a dataclass or a pydantic model."""
    cls = type(value)
    if issubclass(cls, _CONTAINERS):
        return cls.__module__ in ("builtins", "collections") or issubclass(cls, tuple)
    return issubclass(cls, SimpleNamespace | BaseModel | FieldInfo) or dataclasses.is_dataclass(cls)


def is_counter(name: str, value: Any, rebound: frozenset[str]) -> bool:
    """Return True for a number that the function itself assigns, which is no setting."""
    return name in rebound and type(value) in (int, float, bool)


def vars_of(value: Any) -> dict[str, Any]:
    """Return an object's attributes and slots, without running any of its code."""
    attributes: dict[str, Any] = {}
    with contextlib.suppress(AttributeError):
        attributes.update(object.__getattribute__(value, "__dict__"))
    for name, slot in _slots(type(value)):
        with contextlib.suppress(AttributeError):
            attributes[name] = slot.__get__(value)
    return attributes


def _slots(cls: type) -> Iterator[tuple[str, MemberDescriptorType]]:
    for base in cls.__mro__:
        if "__slots__" in vars(base):
            members = vars(base).items()
            yield from ((name, m) for name, m in members if type(m) is MemberDescriptorType)


def _parts_of_callable(value: Any) -> list[Any] | None:
    """Return the parts of a bound method, partial or other thin wrapper, or else None."""
    cls = type(value)
    if cls is MethodType or cls is BuiltinFunctionType:
        return [getattr(value, "__func__", value.__name__), value.__self__]
    if issubclass(cls, functools.partial | functools.partialmethod):
        return [value.func, value.args, tuple(sorted(value.keywords.items()))]
    if issubclass(cls, property):
        return [value.fget]
    if issubclass(cls, functools.cached_property):
        return [value.func]
    if issubclass(cls, staticmethod | classmethod):
        return [value.__wrapped__]
    if cls.__name__ == "_lru_cache_wrapper":
        # With no parameters it stands for one object, such as the settings, once that is made.
        is_made = value.cache_info().currsize and not inspect.signature(value).parameters
        return [value.__wrapped__, *([value()] if is_made else [])]
    if cls is weakref.ref or cls is weakref.WeakMethod:
        return [value()]
    return None


def _native_base(cls: type) -> type:
    """Return the nearest base class that keeps state in native code, or else `object`."""
    for base in cls.__mro__[:-1]:
        adds_state = base.__basicsize__ > (base.__base__ or object).__basicsize__
        declared = {"__slots__", "__dict__", "__weakref__"} & vars(base).keys()
        if adds_state and not (base.__flags__ & _HEAP_TYPE and declared):
            return base
    return object


def _has_native_state(cls: type) -> bool:
    return _native_base(cls) not in (object, SimpleNamespace)


def _short(text: str) -> str:
    return text if len(text) < 64 else sha256(text.encode()).hexdigest()
