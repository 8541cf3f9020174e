"""Taking the caller's identity from a framework's own context."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from semcache.cache import Cache
from semcache.errors import IdentityError
from semcache.keys.sessions import Session

# From the framework's context to the keywords of `cache.session`.
Identify = Callable[[Any], Mapping[str, Any]]


def session_for(
    cache: Cache, identity: Identify | None, context: Any
) -> Session | contextlib.nullcontext[None]:
    """With no function, the session that the application has opened stands."""
    if identity is None:
        return contextlib.nullcontext()
    who = identity(context)
    if not isinstance(who, Mapping) or who.keys() - {"tenant", "user", "vary", "id"}:
        raise IdentityError("identity must return a dict with any of tenant, user, vary and id")
    return cache.session(**who)
