"""Arguments named by a dotted path, such as "args.query", which reaches into a dict or a model."""

from collections.abc import Mapping
from typing import Any

from semcache.values.objects import fields_of, with_field

ABSENT: Any = object()


def get(arguments: Mapping[str, Any], path: str) -> Any:
    """Return the value at a path, or ABSENT. An argument whose own name has a dot comes first."""
    if path in arguments:
        return arguments[path]
    value: Any = arguments
    for step in path.split("."):
        value = (fields_of(value) or {}).get(step, ABSENT)
    return value


def replaced(arguments: dict[str, Any], path: str, new: Any) -> dict[str, Any]:
    """Return a copy with a new value at the path, if that exists. The originals are unchanged."""
    if get(arguments, path) is ABSENT:
        return arguments

    def inside(value: Any, steps: list[str]) -> Any:
        if not steps:
            return new
        return with_field(value, steps[0], inside((fields_of(value) or {})[steps[0]], steps[1:]))

    changed: dict[str, Any] = inside(arguments, [path] if path in arguments else path.split("."))
    return changed


def argument(path: str) -> str:
    """Return the name of the argument in which a path starts."""
    return path.partition(".")[0]


def overlap(a: str, b: str) -> bool:
    """Return True if two paths name the same value, or one names a part of the other."""
    return f"{a}.".startswith(f"{b}.") or f"{b}.".startswith(f"{a}.")
