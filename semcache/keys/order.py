"""Finding the objects among a call's arguments in which the order of members matters.

A key leaves out the order of an object's members, since models write them in any order. But
`{"price": 1, "rating": -1}` sorts by price first, so such an object adds its order to the key.
"""

import dataclasses
import functools
import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from semcache.values.codec import MAX_DEPTH

# Names, in lower case and without separators, of objects that are applied from first to last.
_SEQUENCE = re.compile(
    r"(?!resorts?$).*(sort(s|ing|ed)?(by|on|order|spec|keys?|fields?|options?|criteria)?|(order|group|rank)by"
    r"|ordering|priorit(y|ies)|replacements|substitutions|pipeline|steps)|hint|index(keys)?|columns"
)
# Names that may also be those of a purchase or a filter, so that the values must be directions.
_PERHAPS_SORT = re.compile(r"orders?|keys?|spec|by|directions?|ascending")
_DIRECTION_WORDS = frozenset({"asc", "desc", "ascending", "descending"})
_LEAVES = frozenset({int, float, bool, type(None)})


class Survey:
    """What one pass over the arguments finds. It stops early if they are too large to be keyed.

    `orders` has the keys of each object whose order counts. `is_json` says that the arguments hold
    only JSON's own types, which can be encoded faster.
    """

    __slots__ = ("_left", "is_json", "orders")

    def __init__(self, arguments: dict[str, Any], limit: int) -> None:
        self.orders: list[tuple[list[Any], list[Any]]] = []  # the path to an object, and its keys
        self.is_json, self._left = True, limit
        self._visit(arguments, [])
        self.orders.sort(key=lambda order: repr(order[0]))

    def _visit(self, value: Any, path: list[Any]) -> None:
        cls = type(value)
        if cls is list or cls is tuple:
            self.is_json &= cls is list
            members: Any = enumerate(value)
        else:
            if cls is not dict:
                self.is_json = False
                if (value := _members_of(value)) is None:
                    return
            if path and len(value) > 1 and _is_ordered(value, path):
                self.orders.append((path, list(value)))
            members = value.items()
            for key in value:
                if type(key) is str:
                    self._left -= len(key)
                else:
                    self.is_json = False
        self._left -= len(value)
        for key, member in members:
            if self._left < 0 or len(path) >= MAX_DEPTH - 1:
                self.is_json = False
                return
            if type(member) is str:
                self._left -= len(member)
            elif type(member) not in _LEAVES:
                self._visit(member, [*path, key])


@functools.lru_cache(1024)
def has_members(cls: type) -> bool:
    """Return True if a value of this class can be or hold an object."""
    return issubclass(cls, dict | list | tuple | BaseModel) or dataclasses.is_dataclass(cls)


def _members_of(value: Any) -> Mapping[Any, Any] | None:
    """Return the members of a dict, model, dataclass or sequence by name, or else None."""
    if isinstance(value, dict):
        return value
    if not has_members(value.__class__):
        return None
    if isinstance(value, BaseModel):
        return vars(value) | (value.model_extra or {})
    if isinstance(value, list | tuple):
        return dict(zip(getattr(value, "_fields", range(len(value))), value, strict=False))
    return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}


def _is_ordered(members: Mapping[Any, Any], path: list[Any]) -> bool:
    """Return True if the object is named like a sequence, or its values are sort directions."""
    name = next((step for step in reversed(path) if type(step) is str), "")
    kind = _kind_of(name) if len(name) < 100 else None
    if kind == "sequence":
        return True
    is_certain = kind == "perhaps"
    for value in members.values():
        if type(value) is dict:  # as in {"price": {"order": "desc"}}
            value = value.get("order", value.get("direction"))
        if isinstance(value, str) and value[:11].lower().partition(" ")[0] in _DIRECTION_WORDS:
            is_certain = True
        elif isinstance(value, int) and (value in (1, -1) or (kind and value == 0)):
            is_certain |= value == -1
        else:
            return False
    return is_certain


@functools.lru_cache(1024)
def _kind_of(name: str) -> str | None:
    """Return "sequence" for a name like `order_by`, "perhaps" for one like `order`, or None."""
    letters = re.sub(r"[\W_]", "", name.lower())
    if _SEQUENCE.fullmatch(letters):
        return "sequence"
    return "perhaps" if _PERHAPS_SORT.fullmatch(letters) else None
