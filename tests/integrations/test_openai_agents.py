import asyncio
import functools

import pytest
from agents import Agent, RunConfig, RunContextWrapper, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from semcache import ConfigError, IdentityError
from semcache.integrations.callers import session_for
from semcache.integrations.openai_agents import cached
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


def agent_for(calls, tools):
    steps = [[function_call(*call, call_id=f"call{index}")] for index, call in enumerate(calls)]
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


async def test_the_context_stays_out_of_the_key_and_a_hit_still_needs_approval():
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
