"""Google ADK: take the caller from the `ToolContext` that each tool is given."""

from google.adk import Agent
from google.adk.tools import ToolContext
from shop import cache, caller, orders


def get_order(order_id: str, tool_context: ToolContext) -> str:
    """Look up an order."""
    return orders[tool_context.user_id][order_id]


def cancel_order(order_id: str, tool_context: ToolContext) -> str:
    """Cancel an order."""
    orders[tool_context.user_id][order_id] = "cancelled"
    return "done"


def identity(arguments):
    return caller(arguments["tool_context"].user_id)  # put any state that a read uses in "vary"


def agent_for(model):
    options = {"ignore": ["tool_context"], "identity": identity}
    tools = [cache.wrap(tool, **options) for tool in (get_order, cancel_order)]
    return Agent(name="support", model=model, tools=tools)
