"""A tool's fingerprint: a hash of the code and settings that its results depend on.

An entry is served only to a function that has the fingerprint of the one that stored it. The hash
covers:

- **Code:** the function (`bytecode.py`), and the user's modules that its module imports
  (`sources.py`).
- **Settings:** the values that it holds or names, directly or through the user's helpers and
  classes (`reach.py`, `descriptions.py`, `libraries.py`), and environment variables
  (`environment.py`).

Workers that run the same code with the same settings get the same fingerprint. Within a process,
`namesakes.py` also keeps apart functions that hold equal but distinct objects.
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
    """The fingerprint of the functions or objects behind a tool, as they are now.

    Args:
        *parts: The functions or objects. The first is the tool's own.
        ignored: Names of variables and attributes to leave out, from `ignore_settings`.
        versioned: Whether the tool has a `version=`, which stands in for its code and for
            libraries' objects.
        files: Whether to hash source files too, which matters only if other processes share the
            store.
        environ: The environment variables that the code may use without naming them.

    Attributes:
        digest: The fingerprint itself.
        source: A hash of the source files alone, which differs after a deploy.
        names: Every name that the reachable code uses, and the real names of the library functions
            and classes that those stand for.
        packages: The libraries that the code uses.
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
        self.rules = Rules(
            home=self._module if is_packaged else None, ignored=ignored, versioned=versioned
        )
        self._describer = Describer(self.rules)
        self._added: dict[tuple[str, str, int], Any] = {}
        self._settings: list[tuple[str, str, str]] = []  # the owner, name and description of each
        self._files: dict[str, str] = {}
        self.found = self._describer.found
        self.data = self._describer.data
        self.reach = ReachableCode()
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
        self.names = self.reach.names | self.found.names
        self.packages = set(map(sources.package_of, self.found.modules))
        self.source = _hash(sorted(set(self._files.values())))[:8]
        self.digest = _hash([self.source, held, sorted(self._settings)])[:24]
        # These refer to every object that was described, and must not keep those alive.
        del self._describer, self._added, self._settings

    def uses(self, package: str, name: str) -> bool:
        """Return True if the code can reach a library's function of this name."""
        if package == "builtins":
            return name in self.reach.builtins
        return name in self.names and package in self.packages

    def _add(self, owner: str, name: str, value: Any) -> None:
        """Describe one variable of a module or class, and add it to the settings."""
        if (owner, name, id(value)) in self._added:
            return
        self._added[owner, name, id(value)] = value
        text = self._describer.variable(name, value)
        is_only_code = is_code(value) and text in ("", getattr(value, "__name__", ""))
        if not (self.rules.versioned and is_only_code):
            # The tool's own module goes unnamed, since it is `__main__` in some processes.
            self._settings.append(("" if owner == self._module else owner, name, text))

    def _add_libraries(self) -> None:
        """Add libraries' versions and top-level text settings, such as `stripe.api_key`."""
        packages = set(filter(sources.is_installed, map(sources.package_of, self.found.modules)))
        if self.rules.versioned:
            packages = set()
        for package in packages:
            for name, value in list(getattr(sys.modules.get(package), "__dict__", {}).items()):
                if type(value) is str and (name == "__version__" or not name.startswith("_")):
                    self._add(package, name, value)
        if "argv" in self.reach.names:
            self._add("sys", "argv", tuple(sys.argv[1:]))

    def _add_environment(self, unnamed: Mapping[str, str]) -> None:
        """Add the environment, if the code reads it or calls a library that might."""
        reads = not environment.READERS.isdisjoint(self.reach.names | self.found.names)
        if not reads and all(map(sources.is_standard, self.found.modules)):
            return
        variables = environment.variables(self.reach.literals, unnamed)
        for name in variables.keys() - self.rules.ignored:
            self._settings.append(("(environment)", name, variables[name]))
            self.found.checksums[name] += crc32(ascii(variables[name]).encode())

    def _add_files(self) -> None:
        """Add the source files of the modules that the code uses, and of what those import."""
        for module in sorted(self.reach.modules | self.found.modules):
            if module not in self._files and not sources.is_standard(module):
                self._files |= sources.digests_from(module)


def _module_of(part: Any) -> str:
    function = part.func if type(part) is functools.partial else part
    return str(getattr(function, "__module__", None))


def _hash(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()
