"""Servers and gateways in this process, on loopback ports, and the official client for them."""

import asyncio
import contextlib
import socket
import sys
import time

import httpx2
import jwt
import pytest
import uvicorn
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from starlette.responses import Response

from semcache.declaring.config import load_config
from semcache.integrations.mcp import settings
from semcache.integrations.mcp.network.gateway import Gateway
from semcache.integrations.mcp.network.upstreams import Command, Remote
from tests.integrations.mcp_proxy.desk import TOOLS, make_desk
from tests.integrations.mcp_proxy.processes import HERE

both_protocols = pytest.mark.parametrize("mode", ["legacy", "auto"])
DESK = [sys.executable, str(HERE / "desk.py")]
SECRET = "a secret that signs the tokens of these tests"
AUTH = """
[proxy.auth]
key = "${SIGNING_KEY}"
algorithm = "HS256"
issuer = "https://issuer.example"
audience = "gateway"
tenant_claim = "org.id"
"""


def bearer(user, org="acme", key=SECRET, **claims):
    standard = {"iss": "https://issuer.example", "aud": "gateway", "exp": time.time() + 600}
    token = jwt.encode({**standard, "sub": user, "org": {"id": org}, **claims}, key)
    return {"authorization": f"Bearer {token}"}


class Site:
    """An app that can stop as if killed, and start again on its port."""

    def __init__(self, make_app):
        self._make_app, self._port = make_app, 0

    async def start(self):
        listener = socket.create_server(("127.0.0.1", self._port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._port = listener.getsockname()[1]
        self.root = f"http://127.0.0.1:{self._port}"
        self.url = f"{self.root}/mcp"
        config = uvicorn.Config(self._make_app(), log_config=None, timeout_graceful_shutdown=1)
        self._server = uvicorn.Server(config)
        self._server.capture_signals = contextlib.nullcontext
        self._serving = asyncio.create_task(self._server.serve([listener]))
        while not self._server.started:
            await asyncio.sleep(0.005)
        return self

    def stop_listening(self):
        for listening in self._server.servers:
            listening.close()

    async def stop(self):
        self.stop_listening()
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()
        self._server.should_exit = True
        await self._serving

    __aenter__ = start

    async def __aexit__(self, *_):
        await self.stop()


def desk_site(allowed=None, label="run"):
    """With `allowed`, only these values of Authorization get in."""

    def make_app():
        app = make_desk(label).streamable_http_app()

        async def guarded(scope, receive, send):
            token = dict(scope.get("headers", ())).get(b"authorization", b"").decode()
            refused = scope["type"] == "http" and allowed is not None and token not in allowed
            await (Response(status_code=401) if refused else app)(scope, receive, send)

        return guarded

    return Site(make_app)


@contextlib.asynccontextmanager
async def gateway(folder, server, top="", tables=""):
    """`server` is a URL or a command. `top` and `tables` go around the desk's policies."""
    path = folder / "gateway.toml"
    path.write_text(f"store_timeout = 10\n{top}\n{TOOLS}\n{tables}")
    config = load_config(path)
    table = settings.ProxySettings.of(config.proxy)
    headers = settings.headers(table.headers, ())
    upstream = (
        Remote(server, headers, table.timeout) if isinstance(server, str) else Command(server)
    )
    with contextlib.closing(Gateway(config, table, upstream)) as front:
        async with Site(lambda: front.app("127.0.0.1")) as site:
            yield site


def plain_http(headers=None):
    return httpx2.AsyncClient(headers=headers, timeout=120, verify=False)  # no TLS to set up


@contextlib.asynccontextmanager
async def connect(url, headers=None, **options):
    async with plain_http(headers) as http:
        transport = streamable_http_client(url, http_client=http)
        async with Client(transport, **options) as client:
            yield client


async def said(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).content[0].text


async def repeats(client, tool, **arguments):
    return await said(client, tool, **arguments) == await said(client, tool, **arguments)
