"""smolagents: name the caller with `identity`.

Its executor runs tools in another thread, where a session around `agent.run` doesn't reach.
"""

from shop import cache, caller, orders
from smolagents import CodeAgent, tool


def agent_for(model, user):
    def get_order(order_id: str) -> str:
        """Look up an order.

        Args:
            order_id: Its number.
        """
        return orders[user][order_id]

    def cancel_order(order_id: str) -> str:
        """Cancel an order.

        Args:
            order_id: Its number.
        """
        orders[user][order_id] = "cancelled"
        return "done"

    tools = [
        tool(cache.wrap(f, identity=lambda _: caller(user))) for f in (get_order, cancel_order)
    ]
    return CodeAgent(tools, model)
