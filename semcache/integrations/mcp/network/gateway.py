"""The HTTP gateway: an SDK server whose one middleware hands every message to a channel."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Collection
from dataclasses import replace
from functools import partial
from typing import Any

from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from mcp_types import INTERNAL_ERROR, INVALID_REQUEST
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from semcache.declaring.config import Config
from semcache.integrations.mcp.answering import Caller
from semcache.integrations.mcp.framing import MAX_LINE
from semcache.integrations.mcp.messages import Json, as_object
from semcache.integrations.mcp.network.browsers import allow_origins
from semcache.integrations.mcp.network.callers import (
    CallerResolver,
    StrictJWTVerifier,
    report_missing_keys,
)
from semcache.integrations.mcp.network.channel import Channel
from semcache.integrations.mcp.network.headers import sent_with
from semcache.integrations.mcp.network.transport import ReconnectingTransport
from semcache.integrations.mcp.network.upstreams import Remote, Upstream
from semcache.integrations.mcp.relay import Relay
from semcache.integrations.mcp.server_cache import ServerCache
from semcache.integrations.mcp.settings import ProxySettings
from semcache.integrations.prometheus import SemcacheCollector

IDLE_SECONDS = 600.0  # after which a user's channel is closed
# The default limits on open channels, to an HTTP server and to a stdio server.
MAX_SESSIONS = 10_000
MAX_PROCESSES = 64

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_STATES = {None: "unknown", True: "up", False: "down"}


class Gateway:
    """Serves one MCP server to many HTTP clients, with one cache for all of them.

    On the older protocol each session has a channel of its own, because the server's questions name
    no call. On the newer, requests share a channel: one for each user to an HTTP server, and one
    for everybody to a stdio server.
    """

    def __init__(
        self,
        config: Config,
        settings: ProxySettings,
        upstream: Upstream,
        server_id: str | None = None,
        ignore_meta: Collection[str] = (),
    ) -> None:
        self._settings, self._upstream = settings, upstream
        self._is_remote = isinstance(upstream, Remote)
        self._verifier = StrictJWTVerifier(settings.auth) if settings.auth else None
        self._callers = CallerResolver(settings, upstream, config.options)
        server = server_id or upstream.id
        has_tenants = bool(settings.auth and settings.auth.tenant_claim)
        same_data = has_tenants and not self._callers.forwarded
        self._shared = ServerCache(config, server, same_data=same_data)
        self._relay = partial(Relay, config, server, ignore_meta=ignore_meta, shared=self._shared)
        self._channels: dict[Any, Channel] = {}  # by session, or by who shares it
        self._closing: set[asyncio.Task[None]] = set()
        self._limit = settings.max_sessions or (MAX_SESSIONS if self._is_remote else MAX_PROCESSES)
        self._reached: bool | None = None  # whether the last attempt reached the server
        self._metrics = CollectorRegistry()
        SemcacheCollector(self._shared.cache, registry=self._metrics)
        gauge = partial(Gauge, namespace="semcache_gateway", registry=self._metrics)
        channels = gauge("channels", "Open connections to the server")
        channels.set_function(lambda: len(self._channels))
        upstream_up = gauge("upstream_up", "0 while the server is lost")
        upstream_up.set_function(lambda: self._reached is not False)

    def app(self, host: str) -> Starlette:
        """Return the ASGI app for /mcp, /health and /metrics. `host` is written as in a URL."""
        hosts = [f"{name}{port}" for name in {*_LOOPBACK, host} for port in ("", ":*")]
        origins = [] if self._verifier else [f"http://{name}" for name in hosts]
        security = TransportSecuritySettings(
            allowed_hosts=hosts,
            allowed_origins=[*origins, *self._settings.allowed_origins],
            validate_host=not self._verifier,  # a page that rebinds DNS has no token
        )
        guard = TransportSecurityMiddleware(security)

        async def health(request: Request) -> Response:
            report = {"status": "ok", "upstream": _STATES[self._reached]}
            if self._verifier and self._verifier.jwks_uri:
                report["keys"] = _STATES[self._verifier.keys_reached]
            refusal = await guard.validate_request(request)
            return refusal or JSONResponse(report)

        async def metrics(request: Request) -> Response:
            refusal = await guard.validate_request(request)
            text = generate_latest(self._metrics)
            return refusal or Response(text, media_type=CONTENT_TYPE_LATEST)

        server = Server("semcache", lifespan=self._lifespan)
        server.middleware[:] = [self._on_message]
        app = server.streamable_http_app(
            transport_security=security,
            auth=self._verifier.settings if self._verifier else None,
            token_verifier=self._verifier,
            custom_starlette_routes=[Route("/health", health), Route("/metrics", metrics)],
            max_request_body_size=MAX_LINE,
            max_sessions=self._limit + MAX_SESSIONS,  # those whose handshake failed count too
        )
        app.add_middleware(report_missing_keys)
        allow_origins(app, self._settings.allowed_origins)
        return app

    def close(self) -> None:
        self._shared.cache.close()

    @contextlib.asynccontextmanager
    async def _lifespan(self, server: Server[Any]) -> AsyncIterator[Json]:
        sweeping = asyncio.create_task(self._sweep())
        try:
            yield {}
        finally:
            sweeping.cancel()
            for key in list(self._channels):
                self._drop(key)
            await asyncio.gather(*self._closing)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(IDLE_SECONDS / 4)
            self._drop_idle(IDLE_SECONDS)

    def _drop_idle(self, seconds: float) -> None:
        """Close users' idle channels to an HTTP server. Other channels hold state, and stay."""
        for key, channel in list(self._channels.items()):
            if isinstance(key, tuple) and channel.idle_seconds > seconds:
                self._drop(key)

    async def _on_message(self, ctx: ServerRequestContext[Any, Any], call_next: Any) -> Json | None:
        """Identify a message's caller, and pass the message to the right channel."""
        assert ctx.request
        headers = self._callers.headers(ctx.request)
        sent_with.set(headers)
        caller = self._callers.identify(ctx.request, headers)
        params = None if ctx.params is None else dict(ctx.params)
        if ctx.protocol_version in MODERN_PROTOCOL_VERSIONS:
            channel = await self._shared_channel(ctx, caller)
        else:
            caller = replace(caller, session=self._session_of(ctx))
            channel = self._channels[caller.session]
        if ctx.request_id is None:
            await channel.notify(ctx.method, params, caller)
            return None
        try:
            return await channel.request(ctx.method, params, caller, ctx)
        except MCPError:
            if ctx.method == "initialize":
                self._drop(caller.session)
            raise

    def _session_of(self, ctx: ServerRequestContext[Any, Any]) -> str:
        """Return the id of an older client's session, and open its channel at the handshake."""
        connection = ctx.session._connection  # the SDK has no public word of a session's end
        id: str = connection.state.setdefault("semcache", os.urandom(16).hex())
        if id not in self._channels:
            if ctx.method != "initialize":
                raise MCPError(INVALID_REQUEST, "semcache: the handshake failed; connect again")
            self._channels[id] = Channel(self._transport(), self._relay, ctx.session)
            connection.exit_stack.callback(self._drop, id)
        return id

    async def _shared_channel(self, ctx: ServerRequestContext[Any, Any], caller: Caller) -> Channel:
        """Return the channel for a request of the newer protocol, opening it if need be."""
        key = (caller.tenant, caller.user) if self._is_remote else None
        if key not in self._channels:
            private = self._is_remote or not self._verifier
            self._channels[key] = Channel(self._transport(), self._relay, private=private)
        channel = self._channels[key]
        if ctx.method == "tools/call" and not channel.greeted:
            # The server's version is in every key, and the client may have asked another gateway.
            meta = as_object(as_object(ctx.params).get("_meta"))
            envelope = {k: v for k, v in meta.items() if k.startswith("io.modelcontextprotocol/")}
            headers = sent_with.set(replace(sent_with.get(), routing={}))
            with contextlib.suppress(MCPError):
                await channel.request("server/discover", {"_meta": envelope}, caller)
            sent_with.reset(headers)
        return channel

    def _transport(self) -> ReconnectingTransport:
        """Return a new connection to the server. Raises `MCPError` if too many are open."""
        if len(self._channels) >= self._limit:
            self._drop_idle(0)
        if len(self._channels) >= self._limit:
            raise MCPError(INTERNAL_ERROR, f"semcache: max_sessions ({self._limit}) are in use")
        return ReconnectingTransport(self._upstream, partial(setattr, self, "_reached"))

    def _drop(self, key: Any) -> None:
        """Forget a channel, and close it in the background."""
        if channel := self._channels.pop(key, None):
            task = asyncio.create_task(channel.close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)
