"""Read and replace the fields of a dict, a model, a dataclass or a named tuple in one way."""

import copy
from collections.abc import Mapping
from typing import Any

import msgspec


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """Return a record's fields by name, or None for a text, a number, a list or a plain tuple."""
    if isinstance(value, Mapping):
        return value
    return None if isinstance(value, str | int | float | list | None) else all_fields_of(value)


def all_fields_of(value: Any) -> Mapping[Any, Any] | None:
    """Like `fields_of`, but also read a record whose class derives from a text, number or list.

    For example, a dataclass that is also a list of rows may report a failure in its `error` field.
    """
    if isinstance(value, Mapping):
        return value
    for listing in ("__dataclass_fields__", "__struct_fields__", "_fields"):
        if isinstance(names := getattr(type(value), listing, None), dict | tuple):
            return {name: getattr(value, name, None) for name in names}
    if isinstance(value, str | list | tuple) or not type(value).__dictoffset__:
        return None
    own: dict[str, Any] = vars(value)
    return own


def with_field(value: Any, name: Any, new: Any) -> Any:
    """Return a shallow copy of a record that `fields_of` can read, with one field replaced."""
    if isinstance(value, tuple):
        return value._replace(**{name: new})  # type: ignore[attr-defined]
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(value, **{name: new})
    if isinstance(value, Mapping):
        changed = copy.copy(value) if isinstance(value, dict) else dict(value)
        changed[name] = new
        return changed
    changed = copy.copy(value)
    object.__setattr__(changed, name, new)  # it may be frozen
    return changed
