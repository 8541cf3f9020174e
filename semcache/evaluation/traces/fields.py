"""Finds the values in a recorded call that a placeholder in a path could name."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

FieldValues = dict[str, tuple[str, ...]]  # values by placeholder: "order_id", "@result.user.id"

RESULT = "@result."
_KEY = re.compile(r"[\w-]{1,64}")  # a name that can stand in a placeholder
_MAX_DEPTH, _MAX_FIELDS, _MAX_VALUES, _MAX_LENGTH = 3, 64, 256, 200


class Members(tuple[str, ...]):
    """Values from a list, which may hold more at another time even if it holds one now."""


def argument_fields(arguments: dict[str, Any]) -> FieldValues:
    """Return the values in a call's arguments by placeholder, such as "order.id"."""
    return _fields(arguments, "")


def result_fields(result: Any) -> FieldValues:
    """Return the values in a call's result by placeholder, such as "@result.user.id"."""
    return _fields(_content(result), RESULT)


def _content(result: Any) -> Any:
    """Return what `{@result.field}` looks into: an MCP result unwrapped, or JSON text parsed."""
    if isinstance(result, dict) and isinstance(result.get("content"), list):
        blocks = [block.get("text") for block in result["content"] if isinstance(block, dict)]
        if any(blocks):
            result = result.get("structuredContent") or blocks[0]
    if isinstance(result, str) and result.startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(result)
    return result


def _fields(value: Any, prefix: str) -> FieldValues:
    found: dict[str, list[str]] = {}
    lists = set()
    for keys, text, listed in _leaves(value, (), False, lists_of_objects=bool(prefix)):
        name = prefix + ".".join(keys)
        if keys and (len(found) < _MAX_FIELDS or name in found):
            found.setdefault(name, []).append(text)
            if listed:
                lists.add(name)
    return {
        name: Members(texts) if name in lists else tuple(texts)
        for name, texts in found.items()
        if len(texts) <= _MAX_VALUES
    }


def _leaves(
    value: Any, keys: tuple[str, ...], listed: bool, lists_of_objects: bool
) -> Iterator[tuple[tuple[str, ...], str, bool]]:
    """Yield each text or whole number, with the keys that lead to it and whether it's in a list."""
    listed |= isinstance(value, list)
    for item in value[: _MAX_VALUES + 1] if isinstance(value, list) else (value,):
        if isinstance(item, dict):
            if len(keys) < _MAX_DEPTH and (lists_of_objects or item is value):
                for name, inner in item.items():
                    if _KEY.fullmatch(name):
                        yield from _leaves(inner, (*keys, name), listed, lists_of_objects)
        elif type(item) in (str, int) or (type(item) is float and item.is_integer()):
            text = str(int(item) if type(item) is float else item).strip().casefold()
            if 0 < len(text) <= _MAX_LENGTH:
                yield keys, text, listed
