"""The names of everything in a store. Each has the form `SPACE:KIND:REST`.

The space is a hash that stands for one tenant of one namespace, or for its public data. A sharded
store keeps each space on one shard. The space and the kind are plain ASCII.

    KIND       What it names
    e          an entry
    n, b       a resource's two tokens (see `freshness/resources.py`)
    m          the token that ties a workflow to the entry of one of its steps
    f          the lock of a flight
    v          the feed of one bucket's vectors and texts
    judge      the feed of one judge's labels
    searches   the feed of one session's latest searches
    service    a feed of switches or counts
"""

from hashlib import sha256
from typing import Literal

# A resource's tokens: "this node was written", and "something at or below it was".
TokenKind = Literal["n", "b"]

# The first segment of the paths in each side tree. No real segment has a capital letter.
VALUES_TREE = "V"
TEXTS_TREE = "T"
SIDE_TREES = (VALUES_TREE, TEXTS_TREE)


def space_of(name: str) -> str:
    return name.partition(":")[0]


def kind_of(name: str) -> str:
    return name.split(":", 2)[1]


def rest_of(name: str) -> str:
    return name.split(":", 2)[2]


def entry(space: str, digest: str) -> str:
    return f"{space}:e:{digest}"


def is_entry(name: str) -> bool:
    return kind_of(name) == "e"


def for_code(name: str, code: str) -> str:
    """Name a second entry or bucket, for a function whose namesake already uses the first."""
    return f"{space_of(name)}:{kind_of(name)}:{sha256((name + code).encode()).hexdigest()}"


def token(space: str, kind: TokenKind, path: str) -> str:
    return f"{space}:{kind}:{path}"


def roots(space: str) -> tuple[str, str]:
    """Name the root's tokens. Every read of a resource in the space holds one of the two."""
    return token(space, "n", ""), token(space, "b", "")


def reuse_token(key: str) -> str:
    """Name the token that a workflow holds if it was built on the entry under this key.

    It is deleted when that entry proves to be wrong, which ends the workflow's entry too.
    """
    return f"{space_of(key)}:m:{rest_of(key)}"


def is_reuse_token(name: str) -> bool:
    return kind_of(name) == "m"


def bucket(space: str, digest: str) -> str:
    """Name the feed of the calls that may match each other by meaning."""
    return f"{space}:v:{digest}"


def is_bucket(name: str) -> bool:
    return kind_of(name) == "v"


def flight(space: str, digest: str) -> str:
    """Name the lock that lets one process run the tool for identical reads."""
    return f"{space}:f:{digest}"


def service(space: str, topic: str) -> str:
    """Name a feed of switches or counts."""
    return f"{space}:service:{topic}"


def searches(space: str, digest: str) -> str:
    """Name the feed of one session's latest searches with one tool."""
    return f"{space}:searches:{digest}"


def is_switches(feed: str) -> bool:
    """Return True for the feed behind `disable`, which must take a record even in a full store."""
    return feed.endswith(":service:switches")


def labels(space: str, judge: str) -> str:
    """Name the feed of the labels that one judge learns from."""
    return f"{space}:judge:{judge}"
