"""Finding out from a tool's bytecode which parts of a framework's context it reads.

An adapter puts only those parts into the key, as the rest may differ at every call.
"""

import inspect
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

from semcache.declaring.fingerprints import Fingerprint, bytecode, sources
from semcache.declaring.fingerprints.first_seen import ByIdentity

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")


class Usage:
    """What a function mentions, together with the user's helpers that it calls.

    Get one from `usage_of`.

    Attributes:
        names: The names of the variables, attributes and imports that it uses.
        literals: Its string constants.
        is_cached: Whether it is under one of the cache's own decorators.
    """

    def __init__(self, function: Any) -> None:
        fingerprint = Fingerprint(function, versioned=True)
        self.names = frozenset(fingerprint.names)
        self.literals = frozenset(fingerprint.reach.literals)
        self.is_cached = _is_ours(inspect.unwrap(function, stop=_is_ours))
        self._packages, self._functions = fingerprint.packages, fingerprint.reach.functions
        self._code = getattr(inspect.unwrap(function), "__code__", None)
        self._attributes: dict[str, frozenset[str]] = {}

    def attributes(self, parameter: str) -> frozenset[str]:
        """Return the attributes that the function reads from one of its parameters.

        If it passes the parameter on, this is every name that it or its helpers use.
        """
        if parameter not in self._attributes:
            found = _attributes(self._code, parameter) if self._code else None
            self._attributes[parameter] = self.names if found is None else found
        return self._attributes[parameter]

    def literal_arguments(self, method: str) -> frozenset[str] | None:
        """Return the constant strings with which the code calls any method of this name.

        For `ctx.get_state("cart")` and the method "get_state", this is `{"cart"}`. It is None if an
        argument may be computed, or if no call was found.
        """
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
        """Return True if the code uses anything from this installed package."""
        return package in self._packages


_known = ByIdentity[Usage]()


def usage_of(function: Any) -> Usage:
    """Return what a function's code mentions. The code is read only once.

    Examples:
        ```python
        def get_cart(ctx):
            return carts[ctx.user_id]

        assert usage_of(get_cart).attributes("ctx") == {"user_id"}
        ```
    """
    return _known.get(function) or _known.setdefault(function, Usage(function))


def _attributes(code: CodeType, variable: str) -> frozenset[str] | None:
    """Return the attributes that code reads from a variable, or None if it passes it on."""
    found = set()
    for step, after in pairwise(bytecode.instructions(code)):
        loaded = step.argval if type(step.argval) is tuple else (step.argval,)
        if ("LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF") and variable in loaded:
            if loaded[-1] != variable or after.opname not in _ATTRIBUTE_LOADS:
                return None
            found.add(after.argval)
    return frozenset(found)


def _is_ours(function: Any) -> bool:
    """Return True for a wrapper that semcache made."""
    function = getattr(function, "__func__", function)
    module = function.__globals__.get("__name__") if type(function) is FunctionType else None
    return sources.package_of(module) == "semcache"
