"""A tool's fingerprint: a hash of all that its results depend on besides the call.

An entry is served only to a function with the fingerprint of the one that stored it. That covers:

- **Code:** the function, and the user's modules that its module imports (`sources.py`).
- **Settings:** the values that it holds or names, through the user's helpers and classes
  (`descriptions.py`), and environment variables (`environment.py`).

Equal workers get equal fingerprints. Within a process, `namesakes.py` also keeps apart functions
that hold equal but distinct objects.
"""

import sys
import weakref
from collections.abc import Iterator
from hashlib import sha256
from types import FunctionType, ModuleType
from typing import Any
from zlib import crc32

from semcache.declaring.fingerprints import environment, sources
from semcache.declaring.fingerprints.descriptions import Describer, Rules, is_code, is_counter

MAX_REACHED = 3000  # functions, classes and modules; past it, a tool is opaque

# Code with these may read any attribute of a module or class, and not only those that it names.
_REFLECTION = frozenset(
    {"getattr", "vars", "globals", "eval", "__dict__", "attrgetter", "methodcaller"}
)
_CONSTANTS = (str, bytes, int, float, bool, tuple, frozenset)


class Fingerprint:
    """Taken of the functions or objects behind a tool, as they are now.

    With `versioned`, the user's `version=` stands for the code and for libraries' objects. The
    source `files` matter only to other processes, and so are left out unless asked for.
    """

    def __init__(
        self,
        *parts: Any,
        ignored: frozenset[str] = frozenset(),
        versioned: bool = False,
        files: bool = False,
    ) -> None:
        self._module = _module_of(parts[0])
        is_installed = sources.is_library(self._module) and not sources.is_standard(self._module)
        home = self._module if is_installed and type(parts[0]) is FunctionType else None
        self.rules = Rules(home, ignored, versioned)
        describer = self._describer = Describer(self.rules)
        self.found, self.data = describer.found, describer.data
        # All the names and strings in the user's code that it can reach.
        self.names = self.found.names
        self.literals: set[str] = set()
        self._settings = {"": ",".join(describer.variable("the tool", part) for part in parts)}
        self.functions: list[weakref.ref[FunctionType]] = []  # the user's, that it can reach
        self._modules: set[str] = set()
        self._builtins: set[str] = set()
        self._follow_code()
        self.packages = {sources.package_of(module) for module in self.found.modules}
        self._add_libraries()
        self._add_environment()
        digests: dict[str, str] = {}
        for module in sorted(self._modules | self.found.modules) if files and not versioned else ():
            if module not in digests and not sources.is_standard(module):
                digests |= sources.digests_from(module)
        self.source = _hash(sorted(set(digests.values())))[:8]  # differs after a deploy
        self.digest = _hash([self.source, sorted(self._settings.items())])[:24]
        del self._describer  # which holds all that it has seen

    def uses(self, package: str, name: str) -> bool:
        """Whether its code can reach a library's function of this name."""
        if package == "builtins":
            return name in self._builtins
        return name in self.names and package in self.packages

    def _follow_code(self) -> None:
        """Describe what the user's code names, and then what that names, until nothing is new."""
        met: dict[int, Any] = {}
        namespaces: list[type | ModuleType] = []
        taken: set[tuple[int, str]] = set()
        while True:
            while self.found.code:
                code = self.found.code.pop(0)()
                if code is None or id(code) in met:
                    continue
                if len(met) >= MAX_REACHED:
                    return self.found.opaque.append("all that its code reaches")
                met[id(code)] = code
                if isinstance(code, FunctionType):
                    namespaces += self._read_function(code, taken)
                else:
                    namespaces.append(code)
            for namespace in namespaces:
                is_module = isinstance(namespace, ModuleType)
                owner = namespace.__name__
                self._modules.add(owner if is_module else namespace.__module__)
                for name, value in self._members_in_use(namespace):
                    if (id(vars(namespace) if is_module else namespace), name) not in taken:
                        taken.add((id(vars(namespace) if is_module else namespace), name))
                        self._add(owner, name, value)
            if not self.found.code:
                return

    def _read_function(self, function: FunctionType, taken: set[tuple[int, str]]) -> list[Any]:
        """Describe the variables that it reads, and return the modules that it imports itself."""
        code, variables = sources.code_of(function.__code__), function.__globals__
        module = str(variables.get("__name__"))
        self._modules.add(module)
        self.functions.append(weakref.ref(function))
        self.names |= code.names
        self.literals |= code.literals
        self._builtins |= code.globals - variables.keys()
        for name in sorted(code.globals & variables.keys()):
            if (id(variables), name) not in taken and not name.startswith("__"):
                taken.add((id(variables), name))
                if not is_counter(name, variables[name], code.rebound):
                    self._add(module, name, variables[name])
        imported = [sys.modules.get(module)] if code.globals & {"globals", "eval"} else []
        imports = sources.imports_of(function.__code__, variables.get("__package__"))
        if code.names & {"import_module", "modules"}:
            imports |= {text for text in code.literals if text.replace(".", "_").isidentifier()}
        for name in sorted(imports):
            if not self._describer.is_own(name):
                self.found.modules.add(sources.package_of(name))
                continue
            self._modules.add(name)
            imported.append(sys.modules.get(name))
            if name not in sys.modules:  # its values are yet to be made, from what its file names
                for each in sources.digests_from(name):
                    if file := sources.file_of(each):
                        self.names |= file.names
                        self.literals |= file.literals
                        self.found.modules |= set(filter(sources.is_library, file.imports))
        return [each for each in imported if each]

    def _members_in_use(self, namespace: type | ModuleType) -> Iterator[tuple[str, Any]]:
        reflects = not _REFLECTION.isdisjoint(self.names)
        is_class = isinstance(namespace, type)
        # Python calls special methods, and a library may call any method of its class's subclass.
        bases = namespace.__mro__[1:-1] if isinstance(namespace, type) else ()
        extends = any(not sources.is_standard(base.__module__) for base in bases)
        for name, value in list(vars(namespace).items()):
            is_special, is_function = name.startswith("__"), type(value) is FunctionType
            if is_special:
                in_use = is_class and is_function
            elif is_class and _is_library_descriptor(value):
                in_use = False  # such as a column of an ORM's model, which its file covers
            else:
                in_use = name in self.names or (is_class and is_function and (extends or reflects))
                in_use |= reflects and (type(value) in _CONSTANTS or name in self.literals)
            if in_use:
                yield name, value

    def _add(self, owner: str, name: str, value: Any) -> None:
        text = self._describer.variable(name, value)
        if self.rules.versioned and (
            not text or (is_code(value) and text == getattr(value, "__name__", None))
        ):
            return
        label = f"{'' if owner == self._module else owner}.{name}"
        self._settings[label] = self._settings.get(label, "") + text

    def _add_libraries(self) -> None:
        """Their versions, and settings such as `stripe.api_key`."""
        for package in self.packages:
            if sources.is_standard(package) or self.rules.versioned:
                continue
            for name, value in list(getattr(sys.modules.get(package), "__dict__", {}).items()):
                if type(value) is str and (name == "__version__" or not name.startswith("_")):
                    self._add(package, name, value)
        if "argv" in self.names:
            self._add("sys", "argv", tuple(sys.argv[1:]))

    def _add_environment(self) -> None:
        """Code that reads the environment, or calls a library that may, can use any variable."""
        reads = not environment.READERS.isdisjoint(self.names)
        may_read = reads or not all(map(sources.is_standard, self.found.modules))
        everything = may_read and not self.rules.versioned
        for name, value in environment.variables(self.literals, everything).items():
            if may_read and name not in self.rules.ignored:
                self._settings[f"${name}"] = value
                self.found.checksums[name] += crc32(ascii(value).encode())


def _module_of(part: Any) -> str:
    function = getattr(part, "func", part) if type(part).__name__ == "partial" else part
    return str(getattr(function, "__module__", None))


def _is_library_descriptor(value: Any) -> bool:
    cls = type(value)
    return (
        hasattr(cls, "__get__")
        and not sources.is_standard(cls.__module__)
        and sources.is_library(cls.__module__)
    )


def _hash(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()
