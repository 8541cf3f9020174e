"""Reading and replacing the fields of a dict, a model, a dataclass or a named tuple in one way."""

import copy
from collections.abc import Mapping
from typing import Any

import msgspec


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """An object's fields by name, or None for a value that has none, such as a list or a text."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, str | int | float | list | None):
        return None
    for listing in ("__dataclass_fields__", "__struct_fields__", "_fields"):
        if isinstance(names := getattr(type(value), listing, None), dict | tuple):
            return {name: getattr(value, name, None) for name in names}
    if isinstance(value, tuple) or not type(value).__dictoffset__:
        return None
    own: dict[str, Any] = vars(value)
    return own


def with_field(value: Any, name: Any, new: Any) -> Any:
    """A shallow copy of an object that `fields_of` reads, with one field replaced."""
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
