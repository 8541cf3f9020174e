"""Take pandas' frames, series, indexes and scalars apart for the codec, and build them again."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from semcache.values.codec import Unstorable, unsupported

_COLUMN_BYTES = 20  # what even an empty column takes
_MASKED = {
    cls.__name__: cls
    for cls in (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
}
_INDEXES = (
    pd.Index,
    pd.CategoricalIndex,
    pd.DatetimeIndex,
    pd.IntervalIndex,
    pd.PeriodIndex,
    pd.TimedeltaIndex,
)


def least_bytes(value: Any) -> int:
    """Return a lower bound on the encoded size, to refuse a huge frame before copying it."""
    if isinstance(value, pd.DataFrame):
        return (len(value) + _COLUMN_BYTES) * len(value.columns)
    return 0 if isinstance(value, pd.RangeIndex) else getattr(value, "size", 0)


def take_apart(value: Any) -> list[Any]:
    """Return the name of one of `BUILDERS`, followed by the arguments that rebuild the value."""
    cls = type(value)
    if cls is pd.DataFrame:
        columns = [_values(column) for _, column in value.items()]
        return ["frame", columns, value.index, value.columns, *_extras(value)]
    if cls is pd.Series:
        return ["series", _values(value), value.index, value.name, *_extras(value)]
    if cls is pd.RangeIndex:
        return ["range", value.start, value.stop, value.step, value.name]
    if cls is pd.MultiIndex:
        return ["levels", list(value.levels), list(value.codes), list(value.names)]
    if cls in _INDEXES:
        freq = value.freq if cls in (pd.DatetimeIndex, pd.TimedeltaIndex) else None
        return ["index", _values(value), value.name, _frequency(freq)]
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return _array_parts(value)
    return _scalar_parts(value)


def _array_parts(array: Any) -> list[Any]:
    cls, dtype = type(array), array.dtype
    if cls is pd.Categorical:
        return ["categorical", array.codes, array.categories, array.ordered]
    if cls in _MASKED.values():
        return ["masked", cls.__name__, array.to_numpy(dtype.numpy_dtype, na_value=0), array.isna()]
    if isinstance(dtype, pd.StringDtype):
        texts = array.to_numpy(object, na_value=None).tolist()
        return ["strings", texts, dtype.storage, dtype.na_value is pd.NA]
    if cls is pd.arrays.DatetimeArray and array.tz is not None:
        return ["zoned", array.tz_convert(None).to_numpy(), _zone(array.tz)]
    if cls in (pd.arrays.DatetimeArray, pd.arrays.TimedeltaArray):
        return ["times", array.to_numpy()]
    if cls is pd.arrays.PeriodArray:
        return ["periods", array.asi8, dtype.name]
    if cls is pd.arrays.IntervalArray:
        return ["intervals", array.left, array.right, array.closed]
    raise unsupported(cls)


def _scalar_parts(value: Any) -> list[Any]:
    cls = type(value)
    if value is pd.NA or value is pd.NaT:
        return ["missing", value is pd.NA]
    if cls is pd.Timestamp:
        return ["timestamp", value.to_datetime64(), _zone(value.tz)]
    if cls is pd.Timedelta:
        return ["timedelta", value.to_timedelta64()]
    if cls is pd.Period:
        return ["period", value.ordinal, value.freqstr]
    if cls is pd.Interval:
        return ["interval", value.left, value.right, value.closed]
    raise unsupported(cls)


def _values(column: Any) -> Any:
    """Return a column's data as a numpy array, or as a pandas array if its dtype is pandas' own."""
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _extras(value: Any) -> tuple[dict[Any, Any], bool]:
    """Return the metadata of a frame or series, which `_finished` puts back."""
    return value.attrs, value.flags.allows_duplicate_labels


def _zone(zone: Any) -> Any:
    """Return the name of a pytz zone, which pandas 2 uses, and any other zone unchanged."""
    return getattr(zone, "zone", None) or zone


def _frequency(offset: Any) -> str | None:
    """Return the name of an index's frequency, such as "D", from which pandas can rebuild it."""
    if offset is None:
        return None
    if not offset.freqstr.startswith("<") and to_offset(offset.freqstr) == offset:
        return str(offset.freqstr)
    raise Unstorable("it holds an index whose frequency has no name")


def _finished(value: Any, index: Any, attrs: dict[Any, Any], allows_duplicates: bool) -> Any:
    """Give a rebuilt frame or series its index and metadata."""
    value.index, value.attrs = index, attrs
    value.flags.allows_duplicate_labels = allows_duplicates
    return value


def _column(values: Any, name: Any = None) -> Any:
    # Without the dtype, pandas would infer another for objects.
    return pd.Series(values, dtype=values.dtype, name=name, copy=False)


def _frame(columns: list[Any], index: Any, labels: Any, *extras: Any) -> Any:
    frame = pd.DataFrame(dict(enumerate(map(_column, columns))), pd.RangeIndex(len(index)))
    frame.columns = labels
    return _finished(frame, index, *extras)


def _index(values: Any, name: Any, freq: str | None) -> Any:
    index = pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
    return type(index)(index, freq=freq) if freq else index


def _strings(texts: list[str | None], storage: str, uses_na: bool) -> Any:
    dtype = pd.StringDtype(storage) if uses_na else pd.StringDtype(storage, np.nan)
    return pd.array(texts, dtype)


def _in_zone(utc: Any, zone: Any) -> Any:
    zone = sys.modules["pytz"].timezone(zone) if isinstance(zone, str) else zone
    return utc if zone is None else utc.tz_localize("UTC").tz_convert(zone)


BUILDERS: dict[str, Callable[..., Any]] = {
    "frame": _frame,
    "series": lambda values, index, name, *extras: _finished(_column(values, name), index, *extras),
    "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "levels": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "index": _index,
    "categorical": lambda codes, *dtype: pd.Categorical.from_codes(
        codes, dtype=pd.CategoricalDtype(*dtype)
    ),
    "masked": lambda name, values, mask: _MASKED[name](values, mask),
    "strings": _strings,
    "zoned": lambda utc, zone: _in_zone(pd.array(utc), zone),
    "times": pd.array,
    "periods": lambda ordinals, name: pd.arrays.PeriodArray(ordinals, pd.PeriodDtype(name)),
    "intervals": pd.arrays.IntervalArray.from_arrays,
    "missing": lambda is_na: pd.NA if is_na else pd.NaT,
    "timestamp": lambda utc, zone: _in_zone(pd.Timestamp(utc), zone),
    "timedelta": pd.Timedelta,
    "period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    "interval": pd.Interval,
}
