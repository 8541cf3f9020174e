"""Classes that change between deploys, and classes that the user registers."""

import gc
import subprocess
import sys
import types

import pytest

from semcache import ConfigError
from semcache.values import codec
from tests.harness import Harness

LIMIT = 10_000
IMPORTS = """
from dataclasses import dataclass
from enum import Enum
from typing import *
from pydantic import BaseModel, AfterValidator
from typing_extensions import TypedDict
"""
# Each is a program, and what stands for ? in it before and after a deploy.
CHANGES = [
    ("class A(BaseModel): n: ?\nvalue = A(n='3')", "str", "int"),
    ("class A(BaseModel): n: list[? | None]\nvalue = A(n=['3'])", "str", "int"),
    ("class A(BaseModel): n: Literal[?]\nvalue = A(n=1)", "1, 2", "1"),
    (
        "class A(BaseModel): n: Annotated[?, AfterValidator(lambda n: n)] = 1\nvalue = A()",
        "str",
        "int",
    ),
    ("class A(BaseModel): n: 'A | None' = None; ?\nvalue = A()", "pass", "_seen: int = 0"),
    ("class B(BaseModel): n: ?\nclass A(BaseModel): b: Any\nvalue = A(b=B(n='3'))", "str", "int"),
    ("class B(TypedDict): n: ?\nclass A(BaseModel): b: B\nvalue = A(b={'n': '3'})", "str", "int"),
    ("@dataclass\nclass A: n: ?\nvalue = [A(3)]", "str", "int"),
    ("N = ?\n@dataclass\nclass A: n: 'N'\nvalue = A(3)", "str", "int"),
    ("N = NewType('N', ?)\n@dataclass\nclass A: n: N\nvalue = A(3)", "str", "int"),
    (
        "@dataclass\nclass B: n: ?; m: 'Lost'\n@dataclass\nclass A(B): pass\nvalue = A(3, 4)",
        "str",
        "int",
    ),
    ("class A(NamedTuple): n: ?\nvalue = {'a': A(3)}", "str", "int"),
    ("class A(Enum): ?\nvalue = A.OPEN", "OPEN = 1; SHUT = 2", "SHUT = 1; OPEN = 2"),
]


@pytest.fixture
def deploy(monkeypatch):
    def run(program, part):
        """As a new process would."""
        for name in [name for name in codec.class_names._classes if name.startswith("deployed:")]:
            codec.class_names._classes.pop(name, None)
        module = types.ModuleType("deployed")
        monkeypatch.setitem(sys.modules, "deployed", module)
        exec(IMPORTS + program.replace("?", part), vars(module))
        return module

    return run


@pytest.mark.parametrize(("program", "before", "after"), CHANGES)
def test_a_changed_type_is_a_miss_but_changes_no_key(deploy, program, before, after):
    value = deploy(program, before).value
    stored, key = codec.encode(value, LIMIT), codec.encode(value, LIMIT, canonical=True)
    untyped = codec.encode(value, LIMIT, typed=False)
    assert deploy(program, before).value == codec.decode(stored)
    deploy(program, after)
    with pytest.raises(TypeError, match="have changed"):
        codec.decode(stored)
    assert codec.encode(codec.decode(untyped), LIMIT, canonical=True) == key


def test_a_class_that_is_defined_again_in_one_process(deploy):
    program = CHANGES[0][0]
    module = deploy(program, "str")
    old = module.value
    stored = codec.encode(old, LIMIT)
    exec(program.replace("?", "int"), vars(module))
    gc.collect()
    with pytest.raises(TypeError, match="have changed"):
        codec.decode(stored)
    assert codec.decode(codec.encode(module.value, LIMIT)) == module.value


def test_types_are_described_alike_in_every_process():
    lines = [program.replace("?", before) for program, before, _ in CHANGES]
    code = IMPORTS + "from semcache.values.shapes import shape_of\n"
    code += "".join(f"{line}\nprint(shape_of(A))\n" for line in lines)
    first, second = (subprocess.check_output([sys.executable, "-c", code]) for _ in "ab")
    assert first == second


class Money:
    def __init__(self, cents):
        self.cents = cents


def knowing(encode=lambda money: (money.cents,), decode=lambda data: Money(*data), code="a"):
    values = codec.Codec()
    values.register_type(Money, encode, decode, code)
    return values


def test_a_registered_type_is_known_only_with_the_same_functions():
    stored = knowing().encode({"price": [Money(5)]}, LIMIT)
    assert knowing().decode(stored)["price"][0].cents == 5
    for other in (codec.Codec(), knowing(code="b"), knowing(decode=list)):
        with pytest.raises((KeyError, TypeError)):
            other.decode(stored)
    with pytest.raises(codec.Unstorable, match="register_type"):
        codec.encode(Money(5), LIMIT)


def test_a_registered_type_has_a_key_of_its_own():
    values = [Money(5), Money(5), Money(6), (5,)]
    assert len({knowing().encode(value, LIMIT, canonical=True) for value in values}) == 3


@pytest.mark.parametrize("encode", [lambda m: m, lambda m: 1 / 0, lambda m: "x" * LIMIT])
def test_an_encoder_that_fails_stores_nothing(encode):
    with pytest.raises(codec.Unstorable):
        knowing(encode).encode(Money(5), LIMIT)


def test_subclasses_are_not_covered():
    with pytest.raises(codec.Unstorable):
        knowing().encode(type("Debt", (Money,), {})(5), LIMIT)


async def later(value): ...


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Money(1), vars, Money), "a class first"),
        ((dict, vars, Money), "stored as it is"),
        ((object, vars, Money), "subclasses"),
        ((range, None, Money), "encode must be a plain function"),
        ((range, str, later), "decode must be a plain function"),
        ((range, str, lambda a, b: a), "decode must take one argument"),
        ((Money, vars, Money), "already registered"),
    ],
)
def test_a_bad_registration(arguments, message):
    with pytest.raises(ConfigError, match=message):
        knowing().register_type(*arguments)


async def test_each_cache_keeps_its_own_registration(mode, tmp_path):
    def paying(per_unit):
        app = Harness(mode, f"sqlite:///{tmp_path}/cache.db", tenant="acme", user="ann")
        app.cache.register_type(Money, lambda m: m.cents * per_unit, lambda n: Money(n // per_unit))
        app.cache.declare("price", ttl=60)
        return app

    for per_unit, runs in [(1, 1), (1, 0), (100, 1)]:
        app = paying(per_unit)
        with app.cache:
            for _ in range(2):
                assert (await app.call("price", {"above": Money(1)}, Money(5))).cents == 5
        assert len(app.runs) == runs
