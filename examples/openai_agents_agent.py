"""An OpenAI Agents agent with cached tools. The model is scripted, so no API key is needed."""

from agents import Agent, RunConfig, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from semcache import Cache
from semcache.integrations.openai_agents import cached

cache = Cache(on_event=lambda event: print(event.tool, event.outcome))
cache.declare("get_order", ttl=30, reads=["orders/{order_id}"])


@function_tool
@cached(cache, identity=lambda context: context)
def get_order(order_id: str) -> str:
    """Look up an order."""
    return f"Order {order_id} has shipped."


steps = [[function_call("get_order", {"order_id": "1001"}, call_id=id)] for id in "ab"]
model = ScriptedModel([*steps, [assistant_message("Shipped.")]])
Runner.run_sync(
    Agent("support", model=model, tools=[get_order]),
    "Where is my order?",
    context={"tenant": "acme", "user": "u42"},
    run_config=RunConfig(tracing_disabled=True),
)
