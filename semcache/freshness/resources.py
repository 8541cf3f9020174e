"""Resource paths, and the tokens that guard them.

Each node of a path has two tokens. `n` goes when that very node is written, and `b` goes when
anything at or below it is. A reader holds `n` of each ancestor and `b` of its own node. A writer
deletes `n` of its node and `b` of that node and each ancestor. So a write reaches the readers
above and below it, and no sibling.

A template keeps a value with slashes as one segment, but a path given as text doesn't show where
its values end. The two meet in side trees that split at every slash: one for readers of such
values and writers of text, and one the other way round.
"""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable
from hashlib import sha256
from itertools import combinations, takewhile
from typing import NamedTuple
from urllib.parse import quote, unquote

from semcache.keys import digests
from semcache.keys.identity import Identity
from semcache.stores import names
from semcache.stores.base import Stamps

PUBLIC = "public:"
# A write with no paths may change anything. Through this path it reaches the readers of all
# public data, and no tenant can empty the cache of those that name their `public:` resources.
_ANYTHING_PUBLIC = "public:(anything)"
# Past these a path widens to its parent, which keeps the work of one call bounded.
MAX_SEGMENTS = 32
MAX_UNICODE = 1000  # characters in a segment that isn't ASCII, as normalising can be quadratic

FIELD = re.compile(r"\{(@user|@session|@tables|@result(?:\.[^{}:@/\s]+)?|[^{}:@/\s]+)(:path)?\}")
_DECIMAL = re.compile(r"(?<![\d.])\d+\.\d+(?![\d.])")  # so that "2.50" is what 2.5 is
_ANY_DECIMAL = re.compile(r"(?<!\d)\d+\.\d+(?!\d|\.\d)")  # beside a dot too, as in "7.0.json"
_MAX_JOINED = 12
# The roots of the side trees. No folded text has a capital.
_VALUES, _TEXTS = "V", "T"
UNNAMED = _REPLACED, _EVERYTHING = "(a wrong hit)", "(everything)"


class Resource(NamedTuple):
    public: bool
    segments: tuple[str, ...]
    from_text: bool = False


def default_reads(scope: str) -> tuple[str, ...]:
    """The paths of a read that gives none: all the data that its scope lets it see."""
    return (PUBLIC,) if scope == "public" else ("",)


def default_writes(scope: str = "user", reads: Iterable[str] = ()) -> tuple[str, ...]:
    """The paths of a write that gives none. It reaches every read that gives none either.

    A tool that also reads gives its `scope` and `reads`, so that it reaches its own public reads.
    """
    if scope == "public":
        return (PUBLIC,)
    return "", PUBLIC if any(split(path)[0] for path in reads) else _ANYTHING_PUBLIC


def _shortest(number: re.Match[str]) -> str:
    return number[0].rstrip("0").rstrip(".")


def fold(text: str) -> str:
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).strip()
    return _DECIMAL.sub(_shortest, text)


def can_fold(text: str) -> bool:
    return len(text) <= MAX_UNICODE or text.isascii()


def split(path: str) -> tuple[bool, list[str]]:
    """Whether a path is public, and its parts."""
    path = path.strip()
    public = path.lower().startswith(PUBLIC)
    parts = path[len(PUBLIC) * public :].split("/")
    # A wildcard widens.
    return public, list(takewhile(lambda part: "*" not in part and can_fold(part), parts))


def file_path(text: str) -> tuple[str, ...]:
    parts = posixpath.normpath(fold(text).replace("\\", "/")).split("/")
    return tuple(part.strip() for part in parts if part.strip() not in ("", "."))


def spellings(path: str, *, joined: bool = True) -> list[Resource]:
    """Each resource that a path given as text may stand for.

    Nothing says which template it was filled from, so its end may be a `{name:path}`. With
    `joined`, a run of its parts may be one `{name}` of an entry that holds no side tree's tokens,
    as those of release 0.1 don't.
    """
    public, parts = split(path)
    parts = list(takewhile(lambda part: not FIELD.search(part), parts))[: 2 * MAX_SEGMENTS]
    shortened = [_ANY_DECIMAL.sub(_shortest, part) for part in parts]
    plain = {_segments(parts), _segments(map(unquote, parts)), _segments(shortened)}
    others = set()
    for start, end in combinations(range(min(len(parts), _MAX_JOINED) + 1 if joined else 0), 2):
        others.add(_segments([*parts[:start], "/".join(parts[start:end]), *parts[end:]]))
    for start in range(len(parts)):
        file = file_path("/".join(parts[start:]))
        others.add((*_segments(parts[:start]), *(() if ".." in file else file)))
    return [Resource(public, found[:MAX_SEGMENTS], found in plain) for found in plain | others]


def _segments(parts: Iterable[str]) -> tuple[str, ...]:
    return tuple(fold(part) for part in parts if part.strip())


def read_tokens(resources: Iterable[Resource], caller: Identity) -> list[str]:
    return _tokens(_with_side_trees(resources, _VALUES, _TEXTS), caller, "n", ("b",))


def write_tokens(resources: Iterable[Resource], caller: Identity) -> list[str]:
    return _tokens(_with_side_trees(resources, _TEXTS, _VALUES), caller, "b", ("b", "n"))


def tokens_of(namespace: str, tenant: str, path: str) -> list[str]:
    """Return the tokens that a tenant's write to a path would delete."""
    return write_tokens(spellings(path), Identity(namespace, tenant, None, ""))


def reach(namespace: str, path: str) -> Callable[[Iterable[str]], bool]:
    """Return a test of a read's tokens: whether any tenant's write to the path would reach it."""
    public = digests.space(namespace, None)

    def plain(token: str) -> tuple[bool, str, str]:
        return names.space_of(token) == public, names.kind_of(token), names.rest_of(token)

    paths = [path]
    if not split(path)[0]:  # the same person's data, where all tenants share it
        paths.append(PUBLIC + path)
    written = {plain(token) for each in paths for token in tokens_of(namespace, "any", each)}
    return lambda tokens: any(plain(token) in written for token in tokens)


def root_tokens(caller: Identity) -> list[str]:
    """One of these goes with any write that the caller could see."""
    return [names.token(caller.space, "b", ""), names.token(caller.public, "b", "")]


def witnesses(resource: Resource, caller: Identity, taken: Stamps) -> list[str] | None:
    """The fewest of the tokens already taken of which one goes with any write to this resource."""
    for depth in range(len(resource.segments), -1, -1):
        tokens = read_tokens([Resource(resource.public, resource.segments[:depth])], caller)
        # A path given as text also depends on a side tree, which only the root is above.
        if all(token in taken for token in tokens) and not (depth and resource.from_text):
            return tokens
    return None


def _with_side_trees(
    resources: Iterable[Resource], for_values: str, for_text: str
) -> Iterable[Resource]:
    for resource in resources:
        yield resource
        path = "/".join(resource.segments)
        slashed = path.count("/") >= max(len(resource.segments), 1)
        if slashed or (resource.from_text and resource.segments):
            tree = for_text if resource.from_text else for_values
            flat = _segments(path.split("/")[: 2 * MAX_SEGMENTS])[:MAX_SEGMENTS]
            yield Resource(resource.public, (tree, *flat))


def _tokens(
    resources: Iterable[Resource],
    caller: Identity,
    ancestors: names.TokenKind,
    itself: tuple[names.TokenKind, ...],
) -> list[str]:
    found: set[str] = set()
    for resource in resources:
        space = caller.public if resource.public else caller.space
        *above, node = _nodes(resource)
        found.update(names.token(space, ancestors, path) for path in above)
        found.update(names.token(space, kind, node) for kind in itself)
    return sorted(found)


def _nodes(resource: Resource) -> list[str]:
    """The text of the root, each ancestor and the resource itself."""
    nodes = [""]
    for segment in resource.segments:
        data = segment.encode(errors="surrogatepass")
        text = quote(data, safe="") if len(data) <= 64 else sha256(data).hexdigest()
        nodes.append(f"{nodes[-1]}/{text}" if nodes[-1] else text)
    return nodes


def held(stamps: Stamps, public: str) -> list[str]:
    """The resources of an entry, as paths. `public` is the space of those of no tenant."""
    own = [token for token in stamps if names.kind_of(token) == "b"]
    return sorted(
        PUBLIC * (names.space_of(token) == public) + unquote(path)
        for token in own
        if (path := names.rest_of(token)).partition("/")[0] not in (_VALUES, _TEXTS)
    )


def describe(token: str) -> str:
    """The resource that a token guards."""
    if names.is_reuse_token(token):
        return _REPLACED
    first, _, rest = (path := names.rest_of(token)).partition("/")
    return unquote(rest if first in (_VALUES, _TEXTS) else path) or _EVERYTHING
