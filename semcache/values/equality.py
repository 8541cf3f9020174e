"""Compare two results, including those for which `==` raises or is never true."""

import dataclasses
import sys
from collections import OrderedDict
from collections.abc import Iterable
from numbers import Number
from typing import Any

from pydantic import BaseModel


def same(a: Any, b: Any) -> bool:
    """Return True if two values are equal.

    Unlike with `==`, NaN equals NaN at any depth, and arrays and frames are compared as a whole.
    """
    if a is b:
        return True
    if isinstance(a, dict) and isinstance(b, dict):
        if isinstance(a, OrderedDict) and isinstance(b, OrderedDict) and list(a) != list(b):
            return False
        return a.keys() == b.keys() and all(same(value, b[key]) for key, value in a.items())
    if any(isinstance(a, cls) and isinstance(b, cls) for cls in (list, tuple)):
        return len(a) == len(b) and _all_same(a, b)
    if _is_array(a) or _is_array(b):
        return type(a) is type(b) and a.shape == b.shape and _same_arrays(a, b)
    if type(a) is type(b) and (fields := _fields(a)) is not None:
        return same(fields, _fields(b))
    try:
        return bool(a == b) or (_is_nan(a) and _is_nan(b))
    except Exception:  # pandas.NA, or a class's own test that meets an array
        return False


def _all_same(a: Iterable[Any], b: Iterable[Any]) -> bool:
    return all(map(same, a, b))


def _is_nan(value: Any) -> bool:
    # A record that holds a NaN may differ from itself too. numpy's NaT has a dtype.
    return (isinstance(value, Number) or hasattr(value, "dtype")) and bool(value != value)


def _is_array(value: Any) -> bool:
    """Return True for a numpy array or a pandas container, without importing either library."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if type(value).__module__ == "builtins":
        return False
    if numpy and isinstance(value, numpy.ndarray):
        return True
    return pandas is not None and isinstance(
        value,
        pandas.DataFrame | pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray,
    )


def _same_arrays(a: Any, b: Any) -> bool:
    if hasattr(a, "equals"):
        return bool(a.equals(b)) and same(_names(a), _names(b))
    if a.dtype.names or b.dtype.names:
        names = a.dtype.names
        return names == b.dtype.names and all(same(a[name], b[name]) for name in names)
    if a.dtype.hasobject or b.dtype.hasobject or hasattr(a, "mask"):
        return _all_same(a.ravel().tolist(), b.ravel().tolist())
    return bool(((a == b) | ((a != a) & (b != b))).all())


def _names(value: Any) -> list[Any]:
    """Return the names of a pandas object and its axes, which pandas' own `equals` ignores."""
    axes = [list(getattr(axis, "names", ())) for axis in getattr(value, "axes", [value])]
    return [axes, getattr(value, "name", None) if value.ndim == 1 else None]


def _fields(value: Any) -> Any:
    """Return the fields by which to compare a record, or None if its own `==` should decide."""
    cls: Any = type(value)
    if cls.__eq__ is BaseModel.__eq__:
        return [vars(value), value.__pydantic_extra__, value.__pydantic_private__]
    if cls.__eq__ is object.__eq__:  # by which a copy would always differ
        return object.__getstate__(value) if cls.__new__ is object.__new__ else None
    source = getattr(getattr(cls.__eq__, "__code__", None), "co_filename", "")
    if dataclasses.is_dataclass(cls) and source == "<string>":  # so the decorator wrote it
        return [getattr(value, one.name, None) for one in dataclasses.fields(cls) if one.compare]
    return None
