"""Resource paths such as `orders/7`, and which tokens a read holds and a write deletes.

Paths form a tree. A write must reach the readers above it and below it, and no sibling, without
looking for them. So each node of the tree has two tokens (`stores/base.py` says what those are):

    n   deleted when this very node is written
    b   deleted when this node, or anything below it, is written

A read holds `n` of each ancestor and `b` of its own node. A write deletes `b` of each ancestor
and both tokens of its own node. With `n:` and `b:` for those of the root:

    read  orders/7   holds     n:  n:orders  b:orders/7
    read  orders     holds     n:  b:orders
    write orders/7   deletes   b:  b:orders  b:orders/7  n:orders/7    reaches both reads
    write orders     deletes   b:  b:orders  n:orders                  reaches both reads
    write orders/8   deletes   b:  b:orders  b:orders/8  n:orders/8    reaches only the second

Side trees handle values that contain slashes. The template `pages/{url}` keeps the value `a/b` as
one segment, whereas `cache.invalidate("pages/a/b")` can't know where a value ends. The two meet in
a side tree, in which both are split at every slash. Tree `V` is for readers of such values and
writers of text. Tree `T` is for readers of text (`cache.depend`) and writers of such values. With
only one tree, a write to the value `a` would also reach the readers of the value `a/b`.
"""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import quote, unquote

from semcache.keys import digests
from semcache.keys.identity import Identity
from semcache.stores import names
from semcache.stores.base import Stamps
from semcache.stores.names import SIDE_TREES, TEXTS_TREE, VALUES_TREE

PUBLIC = "public:"  # starts the path of a resource that all tenants share
# A write that declares no paths also writes this one. It invalidates the public reads that declare
# no paths, and spares those that name their resources, so that one tenant can't empty their cache.
_ANYTHING_PUBLIC = "public:(anything)"
# Past these limits a path widens to its parent, which keeps the work of one call bounded.
MAX_SEGMENTS = 32
MAX_UNICODE = 1000  # characters in a segment that isn't ASCII, as normalising can be quadratic
_LONGEST_SEGMENT = 64  # bytes; a token's name has the hash of a longer one

# A placeholder in a template. Its groups are the name, and ":path" if it has that.
FIELD = re.compile(r"\{(@user|@session|@tables|@result(?:\.[^{}:@/\s]+)?|[^{}:@/\s]+)(:path)?\}")
_DECIMAL = re.compile(r"(?<![\d.])\d+\.\d+(?![\d.])")  # so that "2.50" is what 2.5 is
_ANY_DECIMAL = re.compile(r"(?<!\d)\d+\.\d+(?!\d|\.\d)")  # beside a dot too, as in "7.0.json"

# What `describe` calls the tokens that have no path to show.
_REPLACED = "(a wrong hit)"
_EVERYTHING = "(everything)"
UNNAMED = (_REPLACED, _EVERYTHING)


class Resource(NamedTuple):
    """A node of the tree. `orders/7` has the segments ("orders", "7"), and the root has none."""

    public: bool
    segments: tuple[str, ...]  # each of them folded
    from_text: bool = False  # it was given as text, and not filled in from a template


# From paths to resources


def default_reads(scope: str) -> tuple[str, ...]:
    """Return the paths of a read that declares none: all the data that its scope lets it see."""
    return (PUBLIC,) if scope == "public" else ("",)


def default_writes(scope: str = "user", reads: Iterable[str] = ()) -> tuple[str, ...]:
    """Return the paths of a write that declares none. They reach every read that declares none.

    A tool that also reads gives its `scope` and `reads`, so that it reaches its own public reads.
    """
    if scope == "public":
        return (PUBLIC,)
    reads_public_data = any(split(path)[0] for path in reads)
    return ("", PUBLIC if reads_public_data else _ANYTHING_PUBLIC)


def fold(text: str) -> str:
    """Normalise a segment, so that two spellings of one id name the same resource.

    Case, Unicode forms, outer spaces and a decimal's trailing zeros make no difference.
    """
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).strip()
    return _DECIMAL.sub(_without_trailing_zeros, text)


def can_fold(text: str) -> bool:
    """Return True if `fold` is sure to be quick on this text."""
    return len(text) <= MAX_UNICODE or text.isascii()


def split(path: str) -> tuple[bool, list[str]]:
    """Return whether a path is public, and its parts up to the first wildcard.

    So `orders/*/lines` widens to `orders`. A part that is too long to fold ends the path too.
    """
    path = path.strip()
    public = path.lower().startswith(PUBLIC)
    if public:
        path = path[len(PUBLIC) :]
    return public, list(takewhile(lambda part: "*" not in part and can_fold(part), path.split("/")))


def file_path(text: str) -> tuple[str, ...]:
    """Return the segments of a `{name:path}` value: `./a//b` and `a\\b` both give ("a", "b")."""
    parts = posixpath.normpath(fold(text).replace("\\", "/")).split("/")
    return tuple(part.strip() for part in parts if part.strip() not in ("", "."))


def spellings(path: str) -> list[Resource]:
    """Return each resource that a path given as text, as to `cache.invalidate`, may stand for.

    Nothing says which template it corresponds to. So it is read as it stands, percent-decoded,
    with its decimals shortened, and with each of its tails as a `{name:path}`. For most paths
    these are all one resource.
    """
    public, parts = split(path)
    parts = list(takewhile(lambda part: not FIELD.search(part), parts))[: 2 * MAX_SEGMENTS]
    as_text = {
        _segments(parts),
        _segments(map(unquote, parts)),
        _segments(_ANY_DECIMAL.sub(_without_trailing_zeros, part) for part in parts),
    }
    as_files = set()
    for start in range(len(parts)):
        folder, file = _segments(parts[:start]), file_path("/".join(parts[start:]))
        # The reader of a file whose path climbs out of its folder has widened to that folder.
        as_files.add(folder if ".." in file else folder + file)
    return [
        Resource(public, segments[:MAX_SEGMENTS], from_text=segments in as_text)
        for segments in as_text | as_files
    ]


def _segments(parts: Iterable[str]) -> tuple[str, ...]:
    return tuple(fold(part) for part in parts if part.strip())


def _without_trailing_zeros(number: re.Match[str]) -> str:
    return number[0].rstrip("0").rstrip(".")


# From resources to tokens


def read_tokens(resources: Iterable[Resource], caller: Identity) -> list[str]:
    """Return the names of the tokens that a read of these resources holds."""
    nodes = _with_side_trees(resources, for_values=VALUES_TREE, for_text=TEXTS_TREE)
    return _tokens(nodes, caller, of_ancestors="n", of_itself=("b",))


def write_tokens(resources: Iterable[Resource], caller: Identity) -> list[str]:
    """Return the names of the tokens that a write to these resources deletes."""
    nodes = _with_side_trees(resources, for_values=TEXTS_TREE, for_text=VALUES_TREE)
    return _tokens(nodes, caller, of_ancestors="b", of_itself=("b", "n"))


def tokens_of(namespace: str, tenant: str, path: str) -> list[str]:
    """Return the tokens that a tenant's write to a path would delete."""
    return write_tokens(spellings(path), Identity(namespace, tenant, None, ""))


def root_tokens(caller: Identity) -> list[str]:
    """Return the root tokens of the caller's tenant and of public data. Any write deletes one."""
    return [names.token(caller.space, "b", ""), names.token(caller.public, "b", "")]


def witnesses(resource: Resource, caller: Identity, taken: Stamps) -> list[str] | None:
    """Return those of the tokens in `taken` that would show a write to this resource.

    A read may name a resource only after it has looked at it. Its tokens from before the fetch
    then have to prove that nothing was written in between. These are the tokens of the resource
    or of its nearest ancestor, and the result is None if not even the root's were taken.
    """
    # A path given as text also depends on a side tree, which only the root is above.
    deepest = 0 if resource.from_text else len(resource.segments)
    for depth in range(deepest, -1, -1):
        tokens = read_tokens([Resource(resource.public, resource.segments[:depth])], caller)
        if all(token in taken for token in tokens):
            return tokens
    return None


def _with_side_trees(
    resources: Iterable[Resource], for_values: str, for_text: str
) -> Iterator[Resource]:
    """Yield each resource, and its node in each side tree that it needs."""
    for resource in resources:
        yield resource
        if "/" in "".join(resource.segments):
            yield _in_side_tree(for_values, resource)
        if resource.from_text and resource.segments:
            yield _in_side_tree(for_text, resource)


def _in_side_tree(tree: str, resource: Resource) -> Resource:
    parts = "/".join(resource.segments).split("/")[: 2 * MAX_SEGMENTS]
    return Resource(resource.public, (tree, *_segments(parts)[:MAX_SEGMENTS]))


def _tokens(
    resources: Iterable[Resource],
    caller: Identity,
    of_ancestors: names.TokenKind,
    of_itself: tuple[names.TokenKind, ...],
) -> list[str]:
    found: set[str] = set()
    for resource in resources:
        space = caller.public if resource.public else caller.space
        *ancestors, node = _nodes(resource)
        found.update(names.token(space, of_ancestors, path) for path in ancestors)
        found.update(names.token(space, kind, node) for kind in of_itself)
    return sorted(found)


def _nodes(resource: Resource) -> list[str]:
    """Return the paths from the root down to a resource, as in ["", "orders", "orders/7"]."""
    nodes = [""]
    for segment in resource.segments:
        data = segment.encode(errors="surrogatepass")
        text = quote(data, safe="") if len(data) <= _LONGEST_SEGMENT else sha256(data).hexdigest()
        nodes.append(f"{nodes[-1]}/{text}" if nodes[-1] else text)
    return nodes


# From tokens back to paths, for purges, listings and events


def reach(namespace: str, path: str) -> Callable[[Iterable[str]], bool]:
    """Return a test of a read's tokens: whether any tenant's write to the path would reach it."""
    public_space = digests.space(namespace, None)

    def without_tenant(token: str) -> tuple[bool, str, str]:
        return names.space_of(token) == public_space, names.kind_of(token), names.rest_of(token)

    is_public, _ = split(path)
    tokens = tokens_of(namespace, "any", path)
    if not is_public:  # the same person's data may also lie where all tenants share it
        tokens += tokens_of(namespace, "any", PUBLIC + path)
    written = set(map(without_tenant, tokens))
    return lambda held: any(without_tenant(token) in written for token in held)


def held(stamps: Stamps, public: str) -> list[str]:
    """Return the paths of the resources that an entry read. `public` is the public space."""
    paths = []
    for token in stamps:
        path = names.rest_of(token)
        if names.kind_of(token) == "b" and path.partition("/")[0] not in SIDE_TREES:
            prefix = PUBLIC if names.space_of(token) == public else ""
            paths.append(prefix + unquote(path))
    return sorted(paths)


def describe(token: str) -> str:
    """Return the path of the resource that a token stands for, or else one of `UNNAMED`."""
    if names.is_reuse_token(token):
        return _REPLACED
    path = names.rest_of(token)
    first, _, rest = path.partition("/")
    return unquote(rest if first in SIDE_TREES else path) or _EVERYTHING
