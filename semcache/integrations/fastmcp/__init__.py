"""Caching middleware for a FastMCP server or proxy.

This file works out who is calling. `tools.py` finds the function behind a tool, `contexts.py` what
that reads from the request, and `calls.py` takes the call through the cache. `upstreams.py` tracks
a proxy's open connections.
"""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, cast

from semcache.adapters import Reason, Session, json_digest
from semcache.cache import Cache
from semcache.integrations import require
from semcache.integrations.mcp import messages

with require("fastmcp"):
    import fastmcp
    from fastmcp.server.auth import AccessToken
    from fastmcp.server.dependencies import get_access_token
    from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext
    from fastmcp.server.providers.addressing import parse_hashed_backend_name
    from fastmcp.tools import Tool, ToolResult

    from semcache.integrations.fastmcp.calls import CallRunner
    from semcache.integrations.fastmcp.contexts import RENEWED_CLAIMS
    from semcache.integrations.fastmcp.tools import ResolvedTool

DEFAULT_TENANT = "default"  # for callers with a token, if neither `identity` nor the cache has one


class SemcacheMiddleware(Middleware):
    """Caches a server's tool calls, by the policies that `cache` has for the tools' names.

    It moves itself to the end of the server's middleware, so that all the rest also runs on a hit.
    Calls over the network are cached only if they carry a verified token.

    Args:
        cache: The cache that holds the policies and the entries.
        identity: A function from a verified token to the keywords of `cache.session`, or to None
            for an unknown caller, whose reads are not cached. Without it, no two callers share an
            entry, and a write invalidates for all of them.
        ignore_meta: More keys of a call's `_meta` to leave out of the cache key.

    Examples:
        ```python
        def identity(token):
            return {"tenant": token.claims["org"], "user": token.subject}

        cache.declare("get_order", ttl=300, reads=["orders/{order_id}"])
        server.add_middleware(SemcacheMiddleware(cache, identity=identity))
        ```
    """

    def __init__(
        self,
        cache: Cache,
        *,
        identity: Callable[[AccessToken], Mapping[str, Any] | None] | None = None,
        ignore_meta: Iterable[str] = (),
    ) -> None:
        self._cache = cache
        self._identity = identity or self._each_alone
        self._ignored = frozenset([ignore_meta] if isinstance(ignore_meta, str) else ignore_meta)
        self._calls = CallRunner(cache)
        self._own_tenant = cache.session().tenant or DEFAULT_TENANT
        cache.load_models(wait=False)

    async def on_message(
        self, context: MiddlewareContext[Any], call_next: CallNext[Any, Any]
    ) -> Any:
        """FastMCP's hook for every message. It watches for the end of a write's task."""
        if context.fastmcp_context and context.method != "tools/call":
            self._go_last(context.fastmcp_context.fastmcp)
        result = await call_next(context)
        if str(context.method).startswith("tasks/"):
            self._calls.see_task(result)
        return result

    async def on_call_tool(
        self, context: MiddlewareContext[Any], call_next: CallNext[Any, ToolResult]
    ) -> ToolResult:
        """FastMCP's hook for `tools/call`. It opens the caller's session and uses the cache."""
        request, params = context.fastmcp_context, context.message
        run = partial(call_next, context)
        assert request
        was_last = self._go_last(request.fastmcp)
        name, arguments = params.name, params.arguments or {}
        target = await ResolvedTool.find(request.fastmcp, name, params.meta)
        if target is None and was_last and not parse_hashed_backend_name(name):
            return await run()  # there is no such tool, which the server will say
        session = self._session(request, target.tool if target else None)
        async with session or contextlib.nullcontext():
            if session and self._cache.is_decorated(name):
                return await run()  # it is decorated, and only needed the session
            bypass: Reason | None = None
            if not session:
                bypass = "unknown_caller"
            elif not (was_last and target) or target.guarded:
                bypass = "later_middleware"
            elif params.input_responses is not None or params.request_state is not None:
                bypass = "continuation"
            elif target.hides_arguments:
                bypass = "arguments_unkeyable"
            result = await self._calls.call(
                request, name, arguments, target=target, run=run, bypass=bypass
            )
            return cast(ToolResult, result)

    def _go_last(self, server: fastmcp.FastMCP[Any]) -> bool:
        """Move to the end of the middleware, and return True if this was already there.

        A hit skips whatever comes later, which might be a check of the caller's rights.
        """
        order = sorted(server.middleware, key=lambda other: isinstance(other, SemcacheMiddleware))
        if order == server.middleware:
            return True
        server.middleware[:] = order  # sorting in place would show other threads an empty chain
        return False

    # Who is calling

    def _each_alone(self, token: AccessToken) -> Mapping[str, Any]:
        """The default `identity`: all callers form one tenant, but share no entries."""
        claims = {name: v for name, v in token.claims.items() if name not in RENEWED_CLAIMS}
        subject = token.subject or claims.get("sub")
        # Without a subject, only the token itself tells one user of a client from another.
        who = json_digest([subject or token.token, token.client_id, claims])
        tenant = self._cache.current_session.tenant or self._own_tenant
        return {"tenant": tenant, "user": subject or who, "vary": who}

    def _session(self, request: fastmcp.Context, tool: Tool | None) -> Session | None:
        """Return the session for a request's caller, or None if the caller is unknown."""
        token = get_access_token()
        wire = request.request_context
        outer = self._cache.current_session
        if token:
            caller = self._identity(token)
        elif wire is None or wire.request is None:  # no network, so the program's own user
            caller = {"tenant": outer.tenant, "user": outer.user, "id": outer.id}
            caller["vary"] = outer.vary
        else:
            return None
        if not caller or caller.get("tenant") is None:
            return None
        meta = (wire and wire.meta) or {}
        facts = [  # callers share entries only if all of these are equal
            request.fastmcp.name,
            fastmcp.__version__,  # which defines the classes that are stored
            tool and [tool.version, tool.parameters, tool.output_schema],
            token and sorted(token.scopes),
            wire and wire.protocol_version,
            messages.keyed_meta(meta, self._ignored),
        ]
        has_sessions = wire and wire.protocol_version < messages.NEWER_PROTOCOL
        settings = {"id": request.session_id if has_sessions else None, **caller}
        return self._cache.session(**{**settings, "vary": [caller.get("vary"), json_digest(facts)]})
