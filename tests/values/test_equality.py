import copy
from collections import OrderedDict
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from semcache.values.equality import same


@dataclass
class Record:
    value: Any


class Model(BaseModel):
    value: Any


class Plain:
    def __init__(self, value):
        self.value = value


def different():
    return [
        *(None, 1, "1", float("nan"), pd.NA, [], (), {}, [1], [1, 1], {"a": 1}, {"b": 1}),
        *(np.array([1]), np.array([[1]]), np.array([1, np.nan]), np.array([np.nan, 1])),
        *(np.array(["1"]), np.array([None, float("nan")]), np.ma.array([1, 2], mask=[0, 1])),
        *(pd.Series([1, np.nan]), pd.Series([1, np.nan], name="a"), pd.Series([1, np.nan], [3, 4])),
        *(pd.DataFrame({"a": [1, np.nan]}), pd.DataFrame({"b": [1, np.nan]})),
        *(OrderedDict(a=1, b=2), OrderedDict(b=2, a=1)),
    ]


def test_each_value_is_the_same_only_as_its_copy_at_any_depth():
    for wrap in (
        lambda v: v,
        lambda v: [{"k": (v,)}],
        Plain,
        Record,
        lambda v: Model(value=[v, np.ones(2)]),
    ):
        found = [[same(wrap(a), wrap(b)) for a in different()] for b in different()]
        assert found == np.eye(len(found), dtype=bool).tolist()


def test_records_and_other_nans():
    for value in (Decimal("NaN"), np.float32("nan"), np.datetime64("NaT", "s"), np.ones(3)):
        assert same(Record([value]), copy.deepcopy(Record([value])))
        assert not same(Record([value, 1]), Record([value, 2]))
    assert same({"a": 1, "b": 2}, {"b": 2.0, "a": 1})
