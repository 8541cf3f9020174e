"""Resource paths: from a policy's templates and a call's arguments to the tokens that guard them.

Each node of a path has two tokens. `n` goes when that very node is written, and `b` goes when
anything at or below it is. A reader holds `n` of each ancestor and `b` of its own node. A writer
deletes `n` of its node and `b` of that node and each ancestor. So a write reaches the readers
above and below it, and no sibling.
"""

import posixpath
import re
import unicodedata
from collections.abc import Iterable, Mapping
from decimal import Decimal
from enum import Enum
from hashlib import sha256
from itertools import combinations, product, takewhile
from pathlib import PurePath
from typing import Any, NamedTuple
from urllib.parse import quote, unquote
from uuid import UUID

from semcache.errors import ConfigError
from semcache.keys.identity import Identity

PUBLIC = "public:"
# Past these a path widens to its parent, which keeps the work of one call bounded.
MAX_PATHS = 256
MAX_SEGMENTS = 32

_FIELD = re.compile(r"\{(@user|@session|[^{}:@/\s]+)(:path)?\}")
_DECIMAL = re.compile(r"(?<![\d.])\d+\.\d+(?![\d.])")  # so that "2.50" is what 2.5 is
_MAX_JOINED = 12  # segments of a reported path in which a value with slashes is looked for


class Resource(NamedTuple):
    public: bool
    segments: tuple[str, ...]


def _fold(text: str) -> str:
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).strip()
    return _DECIMAL.sub(lambda number: number[0].rstrip("0").rstrip("."), text)


def _split(path: str) -> tuple[bool, list[str]]:
    path = path.strip()
    public = path.lower().startswith(PUBLIC)
    parts = path[len(PUBLIC) * public :].split("/")
    return public, list(takewhile(lambda part: "*" not in part, parts))  # a wildcard widens


def spellings(path: str) -> list[Resource]:
    """Each resource that a path given to `invalidate` may stand for.

    Nothing says which template it was filled from: a run of its parts may be one `{name}` that
    holds slashes, and its end may be a `{name:path}`.
    """
    public, parts = _split(path)
    parts = list(takewhile(lambda part: not _FIELD.search(part), parts))[: 2 * MAX_SEGMENTS]
    found = {_segments(parts), _segments(map(unquote, parts))}
    for start, end in combinations(range(min(len(parts), _MAX_JOINED) + 1), 2):
        found.add(_segments([*parts[:start], "/".join(parts[start:end]), *parts[end:]]))
    for start in range(len(parts)):
        file = _file_path("/".join(parts[start:]))
        if ".." not in file:  # a reader of such a path has widened to a parent
            found.add((*_segments(parts[:start]), *file))
    return [Resource(public, segments[:MAX_SEGMENTS]) for segments in found]


def _segments(parts: Iterable[str]) -> tuple[str, ...]:
    return tuple(_fold(part) for part in parts if part.strip())


class Template:
    """One item of `reads` or `writes`."""

    def __init__(self, text: str) -> None:
        self.public, parts = _split(text)
        self._parts = [part for part in parts if part.strip()]
        self.names = {field[1] for field in _FIELD.finditer(text)}
        for part in self._parts:
            if re.search("[{}]", _FIELD.sub("", part)):
                raise ConfigError(
                    f"can't read {part!r} in the path {text!r}; a placeholder is "
                    "{name}, {name:path}, {@user} or {@session}"
                )
            if ":path}" in part and not _FIELD.fullmatch(part):
                raise ConfigError(f"{{name:path}} must stand between slashes in {text!r}")

    @property
    def arguments(self) -> set[str]:
        """The arguments that it takes values from."""
        return {name.partition(".")[0] for name in self.names if name[0] != "@"}

    def fill(self, arguments: Mapping[str, Any], caller: Identity) -> list[Resource]:
        paths: list[tuple[str, ...]] = [()]
        for part in self._parts:
            choices = _choices(part, arguments, caller)
            if choices is None or len(paths) * len(choices) > MAX_PATHS:
                break
            paths = [path + choice for path in paths for choice in choices]
        return [Resource(self.public, path[:MAX_SEGMENTS]) for path in paths]


def _choices(
    part: str, arguments: Mapping[str, Any], caller: Identity
) -> list[tuple[str, ...]] | None:
    """Each run of segments that a part may stand for, or None to widen to the parent."""
    fields = _FIELD.findall(part)
    values = [_texts(_value(name, arguments, caller)) for name, _ in fields]
    if not all(values) or sum(map(len, values)) > MAX_PATHS:
        return None
    if fields and fields[0][1]:
        files = [_file_path(text) for text in values[0]]
        return None if any(".." in file for file in files) else files
    pattern = _FIELD.sub("{}", part)
    return [(_fold(pattern.format(*texts)),) for texts in product(*values)]


def _value(name: str, arguments: Mapping[str, Any], caller: Identity) -> Any:
    if name[0] == "@":
        return getattr(caller, name[1:])
    value: Any = arguments
    for step in [name] if name in arguments else name.split("."):
        value = value.get(step) if isinstance(value, Mapping) else getattr(value, step, None)
    return value


def _texts(value: Any) -> list[str]:
    items = value if isinstance(value, list | tuple | set | frozenset) else [value]
    texts = [_text(item) for item in items] if len(items) <= MAX_PATHS else []
    return texts if all(texts) else []


def _text(value: Any) -> str:
    """Empty for a value whose text could differ between a reader and a writer."""
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        number = Decimal(str(value) if isinstance(value, float) else value)
        if not number.is_finite() or abs(number.adjusted()) > 100:
            return ""
        return str(int(number)) if number == int(number) else f"{number.normalize():f}"
    return str(value).strip() if isinstance(value, str | bool | UUID | PurePath) else ""


def _file_path(text: str) -> tuple[str, ...]:
    parts = posixpath.normpath(_fold(text).replace("\\", "/")).split("/")
    return tuple(part.strip() for part in parts if part.strip() not in ("", "."))


def _nodes(resource: Resource) -> list[str]:
    """The text of the root, each ancestor and the resource itself."""
    nodes = [""]
    for segment in resource.segments:
        data = segment.encode(errors="surrogatepass")
        text = quote(data, safe="") if len(data) <= 64 else sha256(data).hexdigest()
        nodes.append(f"{nodes[-1]}/{text}" if nodes[-1] else text)
    return nodes


def read_tokens(resources: Iterable[Resource], caller: Identity) -> list[str]:
    return _tokens(resources, caller, ancestors="n", itself="b")


def write_tokens(resources: Iterable[Resource], caller: Identity) -> list[str]:
    return _tokens(resources, caller, ancestors="b", itself="bn")


def _tokens(
    resources: Iterable[Resource], caller: Identity, ancestors: str, itself: str
) -> list[str]:
    names: set[str] = set()
    for resource in resources:
        space = caller.public if resource.public else caller.space
        *above, node = _nodes(resource)
        names.update(f"{space}:{ancestors}:{path}" for path in above)
        names.update(f"{space}:{kind}:{node}" for kind in itself)
    return sorted(names)


def match_token(key: str) -> str:
    """Held by whatever was built from the semantic hit that answered this key."""
    return key.replace(":e:", ":m:", 1)


def describe(token: str) -> str:
    """The resource that a token guards, for the ledger."""
    _, kind, path = token.split(":", 2)
    return "(a wrong hit)" if kind == "m" else unquote(path) or "(everything)"
