"""Telling the user's modules from libraries, and hashing the user's source files.

A file's hash leaves out comments, docstrings and line numbers. Nothing is imported or run.
"""

import functools
import importlib.util
import inspect
import os
import site
import sys
import sysconfig
from hashlib import sha256
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from types import CodeType
from typing import NamedTuple

from semcache.declaring.fingerprints import bytecode

_INSTALL_FOLDERS = frozenset({"site-packages", "dist-packages"})
_LIBRARY_ROOTS = tuple(
    os.path.join(folder, "")
    for folder in (sysconfig.get_path("stdlib"), site.getusersitepackages())
)

# The packages that have made a `Cache`. They are the user's even if they were installed.
_applications: set[str] = set()


class FileSummary(NamedTuple):
    """A source file's hash, and the modules, names and strings that it mentions."""

    digest: str
    imports: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()
    literals: frozenset[str] = frozenset()


def package_of(module: str | None) -> str:
    """Return a module's top-level package: "a" for "a.b.c"."""
    return str(module).partition(".")[0]


def is_standard(module: str | None) -> bool:
    """Return True for a module of Python or semcache, which is no part of the user's code."""
    package = package_of(module)
    if package not in sys.stdlib_module_names:
        return package == "semcache"
    path = getattr(sys.modules.get(package), "__file__", None)
    return not path or path.startswith(_LIBRARY_ROOTS)  # a user's module may be named `calendar`


def is_library(module: str | None) -> bool:
    """Return True for a module that is standard, or installed and not the application's own."""
    package = package_of(module)
    return is_standard(module) or (
        package not in _applications and _is_install_path(_path_of(package))
    )


def is_installed(module: str | None) -> bool:
    """Return True for a module of a third-party library."""
    return is_library(module) and not is_standard(module)


def note_application() -> None:
    """Count the package that is making a `Cache` as the user's, even if it was installed."""
    frame = inspect.currentframe()
    while frame and package_of(frame.f_globals.get("__name__")) == "semcache":
        frame = frame.f_back
    if frame:
        _applications.add(package_of(frame.f_globals.get("__name__")))


def _path_of(package: str) -> str:
    """Return where a package lives on disk, without importing it."""
    if loaded := sys.modules.get(package):
        names = vars(loaded)
        return str(names.get("__file__") or next(iter(names.get("__path__", ())), ""))
    spec = _find(package)
    return str(spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), "")))


@functools.lru_cache(4096)
def _is_install_path(path: str) -> bool:
    return not _INSTALL_FOLDERS.isdisjoint(path.split(os.sep))


def digests_from(module: str) -> dict[str, str]:
    """Return the file hashes of a module and of the user's modules that it imports, by name.

    Imports are followed at any depth, but not through libraries.
    """
    digests: dict[str, str] = {}
    queue, queued = [module], {module}
    for name in queue:  # which grows as imports are found
        is_own = not is_library(name)
        if not (is_own or name == module) or not (file := file_of(name)):
            continue
        digests[name] = file.digest
        if is_own:
            reached = {name.rpartition(".")[0], *file.imports} - queued - {""}
            queue += reached
            queued |= reached
    return digests


def file_of(module: str) -> FileSummary | None:
    """Return the summary of a module's file, or None if it has none that could be run."""
    if loaded := sys.modules.get(module):
        path, package = vars(loaded).get("__file__"), vars(loaded).get("__package__")
    elif spec := _find(module):
        path, package = spec.origin, spec.parent
    else:
        return None
    try:
        status = os.stat(path or "")
        return _read(path, package, status.st_mtime_ns, status.st_size)
    except (OSError, SyntaxError, ValueError, ImportError):  # no file, or none that could be run
        return None


@functools.lru_cache(4096)
def _read(path: str, package: str | None, _modified: int, _size: int) -> FileSummary:
    """Compile and summarise a file. The last two arguments only keep `lru_cache` up to date."""
    with open(path, "rb") as file:
        content = file.read()
    if path.endswith((".pyc", *EXTENSION_SUFFIXES)):
        return FileSummary(digest=sha256(content).hexdigest())
    code = compile(content, path, "exec", dont_inherit=True, optimize=2)  # without docstrings
    # The raw bytecode is hashed, since disassembling a whole file would be slow.
    parts = [
        (part.co_code, part.co_names, part.co_varnames, part.co_exceptiontable, _constants(part))
        for part in bytecode.with_nested(code)
    ]
    return FileSummary(
        digest=sha256(ascii(parts).encode()).hexdigest(),
        imports=bytecode.imports.__wrapped__(code, package),  # uncached, so the code is let go
        names=bytecode.names(code),
        literals=bytecode.literals(code),
    )


def _constants(code: CodeType) -> list[bytes | str]:
    own = [value for value in code.co_consts if not isinstance(value, CodeType)]
    return [bytecode.constant_digest(value) for value in own]


def _find(module: str) -> ModuleSpec | None:
    """Like `importlib.util.find_spec`, but without importing the packages above the module."""
    parent = module.rpartition(".")[0]
    try:
        if not parent or "__path__" in getattr(sys.modules.get(parent), "__dict__", ()):
            return importlib.util.find_spec(module)
        above = None if parent in sys.modules else _find(parent)
        folders = above and above.submodule_search_locations
        return PathFinder.find_spec(module, list(folders)) if folders else None
    except (ImportError, ValueError, KeyError):
        return None
