"""Claude Agent SDK: spread its one dict of arguments, so that resource paths can name them."""

from claude_agent_sdk import ClaudeAgentOptions, create_sdk_mcp_server, tool
from shop import cache, caller, orders


def options_for(user):
    async def get_order(order_id: str) -> str:
        """Look up an order."""
        return orders[user][order_id]

    async def cancel_order(order_id: str) -> str:
        """Cancel an order."""
        orders[user][order_id] = "cancelled"
        return "done"

    def as_tool(function):
        cached = cache.wrap(function, identity=lambda _: caller(user))

        @tool(function.__name__, function.__doc__, {"order_id": str})
        async def handler(arguments):
            return {"content": [{"type": "text", "text": await cached(**arguments)}]}

        return handler

    server = create_sdk_mcp_server("shop", tools=[as_tool(get_order), as_tool(cancel_order)])
    return ClaudeAgentOptions(mcp_servers={"shop": server})
