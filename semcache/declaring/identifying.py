"""Support for `identity=`, with which a tool finds its caller in its own arguments.

Each call of such a tool opens a session for that caller, so it needs none around it.
"""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from functools import wraps
from typing import Any, cast

from semcache.declaring.wrapping import F
from semcache.errors import IdentityError
from semcache.keys.sessions import Session

# From a call's arguments, or a framework's context, to the keywords of `cache.session`.
Identify = Callable[[Any], Mapping[str, Any]]


def session_keywords(identity: Identify, source: Any) -> Mapping[str, Any]:
    """Call the user's `identity` function, and return its checked keywords for `cache.session`.

    An empty answer means an unknown caller, and not the cache's default one.
    """
    who = identity(source)
    if inspect.iscoroutine(who):
        who.close()
        raise IdentityError("identity must be a plain function, not an async one")
    if not isinstance(who, Mapping) or who.keys() - {"tenant", "user", "vary", "id"}:
        raise IdentityError("identity must return a dict with any of tenant, user, vary and id")
    return who or {"tenant": None}


def in_own_session(tool: F, session_of: Callable[..., Session]) -> F:
    """Run each call of a wrapped tool in the session that `session_of` makes of its arguments."""

    async def awaited(session: Session, pending: Awaitable[Any]) -> Any:
        async with session:
            return await pending

    def call(*args: Any, **kwargs: Any) -> Any:
        with session_of(*args, **kwargs) as session:
            result = tool(*args, **kwargs)
        # A plain decorator over an async function hands on work that has yet to run.
        return awaited(session, result) if inspect.iscoroutine(result) else result

    async def acall(*args: Any, **kwargs: Any) -> Any:
        async with session_of(*args, **kwargs):
            return await tool(*args, **kwargs)

    identified: Any = wraps(tool)(acall if inspect.iscoroutinefunction(tool) else call)
    identified.__wrapped__ = cast(Any, tool).__wrapped__  # the user's function, as without identity
    return cast(F, identified)
