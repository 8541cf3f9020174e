"""A LangChain agent with cached tools. The model is scripted, so no API key is needed."""

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from semcache import Cache
from semcache.integrations.langchain import SemcacheMiddleware


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def get_order(order_id: str) -> str:
    """Look up an order."""
    return f"Order {order_id} has shipped."


cache = Cache(on_event=lambda event: print(event.tool, event.outcome))
cache.declare("get_order", ttl=30, reads=["orders/{order_id}"])

calls = [{"name": "get_order", "args": {"order_id": "1001"}, "id": id} for id in "ab"]
model = ScriptedModel(messages=iter([*(AIMessage("", tool_calls=[c]) for c in calls), "Shipped."]))
middleware = SemcacheMiddleware(cache, identity=lambda context: context)
agent = create_agent(model, [get_order], middleware=[middleware])
agent.invoke({"messages": ["Where is my order?"]}, context={"tenant": "acme", "user": "u42"})
