"""Telling apart the functions that are given one tool's name.

A fingerprint covers what a function does, and not where it stands: its bytecode, the plain values
that it holds (closure, defaults, a partial's arguments), and the constants and helpers that it
names in its module. Any other object, such as a connection, counts only by its class.
"""

import contextlib
import dataclasses
import dis
import functools
import inspect
import os
import re
import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from hashlib import sha256
from itertools import islice
from operator import attrgetter, itemgetter, methodcaller
from types import (
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from pydantic import BaseModel

from semcache.support import forks
from semcache.values import codec

# What lies past these counts by its identity, so it is shared with no other process.
MAX_DEPTH = 30
MAX_ITEMS = 10_000  # of all the containers that one function holds
MAX_HELPERS = 100
MAX_SEEN = 1024
MAX_BYTES = 32 * 2**20  # of one value

_CONTAINERS = (list, set, frozenset, deque, dict, MappingProxyType, SimpleNamespace, BaseModel)
_SHOW_THEMSELVES = (range, slice, itemgetter, attrgetter, methodcaller)
_PROCESS = os.urandom(8)


def fingerprint(function: Any, *extra: Any) -> str:
    """`extra` is more plain data that defines the tool, such as its schema."""
    return Fingerprint(function, *extra).digest()


class Fingerprint:
    """Takes what a function holds now, and what its module holds when `digest` is called.

    So it doesn't matter whether a constant is defined above or below the function. Without
    `code`, only the plain values that it holds count.
    """

    def __init__(self, function: Any, *extra: Any, code: bool = True) -> None:
        self._code, self._left = code, MAX_ITEMS
        self._functions: list[FunctionType] = []
        self._empty_cells: list[CellType] = []
        self.module = getattr(getattr(function, "func", function), "__module__", None)
        self._parts = [*self._held(function, 0, callee=True), *self._held(extra, 0)]
        # It outlives the function, and must not keep a request's connection open.
        self._functions = list(map(_without_closure, self._functions))

    def digest(self) -> str:
        for cell in self._empty_cells:  # a function may stand above the variables that it holds
            with contextlib.suppress(ValueError):
                self._parts += self._held(cell.cell_contents, 0)
        self._empty_cells = []
        named = [part for value in self.named() for part in _constant(value)]
        return sha256(repr([self._parts, named]).encode()).hexdigest()[:24]

    def named(self) -> list[Any]:
        """What its code names in its module, and the helpers and constants that those name."""
        functions, found = self._functions.copy() if self._code else [], []
        for function in functions:
            code, module = function.__code__, function.__globals__
            for name in _names(code, "LOAD_GLOBAL"):
                if name not in module or name in _names(code, "STORE_GLOBAL"):
                    continue
                value = module[name]
                helper = inspect.unwrap(value) if isinstance(value, FunctionType) else None
                # A helper's other variables may be its state, such as a token that it renews.
                if helper or name.isupper() or function in self._functions:
                    found.append(value)
                if not isinstance(helper, FunctionType) or helper in functions:
                    continue
                if len(functions) < MAX_HELPERS and not _is_library(helper, module):
                    functions.append(helper)
        return found

    def _held(self, value: Any, depth: int, callee: bool = False) -> Iterator[object]:
        self._left -= 1
        if depth > MAX_DEPTH or self._left < 0:
            yield _PROCESS, os.getpid(), id(value)
            return
        depth += 1
        if isinstance(value, FunctionType):
            yield from self._function(value, depth)
        elif isinstance(value, functools.partial):
            yield from self._held(value.func, depth, callee=True)
            yield from self._held((*value.args, *sorted(value.keywords.items())), depth)
        elif isinstance(value, MethodType):
            yield from self._held(value.__func__, depth)
        elif isinstance(value, tuple):
            if len(value) > self._left:
                yield _plain(value) or (_PROCESS, os.getpid(), id(value))
                return
            for item in value:
                yield from self._held(item, depth)
        elif isinstance(value, str):
            yield sha256(value.encode(errors="surrogatepass")).digest()
        elif isinstance(value, re.Pattern):
            yield value.pattern, value.flags
        elif isinstance(value, _SHOW_THEMSELVES):
            yield repr(value)
        elif inspect.isbuiltin(value) and not isinstance(value.__self__, ModuleType | None):
            yield from self._held((value.__name__, value.__self__), depth)
        elif isinstance(value, _CONTAINERS) or _is_record(value):
            yield _first_seen.part(value, lambda: self._contents(value, depth))
        elif (plain := _plain(value)) is not None:
            yield plain
        elif isinstance(value, bytes | bytearray) or hasattr(type(value), "__array__"):
            yield _first_seen.part(value, lambda: os.urandom(16).hex())  # too large to read
        elif callee and isinstance(type(value).__call__, FunctionType):
            yield from self._held(type(value).__call__, depth)
            yield _first_seen.part(value, lambda: self._contents(value, depth))
        elif self._code:
            yield from _constant(value)
        if callable(value) and not isinstance(value, FunctionType):
            yield from self._wrapped(value, depth)

    def _function(self, function: FunctionType, depth: int) -> Iterator[object]:
        if function in self._functions:
            return
        self._functions.append(function)
        code = function.__code__
        if self._code:
            yield _bytecode(code)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                value = cell.cell_contents
            except ValueError:
                self._empty_cells.append(cell)
                continue
            # What it assigns, unless that is text, is its state, such as a count of calls.
            if isinstance(value, str) or name not in _names(code, "STORE_DEREF"):
                yield from self._held(value, depth)
        if self._code:  # a default is in the key, unless the argument is ignored
            defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
            yield from self._held(defaults, depth)
        yield from self._wrapped(function, depth)

    def _wrapped(self, function: Any, depth: int) -> Iterator[object]:
        if wrapped := inspect.getattr_static(function, "__wrapped__", None):
            yield from self._held(wrapped, depth, callee=True)

    def _contents(self, value: Any, depth: int) -> str:
        parts: list[object] = [_plain(value)]
        if parts == [None]:
            if not isinstance(value, list | set | frozenset | deque | dict | MappingProxyType):
                value = {name: getattr(value, name, None) for name in _attributes(value)}
            items = list(
                islice(value.items() if isinstance(value, Mapping) else value, MAX_ITEMS + 1)
            )
            inner = Fingerprint(None, code=self._code)
            inner._functions, inner._left = self._functions.copy(), self._left
            parts = [list(inner._held(item, depth)) for item in items]
            self._left = inner._left
            if self._left < 0:
                return os.urandom(16).hex()  # not all of it was seen
        return repr(parts if isinstance(value, list | deque) else sorted(map(repr, parts)))


class _FirstSeen:
    """What mutable objects held when they were first seen.

    Two functions over one list are the same function, however that list has grown in between.
    """

    def __init__(self) -> None:
        self._seen: dict[int, tuple[Any, bytes]] = {}
        self._kept = 0  # after the last sweep
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def part(self, value: Any, describe: Any) -> bytes:
        with self._lock:
            if id(value) not in self._seen:  # keeping the object keeps its id from being reused
                if len(self._seen) > 2 * self._kept:
                    self._sweep()
                self._seen[id(value)] = value, sha256(describe().encode()).digest()
            return self._seen[id(value)][1]

    def _sweep(self) -> None:
        """Let go of what nothing else holds. A list or dict can't be held weakly."""
        alone = _holders((object(), b""))
        self._seen = {name: row for name, row in self._seen.items() if _holders(row) > alone}
        if len(self._seen) > MAX_SEEN:  # objects in cycles hold themselves
            self._seen = dict(islice(self._seen.items(), MAX_SEEN // 2))
        self._kept = min(len(self._seen), MAX_SEEN // 2)


def _holders(row: tuple[Any, bytes]) -> int:
    return sys.getrefcount(row[0])


_first_seen = _FirstSeen()


def _without_closure(function: FunctionType) -> FunctionType:
    cells = tuple(CellType() for _ in function.__code__.co_freevars)
    return FunctionType(function.__code__, function.__globals__, closure=cells)


def _is_library(function: Any, module: dict[str, Any]) -> bool:
    is_installed = "site-packages" in function.__code__.co_filename
    is_standard = str(function.__module__).partition(".")[0] in sys.stdlib_module_names
    return function.__globals__ is not module and (is_installed or is_standard)


def _is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(type(value))


def _attributes(value: Any) -> list[str]:
    if _is_record(value):
        return [field.name for field in dataclasses.fields(value)]
    return list(getattr(value, "__dict__", ()))


def _plain(value: Any) -> bytes | None:
    try:
        return sha256(codec.encode(value, MAX_BYTES, canonical=True)).digest()
    except codec.Unstorable:
        return None


def is_constant(value: Any) -> bool:
    """Whether a fingerprint tells this value of a module from every other."""
    return isinstance(value, ModuleType) or (_is_immutable(value) and _plain(value) is not None)


def _is_immutable(value: Any) -> bool:
    try:
        hash(value)
    except Exception:
        return False
    return True


def _constant(value: Any) -> Iterator[object]:
    """A module's dicts and lists are its data, which may differ between workers."""
    if isinstance(value, ModuleType | type):
        yield value.__name__
    elif isinstance(value, FunctionType):
        inner = inspect.unwrap(value)
        if isinstance(inner, FunctionType):
            yield _bytecode(inner.__code__)
            defaults = (*(inner.__defaults__ or ()), *(inner.__kwdefaults__ or {}).values())
            yield [_plain(default) for default in defaults if _is_immutable(default)]
    elif isinstance(value, re.Pattern | functools.partial):
        yield Fingerprint(value)._parts
    elif inspect.isbuiltin(value):
        yield value.__qualname__
    else:
        yield (_plain(value) if _is_immutable(value) else None) or type(value).__name__


@functools.lru_cache(4096)
def _bytecode(code: CodeType) -> bytes:
    """Without names of files, line numbers or the docstring."""
    constants: list[object] = [
        _bytecode(value) if isinstance(value, CodeType) else _plain(value) or repr(value)
        for value in code.co_consts
    ]
    steps = [
        (
            step.opname,
            constants[step.arg or 0] if step.opcode in dis.hasconst else step.argrepr or step.arg,
        )
        for step in dis.get_instructions(code)
        if step.opname != "NOP"
    ]
    parameters = code.co_varnames, code.co_argcount, code.co_kwonlyargcount
    return sha256(repr([steps, parameters, code.co_exceptiontable]).encode()).digest()


@functools.lru_cache(4096)
def _names(code: CodeType, operation: str) -> tuple[str, ...]:
    """The names that an operation uses, here or in a nested function."""
    names = [step.argval for step in dis.get_instructions(code) if step.opname == operation]
    for value in code.co_consts:
        if isinstance(value, CodeType):
            names += _names(value, operation)
    return tuple(dict.fromkeys(names))
