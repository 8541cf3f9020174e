"""Finding the values that a dotted name stands for. None are found if any of them is missing."""

import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

_MAX_LAYERS = 8  # of lists, JSON text and envelopes around one field


class _Missing(Exception):
    pass


def of_argument(value: Any, steps: list[str], most: int) -> list[Any]:
    if not steps and type(value) in (str, int):
        return [value]
    return _find(value, steps, most, lambda value: None)


def of_result(value: Any, steps: list[str], most: int) -> list[Any]:
    """Also looks inside JSON text and an MCP result."""
    for _ in range(0 if steps else _MAX_LAYERS):
        if (inside := _inside(value)) is None:
            break
        value = inside
    return _find(value, steps, most, _inside)


def _find(value: Any, steps: list[str], most: int, inside: Callable[[Any], Any]) -> list[Any]:
    found: list[Any] = []

    def visit(value: Any, steps: list[str], layers: int) -> None:
        if value is None or layers > _MAX_LAYERS or len(found) >= most:
            raise _Missing
        named = bool(steps) and isinstance(value, tuple) and hasattr(value, steps[0])
        if isinstance(value, list | tuple | set | frozenset) and not named:
            if not 0 < len(value) <= most:
                raise _Missing
            for item in value:
                visit(item, steps, layers + 1)
        elif not steps:
            found.append(value)
        elif (field := _get(value, steps[0])) is not None:
            visit(field, steps[1:], 0)
        else:
            visit(inside(value), steps, layers + 1)

    try:
        visit(value, steps, 0)
    except Exception:  # a property can raise anything
        return []
    return found


def _get(value: Any, name: str) -> Any:
    if isinstance(value, Mapping) or (type(value).__name__ == "Row" and hasattr(value, "keys")):
        return value[name] if name in value.keys() else None  # noqa: SIM118 (sqlite3's rows)
    return None if isinstance(value, str | bytes) else getattr(value, name, None)


def _inside(value: Any) -> Any:
    """What JSON text or an MCP result holds, or None for anything else."""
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
