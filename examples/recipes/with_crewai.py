"""CrewAI: its tools get no context, so make them for each caller.

Leave CrewAI's own cache off, since no write invalidates it.
"""

from crewai import Agent
from crewai.tools import tool
from shop import cache, caller, orders


def agent_for(llm, user):
    def get_order(order_id: str) -> str:
        """Look up an order."""
        return orders[user][order_id]

    def cancel_order(order_id: str) -> str:
        """Cancel an order."""
        orders[user][order_id] = "cancelled"
        return "done"

    tools = [
        tool(cache.wrap(f, identity=lambda _: caller(user))) for f in (get_order, cancel_order)
    ]
    return Agent(role="Support", goal="Help", backstory="", llm=llm, tools=tools, cache=False)
