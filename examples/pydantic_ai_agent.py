"""A Pydantic AI agent with cached tools. The model is a test model, so no API key is needed."""

from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

from semcache import Cache
from semcache.integrations.pydantic_ai import SemcacheCapability

cache = Cache(on_event=lambda event: print(event.tool, event.outcome))
cache.declare("get_order", ttl=30, reads=["orders/{order_id}"])

agent = Agent(TestModel(), capabilities=[SemcacheCapability(cache, identity=lambda deps: deps)])


@agent.tool_plain
def get_order(order_id: str) -> str:
    """Look up an order."""
    return f"Order {order_id} has shipped."


for _ in range(2):
    agent.run_sync("Where is my order?", deps={"tenant": "acme", "user": "u42"})
