import json
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from semcache import Semantic
from semcache.errors import ConfigError
from semcache.semantic.comparators import is_empty, plain


@dataclass
class Row:
    id: int
    at: float


class Model(BaseModel):
    id: int
    at: float


def block(items):
    return {"content": [{"type": "text", "text": json.dumps(items)}]}


@pytest.mark.parametrize(
    ("same_result", "a", "b", "same"),
    [
        (None, [1], [1], True),
        (None, {"at": 1}, {"at": 2}, False),
        ({"ignore": ["at"]}, Row(1, 1.0), Row(1, 2.0), True),
        ({"ignore": ["at"]}, [Model(id=1, at=1)], [Model(id=1, at=2)], True),
        ({"ignore": ["at"]}, Model(id=1, at=1), Model(id=2, at=1), False),
        ({"ignore": "at"}, '{"x": {"at": 1}}', '{"x": {"at": 2}}', True),
        ({"ignore": "at"}, "[not json", "[not json either", False),
        ({"ignore": "at"}, {(1, 2): {1, "a"}}, {(1, 2): {1, "a"}}, True),
        ({"overlap": 0.75}, [1, 2, 3, 4], [4, 3, 2, 9], True),
        ({"overlap": 0.75}, [1], [1, 2, 3, 4], False),
        ({"overlap": 0.5}, [], [1], False),
        ({"overlap": 0.5}, block([1, 2]), block([2, 3]), True),
        ({"overlap": 0.5}, {"city": "a", "hits": [1, 2]}, {"city": "b", "hits": [1, 2]}, False),
        ({"overlap": 0.5, "ignore": "at"}, [Row(1, 1), Row(2, 1)], [Row(2, 5), Row(3, 5)], True),
        (lambda a, b: abs(a - b) < 1, 1.0, 1.5, True),
    ],
)
def test_same(same_result, a, b, same):
    settings = Semantic("q", same_result=same_result)
    assert settings.same(a, b) is settings.same(b, a) is same


@pytest.mark.parametrize("bad", ["equal", {}, {"overlap": 2}, {"overlp": 0.5}, {"ignore": [1]}])
def test_bad_comparators_are_refused_when_declared(bad):
    with pytest.raises(ConfigError, match="same_result"):
        Semantic("q", same_result=bad)


def test_a_saved_judge_needs_a_budget():
    with pytest.raises(ConfigError, match="max_error"):
        Semantic("q", judge="judge.json")


@pytest.mark.parametrize("result", [None, " ", "{}", block([]), {"hits": [], "status": "ok"}])
def test_empty(result):
    assert is_empty(plain(result))


@pytest.mark.parametrize("result", [0, "no", block([1]), {"id": 1, "a": 2, "b": 3, "tags": []}])
def test_not_empty(result):
    assert not is_empty(plain(result))
