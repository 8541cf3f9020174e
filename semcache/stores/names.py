"""Every name in a store. Each is `SPACE:KIND:REST`, and all but the last part are plain ASCII.

The space is a hash that stands for one tenant of one namespace, or for its public data.
"""

from hashlib import sha256
from typing import Literal

# A resource's tokens: this node was written, and something at or below it was.
TokenKind = Literal["n", "b"]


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
    """Where a function keeps what a namesake with other code has under this entry or bucket."""
    return f"{space_of(name)}:{kind_of(name)}:{sha256((name + code).encode()).hexdigest()}"


def token(space: str, kind: TokenKind, path: str) -> str:
    return f"{space}:{kind}:{path}"


def roots(space: str) -> tuple[str, str]:
    """Every stamped read in a space holds one of these two tokens."""
    return token(space, "n", ""), token(space, "b", "")


def reuse_token(key: str) -> str:
    """Held by whatever was built from the result that answered this key."""
    return f"{space_of(key)}:m:{rest_of(key)}"


def is_reuse_token(name: str) -> bool:
    return kind_of(name) == "m"


def bucket(space: str, digest: str) -> str:
    return f"{space}:v:{digest}"


def is_bucket(name: str) -> bool:
    return kind_of(name) == "v"


def flight(space: str, digest: str) -> str:
    return f"{space}:f:{digest}"


def service(space: str, topic: str) -> str:
    """A feed of switches or counts."""
    return f"{space}:service:{topic}"


def searches(space: str, digest: str) -> str:
    """The feed of one session's latest searches with one tool."""
    return f"{space}:searches:{digest}"


def is_switches(feed: str) -> bool:
    """Whether this is the feed behind `disable`, which must take a record even in a full store."""
    return feed.endswith(":service:switches")


def labels(space: str, judge: str) -> str:
    return f"{space}:judge:{judge}"
