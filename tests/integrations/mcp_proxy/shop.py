"""A FastMCP server whose results say which run made them, served on loopback."""

import contextlib
import itertools

from fastmcp import Client, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.auth.providers.jwt import StaticTokenVerifier
from fastmcp.tools import ToolResult
from fastmcp.utilities.tests import run_server_async
from fastmcp.utilities.types import Image

from semcache import Cache, Semantic
from semcache.integrations.fastmcp import SemcacheMiddleware

TOKENS = {
    "ann": {"client_id": "app", "sub": "ann", "org": "acme", "iat": 1},
    "ann-renewed": {"client_id": "app", "sub": "ann", "org": "acme", "iat": 2},
    "ann-admin": {"client_id": "app", "sub": "ann", "org": "acme", "scopes": ["admin"]},
    "ann-elsewhere": {"client_id": "app", "sub": "ann", "org": "globex"},
    "al": {"client_id": "app", "sub": "al", "org": "acme"},
    "bo": {"client_id": "app", "sub": "bo", "org": "globex"},
    "stranger": {"client_id": "app"},
    "stranger-2": {"client_id": "app"},
}


def by_org(token):
    org = token.claims.get("org")
    return {"tenant": org, "user": token.subject} if org else None


def make_cache(store=None, **options):
    cache = Cache(store, store_timeout=10, **options)
    cache.declare("get", ttl=600, scope="tenant", reads=["orders/{id}"])
    cache.declare("put", writes=["orders/{id}"])
    cache.declare("think", writes=[])
    cache.declare("flaky", ttl=600, cache_if={"matches": "^[A-Za-z]", "not_matches": "^Error"})
    cache.declare("rich", ttl=600)
    return cache


def with_search(cache):
    cache.declare("search", ttl=600, semantic=Semantic("query"))
    cache.load_models()
    return cache


def make_shop(cache=None, identity=by_org, verified=True):
    shop, runs = (
        FastMCP("shop", auth=StaticTokenVerifier(TOKENS) if verified else None),
        itertools.count(1),
    )
    if cache:
        shop.add_middleware(SemcacheMiddleware(cache, identity=identity))

    def run(id: int = 7, query: str = "") -> str:
        return f"run {next(runs)}"

    for name in ("get", "put", "think", "search", "undeclared"):
        shop.tool(run, name=name)

    @shop.tool
    def flaky(how: str) -> ToolResult:
        if how == "raise":
            raise ToolError(run())
        return ToolResult(f"Error in {run()}" if how == "text" else run(), is_error=how == "flag")

    @shop.tool
    def rich() -> ToolResult:
        image = Image(data=b"\x89PNG", format="png")
        return ToolResult(["é", image], {"n": 2**70, "x": 0.1, "none": None}, meta={"k": [1]})

    return shop


@contextlib.asynccontextmanager
async def clients(server, *tokens, **options):
    async with contextlib.AsyncExitStack() as stack:
        url = await stack.enter_async_context(run_server_async(server))
        yield [await stack.enter_async_context(Client(url, auth=t, **options)) for t in tokens]


async def said(client, tool, **arguments):
    return (await client.call_tool_mcp(tool, arguments)).content[0].text


async def repeats(client, tool, **arguments):
    """Whether two calls in a row give one run's result."""
    return await said(client, tool, **arguments) == await said(client, tool, **arguments)
