from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
from langchain.tools import InjectedState, InjectedToolCallId, ToolRuntime, tool
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import StructuredTool, ToolException
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from semcache.integrations.langchain import SemcacheMiddleware
from tests.integrations.shop import GET, Caller, Shop, check_adapter, identity


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def asking(calls):
    for index, (name, args) in enumerate(calls):
        yield AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"call{index}"}])


def tools_of(shop):
    functions = shop.tools(ToolException)
    return [StructuredTool.from_function(f, handle_tool_error=True) for f in functions]


def agent_for(shop, calls, tools=None, after=(), cached=True, **options):
    model = Scripted(messages=iter([*asking(calls), "bye"]))
    middleware = [SemcacheMiddleware(shop.cache, identity=identity)] if cached else []
    return create_agent(model, tools or tools_of(shop), middleware=[*middleware, *after], **options)


def replies(agent, **state):
    messages = agent.invoke({"messages": ["hi"], **state}, context=Caller("acme"))["messages"]
    return [message for message in messages if isinstance(message, ToolMessage)]


async def invoke(mode, graph, messages, tenant):
    call = graph.ainvoke if mode == "async" else graph.invoke
    state = call({"messages": messages}, context=Caller(tenant))
    state = await state if mode == "async" else state
    return [message.model_dump(exclude={"id"}) for message in state["messages"]]


async def test_in_an_agent(mode):
    async def converse(shop, cached, tenant, calls):
        return await invoke(mode, agent_for(shop, calls, cached=cached), ["hi"], tenant)

    await check_adapter(converse)


async def test_in_a_tool_node(mode):
    async def converse(shop, cached, tenant, calls):
        ours = SemcacheMiddleware(shop.cache, identity=identity)
        hooks = {"wrap_tool_call": ours.wrap_tool_call, "awrap_tool_call": ours.awrap_tool_call}
        graph = StateGraph(MessagesState)
        graph.add_node("tools", ToolNode(tools_of(shop), **hooks if cached else {}))
        graph = graph.add_edge(START, "tools").compile()
        return [await invoke(mode, graph, [message], tenant) for message in asking(calls)]

    await check_adapter(converse)


def test_a_later_middleware_can_deny_a_hit():
    shop = Shop()

    @wrap_tool_call
    def deny_the_second(request, handler):
        if request.tool_call["id"] == "call1":
            return ToolMessage("denied", tool_call_id="call1")
        return handler(request)

    messages = replies(agent_for(shop, [GET] * 3, after=[deny_the_second]))
    assert [message.content for message in messages] == ["open", "denied", "open"]
    assert shop.runs == ["get_order"]


def test_a_hit_still_waits_for_approval():
    shop = Shop()
    replies(agent_for(shop, [GET]))
    approval = HumanInTheLoopMiddleware({"get_order": True})
    agent = agent_for(shop, [GET], after=[approval], checkpointer=InMemorySaver())
    options = {"config": {"configurable": {"thread_id": "1"}}, "context": Caller("acme")}
    assert "__interrupt__" in agent.invoke({"messages": ["hi"]}, **options)
    state = agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), **options)
    assert (state["messages"][2].content, shop.runs) == ("open", ["get_order"])


class State(AgentState):
    region: str


def test_injected_state_is_part_of_the_key():
    shop = Shop()

    @tool
    def flaky(region: Annotated[str, InjectedState("region")]) -> str:
        """Say where."""
        shop.runs.append(region)
        return region

    for region in ("eu", "us", "eu"):
        agent = agent_for(shop, [("flaky", {})], [flaky], state_schema=State)
        assert replies(agent, region=region)[0].content == region
    assert shop.runs == ["eu", "us"]


@pytest.mark.parametrize("hint", [ToolRuntime, RunnableConfig])
@pytest.mark.parametrize(("ignore", "runs"), [([], 2), (["given"], 1)])
def test_a_tool_that_takes_the_runtime_is_cached_only_if_that_is_ignored(hint, ignore, runs):
    shop = Shop()
    shop.cache.declare("peek", ttl=60, ignore=ignore)

    @tool
    def peek(given: hint) -> str:
        """Look around."""
        shop.runs.append("peek")
        return "seen"

    replies(agent_for(shop, [("peek", {})] * 2, [peek]))
    assert len(shop.runs) == runs


def test_a_command_is_never_stored():
    shop = Shop()

    @tool
    def flaky(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Change the state."""
        return Command(update={"messages": [ToolMessage(call_id, tool_call_id=call_id)]})

    messages = replies(agent_for(shop, [("flaky", {})] * 2, [flaky]))
    assert [message.content for message in messages] == ["call0", "call1"]


def test_a_hit_is_a_new_message_with_the_same_artifact():
    shop = Shop()

    @tool(response_format="content_and_artifact")
    def flaky() -> tuple:
        """Fetch rows."""
        shop.runs.append("flaky")
        return "two rows", [(1,), (2,)]

    first, second = replies(agent_for(shop, [("flaky", {})] * 2, [flaky]))
    assert first.id != second.id
    assert (second.tool_call_id, second.artifact, shop.runs) == ("call1", [(1,), (2,)], ["flaky"])


@pytest.mark.parametrize("test", [{"matches": "^OK"}, lambda text: text.startswith("OK")])
def test_cache_if_sees_the_content_of_a_reply_with_an_artifact(test):
    shop, contents = Shop(), iter(["Error", "OK 1", "OK 2"])
    shop.cache.declare("rows", ttl=60, cache_if=test)

    @tool(response_format="content_and_artifact")
    def rows() -> tuple:
        """Fetch rows."""
        return next(contents), [1]

    said = replies(agent_for(shop, [("rows", {})] * 3, [rows]))
    assert [message.content for message in said] == ["Error", "OK 1", "OK 1"]
