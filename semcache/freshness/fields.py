"""Finding the values that a dotted placeholder, such as `{order.lines.sku}`, stands for.

Each name after the first is a key or an attribute, and a list on the way gives a value for each of
its items. If any value is missing, or there are more than `most`, the result is empty, so that the
path widens rather than leave a resource out.
"""

import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

_MAX_LAYERS = 8  # of lists, JSON text and envelopes around one field


class _Missing(Exception):
    """A value could not be found, so none are returned."""


def of_argument(value: Any, names: list[str], most: int) -> list[Any]:
    """Return the values that these names lead to from an argument."""
    if not names and type(value) in (str, int):
        return [value]
    return _find(value, names, most, lambda value: None)


def of_result(value: Any, names: list[str], most: int) -> list[Any]:
    """Return the values that these names lead to from a result, even in JSON or MCP text."""
    for _ in range(0 if names else _MAX_LAYERS):
        if (inside := _inside(value)) is None:
            break
        value = inside
    return _find(value, names, most, _inside)


def _find(value: Any, names: list[str], most: int, inside: Callable[[Any], Any]) -> list[Any]:
    """Follow the names from a value. `inside` unwraps one that doesn't have the next name."""
    found: list[Any] = []

    def visit(value: Any, names: list[str], layers: int) -> None:
        if value is None or layers > _MAX_LAYERS or len(found) >= most:
            raise _Missing
        is_named_tuple = bool(names) and isinstance(value, tuple) and hasattr(value, names[0])
        if isinstance(value, list | tuple | set | frozenset) and not is_named_tuple:
            if not 0 < len(value) <= most:
                raise _Missing
            for item in value:
                visit(item, names, layers + 1)
        elif not names:
            found.append(value)
        elif (field := _get(value, names[0])) is not None:
            visit(field, names[1:], 0)
        else:
            visit(inside(value), names, layers + 1)

    try:
        visit(value, names, 0)
    except Exception:  # a property can raise anything
        return []
    return found


def _get(value: Any, name: str) -> Any:
    """Return a value's key or attribute of this name, or None."""
    if isinstance(value, Mapping) or (type(value).__name__ == "Row" and hasattr(value, "keys")):
        return value[name] if name in value.keys() else None  # noqa: SIM118 (sqlite3's rows)
    return None if isinstance(value, str | bytes) else getattr(value, name, None)


def _inside(value: Any) -> Any:
    """Return what JSON text or an MCP result holds, or None for anything else."""
    try:
        if isinstance(value, str | bytes):
            parsed = json.loads(value, parse_float=Decimal)
            return parsed if isinstance(parsed, dict | list | str) else None
        if _get(value, "isError") or _get(value, "is_error"):
            return None
        if _get(value, "type") == "text":
            return _get(value, "text")
        if isinstance(value, Mapping) and value.keys() == {"result"}:  # as MCP wraps a list
            return value["result"]
        content = _get(value, "content")
        structured = _get(value, "structuredContent") or _get(value, "structured_content")
        return structured or (content if isinstance(content, list) else None)
    except Exception:
        return None
