"""FastMCP middleware, for a server or a streamable HTTP proxy."""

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

DEFAULT_TENANT = "default"


class SemcacheMiddleware(Middleware):
    """Caches `tools/call` by the policies that `cache` has for the tools' names.

    `identity(token)` gives the keywords of `cache.session` for a verified token, or None for an
    unknown caller. Without it, no two callers share an entry and a write invalidates for all.
    `ignore_meta` names more keys of a call's `_meta` to leave out of the cache key.
    """

    def __init__(
        self,
        cache: Cache,
        *,
        identity: Callable[[AccessToken], Mapping[str, Any] | None] | None = None,
        ignore_meta: Iterable[str] = (),
    ) -> None:
        self._cache, self._identity = cache, identity or self._each_alone
        self._ignored = frozenset([ignore_meta] if isinstance(ignore_meta, str) else ignore_meta)
        self._calls = CallRunner(cache)
        self._own_tenant = cache.session().tenant or DEFAULT_TENANT
        cache.load_models(wait=False)

    async def on_message(
        self, context: MiddlewareContext[Any], call_next: CallNext[Any, Any]
    ) -> Any:
        if context.fastmcp_context and context.method != "tools/call":
            self._go_last(context.fastmcp_context.fastmcp)
        result = await call_next(context)
        if str(context.method).startswith("tasks/"):
            self._calls.see_task(result)
        return result

    async def on_call_tool(
        self, context: MiddlewareContext[Any], call_next: CallNext[Any, ToolResult]
    ) -> ToolResult:
        request, params, run = context.fastmcp_context, context.message, partial(call_next, context)
        assert request
        was_last = self._go_last(request.fastmcp)
        name, arguments = params.name, params.arguments or {}
        target = await ResolvedTool.find(request.fastmcp, name, params.meta)
        if target is None and was_last and not parse_hashed_backend_name(name):
            return await run()  # to be refused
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
            result = await self._calls.call(request, name, arguments, target, run, bypass)
            return cast(ToolResult, result)

    def _go_last(self, server: fastmcp.FastMCP[Any]) -> bool:
        """A hit skips whatever comes after us, so nothing may. Says whether that was so."""
        order = sorted(server.middleware, key=lambda other: isinstance(other, SemcacheMiddleware))
        if order == server.middleware:
            return True
        server.middleware[:] = order  # sorting in place would show other threads an empty chain
        return False

    # Who is calling

    def _each_alone(self, token: AccessToken) -> Mapping[str, Any]:
        claims = {name: v for name, v in token.claims.items() if name not in RENEWED_CLAIMS}
        subject = token.subject or claims.get("sub")
        # Without a subject, only the token itself tells one user of a client from another.
        who = json_digest([subject or token.token, token.client_id, claims])
        tenant = self._cache.current_session.tenant or self._own_tenant
        return {"tenant": tenant, "user": subject or who, "vary": who}

    def _session(self, request: fastmcp.Context, tool: Tool | None) -> Session | None:
        token, wire, outer = (
            get_access_token(),
            request.request_context,
            self._cache.current_session,
        )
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
        facts = [
            request.fastmcp.name,
            fastmcp.__version__,  # of the stored classes
            tool and [tool.version, tool.parameters, tool.output_schema],
            token and sorted(token.scopes),
            wire and wire.protocol_version,
            messages.keyed_meta(meta, self._ignored),
        ]
        has_sessions = wire and wire.protocol_version < messages.NEWER_PROTOCOL
        settings = {"id": request.session_id if has_sessions else None, **caller}
        return self._cache.session(**{**settings, "vary": [caller.get("vary"), json_digest(facts)]})
