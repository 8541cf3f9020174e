"""Values come back as they were, and keys tell exactly the different calls apart."""

import enum
import hashlib
import ipaddress
import os
import subprocess
import sys
from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, PrivateAttr, field_validator

from semcache.keys import digests
from semcache.values import codec

LIMIT = 2**20
T = TypeVar("T")


class Colour(enum.StrEnum):
    RED = "red"


class Point(NamedTuple):
    x: int
    y: int


@dataclass(frozen=True, slots=True)
class Slotted:
    value: object


@dataclass
class Derived:
    base: int
    twice: int = field(init=False)

    def __post_init__(self):
        self.base += 1
        self.twice = 2 * self.base


class Order(BaseModel):
    model_config = ConfigDict(extra="allow")
    cents: int = Field(alias="price")
    placed: datetime | None = None
    link: HttpUrl | None = None
    hidden: str = Field("default", exclude=True)
    _note: str = PrivateAttr("none")

    @field_validator("cents")
    @classmethod
    def _to_cents(cls, value):
        return value * 100


class Page(BaseModel, Generic[T]):
    items: list[T]


def copy_of(value):
    return codec.decode(codec.encode(value, LIMIT))


def shape(value, ordered=True):
    """Equal only for values that nothing but their identity tells apart."""
    if isinstance(value, dict):
        pairs = [(shape(k), shape(v, ordered)) for k, v in value.items()]
        return "dict", pairs if ordered else sorted(pairs, key=repr)
    if isinstance(value, list | tuple):
        return type(value).__name__, [shape(item, ordered) for item in value]
    if isinstance(value, set | frozenset):
        return type(value).__name__, sorted(map(repr, value))
    return repr(value)


hashable = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), st.text(), st.binary(),
    st.decimals(allow_nan=False), st.uuids(), st.dates(), st.timedeltas(), st.fractions(),
    st.datetimes(timezones=st.sampled_from([None, UTC])), st.times(), st.sampled_from(Colour),
)  # fmt: skip


def containers(leaves):
    return st.recursive(
        leaves,
        lambda inner: st.one_of(
            st.lists(inner, max_size=3),
            st.lists(inner, max_size=3).map(tuple),
            st.dictionaries(leaves, inner, max_size=3),
            st.frozensets(leaves, max_size=3),
            st.sets(leaves, max_size=3),
        ),
        max_leaves=6,
    )


alike = containers(st.sampled_from([1, 1.0, True, "1", b"1", None, "", "red", Colour.RED]))


@given(containers(hashable))
def test_values_keep_their_types(value):
    assert shape(copy_of(value)) == shape(value)


@pytest.mark.parametrize(
    "value",
    [
        Point(1, 2),
        Slotted((1, {2})),
        Derived(1),
        Page[Order](items=[Order(price=1)]),
        OrderedDict(b=1, a=2),
        Counter("aab"),
        Path("a/b"),
        ipaddress.ip_address("127.0.0.1"),
        datetime(2026, 11, 1, 1, 30, fold=1, tzinfo=ZoneInfo("America/New_York")),
        bytearray(b"x"),
        1 + 2j,
        -(10**30),
    ],
    ids=lambda value: type(value).__name__,
)
def test_richer_types(value):
    copy = copy_of(value)
    assert (type(copy), copy, repr(copy)) == (type(value), value, repr(value))


def test_a_model_is_not_validated_again_and_keeps_what_a_dump_would_lose():
    order = Order(
        price=3, placed="2026-01-01T00:00:00+02:00", link="https://example.com", extra=(1,)
    )
    order.hidden, order._note = "secret", "kept"
    copy = copy_of(order)
    assert copy == order
    assert (copy.cents, copy.hidden, copy._note, copy.extra) == (300, "secret", "kept", (1,))
    assert copy.model_fields_set == order.model_fields_set


def test_classes_of_one_name_stay_apart():
    first, second = (make_dataclass("Twin", ["x"])(1) for _ in range(2))
    assert (type(copy_of(first)), type(copy_of(second))) == (type(first), type(second))
    assert digests.digest(b"", {"a": first}) != digests.digest(b"", {"a": second})


def nested(depth, width):
    return [nested(depth - 1, width)] * width if depth else []


def cyclic():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    "make",
    [
        object,
        lambda: type("Text", (str,), {})("x"),
        lambda: defaultdict(list),
        lambda: iter([1]),
        lambda: "\ud800",
        lambda: make_dataclass("Rows", ["x"], bases=(list,))(1),
        cyclic,
        lambda: nested(101, 1),
        lambda: nested(50, 10),
    ],
)
def test_what_would_come_back_changed_or_is_past_a_limit_is_refused(make):
    with pytest.raises(codec.Unstorable):
        codec.encode(make(), LIMIT)


@pytest.mark.parametrize("tag", ["text", "enum", "model", "dataclass", "namedtuple"])
@pytest.mark.parametrize("name", ["builtins:list:", "builtins:print:", "this:s:"])
def test_stored_bytes_cannot_choose_what_to_call_or_import(tag, name):
    pack = msgspec.msgpack.encode
    with pytest.raises((TypeError, LookupError)):
        codec.decode(pack(msgspec.msgpack.Ext(1, pack([tag, [name, "x"]]))))
    assert "this" not in sys.modules


@given(alike, alike)
def test_keys_agree_exactly_when_the_calls_do(a, b):
    same = shape(a, ordered=False) == shape(b, ordered=False)
    assert (digests.digest(b"", {"x": a}) == digests.digest(b"", {"x": b})) is same


@given(st.dictionaries(st.text(), containers(hashable) | st.integers() | st.text(), max_size=4))
def test_the_order_of_arguments_does_not_matter(arguments):
    backwards = dict(reversed(arguments.items()))
    encoded = codec.encode(arguments, LIMIT, canonical=True)
    assert digests.digest(b"", backwards) == hashlib.sha256(encoded).hexdigest()


def test_keys_are_the_same_in_any_process():
    program = (
        "from semcache import Cache\n"
        "cache = Cache(tenant='t', user='u', on_event=lambda event: print(event.key))\n"
        "cache.declare('get', ttl=1)\n"
        "cache.call('get', {'a': {'x', 'y', 'z'}, 'b': {1: 2, 'c': frozenset('abc')}}, list)"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", program], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(printed) == 1
