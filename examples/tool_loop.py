"""A plain OpenAI-style tool loop. The model is scripted, so no API key is needed.

In an Anthropic-style loop, pass a `tool_use` block's `name` and `input` to `cache.call`.
"""

import json
from functools import partial

from semcache import Cache

TOOLS = {"get_order": lambda order_id: f"Order {order_id} has shipped."}

cache = Cache(on_event=lambda event: print(event.tool, event.outcome))
cache.declare("get_order", ttl=30, reads=["orders/{order_id}"])


def model(messages):
    """Stands for a chat completion: asks for the order twice, then answers."""
    if len(messages) > 3:
        return {"role": "assistant", "content": "Shipped."}
    function = {"name": "get_order", "arguments": '{"order_id": "1001"}'}
    return {"role": "assistant", "tool_calls": [{"id": f"c{len(messages)}", "function": function}]}


messages = [{"role": "user", "content": "Where is my order?"}]
with cache.session(tenant="acme", user="u42"):
    while "tool_calls" in (reply := model(messages)):
        messages.append(reply)
        for call in reply["tool_calls"]:
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            result = cache.call(name, arguments, partial(TOOLS[name], **arguments))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
