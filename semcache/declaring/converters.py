"""Hashing the `encode` and `decode` functions that are given to `Cache.register_type`.

The hash is stored with each value of the type, so that no other function is asked to decode it.
Those values are also in idempotency records, which must outlive a deploy. So unlike a tool's
fingerprint, the hash covers only the functions, their helpers and their constants, and its recipe
must not change, however odd a detail of it looks.
"""

import functools
import inspect
import re
from collections.abc import Iterator
from hashlib import sha256
from operator import attrgetter, itemgetter, methodcaller
from types import FunctionType, MethodType, ModuleType
from typing import Any

from semcache.declaring.fingerprints import bytecode, sources
from semcache.declaring.fingerprints.descriptions import is_data

MAX_HELPERS = 100  # the most functions whose globals are followed


def converter_code(function: Any) -> str:
    """Return a hash of a function's bytecode, the values that it holds and the globals it names."""
    functions: list[FunctionType] = []
    held = list(_held(function, functions))
    named = [part for value in _named(functions) for part in _constant(value)]
    return sha256(repr([held, named]).encode()).hexdigest()[:24]


def _held(value: Any, functions: list[FunctionType]) -> Iterator[object]:
    """Yield a description of a callable and of what it holds, such as its closure and defaults.

    Each Python function that is met on the way is appended to `functions`.
    """
    parts: list[Any] = []
    if isinstance(value, FunctionType):
        if value in functions:
            return
        functions.append(value)
        yield bytecode.code_digest(value.__code__)
        parts = [*inspect.getclosurevars(value).nonlocals.values(), *_defaults(value)]
    elif isinstance(value, functools.partial):
        parts = [value.func, *value.args, *sorted(value.keywords.items())]
    elif isinstance(value, MethodType):
        parts = [value.__func__]
    elif isinstance(value, tuple):
        parts = list(value)
    elif inspect.isbuiltin(value) and not isinstance(value.__self__, ModuleType | None):
        parts = [value.__name__, value.__self__]
    elif isinstance(value, str):
        yield sha256(value.encode(errors="surrogatepass")).digest()
    elif isinstance(value, re.Pattern):
        yield value.pattern, value.flags
    elif isinstance(value, range | slice | itemgetter | attrgetter | methodcaller):
        yield repr(value)
    elif (plain := bytecode.value_digest(value)) is None:
        yield from _constant(value)
    elif is_data(value) or isinstance(value, frozenset):
        yield sha256(repr([plain if isinstance(value, list) else repr(plain)]).encode()).digest()
    else:
        yield plain
    if callable(value) and (wrapped := inspect.getattr_static(value, "__wrapped__", None)):
        parts.append(wrapped)
    for part in parts:
        yield from _held(part, functions)


def _named(own: list[FunctionType]) -> Iterator[Any]:
    """Yield the values of the globals that these functions read.

    The user's helpers are followed too, but of their globals only functions and upper-case
    constants count.
    """
    functions = own.copy()
    for function in functions:
        code, module = function.__code__, function.__globals__
        loads = [step for step in bytecode.instructions(code) if step.opname == "LOAD_GLOBAL"]
        for name in dict.fromkeys(step.argval for step in loads):  # in order of first use
            if name not in module or name in bytecode.summarise(code).rebound:
                continue
            value = module[name]
            helper = inspect.unwrap(value) if isinstance(value, FunctionType) else None
            if helper or name.isupper() or function in own:
                yield value
            if isinstance(helper, FunctionType) and helper not in functions:
                is_own = helper.__globals__ is module or not sources.is_library(helper.__module__)
                if is_own and len(functions) < MAX_HELPERS:
                    functions.append(helper)


def _constant(value: Any) -> Iterator[object]:
    """Yield a shallow description of a value. A mutable one counts only by its type."""
    if isinstance(value, ModuleType | type):
        yield value.__name__
    elif isinstance(value, FunctionType):
        if isinstance(inner := inspect.unwrap(value), FunctionType):
            yield bytecode.code_digest(inner.__code__)
            defaults = filter(_is_hashable, _defaults(inner))
            yield [bytecode.value_digest(default) for default in defaults]
    elif isinstance(value, re.Pattern | functools.partial):
        yield list(_held(value, []))
    elif inspect.isbuiltin(value):
        yield value.__qualname__
    else:
        digest = bytecode.value_digest(value) if _is_hashable(value) else None
        yield digest or type(value).__name__


def _defaults(function: FunctionType) -> list[Any]:
    return [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True
