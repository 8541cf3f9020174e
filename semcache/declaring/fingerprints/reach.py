"""Following a tool's code to the user's helpers, classes and modules, and to their variables."""

import sys
import weakref
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from semcache.declaring.fingerprints import bytecode, sources
from semcache.declaring.fingerprints.descriptions import Describer, is_counter

MAX_REACHED = 3000  # functions, classes and modules

# Code with these may read any attribute of a module or class, and not only those that it names.
_REFLECTION = frozenset(
    {"getattr", "vars", "globals", "eval", "__dict__", "attrgetter", "methodcaller"}
)
_CONSTANTS = (str, bytes, int, float, bool, tuple, frozenset)


class ReachableCode:
    """The user's code that a tool can reach, and the names and strings that it mentions."""

    def __init__(self) -> None:
        self.names: set[str] = set()  # of variables, attributes and imports
        self.literals: set[str] = set()
        self.builtins: set[str] = set()
        self.modules: set[str] = set()  # the user's
        self.functions: list[weakref.ref[FunctionType]] = []

    def variables(self, describer: Describer) -> Iterator[tuple[str, str, Any]]:
        """Yield the owner (a module or class), name and value of each variable that the code reads.

        The walk starts from the functions that `describer` has found. The caller describes each
        value as it is yielded, which may add more code to follow.
        """
        found = describer.found
        met: dict[int, Any] = {}
        namespaces: list[type | ModuleType] = []
        while found.code:
            while found.code:
                code = found.code.pop(0)()
                if code is None or id(code) in met:
                    continue
                if len(met) >= MAX_REACHED:
                    raise RecursionError("too much code to follow")
                met[id(code)] = code
                if type(code) is FunctionType:
                    namespaces += self._imports(code, describer)
                    yield from self._globals(code)
                else:
                    namespaces.append(code)
            # All of them again, since code that was found later may use more of their members.
            for namespace in namespaces:
                yield from self._members(namespace)

    def _globals(self, function: FunctionType) -> Iterator[tuple[str, str, Any]]:
        """Note what a function mentions, and yield the globals that it reads."""
        code, variables = bytecode.summarise(function.__code__), function.__globals__
        module = str(variables.get("__name__"))
        self.modules.add(module)
        self.functions.append(weakref.ref(function))
        self.names |= code.names
        self.literals |= code.literals
        self.builtins |= code.globals - variables.keys()
        for name in sorted(code.globals & variables.keys()):
            if not name.startswith("__") and not is_counter(name, variables[name], code.rebound):
                yield module, name, variables[name]

    def _imports(self, function: FunctionType, describer: Describer) -> list[ModuleType]:
        """Note the imports inside a function, and return the user's modules that are loaded."""
        code, variables = bytecode.summarise(function.__code__), function.__globals__
        imports = bytecode.imports(function.__code__, variables.get("__package__"))
        if code.names & {"import_module", "modules"}:
            imports |= {text for text in code.literals if text.replace(".", "_").isidentifier()}
        if code.globals & {"globals", "eval"}:
            imports |= {str(variables.get("__name__"))}
        own = sorted(filter(describer.is_own, imports))
        describer.found.modules |= set(map(sources.package_of, imports.difference(own)))
        self.modules.update(own)
        # A module that has yet to be loaded has no values, but its file shows what it will read.
        unloaded = (each for m in own if m not in sys.modules for each in sources.digests_from(m))
        for file in filter(None, map(sources.file_of, unloaded)):
            self.names |= file.names
            self.literals |= file.literals
            describer.found.modules |= set(filter(sources.is_library, file.imports))
        return [module for name in own if (module := sys.modules.get(name))]

    def _members(self, namespace: type | ModuleType) -> Iterator[tuple[str, str, Any]]:
        """Yield the attributes of a class or module that the code seen so far may use."""
        reflects = not _REFLECTION.isdisjoint(self.names)
        is_class = isinstance(namespace, type)
        self.modules.add(namespace.__module__ if is_class else namespace.__name__)
        # Python calls special methods, and a library may call any method of its class's subclass.
        bases = namespace.__mro__[1:-1] if isinstance(namespace, type) else ()
        all_methods = reflects or any(not sources.is_standard(base.__module__) for base in bases)
        for name, value in list(vars(namespace).items()):
            is_method = is_class and type(value) is FunctionType
            if name.startswith("__"):
                in_use = is_method
            elif is_class and _is_library_descriptor(value):
                in_use = False  # such as a column of an ORM's model, which its file covers
            else:
                in_use = name in self.names or (is_method and all_methods)
                in_use |= reflects and (type(value) in _CONSTANTS or name in self.literals)
            if in_use:
                yield namespace.__name__, name, value


def _is_library_descriptor(value: Any) -> bool:
    return sources.is_installed(type(value).__module__) and hasattr(type(value), "__get__")
