"""An object keeps its order in a key if that is its meaning, and only then."""

from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from semcache.keys import digests
from semcache.values import codec


class Query(BaseModel):
    sort: dict


@dataclass
class Page:
    order_by: dict


ORDERED = {
    "sort": (lambda pair: {"sort": pair}, 1, 1),
    "orderBy": (lambda pair: {"query": {"orderBy": pair}}, "up", "down"),
    "a stage": (lambda pair: {"stages": [{"$sort": pair}]}, 1, 1),
    "a list of them": (lambda pair: {"sort_keys": (pair,)}, True, False),
    "directions": (lambda pair: {"how": pair}, "ASC", "desc"),
    "numbers with a sign": (lambda pair: {"how": pair}, 1, -1),
    "nested directions": (lambda pair: {"how": pair}, {"order": "asc"}, {"order": "desc"}),
    "order": (lambda pair: {"order": pair}, 1, 1),
    "replacements": (lambda pair: {"replacements": pair}, "b", "c"),
    "a model": (lambda pair: {"query": Query(sort=pair)}, 1, 1),
    "a dataclass": (lambda pair: {"page": Page(pair)}, 1, 1),
}
UNORDERED = {
    "filter": (lambda pair: {"filter": pair}, "x", -1),
    "projection": (lambda pair: {"projection": pair}, 1, 1),
    "a purchase": (lambda pair: {"order": pair}, "pen", 2),
    "a resort": (lambda pair: {"resort": pair}, "x", "y"),
    "beside a sort": (lambda pair: {"where": pair, "sort": {"a": 1, "b": 1}}, 3, 4),
    "the arguments": (lambda pair: {**pair, "tags": []}, "asc", "desc"),
}


@pytest.mark.parametrize("name", ORDERED | UNORDERED)
async def test_two_orders_of_an_object(app, name):
    arguments, first, second = (ORDERED | UNORDERED)[name]
    app.cache.declare("find", ttl=60)
    pairs = [{"a": first, "b": second}, {"b": second, "a": first}] * 2
    answers = [await app.call("find", arguments(pair), at) for at, pair in enumerate(pairs)]
    assert answers == ([0, 1, 0, 1] if name in ORDERED else [0] * 4)


SCALARS = st.none() | st.booleans() | st.integers(min_value=2) | st.floats() | st.text("é中😀z")
NAMES = st.text("é中😀\uffffz")
FLAT = st.dictionaries(NAMES, SCALARS, max_size=4)
JSON = SCALARS | FLAT | st.lists(SCALARS | FLAT, max_size=3)


@given(st.dictionaries(NAMES, JSON, max_size=4))
def test_other_arguments_have_the_bytes_that_stored_keys_were_made_of(arguments):
    assert digests.encode(arguments) == codec.encode(arguments, 2**20, canonical=True)


def test_arguments_past_the_limits_are_refused_quickly():
    wide, loop = [0], []
    for _ in range(40):
        wide = [wide, wide]
    loop.append(loop)
    for value in wide, loop, ["x" * 2**20] * 2**10:
        with pytest.raises(codec.Unstorable):
            digests.encode({"value": value})
