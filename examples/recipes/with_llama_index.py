"""LlamaIndex: wrap the tools for each run, and leave its `Context` out of the key."""

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.workflow import Context
from shop import cache, caller, orders


async def get_order(ctx: Context, order_id: str) -> str:
    """Look up an order."""
    return orders[await ctx.store.get("user")][order_id]


async def cancel_order(ctx: Context, order_id: str) -> str:
    """Cancel an order."""
    orders[await ctx.store.get("user")][order_id] = "cancelled"
    return "done"


async def ask(llm, user, question):
    options = {"ignore": ["ctx"], "identity": lambda arguments: caller(user)}
    tools = [cache.wrap(tool, **options) for tool in (get_order, cancel_order)]
    agent = FunctionAgent(llm=llm, tools=tools)
    ctx = Context(agent)
    await ctx.store.set("user", user)
    return str(await agent.run(question, ctx=ctx))
