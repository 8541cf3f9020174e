"""What an adapter for a framework needs besides `Cache`. Ours use nothing else.

An adapter opens a session, and passes each tool call to `cache.call` or `cache.acall` with a
`CallInfo`, beneath the framework's approvals. `Identify` is the type of the user's function from a
context to a caller, and `Reason` that of an event's codes.

To serve sync and async calls with the same code, write it as a `Flow`: a coroutine that waits only
through a `Driver`. Then await it with the driver `ASYNC`, or `run` it with `SYNC`.

Examples:
    >>> import asyncio
    >>> from semcache import adapters
    >>> async def call_tool(io, function, arguments):
    ...     call = cache.acall if io.is_async else cache.call
    ...     return await io.call(call, "get_rate", arguments, lambda: function(**arguments))
    >>> cache.declare("get_rate", ttl=30)
    >>> adapters.run(call_tool(adapters.SYNC, lambda currency: 1.1, {"currency": "EUR"}))
    1.1
    >>> asyncio.run(call_tool(adapters.ASYNC, lambda currency: 1.2, {"currency": "EUR"}))
    1.1

    The other functions help to fill in a `CallInfo`:

    >>> adapters.says_timed_out("Error: the request timed out")
    True
    >>> adapters.may_still_commit(TimeoutError())
    True
    >>> sorted(adapters.usage_of(lambda context: context.deps).attributes("context"))
    ['deps']
    >>> len(adapters.json_digest({"type": "object"}))
    64
"""

import contextlib
from typing import Any

from semcache.cache import Cache
from semcache.calls.info import CallInfo
from semcache.declaring.identifying import Identify, session_keywords
from semcache.declaring.usage import Usage, usage_of
from semcache.driver import ASYNC, SYNC, Driver, Flow, run
from semcache.freshness import dependencies
from semcache.keys import digests
from semcache.keys.sessions import Session
from semcache.policy import Policy, ResultPattern
from semcache.reasons import Reason
from semcache.support.hashing import json_digest
from semcache.values.codec import Unstorable
from semcache.values.results import may_still_commit, says_timed_out

__all__ = [
    "ASYNC",
    "SYNC",
    "CallInfo",
    "Driver",
    "Flow",
    "Identify",
    "Policy",
    "Reason",
    "ResultPattern",
    "Session",
    "Usage",
    "can_be_keyed",
    "do_not_store",
    "json_digest",
    "may_still_commit",
    "run",
    "says_timed_out",
    "session_for",
    "usage_of",
]


def session_for(
    cache: Cache, identity: Identify | None, context: Any
) -> Session | contextlib.nullcontext[None]:
    """Return the session for one tool call, to use with `with` or `async with`.

    Args:
        cache: The cache.
        identity: The user's function from a context to the keywords of `cache.session`. With None,
            the session that the application has opened stands.
        context: What the framework knows about the call.

    Examples:
        >>> from semcache.adapters import session_for
        >>> def identity(request):
        ...     return {"tenant": "acme", "user": request["login"]}
        >>> with session_for(cache, identity, {"login": "bob"}):
        ...     cache.current_session.user
        'bob'
    """
    if identity is None:
        return contextlib.nullcontext()
    return cache.session(**session_keywords(identity, context))


def can_be_keyed(value: Any) -> bool:
    """Return True if a value can be part of a key in any cache, with no `register_type`.

    Examples:
        >>> from semcache.adapters import can_be_keyed
        >>> can_be_keyed({"id": 7}), can_be_keyed(object())
        (True, False)
    """
    try:
        digests.part(value)
    except Unstorable:
        return False
    return True


def do_not_store(reason: Reason = "cache_if") -> None:
    """Keep the result of the running read out of the cache, with any that is built on it.

    Call it from a tool, or from the `execute` of `cache.call`.

    Args:
        reason: The code for the event's `not_stored`.

    Examples:
        >>> from semcache.adapters import do_not_store
        >>> @cache.read(ttl=60)
        ... def ask_operator(question):
        ...     do_not_store("human_input")
        ...     return "yes"
        >>> answer = ask_operator("Refund order 7?")
        >>> list(cache.entries(tool="ask_operator"))
        []
    """
    dependencies.spoil(reason)
