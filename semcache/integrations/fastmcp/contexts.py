"""Finding what a FastMCP tool reads from its request, such as session state or headers.

Those values become the call's context, and so part of its key.
"""

import inspect
from collections.abc import Callable
from typing import Any, get_args, get_type_hints

from fastmcp import Context
from fastmcp.server.dependencies import get_access_token, get_http_headers
from fastmcp.server.sessions import Session

from semcache.adapters import usage_of

# The claims that change whenever a token is renewed, and so say nothing about its bearer.
RENEWED_CLAIMS = frozenset({"exp", "iat", "nbf", "jti", "expires_at"})

# The names by which a tool's code gets its caller's token, or its session.
_TOKEN_READERS = frozenset({"get_access_token", "_CurrentAccessToken", "_TokenClaim"})
_SESSION_READERS = frozenset({"get_session", "_CurrentSession", "_OptionalCurrentSession"})
_HOPS = ("content-length", "traceparent", "tracestate")  # headers that are new for each request


class SessionState:
    """A placeholder for state that can't be read before the tool runs.

    It can't be keyed, so the tool is not cached unless its policy ignores that field.
    """


class ContextUse:
    """The parts of a request that one function reads, as far as its code shows."""

    def __init__(self, function: Callable[..., Any]) -> None:
        usage = usage_of(function)
        parameters = _parameters_of(function, Context)
        self._name = next(iter(parameters), "ctx")
        self._reads = frozenset[str]().union(*map(usage.attributes, parameters))
        if usage.names & {"get_context", "_CurrentContext"} and not parameters:
            self._reads = usage.names
        # The keys of the session's state that it reads, or None if it may compute one.
        self._state_keys = (
            usage.literal_arguments("get_state") if "get_state" in usage.names else ()
        )
        self._reads_token = bool(usage.names & _TOKEN_READERS)
        self._reads_headers = "request_context" in self._reads and "headers" in usage.names
        self._sessions = _parameters_of(function, Session)
        if usage.names & _SESSION_READERS and usage.uses("fastmcp"):
            self._sessions = self._sessions or ["session"]
        self.reads_lifespan = "lifespan_context" in usage.names

    async def values(self, request: Context, is_mounted: bool) -> dict[str, Any]:
        """Return the current value of each part that the function reads, by dotted name.

        A mounted server has session state of its own, which can't be read from here.
        """
        found: dict[str, Any] = {f"{name}.state": SessionState() for name in self._sessions}
        if self._state_keys is None or (self._state_keys and is_mounted):
            found["ctx.state"] = SessionState()
        elif self._state_keys:
            found["ctx.state"] = {key: await request.get_state(key) for key in self._state_keys}
        if self._name != "ctx" and "ctx.state" in found:
            # `ignore` knows it by the parameter's name. None replaces the cache's own "ctx.state".
            found[f"{self._name}.state"], found["ctx.state"] = found["ctx.state"], None
        if request.request_context:
            for name in self._reads & {"session_id", "client_id"}:
                found[f"{self._name}.{name}"] = getattr(request, name)
        if self._reads_headers:
            headers = get_http_headers(include_all=True)
            found["request.headers"] = {n: v for n, v in headers.items() if n not in _HOPS}
        if self._reads_token and (token := get_access_token()):
            claims = {name: v for name, v in token.claims.items() if name not in RENEWED_CLAIMS}
            found["token.claims"] = [token.subject, token.client_id, claims or token.token]
        return found


def _parameters_of(function: Callable[..., Any], cls: type) -> list[str]:
    """Return the names of the parameters that are annotated with `cls` or a subclass."""
    hints = get_type_hints(function) if inspect.isroutine(function) else {}
    return [
        name
        for name, hint in hints.items()
        if any(isinstance(each, type) and issubclass(each, cls) for each in (hint, *get_args(hint)))
    ]
