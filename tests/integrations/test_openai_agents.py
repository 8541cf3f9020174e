import asyncio
import functools
import json
from types import SimpleNamespace

import pytest
from agents import (
    Agent,
    AgentHooks,
    FunctionTool,
    RunConfig,
    RunContextWrapper,
    Runner,
    function_tool,
    handoff,
)
from agents.testing import ScriptedModel, assistant_message, function_call

from semcache import ConfigError, IdentityError
from semcache.adapters import session_for
from semcache.integrations.openai_agents import cache_tools, cached
from tests.integrations.shop import (
    GET,
    PAY,
    Caller,
    Shop,
    check_adapter,
    check_keys,
    check_what_calls_say,
    identity,
)

OFFLINE = RunConfig(tracing_disabled=True)


def agent_for(calls, tools, ids="call"):
    steps = [[function_call(*call, call_id=f"{ids}{index}")] for index, call in enumerate(calls)]
    return Agent("support", model=ScriptedModel([*steps, [assistant_message("bye")]]), tools=tools)


async def run(agent, tenant="acme"):
    return await Runner.run(agent, "hi", context=Caller(tenant), max_turns=20, run_config=OFFLINE)


def as_async(function):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


async def test_in_an_agent(mode):
    async def converse(shop, use_cache, tenant, calls):
        functions = shop.tools(RuntimeError)
        functions = map(as_async, functions) if mode == "async" else functions
        functions = (
            map(cached(shop.cache, identity=identity), functions) if use_cache else functions
        )
        tools = [function_tool(function) for function in functions]
        schemas = [(tool.name, tool.description, tool.params_json_schema) for tool in tools]
        return schemas, (await run(agent_for(calls, tools), tenant)).to_input_list()

    await check_adapter(converse)


async def test_a_hit_still_needs_approval():
    shop = Shop()

    @function_tool(needs_approval=True)
    @cached(shop.cache, identity=identity)
    def get_order(ctx: RunContextWrapper[Caller], order_id: str) -> str:
        shop.runs.append(ctx.context.tenant)
        return "open"

    for verdict in ("approve", "reject", "approve"):
        agent = agent_for([GET], [get_order])
        paused = await run(agent)
        state = paused.to_state()
        getattr(state, verdict)(*paused.interruptions)
        items = (await Runner.run(agent, state, run_config=OFFLINE)).to_input_list()
        assert any(item.get("output") == "open" for item in items) == (verdict == "approve")
    assert shop.runs == ["acme"]


def test_the_wrong_order_of_decorators_is_refused():
    shop = Shop()
    with pytest.raises(ConfigError, match="beneath @function_tool"):
        cached(shop.cache)(function_tool(shop.tools(RuntimeError)[0]))


@pytest.mark.parametrize("who", [None, ("acme", "u"), {"tenant_id": "acme"}])
def test_an_identity_of_the_wrong_shape_is_refused(who):
    with pytest.raises(IdentityError, match="must return a dict"):
        session_for(Shop().cache, lambda context: who, None)


async def outputs(shop, calls, *functions, **options):
    tools = [function_tool(cached(shop.cache, identity=identity)(f), **options) for f in functions]
    items = (await run(agent_for(calls, tools))).to_input_list()
    return [item["output"] for item in items if "output" in item]


async def test_keys():
    await check_keys(outputs)


async def test_a_time_out_that_became_a_message_gets_its_grace():
    shop = Shop()

    async def close_order(order_id: str) -> None:
        await asyncio.sleep(60)

    assert (
        "timed out" in (await outputs(shop, [("close_order", GET[1])], close_order, timeout=0.2))[0]
    )
    await outputs(shop, [GET, GET], shop.tools(RuntimeError)[0])
    assert shop.runs == ["get_order"] * 2


async def test_a_write_with_a_key_finishes_after_approval(tmp_path):
    shop = Shop(tmp_path)

    @function_tool(needs_approval=True)
    @cached(shop.cache, identity=identity)
    def pay(key: str) -> str:
        shop.runs.append("pay")
        return "paid"

    for _ in range(2):
        agent = agent_for([PAY], [pay])
        paused = await run(agent)
        state = paused.to_state()
        state.approve(*paused.interruptions)
        items = (await Runner.run(agent, state, run_config=OFFLINE)).to_input_list()
        assert any(item.get("output") == "paid" for item in items)
    assert shop.runs == ["pay"]


async def test_what_calls_say(tmp_path):
    await check_what_calls_say(outputs, RuntimeError, tmp_path)


async def said(agent, context=None):
    result = await Runner.run(agent, "hi", context=context or Caller("acme"), run_config=OFFLINE)
    return [item["output"] for item in result.to_input_list() if "output" in item]


CLOSE = ("close_order", GET[1])


async def test_one_call_covers_a_whole_agent(mode):
    async def converse(shop, use_cache, tenant, calls):
        functions = shop.tools(RuntimeError)
        functions = map(as_async, functions) if mode == "async" else functions
        tools = [function_tool(f, failure_error_function=lambda *_: "Pity.") for f in functions]
        agent = agent_for(calls, tools)
        agent = cache_tools(agent, shop.cache, identity=identity) if use_cache else agent
        schemas = [(tool.name, tool.description, tool.params_json_schema) for tool in agent.tools]
        return schemas, (await run(agent, tenant)).to_input_list()

    await check_adapter(converse)


async def test_a_covered_agent_keeps_its_approvals_and_hooks():
    class Hooks(AgentHooks):
        async def on_start(self, context, agent):
            seen.append("start")

        async def on_tool_end(self, context, agent, tool, result):
            seen.append(result)

    shop, seen = Shop(), []
    get_order = function_tool(shop.tools(RuntimeError)[0], needs_approval=True)
    for _ in range(2):
        agent = agent_for([GET], [get_order]).clone(hooks=Hooks())
        paused = await run(cache_tools(agent, shop.cache, identity=identity))
        state = paused.to_state()
        state.approve(*paused.interruptions)
        await Runner.run(agent, state, run_config=OFFLINE)
    assert (seen.count("open"), seen[0], shop.runs) == (2, "start", ["get_order"])


@pytest.mark.parametrize("kind", ["by hand", "an agent", "handoff", "Handoff"])
@pytest.mark.parametrize("covered", [True, False])
async def test_no_write_goes_unseen(kind, covered, caplog):
    shop = Shop()
    get_order, _, _, close_order = shop.tools(RuntimeError)
    read = function_tool(cached(shop.cache, identity=identity)(get_order))
    closer = agent_for([CLOSE, GET], [function_tool(close_order), read], "next").clone(
        name="closer"
    )

    async def invoke(context, text):
        return close_order(**json.loads(text))

    if kind == "by hand":
        agent = agent_for([GET, CLOSE, GET], [read, FunctionTool("close_order", "", {}, invoke)])
    elif kind == "an agent":
        write = agent_for([CLOSE], [function_tool(close_order)]).as_tool("close_order", "")
        agent = agent_for([GET, ("close_order", {"input": "7"}), GET], [read, write])
    else:
        agent = agent_for([GET, ("transfer_to_closer", {})], [read])
        agent.handoffs = [handoff(closer) if kind == "Handoff" else closer]
    agent = cache_tools(agent, shop.cache, identity=identity) if covered else agent
    assert (await said(agent))[-1] == "closed"
    assert caplog.text.count("Call cache_tools(agent, cache)") == (not covered)
    assert shop.cache.ledger.total.bypasses == (0 if covered else 2)


@pytest.mark.parametrize("whole_agent", [True, False])
async def test_a_policy_goes_by_the_name_that_the_model_sees(whole_agent, tmp_path):
    shop = Shop(tmp_path)

    def _charge(key: str) -> str:
        shop.runs.append(key)
        return "paid"

    function = _charge if whole_agent else cached(shop.cache, identity=identity)(_charge)
    agent = agent_for([PAY] * 2, [function_tool(function, name_override="pay")])
    agent = cache_tools(agent, shop.cache, identity=identity) if whole_agent else agent
    assert (await said(agent), shop.runs) == (["paid"] * 2, ["k"])


@pytest.mark.parametrize(("db", "hits"), [(None, 2), (object(), 0)])
async def test_the_context_is_part_of_the_call(db, hits, caplog):
    shop = Shop()

    @function_tool
    @cached(shop.cache, identity=identity)
    def flaky(ctx: RunContextWrapper) -> str:
        return ctx.context.customer

    for name in "abab":
        context = SimpleNamespace(tenant="acme", customer=name, db=db)
        assert await said(agent_for([("flaky", {})], [flaky]), context) == [name]
    assert shop.cache.ledger.total.hits == hits
    assert caplog.text.count("ignore=['ctx.context.db']") == (not hits)
