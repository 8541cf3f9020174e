"""A FastMCP server for two tenants, cached by middleware. It needs no API key.

python examples/fastmcp_server.py    starts it on a free local port and calls it
"""

import asyncio
import logging

from fastmcp import Client, FastMCP
from fastmcp.server.auth.providers.jwt import StaticTokenVerifier
from fastmcp.server.dependencies import get_access_token
from fastmcp.utilities.tests import run_server_async

from semcache import Cache
from semcache.integrations.fastmcp import SemcacheMiddleware

# In production, use your identity provider's verifier, such as JWTVerifier.
TOKENS = {
    "ann-token": {"client_id": "app", "sub": "ann", "org": "acme"},
    "bo-token": {"client_id": "app", "sub": "bo", "org": "globex"},
}
ORDERS = {("acme", "1001"): "open", ("globex", "1001"): "shipped"}

cache = Cache(on_event=lambda event: print(f"{event.tool:<13}{event.outcome:<6}", end=""))
cache.declare("get_order", ttl=30, reads=["orders/{order_id}"])
cache.declare("cancel_order", writes=["orders/{order_id}"])

server = FastMCP("shop", auth=StaticTokenVerifier(TOKENS))
server.add_middleware(
    SemcacheMiddleware(
        cache, identity=lambda token: {"tenant": token.claims["org"], "user": token.claims["sub"]}
    )
)


@server.tool
def get_order(order_id: str) -> str:
    return ORDERS[get_access_token().claims["org"], order_id]


@server.tool
def cancel_order(order_id: str) -> str:
    ORDERS[get_access_token().claims["org"], order_id] = "cancelled"
    return "done"


async def main() -> None:
    async with (
        run_server_async(server) as url,
        Client(url, auth="ann-token") as ann,
        Client(url, auth="bo-token") as bo,
    ):
        for name, client, tool in [
            ("ann", ann, "get_order"),
            ("ann", ann, "get_order"),
            ("bo", bo, "get_order"),
            ("ann", ann, "cancel_order"),
            ("ann", ann, "get_order"),
            ("bo", bo, "get_order"),
        ]:
            result = await client.call_tool(tool, {"order_id": "1001"})
            print(f"{name}: {result.data}")


if __name__ == "__main__":
    logging.disable(logging.INFO)  # the web server's own lines
    asyncio.run(main())
