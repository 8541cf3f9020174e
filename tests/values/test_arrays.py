"""numpy and pandas values."""

import subprocess
import sys
import tracemalloc
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as generated

from semcache.values import codec
from semcache.values.equality import same

LIMIT = 2**20
NIGHT = pd.date_range("2026-10-25 01:00", periods=3, freq="h", tz="Europe/Paris", name="at")
COLUMNS = {
    "int": np.array([1, 2, 3], "int16"),
    "float": [1.5, np.nan, np.inf],
    "bool": [True, False, True],
    "text": ["a", None, "ü"],
    "text as objects": pd.Series(["a", "b", "c"], dtype=object),
    "times as objects": pd.Series(list(NIGHT), dtype=object),
    "objects": [Decimal("1.10"), [1, 2], date(2026, 1, 2)],
    "string": pd.array(["a", None, ""], "string"),
    "Int64": pd.array([2**62 + 1, None, 3], "Int64"),
    "Float32": pd.array([1.5, None, 3], "Float32"),
    "boolean": pd.array([True, None, False], "boolean"),
    "category": pd.Categorical(["b", None, "a"], ["c", "b", "a"], ordered=True),
    "bins": pd.cut([1, 5, 9], 2),
    "naive": np.array(["2026-01-01", "NaT", "3000-01-01"], "datetime64[s]"),
    "zoned": NIGHT,
    "utc": pd.to_datetime(["2026-01-01", None, "2026-01-02"], utc=True),
    "spans": pd.to_timedelta([1, None, 3], unit="ns"),
    "periods": pd.period_range("2026-01", periods=3, freq="M"),
    "intervals": pd.interval_range(0, 3, closed="left"),
}
FRAME = pd.DataFrame(COLUMNS)


def copied(value):
    copy = codec.decode(codec.encode(value, LIMIT))
    assert type(copy) is type(value)
    assert same(copy, value)
    return copy


@settings(max_examples=60)
@given(generated.arrays(generated.scalar_dtypes() | generated.array_dtypes(), (2, 3)))
def test_any_plain_array(array):
    for view in (array, array.T, array[:0], array[0, 0, ...]):
        copy = copied(view)
        assert (copy.dtype, copy.shape, copy.tobytes()) == (view.dtype, view.shape, view.tobytes())
        assert copy.flags.writeable


@pytest.mark.parametrize(
    "value",
    [
        *(np.float64("nan"), np.float32(0.1), np.uint64(2**64 - 1), np.True_, np.complex64(1j)),
        *(np.str_(""), np.str_("a\0"), np.bytes_(b"a\0"), np.datetime64("2026-01"), pd.NA, pd.NaT),
        *(NIGHT[1], NIGHT[2], pd.Timestamp(1), pd.Timedelta(1, "s"), pd.Period("2026Q1")),
        pd.Interval(1, 2.5),
        np.array([[1], [1, 2], np.float32(1)], object),
        np.linalg.eigh(np.eye(2)),
        FRAME.to_dict("records"),
        FRAME["category"].array,
        FRAME["naive"].unique(),
    ],
    ids=lambda value: type(value).__name__,
)
def test_scalars_and_the_like(value):
    assert repr(copied(value)) == repr(value)


@pytest.mark.parametrize("name", COLUMNS)
def test_a_series_with_any_values_and_index(name):
    series = FRAME[name].set_axis(pd.Index(FRAME[name], dtype=FRAME[name].dtype))
    copy = copied(series)
    pd.testing.assert_series_equal(copy, series, check_index_type=True, check_exact=True)
    copy.iloc[0] = copy.iloc[2]


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.iloc[:0],
        FRAME.iloc[::-2, :0],
        FRAME.set_axis(NIGHT),
        FRAME.set_index(["text", "category", "zoned"]),
        FRAME.groupby("bool")[["int", "float"]].agg(["min", "max"]),
        FRAME[["int", "int"]].set_axis([7, 7, 7]),
        FRAME[["int"]].set_axis(pd.Index([(1, 2), (3, 4), (5, 6)], tupleize_cols=False)),
        FRAME[["int"]].set_flags(allows_duplicate_labels=False),
        pd.DataFrame(),
    ],
    ids=range(10),
)
def test_frames(frame):
    frame = frame.copy()
    frame.attrs["unit"] = "kg"
    copy = copied(frame)
    pd.testing.assert_frame_equal(copy, frame, check_index_type=True, check_column_type=True)
    assert copy.attrs == frame.attrs
    if copy.size:
        copy.iloc[0, 0] = 9


@pytest.mark.parametrize(
    "value",
    [
        np.ma.array([1], mask=[True]),
        np.rec.array([(1,)], [("a", int)]),
        np.zeros(1, [("a", object)]),
        np.zeros(1, np.dtype(int, metadata={"unit": "kg"})),
        np.array([object()]),
        np.random.default_rng(0),
        pd.Series([0, 1], dtype="Sparse[int]"),
        type("Mine", (pd.DataFrame,), {})(),
        pd.bdate_range("2026-01-01", periods=3, freq="C", holidays=["2026-01-02"]),
        FRAME.groupby("int"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_would_come_back_changed_is_refused(value):
    with pytest.raises(codec.Unstorable):
        codec.encode(value, LIMIT)


def test_the_limit_is_checked_before_anything_is_copied():
    huge = np.broadcast_to(np.int64(1), (10**4, 10**4))
    values = [huge, np.broadcast_to(np.array(None), 10**8), pd.DataFrame(huge, copy=False)]
    codec.encode(FRAME, LIMIT)
    tracemalloc.start()
    for value in values:
        with pytest.raises(codec.Unstorable, match="larger"):
            codec.encode(value, LIMIT)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < LIMIT


async def test_as_arguments_and_results(stored_app):
    @stored_app.read()
    async def doubled(data):
        return data * 2

    ones = np.ones(4, "int32")
    different = [
        ones,
        ones.reshape(2, 2),
        ones.view("float32"),
        pd.Series(ones),
        pd.DataFrame(ones),
    ]
    different += [pd.Series(ones, list("abcd")), np.float64(1), 1.0]
    for data in different * 2:
        assert same(await doubled(data), data * 2)
    assert len(stored_app.runs) == len(different)


def test_neither_is_imported_for_those_who_do_without():
    code = """
import sys
from semcache.values import codec, equality
assert equality.same(codec.decode(codec.encode({(1, 2.5)}, 99)), {(1, 2.5)})
assert "numpy" not in sys.modules
import numpy
codec.decode(codec.encode(numpy.ones(1), 99))
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
