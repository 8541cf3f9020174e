"""Hashing code: one function's bytecode, and all the user's modules that a module imports.

Comments, docstrings and line numbers are left out. Nothing is imported or run.
"""

import dis
import functools
import importlib.util
import inspect
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from hashlib import sha256
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from types import CodeType
from typing import NamedTuple

_INSTALL_FOLDERS = frozenset({"site-packages", "dist-packages"})
_LIBRARY_ROOTS = tuple(
    os.path.join(folder, "")
    for folder in (sysconfig.get_path("stdlib"), site.getusersitepackages())
)
_IMPORT_NAME = dis.opmap["IMPORT_NAME"]
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME")
_REBINDINGS = ("STORE_GLOBAL", "STORE_DEREF")

_applications: set[str] = set()


class Code(NamedTuple):
    """What a function's code is and mentions, with the functions nested in it."""

    digest: str
    globals: frozenset[str]  # the variables of its module that it reads
    rebound: frozenset[str]  # those, and the variables of its closure, that it assigns
    names: frozenset[str]  # of the variables, attributes and modules that it uses
    literals: frozenset[str]  # its strings


class File(NamedTuple):
    digest: str
    imports: frozenset[str]
    names: frozenset[str]
    literals: frozenset[str]


def package_of(module: str | None) -> str:
    return str(module).partition(".")[0]


def is_standard(module: str | None) -> bool:
    """Whether a module is Python's or semcache's, and so is no part of what the user deploys."""
    package = package_of(module)
    if package not in sys.stdlib_module_names:
        return package == "semcache"
    path = getattr(sys.modules.get(package), "__file__", None)
    return not path or path.startswith(_LIBRARY_ROOTS)  # a user's module may be named `calendar`


def is_library(module: str | None) -> bool:
    """Whether a module is standard, or was installed and is not the application's own."""
    package = package_of(module)
    return is_standard(module) or (
        package not in _applications and _is_install_path(_path_of(package))
    )


def is_installed(module: str | None) -> bool:
    """Whether a module is a library's, and not a standard one."""
    return is_library(module) and not is_standard(module)


def note_application() -> None:
    """Count the package that is making a `Cache` as the user's, even if it was installed."""
    frame = inspect.currentframe()
    while frame and package_of(frame.f_globals.get("__name__")) == "semcache":
        frame = frame.f_back
    if frame:
        _applications.add(package_of(frame.f_globals.get("__name__")))


def _path_of(package: str) -> str:
    if loaded := sys.modules.get(package):
        names = vars(loaded)
        return str(names.get("__file__") or next(iter(names.get("__path__", ())), ""))
    spec = _find(package)
    return str(spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), "")))


@functools.lru_cache(4096)
def _is_install_path(path: str) -> bool:
    return not _INSTALL_FOLDERS.isdisjoint(path.split(os.sep))


@functools.lru_cache(4096)
def code_of(code: CodeType) -> Code:
    steps = steps_of(code)
    return Code(
        digest=_digest(code),
        globals=frozenset(step.argval for step in steps if step.opname in _GLOBAL_LOADS),
        rebound=frozenset(step.argval for step in steps if step.opname in _REBINDINGS),
        names=_names(code),
        literals=_literals(code),
    )


def steps_of(code: CodeType) -> list[dis.Instruction]:
    """The instructions of a function, and then those of the functions nested in it."""
    steps = (step for part in _nested(code) for step in dis.get_instructions(part))
    return [step for step in steps if step.opname != "EXTENDED_ARG"]


@functools.lru_cache(4096)
def imports_of(code: CodeType, package: str | None) -> frozenset[str]:
    """The modules that the code's import statements may load, wherever they stand."""
    found = set()
    for part in _nested(code):
        if _IMPORT_NAME not in part.co_code[::2]:
            continue
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opcode == _IMPORT_NAME and (package or not level.argval):
                name = importlib.util.resolve_name("." * level.argval + step.argval, package)
                found |= {name, *(f"{name}.{member}" for member in members.argval or ())}
    return frozenset(found)


def digests_from(module: str) -> dict[str, str]:
    """The hash of a module's file, and of each of the user's that it imports, at any remove."""
    digests, queue, queued = {}, [module], {module}
    for name in queue:
        is_own = not is_library(name)
        if not (is_own or name == module) or not (file := file_of(name)):
            continue
        digests[name] = file.digest
        if is_own:
            reached = {name.rpartition(".")[0], *file.imports} - queued - {""}
            queue += reached
            queued |= reached
    return digests


def file_of(module: str) -> File | None:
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
def _read(path: str, package: str | None, _modified: int, _size: int) -> File:
    with open(path, "rb") as file:
        content = file.read()
    if path.endswith((".pyc", *EXTENSION_SUFFIXES)):
        return File(sha256(content).hexdigest(), frozenset(), frozenset(), frozenset())
    code = compile(content, path, "exec", dont_inherit=True, optimize=2)  # without docstrings
    parts = [
        (part.co_code, part.co_names, part.co_varnames, part.co_exceptiontable, _constants(part))
        for part in _nested(code)
    ]
    digest = sha256(ascii(parts).encode()).hexdigest()
    return File(digest, imports_of.__wrapped__(code, package), _names(code), _literals(code))


def _find(module: str) -> ModuleSpec | None:
    """As `importlib.util.find_spec`, which would import the packages above the module."""
    parent = module.rpartition(".")[0]
    try:
        if not parent or "__path__" in getattr(sys.modules.get(parent), "__dict__", ()):
            return importlib.util.find_spec(module)
        above = None if parent in sys.modules else _find(parent)
        folders = above and above.submodule_search_locations
        return PathFinder.find_spec(module, list(folders)) if folders else None
    except (ImportError, ValueError, KeyError):
        return None


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _names(code: CodeType) -> frozenset[str]:
    return frozenset(name for part in _nested(code) for name in part.co_names)


def _literals(code: CodeType) -> frozenset[str]:
    constants = [constant for part in _nested(code) for constant in part.co_consts]
    constants += [item for c in constants if isinstance(c, tuple | frozenset) for item in c]
    return frozenset(constant for constant in constants if isinstance(constant, str))


def _digest(code: CodeType) -> str:
    """Of the constants that it loads, which leaves out its docstring."""
    steps: list[tuple[str, object]] = []
    for step in dis.get_instructions(code):
        if step.opcode in dis.hasconst:
            steps.append((step.opname, _constant(code.co_consts[step.arg or 0])))
        elif step.opname not in ("NOP", "EXTENDED_ARG"):
            steps.append((step.opname, step.argrepr or step.arg))
    parameters = code.co_varnames, code.co_argcount, code.co_kwonlyargcount
    return sha256(repr([steps, parameters, code.co_exceptiontable]).encode()).hexdigest()


def _constants(code: CodeType) -> list[object]:
    return [_constant(value) for value in code.co_consts if not isinstance(value, CodeType)]


def _constant(value: object) -> object:
    if isinstance(value, CodeType):
        return _digest(value)
    if isinstance(value, frozenset):  # whose order differs between processes
        return sorted(map(repr, value))
    return hex(value) if type(value) is int else value
