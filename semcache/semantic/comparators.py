"""When two results count as the same answer."""

import hashlib
from collections import Counter
from collections.abc import Collection
from typing import Annotated, Any, Self

import msgspec
from pydantic import BaseModel, Field, model_validator

from semcache.support.validation import Names, Settings
from semcache.values.equality import same


class SameResult(Settings):
    """The built-in comparator. It reads JSON text, dataclasses and models as plain data."""

    ignore: Names = ()  # field names, at any depth
    overlap: Annotated[float, Field(gt=0, le=1, strict=True)] | None = None

    @model_validator(mode="after")
    def _not_blank(self) -> Self:
        if not self.ignore and self.overlap is None:
            raise ValueError("give ignore or overlap, or leave same_result out for equality")
        return self

    def __call__(self, a: Any, b: Any) -> bool:
        return same(a, b) or self._agree(plain(a, self.ignore), plain(b, self.ignore))

    def _agree(self, a: Any, b: Any) -> bool:
        if isinstance(a, dict) and isinstance(b, dict):
            return a.keys() == b.keys() and all(self._agree(a[key], b[key]) for key in a)
        if self.overlap is not None and isinstance(a, list) and isinstance(b, list):
            if len(a) == len(b) == 1:  # a wrapper, such as an MCP result's one text block
                return self._agree(a[0], b[0])
            shared = Counter(map(_encoded, a)) & Counter(map(_encoded, b))
            return not (a or b) or shared.total() / max(len(a), len(b)) >= self.overlap
        return same(a, b)


def plain(value: Any, ignore: Collection[str] = ()) -> Any:
    """A result as dicts, lists and scalars, without the ignored fields."""
    return _pruned(msgspec.to_builtins(value, enc_hook=_unknown), ignore)


def digest(value: Any) -> bytes:
    """A short hash of plain data."""
    return hashlib.blake2b(_encoded(value), digest_size=8).digest()


def is_empty(value: Any) -> bool:
    """Whether plain data says nothing: null, blank, or only empty lists and zero counts."""
    if isinstance(value, dict):
        lists = [item for item in value.values() if isinstance(item, list)]
        # {"results": [], "status": "ok"} is empty, but a record with an empty list of tags is not.
        if lists and len(value) <= 3 and all(map(is_empty, lists)):
            return not any(isinstance(item, dict) and item for item in value.values())
        return all(item == 0 or is_empty(item) for item in value.values())
    if isinstance(value, list):
        return all(map(is_empty, value))
    return value is None or (isinstance(value, str) and not value.strip())


def _unknown(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump()
    # The repr of an array or a frame leaves out its middle, so different results would look alike.
    if hasattr(value, "to_csv"):
        return value.to_csv()
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def _pruned(value: Any, ignore: Collection[str]) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            value = msgspec.json.decode(value)
        except ValueError:
            return value
    if isinstance(value, dict):
        return {str(key): _pruned(item, ignore) for key, item in value.items() if key not in ignore}
    if isinstance(value, list | tuple):
        return [_pruned(item, ignore) for item in value]
    return value


def _encoded(value: Any) -> bytes:
    return msgspec.json.encode(value, order="sorted")
