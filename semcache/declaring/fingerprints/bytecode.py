"""Reading a function's bytecode: hashing it, and listing the names and strings that it mentions.

Both a tool's fingerprint and the stored name of a registered type (`../converters.py`) are built on
`code_digest` and `value_digest`. Those names are in idempotency records, which outlive a deploy,
so the recipes of these two functions must not change.
"""

import dis
import functools
import importlib.util
from collections.abc import Iterator
from hashlib import sha256
from types import CodeType
from typing import NamedTuple

from semcache.values import codec

MAX_VALUE_BYTES = 32 * 2**20  # a larger value, such as a big array, has no digest

_IMPORT_NAME = dis.opmap["IMPORT_NAME"]
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME")
_REBINDINGS = ("STORE_GLOBAL", "STORE_DEREF")


class CodeSummary(NamedTuple):
    """A function's hash and what it mentions, including in the functions nested in it."""

    digest: bytes
    globals: frozenset[str]  # the variables of its module that it reads
    rebound: frozenset[str]  # the variables of its module or closure that it assigns
    names: frozenset[str]  # of the variables, attributes and modules that it uses
    literals: frozenset[str]  # its string constants


@functools.lru_cache(4096)
def summarise(code: CodeType) -> CodeSummary:
    """Return the summary of a function's code. Disassembling is slow, so it is remembered."""
    steps = instructions(code)
    return CodeSummary(
        digest=code_digest(code),
        globals=frozenset(step.argval for step in steps if step.opname in _GLOBAL_LOADS),
        rebound=frozenset(step.argval for step in steps if step.opname in _REBINDINGS),
        names=names(code),
        literals=literals(code),
    )


def code_digest(code: CodeType) -> bytes:
    """Hash a function's instructions and parameters, but not its docstring or line numbers."""
    steps: list[tuple[str, object]] = []
    for step in dis.get_instructions(code):
        if step.opcode in dis.hasconst:
            steps.append((step.opname, constant_digest(code.co_consts[step.arg or 0])))
        elif step.opname != "NOP":
            steps.append((step.opname, step.argrepr or step.arg))
    parameters = code.co_varnames, code.co_argcount, code.co_kwonlyargcount
    return sha256(repr([steps, parameters, code.co_exceptiontable]).encode()).digest()


def constant_digest(constant: object) -> bytes | str:
    """Identify one of `co_consts` in the same way in every process, whatever its hash seed."""
    if isinstance(constant, CodeType):
        return code_digest(constant)
    in_order = sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
    return value_digest(constant) or repr(in_order)


def value_digest(value: object) -> bytes | None:
    """Hash a value that the cache could store, such as a date or an array, or else return None."""
    try:
        return sha256(codec.encode(value, MAX_VALUE_BYTES, canonical=True)).digest()
    except codec.Unstorable:
        return None


def with_nested(code: CodeType) -> Iterator[CodeType]:
    """Yield the code, and then that of each function, class or comprehension nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


def instructions(code: CodeType) -> list[dis.Instruction]:
    """Return the instructions of a function, and then those of the functions nested in it."""
    steps = (step for part in with_nested(code) for step in dis.get_instructions(part))
    return [step for step in steps if step.opname != "EXTENDED_ARG"]


def names(code: CodeType) -> frozenset[str]:
    """Return the names of the globals, attributes and modules that the code uses."""
    return frozenset(name for part in with_nested(code) for name in part.co_names)


def literals(code: CodeType) -> frozenset[str]:
    """Return the code's string constants, including those directly inside a tuple or a set."""
    constants = [constant for part in with_nested(code) for constant in part.co_consts]
    constants += [item for c in constants if isinstance(c, tuple | frozenset) for item in c]
    return frozenset(constant for constant in constants if isinstance(constant, str))


@functools.lru_cache(4096)
def imports(code: CodeType, package: str | None) -> frozenset[str]:
    """Return the modules that the code's import statements may load, wherever they stand.

    `from a import b` gives both "a" and "a.b", since `b` may be a module. `package` is where
    relative imports start.
    """
    found = set()
    for part in with_nested(code):
        if _IMPORT_NAME not in part.co_code[::2]:  # much quicker than disassembling it
            continue
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        # An import first loads its number of leading dots, and then the members that it takes.
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opcode == _IMPORT_NAME and (package or not level.argval):
                name = importlib.util.resolve_name("." * level.argval + step.argval, package)
                found |= {name, *(f"{name}.{member}" for member in members.argval or ())}
    return frozenset(found)
