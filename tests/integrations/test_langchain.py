from functools import partial
from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
from langchain.tools import InjectedState, InjectedToolCallId, ToolRuntime, tool
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.runtime import get_runtime
from langgraph.types import Command, interrupt
from pydantic import BaseModel, Field

from semcache import IdempotencyError
from semcache.driver import ASYNC
from semcache.integrations.langchain import SemcacheMiddleware
from tests.integrations.shop import (
    GET,
    PAY,
    Caller,
    Shop,
    check_adapter,
    check_what_calls_say,
    identity,
)


class Scripted(GenericFakeChatModel):
    disable_streaming: bool = True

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


async def said(mode, shop, calls, tools, **node):
    """The messages that a `ToolNode` gives for these calls."""
    ours = SemcacheMiddleware(shop.cache, identity=identity)
    hooks = {"wrap_tool_call": ours.wrap_tool_call, "awrap_tool_call": ours.awrap_tool_call}
    graph = StateGraph(MessagesState).add_node("tools", ToolNode(tools, **hooks, **node))
    graph = graph.add_edge(START, "tools").compile()
    return [(await invoke(mode, graph, [message], "acme"))[-1] for message in asking(calls)]


async def contents(*args, **node):
    return [message["content"] for message in await said(*args, **node)]


async def test_a_call_is_keyed_by_what_the_tool_gets(mode):
    shop, days = Shop(), iter("aabb")

    class Arguments(BaseModel):
        count: int
        day: str = Field(default_factory=lambda: next(days))

    @tool(args_schema=Arguments)
    def flaky(count, day):
        """Count."""
        shop.runs.append(day)
        return day

    calls = [("flaky", {"count": count}) for count in (7, "07", 7, 7)]
    assert await contents(mode, shop, calls, [flaky]) == list("aabb")
    assert shop.runs == ["a", "b"]


async def test_arguments_that_are_refused_reach_the_model_as_an_error(mode):
    (message,) = await said(mode, (shop := Shop()), [("get_order", {})], tools_of(shop))
    assert (message["status"], shop.runs) == ("error", [])


async def test_a_write_reaches_the_resource_that_the_tool_gets(mode):
    shop = Shop()

    @tool
    def close_order(order_id: int) -> str:
        """Close an order."""
        shop.status = f"closed {order_id}"
        return "done"

    calls = [GET, ("close_order", {"order_id": "8"}), GET, ("close_order", {"order_id": "07"}), GET]
    answers = await contents(mode, shop, calls, [tools_of(shop)[0], close_order])
    assert answers[::2] == ["open", "open", "closed 7"]


class Region(BaseTool):
    name: str = "flaky"
    description: str = "Say where."
    region: str
    runs: int = 0

    def _run(self) -> str:
        self.runs += 1
        return self.region


class Loud(Region):
    def run(self, *args, **options):
        message = super().run(*args, **options)
        return message.model_copy(update={"content": message.content + "!"})

    async def arun(self, *args, **options):
        return self.run(*args, **options)


def answering(text, **schema):
    schema = {"type": "object", **schema}
    return StructuredTool(name="flaky", description="", args_schema=schema, func=lambda: text)


async def test_namesakes_share_nothing(mode):
    shop, first = Shop(), Region(region="eu")
    tools = [first, first, Region(region="us"), Loud(region="eu"), answering("a"), answering("b")]
    for _ in range(2):
        answers = [(await contents(mode, shop, [("flaky", {})], [one]))[0] for one in tools]
        assert answers == ["eu", "eu", "us", "eu!", "a", "b"]
    assert (first.runs, shop.cache.ledger.total.hits) == (1, 7)
    await said(mode, shop, [("flaky", {})], [answering("a")])
    await said(mode, shop, [("flaky", {})], [answering("a", properties={"x": {}})])
    assert shop.cache.ledger.total.hits == 8


@pytest.mark.parametrize("schema", [{}, {"properties": {"anything": True}}])
async def test_the_schemas_of_mcp_servers(mode, schema):
    shop = Shop()
    assert await contents(mode, shop, [("flaky", {})] * 2, [answering("a", **schema)]) == ["a", "a"]
    assert shop.cache.ledger.total.hits == 1


async def test_a_hit_shows_in_the_stream_as_a_call_does():
    shop = Shop()

    async def stream():
        agent = agent_for(shop, [GET])
        events = agent.astream_events({"messages": ["hi"]}, context=Caller("acme"))
        return [
            (event["event"], event["name"], len(event["parent_ids"]), event["data"]["input"])
            + ((output.content, output.tool_call_id) if output else ())
            async for event in events
            if "_tool_" in event["event"]
            for output in [event["data"].get("output")]
        ]

    miss = await stream()
    assert (await stream(), len(miss), shop.runs) == (miss, 2, ["get_order"])


def test_a_hit_reaches_the_tools_own_callbacks():
    class Watcher(BaseCallbackHandler):
        def on_tool_end(self, output, **more):
            seen.append(output.tool_call_id)

    shop, seen = Shop(), []
    get_order = tools_of(shop)[0]
    get_order.callbacks = [Watcher()]
    replies(agent_for(shop, [GET] * 2, [get_order]))
    assert (seen, shop.runs) == (["call0", "call1"], ["get_order"])


@pytest.mark.parametrize(
    ("cause", "text", "caught_by", "runs"),
    [
        (TimeoutError(), "sorry", "tool", 2),
        (TimeoutError(), "sorry", "node", 2),
        (None, "The request timed out", "tool", 2),
        (KeyError(), "sorry", "tool", 1),
    ],
)
async def test_a_time_out_that_became_a_message_gets_its_grace(mode, cause, text, caught_by, runs):
    shop = Shop()

    def close_order(order_id: str) -> str:
        """Close an order."""
        raise ToolException(text) from cause

    close = StructuredTool.from_function(close_order, handle_tool_error=caught_by == "tool")
    calls, tools = [("close_order", GET[1]), GET, GET], [tools_of(shop)[0], close]
    answers = await contents(mode, shop, calls, tools, handle_tool_errors="sorry")
    assert (answers[0], len(shop.runs)) == (text, runs)


@pytest.mark.parametrize("reply", ["text", "error", "command"])
async def test_a_repeat_of_a_write_answers_its_own_call(mode, reply, tmp_path):
    shop = Shop(tmp_path)

    @tool
    def pay(key: str, call_id: Annotated[str, InjectedToolCallId]):
        """Pay."""
        shop.runs.append("pay")
        status = "error" if reply == "error" else "success"
        message = ToolMessage("paid", tool_call_id=call_id, status=status)
        return Command(update={"messages": [message]}) if reply == "command" else message

    messages = await said(mode, shop, [PAY] * 2, [pay])
    assert [(one["tool_call_id"], one["content"]) for one in messages] == [
        ("call0", "paid"),
        ("call1", "paid"),
    ]
    assert shop.runs == ["pay"]


async def test_a_write_with_a_key_finishes_after_an_interrupt(mode, tmp_path):
    shop = Shop(tmp_path)

    @tool
    def pay(key: str) -> str:
        """Pay."""
        shop.runs.append(interrupt("May I?"))
        return "paid"

    agent = agent_for(shop, [PAY] * 2, [pay], checkpointer=InMemorySaver())
    options = {"config": {"configurable": {"thread_id": "1"}}, "context": Caller("acme")}
    for given in ({"messages": ["hi"]}, Command(resume="yes")):
        call = agent.ainvoke if mode == "async" else agent.invoke
        state = await ASYNC.call(partial(call, given, **options))
    assert [message.content for message in state["messages"][2::2]] == ["paid", "paid"]
    assert shop.runs == ["yes"]


@pytest.mark.parametrize(("text", "runs"), [("fine", 1), ("see {}", 2)])
async def test_a_reply_that_quotes_its_call_id_is_not_stored(mode, text, runs):
    shop = Shop()

    @tool
    def flaky(call_id: Annotated[str, InjectedToolCallId]) -> str:
        """Answer."""
        shop.runs.append("flaky")
        return text.format(call_id)

    answers = await contents(mode, shop, [("flaky", {})] * 2, [flaky])
    assert (answers[1], len(shop.runs)) == (text.format("call1"), runs)


def test_a_workflows_hit_still_passes_through_approval():
    shop = Shop()

    @tool
    @shop.cache.workflow()
    def summary() -> str:
        """Sum up."""
        shop.runs.append("summary")
        return "all well"

    @wrap_tool_call
    def deny_the_second(request, handler):
        if request.tool_call["id"] == "call1":
            return ToolMessage("denied", tool_call_id="call1")
        return handler(request)

    messages = replies(agent_for(shop, [("summary", {})] * 3, [summary], [deny_the_second]))
    assert [message.content for message in messages] == ["all well", "denied", "all well"]
    assert shop.runs == ["summary"]


def test_an_interrupt_after_a_write_never_runs_it_again(tmp_path):
    shop = Shop(tmp_path)

    @tool
    def pay(key: str) -> str:
        """Pay."""
        shop.runs.append("pay")
        return "paid"

    @wrap_tool_call
    def review(request, handler):
        return (handler(request), interrupt("Was that right?"))[0]

    agent = agent_for(shop, [PAY], [pay], [review], checkpointer=InMemorySaver())
    options = {"config": {"configurable": {"thread_id": "1"}}, "context": Caller("acme")}
    agent.invoke({"messages": ["hi"]}, **options)
    with pytest.raises(IdempotencyError, match="unknown"):
        agent.invoke(Command(resume="yes"), **options)
    assert shop.runs == ["pay"]


def test_a_decorated_write_finishes_after_an_interrupt_without_the_middleware(tmp_path):
    shop = Shop(tmp_path, tenant="acme")

    @tool
    @shop.cache.wrap
    def pay(key: str) -> str:
        """Pay."""
        shop.runs.append(interrupt("May I?"))
        return "paid"

    agent = agent_for(shop, [PAY] * 2, [pay], cached=False, checkpointer=InMemorySaver())
    for given in ({"messages": ["hi"]}, Command(resume="yes")):
        state = agent.invoke(given, {"configurable": {"thread_id": "1"}})
    assert (state["messages"][4].content, shop.runs) == ("paid", ["yes"])


async def test_what_calls_say(mode, tmp_path):
    def returned(shop, calls, *functions):
        tools = [StructuredTool.from_function(f, handle_tool_error=True) for f in functions]
        return said(mode, shop, calls, tools)

    await check_what_calls_say(returned, ToolException, tmp_path)


def graph_of(shop, function, cached=True, **options):
    """One step that calls `flaky`, under the middleware or else under `wrap`."""
    ours = SemcacheMiddleware(shop.cache)
    hooks = {"wrap_tool_call": ours.wrap_tool_call, "awrap_tool_call": ours.awrap_tool_call}
    function = function if cached else shop.cache.wrap(function, name="flaky")
    flaky = StructuredTool.from_function(function, name="flaky", description="Say.")
    graph = StateGraph(MessagesState).add_node(
        "tools", ToolNode([flaky], **hooks if cached else {})
    )
    return graph.add_edge(START, "tools").compile(**options)


async def step(mode, graph, given, config=None, **options):
    given = {"messages": list(asking([("flaky", given)]))} if isinstance(given, dict) else given
    call = graph.ainvoke if mode == "async" else graph.invoke
    state = await ASYNC.call(partial(call, given, config, **options))
    return state.get("__interrupt__") or state["messages"][-1].content


@pytest.mark.parametrize("cached", [True, False], ids=["middleware", "wrap"])
@pytest.mark.parametrize("way", ["runtime", "config", "neither"])
async def test_what_a_tool_fetches_from_the_run_is_part_of_the_call(mode, way, cached):
    def by_runtime() -> str:
        return get_runtime().context["customer"]

    def by_config() -> str:
        return get_config()["configurable"]["customer"]

    shop = Shop(tenant="t", user="u")
    function = {"runtime": by_runtime, "config": by_config, "neither": lambda: "a"}[way]
    graph = graph_of(shop, function, cached)
    for name in "abab":
        run = {"customer": name}
        answer = await step(mode, graph, {}, {"configurable": run}, context=run)
        assert answer == ("a" if way == "neither" else name)
    assert shop.cache.ledger.total.hits == (3 if way == "neither" else 2)


async def test_the_methods_of_two_instances_share_nothing(mode):
    class Repository:
        def __init__(self, name):
            self.name = name

        def issues(self) -> str:
            return self.name

    shop, both = Shop(tenant="t", user="u"), [Repository("a"), Repository("b")]
    answers = [await step(mode, graph_of(shop, one.issues), {}) for one in both * 2]
    assert (answers, shop.cache.ledger.total.hits) == (list("abab"), 2)


@pytest.mark.parametrize("cached", [True, False], ids=["middleware", "wrap"])
@pytest.mark.parametrize("way", ["plain", "by id", "in a subgraph"])
async def test_a_run_that_used_an_answer_is_not_stored(mode, way, cached):
    inner = StateGraph(dict).add_node("ask", lambda state: {"said": interrupt("May I?")})
    inner = inner.add_edge(START, "ask").compile()

    def salary(name: str) -> str:
        if name == "me":
            return "mine"
        return inner.invoke({"said": ""})["said"] if way == "in a subgraph" else interrupt("May I?")

    shop = Shop(tenant="t", user="u")
    graph = graph_of(shop, salary, cached, checkpointer=InMemorySaver())
    for answer in ("yes", "no"):
        thread = {"configurable": {"thread_id": answer}}
        (asked,) = await step(mode, graph, {"name": "bob"}, thread)
        resume = Command(resume={asked.id: answer} if way == "by id" else answer)
        assert await step(mode, graph, resume, thread) == answer
        assert await step(mode, graph, {"name": "me"}, thread) == "mine"
    assert shop.cache.ledger.total.hits == 1
