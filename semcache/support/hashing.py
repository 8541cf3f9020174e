"""Hashing JSON-like values, such as a tool's schema or a token's claims."""

import json
from collections.abc import Callable
from hashlib import sha256
from typing import Any


def json_digest(value: Any, *, default: Callable[[Any], Any] = repr) -> str:
    """Return the SHA-256 of `value` as JSON with sorted keys, in 64 hexadecimal digits.

    `default` converts whatever JSON can't hold, as it does for `json.dumps`. Values that JSON
    writes alike, such as a tuple and a list, get the same digest, so a call's arguments are hashed
    by `semcache.keys.digests` instead.

    Stored keys and idempotency records contain these digests, so the recipe must not change.
    """
    return sha256(json.dumps(value, sort_keys=True, default=default).encode()).hexdigest()
