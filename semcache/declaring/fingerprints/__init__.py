"""A tool's fingerprint: a hash of all that its results depend on besides the call.

An entry is served only to a function with the fingerprint of the one that stored it. That covers:

- **Code:** the function, and the user's modules that its module imports (`sources.py`).
- **Settings:** the values that it holds or names, through the user's helpers and classes
  (`reach.py`, `descriptions.py`), and environment variables (`environment.py`).

Equal workers get equal fingerprints. Within a process, `namesakes.py` also keeps apart functions
that hold equal but distinct objects.
"""

import functools
import os
import sys
from collections.abc import Mapping
from hashlib import sha256
from types import FunctionType
from typing import Any
from zlib import crc32

from semcache.declaring.fingerprints import environment, sources
from semcache.declaring.fingerprints.descriptions import Describer, Rules, is_code
from semcache.declaring.fingerprints.reach import ReachableCode


class Fingerprint:
    """Taken of the functions or objects behind a tool, as they are now.

    With `versioned`, the user's `version=` stands for the code and for libraries' objects. The
    source `files` matter only to other processes, and so are left out unless asked for. `environ`
    has the variables that it may use without naming them.
    """

    def __init__(
        self,
        *parts: Any,
        ignored: frozenset[str] = frozenset(),
        versioned: bool = False,
        files: bool = False,
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        self._module = _module_of(parts[0])
        is_packaged = type(parts[0]) is FunctionType and sources.is_installed(self._module)
        self.rules = Rules(self._module if is_packaged else None, ignored, versioned)
        self._describer = Describer(self.rules)
        self._added: dict[tuple[str, str, int], Any] = {}
        self._settings: list[tuple[str, str, str]] = []  # the owner, name and description of each
        self._files: dict[str, str] = {}
        self.found, self.data, self.reach = (
            self._describer.found,
            self._describer.data,
            ReachableCode(),
        )
        held = [self._describer.variable("the tool", part) for part in parts]
        try:
            for owner, name, value in self.reach.variables(self._describer):
                self._add(owner, name, value)
            self._add_libraries()
            self._add_environment({} if versioned else environ)
            if files and not versioned:
                self._add_files()
        except Exception:  # a module or class that can't be inspected must not fail the call
            self.found.opaque.append("the code that it uses")
        # All the names in the user's code that it can reach, and those of what they stand for.
        self.names = self.reach.names | self.found.names
        self.packages = set(map(sources.package_of, self.found.modules))
        self.source = _hash(sorted(set(self._files.values())))[:8]  # differs after a deploy
        self.digest = _hash([self.source, held, sorted(self._settings)])[:24]
        del self._describer, self._added, self._settings  # which hold all that it has seen

    def uses(self, package: str, name: str) -> bool:
        """Whether its code can reach a library's function of this name."""
        if package == "builtins":
            return name in self.reach.builtins
        return name in self.names and package in self.packages

    def _add(self, owner: str, name: str, value: Any) -> None:
        if (owner, name, id(value)) in self._added:
            return
        self._added[owner, name, id(value)] = value
        text = self._describer.variable(name, value)
        is_only_code = is_code(value) and text in ("", getattr(value, "__name__", ""))
        if not (self.rules.versioned and is_only_code):
            # The tool's own module goes unnamed, since it is `__main__` in some processes.
            self._settings.append(("" if owner == self._module else owner, name, text))

    def _add_libraries(self) -> None:
        """Their versions, and settings such as `stripe.api_key`."""
        packages = set(filter(sources.is_installed, map(sources.package_of, self.found.modules)))
        for package in () if self.rules.versioned else packages:
            for name, value in list(getattr(sys.modules.get(package), "__dict__", {}).items()):
                if type(value) is str and (name == "__version__" or not name.startswith("_")):
                    self._add(package, name, value)
        if "argv" in self.reach.names:
            self._add("sys", "argv", tuple(sys.argv[1:]))

    def _add_environment(self, unnamed: Mapping[str, str]) -> None:
        """Code that reads the environment, or calls a library that may, can use any variable."""
        reads = not environment.READERS.isdisjoint(self.reach.names | self.found.names)
        if not reads and all(map(sources.is_standard, self.found.modules)):
            return
        variables = environment.variables(self.reach.literals, unnamed)
        for name in variables.keys() - self.rules.ignored:
            self._settings.append(("(environment)", name, variables[name]))
            self.found.checksums[name] += crc32(ascii(variables[name]).encode())

    def _add_files(self) -> None:
        for module in sorted(self.reach.modules | self.found.modules):
            if module not in self._files and not sources.is_standard(module):
                self._files |= sources.digests_from(module)


def _module_of(part: Any) -> str:
    function = part.func if type(part) is functools.partial else part
    return str(getattr(function, "__module__", None))


def _hash(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()
