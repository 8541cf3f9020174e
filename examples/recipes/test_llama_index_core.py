from llama_index.core.base.llms.types import ChatMessage, ToolCallBlock
from llama_index.core.llms.mock import MockFunctionCallingLLM


def respond(messages, **options):
    """Call the tool that the user names, and then repeat its result."""
    last = messages[-1]
    if last.role == "tool":
        return ChatMessage(last.content, role="assistant")
    call = ToolCallBlock(tool_call_id="1", tool_name=last.content, tool_kwargs={"order_id": "7"})
    return ChatMessage(role="assistant", blocks=[call])


async def test_the_recipe(check):
    from with_llama_index import ask

    llm = MockFunctionCallingLLM(response_generator=respond, is_chat_model=True)
    await check(lambda user, tool: ask(llm, user, tool))
