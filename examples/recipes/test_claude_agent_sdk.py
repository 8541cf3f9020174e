"""The SDK's agent loop needs a real model, so an MCP client calls the server that it would."""

from mcp import Client


async def test_the_recipe(check):
    from with_claude_agent_sdk import options_for

    async def ask(user, tool):
        async with Client(options_for(user).mcp_servers["shop"]["instance"]) as client:
            return (await client.call_tool(tool, {"order_id": "7"})).content[0].text

    await check(ask)
