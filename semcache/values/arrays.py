"""Take numpy's scalars and arrays apart for the codec, and build them again."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from semcache.values.codec import Unstorable, unsupported


def least_bytes(value: Any) -> int:
    """Return a lower bound on the encoded size, to refuse a huge array before copying it."""
    if type(value) is not np.ndarray:
        return 0
    return value.size if value.dtype.hasobject else value.nbytes


def take_apart(value: Any) -> list[Any]:
    """Return the name of one of `BUILDERS`, followed by the arguments that rebuild the value."""
    cls = type(value)
    if cls is np.str_:
        return ["str", "".join(value)]
    if cls is np.bytes_:
        return ["bytes", b"".join([value, b""])]
    if isinstance(value, np.generic):
        return ["scalar", _described(value.dtype), value.tobytes()]
    if cls is not np.ndarray:
        raise unsupported(cls)
    dtype, shape = value.dtype, list(value.shape)
    if dtype.kind == "O" or (dtype.kind == "T" and dtype == np.dtype("T")):
        return ["items", dtype.kind, value.ravel().tolist(), shape]
    return ["array", _described(dtype), value.tobytes(), shape]


def _described(dtype: Any) -> Any:
    """Return a dtype as plain data. Raises `Unstorable` if that would lose any of it."""
    if not dtype.hasobject and dtype.metadata is None and not dtype.isalignedstruct:
        description = dtype_to_descr(dtype)
        rebuilt = descr_to_dtype(description)
        if rebuilt == dtype and rebuilt.type is dtype.type and dtype.itemsize:
            return description
    raise Unstorable("it holds a numpy dtype that would come back changed")


def _array(description: Any, data: bytes, shape: list[int]) -> Any:
    # frombuffer refuses dtypes that hold pointers. The copy can be written to.
    return np.frombuffer(data, descr_to_dtype(description)).reshape(shape).copy()


def _items(kind: str, items: list[Any], shape: list[int]) -> Any:
    """Build an array of Python objects (kind "O") or of variable-width strings (kind "T")."""
    if kind == "T":
        return np.array(items, "T").reshape(shape)
    return np.fromiter(items, object, len(items)).reshape(shape)  # which leaves lists whole


BUILDERS: dict[str, Callable[..., Any]] = {
    "str": np.str_,
    "bytes": np.bytes_,
    "scalar": lambda description, data: _array(description, data, [1])[0],
    "array": _array,
    "items": _items,
}
