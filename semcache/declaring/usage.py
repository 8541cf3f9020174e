"""What a tool's code mentions, from which an adapter can tell what it reads of a context."""

import inspect
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

from semcache.declaring.fingerprints import Fingerprint, bytecode, sources
from semcache.declaring.fingerprints.first_seen import ByIdentity

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")


class Usage:
    """What a function mentions, with the user's helpers that it calls.

    Attributes:
        names: Its variables, attributes and imports.
        literals: Its strings.
        is_cached: Whether it is under one of the cache's own decorators.
    """

    def __init__(self, function: Any) -> None:
        fingerprint = Fingerprint(function, versioned=True)
        self.names, self.literals = (
            frozenset(fingerprint.names),
            frozenset(fingerprint.reach.literals),
        )
        self.is_cached = _is_ours(inspect.unwrap(function, stop=_is_ours))
        self._packages, self._functions = fingerprint.packages, fingerprint.reach.functions
        self._code = getattr(inspect.unwrap(function), "__code__", None)
        self._attributes: dict[str, frozenset[str]] = {}

    def attributes(self, parameter: str) -> frozenset[str]:
        """What it reads of an argument. If it hands the argument on, that may be any name."""
        if parameter not in self._attributes:
            found = _attributes(self._code, parameter) if self._code else None
            self._attributes[parameter] = self.names if found is None else found
        return self._attributes[parameter]

    def literal_arguments(self, method: str) -> frozenset[str] | None:
        """The strings that it calls a method of this name with, or None if it may compute one."""
        found = set()
        for function in filter(None, (reference() for reference in self._functions)):
            steps = bytecode.instructions(function.__code__)
            for step, given, call in zip(steps, steps[1:], steps[2:], strict=False):
                if step.opname in _ATTRIBUTE_LOADS and step.argval == method:
                    is_global = given.opname == "LOAD_GLOBAL" and given.argval.isupper()
                    value = function.__globals__.get(given.argval) if is_global else given.argval
                    is_constant = is_global or given.opname == "LOAD_CONST"
                    if not (is_constant and isinstance(value, str) and "CALL" in call.opname):
                        return None
                    found.add(value)
        return frozenset(found) or None

    def uses(self, package: str) -> bool:
        """Whether it names anything of an installed package."""
        return package in self._packages


_known = ByIdentity[Usage]()


def usage_of(function: Any) -> Usage:
    """Read a function's code, once."""
    return _known.get(function) or _known.setdefault(function, Usage(function))


def _attributes(code: CodeType, variable: str) -> frozenset[str] | None:
    """The attributes that code takes from a variable, or None if it also hands the variable on."""
    found = set()
    for step, after in pairwise(bytecode.instructions(code)):
        loaded = step.argval if type(step.argval) is tuple else (step.argval,)
        if ("LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF") and variable in loaded:
            if loaded[-1] != variable or after.opname not in _ATTRIBUTE_LOADS:
                return None
            found.add(after.argval)
    return frozenset(found)


def _is_ours(function: Any) -> bool:
    function = getattr(function, "__func__", function)
    module = function.__globals__.get("__name__") if type(function) is FunctionType else None
    return sources.package_of(module) == "semcache"
