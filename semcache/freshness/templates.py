"""Filling in a path of `reads` or `writes`, such as `orders/{id}`, with one call's values.

With `id=7` that path gives the resource `orders/7`, and with `id=[7, 8]` it gives two. A value
that is missing, or has no dependable text, *widens* the path to its parent, here `orders`. That
is always safe: it can only make a read miss more often, or a write invalidate more.
"""

import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import Enum
from itertools import product
from numbers import Integral
from pathlib import PurePath
from typing import Any
from uuid import UUID

from semcache.errors import ConfigError
from semcache.freshness import fields
from semcache.freshness.resources import (
    FIELD,
    MAX_SEGMENTS,
    Resource,
    can_fold,
    file_path,
    fold,
    split,
)

MAX_PATHS = 256  # resources from one template; past this it widens to its parent
RESULT = "@result"


class Template:
    """One path of `reads` or `writes`. Raises `ConfigError` if it can't be parsed.

    Attributes:
        names: Those of its placeholders, such as "id", "order.id" or "@user".
        needs_result: Whether a placeholder is filled from the tool's result.
        literals: Its segments that have no placeholder, and so hold no caller's data.
    """

    def __init__(self, text: str) -> None:
        self.public, parts = split(text)
        self._parts: list[str] = []
        self.names = {field[1] for field in FIELD.finditer(text)}
        self.needs_result = any(name.startswith(RESULT) for name in self.names)
        for part in parts:
            if re.search("[{}]", FIELD.sub("", part)):
                raise ConfigError(
                    f"can't read {part!r} in the path {text!r}; a placeholder is {{name}}, "
                    "{name:path}, {@result.field}, {@tables}, {@user} or {@session}"
                )
            if ":path}" in part and not FIELD.fullmatch(part):
                raise ConfigError(f"{{name:path}} must stand between slashes in {text!r}")
        for part in filter(str.strip, parts):
            self._parts.append(part)
            if ":path}" in part:  # what follows would keep a file from lying below its folder
                break
        self.literals = {fold(part) for part in self._parts if not FIELD.search(part)}

    @property
    def arguments(self) -> set[str]:
        """The names of the tool's arguments that it takes values from."""
        return {name.partition(".")[0] for name in self.names if name[0] != "@"}

    def fill(self, values: Mapping[str, Any]) -> list[Resource]:
        """Return the resources that the path names for one call.

        `values` has the arguments, and what is known of `@user`, `@result` and the like.
        """
        return self._fill({name: _texts(name, values) for name in self.names})

    def given(self, values: Mapping[str, Any]) -> Callable[[Any], list[Resource]]:
        """Return a function from the call's result to its resources.

        The arguments are read now, since the tool may change them.
        """
        texts = {name: _texts(name, values) for name in self.names}
        later = [name for name in self.names if name.startswith(RESULT)]

        def fill_with(result: Any) -> list[Resource]:
            return self._fill(texts | {name: _texts(name, {RESULT: result}) for name in later})

        return fill_with

    def _fill(self, texts: Mapping[str, list[str]]) -> list[Resource]:
        paths: list[tuple[str, ...]] = [()]
        for part in self._parts:
            choices = _choices(part, texts, MAX_PATHS // len(paths))
            if choices is None:
                break
            paths = [path + choice for path in paths for choice in choices]
        return [Resource(self.public, path[:MAX_SEGMENTS]) for path in paths]


def _choices(part: str, known: Mapping[str, list[str]], most: int) -> list[tuple[str, ...]] | None:
    """Return each run of segments that a part may stand for, or None to widen to the parent.

    `known` has the texts of each placeholder. More than `most` choices widen too.
    """
    found = FIELD.findall(part)
    options = [known[name] for name, _ in found]
    if not 0 < math.prod(map(len, options)) <= most:
        return None
    if found and found[0][1]:  # the part is one `{name:path}`
        files = [file_path(text) for text in options[0]]
        return None if any(".." in file for file in files) else files
    pattern, segments = FIELD.sub("{}", part), set()
    for texts in product(*options):
        segments.add(fold(pattern.format(*texts)))
        if found and pattern != "{}":  # beside other text, "7.0" may no longer look like a number
            segments.add(fold(pattern.format(*map(fold, texts))))
    return [(segment,) for segment in sorted(segments)] if len(segments) <= most else None


def _texts(name: str, values: Mapping[str, Any]) -> list[str]:
    """Return the texts that a placeholder stands for, or none if any value is unusable."""
    first, *steps = [name] if name in values and name[0] != "@" else name.split(".")
    find = fields.of_result if first == RESULT else fields.of_argument
    texts = [_text(item) for item in find(values.get(first), steps, MAX_PATHS)]
    return list(dict.fromkeys(texts)) if all(texts) and all(map(can_fold, texts)) else []


def _text(value: Any) -> str:
    """Return a value as text, or "" if a reader and a writer could spell it differently."""
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, Integral) and not isinstance(value, int):  # numpy's
        value = int(value)
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        number = Decimal(str(value) if isinstance(value, float) else value)
        if not number.is_finite() or abs(number.adjusted()) > 100:
            return ""
        return str(int(number)) if number == int(number) else f"{number.normalize():f}"
    return str(value).strip() if isinstance(value, str | bool | UUID | PurePath) else ""
