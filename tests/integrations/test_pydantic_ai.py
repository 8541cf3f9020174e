import asyncio
from dataclasses import dataclass

import pytest
from fastmcp import FastMCP
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ExternalToolset,
    FunctionToolset,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
    ToolDefinition,
    ToolFailed,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.function import FunctionModel

from semcache.integrations.pydantic_ai import CachedToolset, SemcacheCapability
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

ACME = Caller("acme")


def scripted(calls):
    parts = iter([ToolCallPart(*call, f"call{index}") for index, call in enumerate(calls)])
    return FunctionModel(lambda messages, info: ModelResponse([next(parts, TextPart("bye"))]))


def agent_for(shop, calls, toolsets, more=()):
    capabilities = [SemcacheCapability(shop.cache, identity), *more]
    outputs = [str, DeferredToolRequests]
    return Agent(scripted(calls), toolsets=toolsets, capabilities=capabilities, output_type=outputs)


def replies(result):
    parts = [part for message in result.all_messages() for part in message.parts]
    return [(part.part_kind, part.content) for part in parts if hasattr(part, "content")]


@pytest.mark.parametrize("error", [ModelRetry, ToolFailed])
@pytest.mark.parametrize("whole_agent", [True, False])
async def test_in_an_agent(whole_agent, error):
    async def converse(shop, cached, tenant, calls):
        toolset = FunctionToolset(shop.tools(error))
        if cached and whole_agent:
            agent = agent_for(shop, calls, [toolset])
        else:
            toolset = CachedToolset(toolset, shop.cache, identity) if cached else toolset
            agent = Agent(scripted(calls), toolsets=[toolset])
        return replies(await agent.run("hi", deps=Caller(tenant)))

    await check_adapter(converse)


async def approved(agent):
    asked = await agent.run("hi", deps=ACME)
    assert [call.tool_call_id for call in asked.output.approvals] == ["call0"]
    answer = DeferredToolResults(approvals={"call0": True})
    history = asked.all_messages()
    return await agent.run(message_history=history, deferred_tool_results=answer, deps=ACME)


@pytest.mark.parametrize("where", ["wrapper", "dynamic wrapper", "body"])
async def test_a_hit_still_needs_approval(where):
    shop = Shop()

    def get_order(ctx: RunContext, order_id: str) -> str:
        if where == "body" and not ctx.tool_call_approved:
            raise ApprovalRequired
        shop.runs.append("get_order")
        return "open"

    plain = FunctionToolset([get_order])
    guarded = plain if where == "body" else plain.approval_required()
    for _ in range(2):
        toolset = (lambda ctx: guarded) if where == "dynamic wrapper" else guarded
        assert ("tool-return", "open") in replies(await approved(agent_for(shop, [GET], [toolset])))
    assert len(shop.runs) == (2 if where == "body" else 1)  # there the run itself used the approval


async def test_another_capability_can_deny_a_hit():
    class Deny(AbstractCapability):
        async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
            return "denied" if call.tool_call_id == "call1" else await handler(args)

    shop = Shop()
    agent = agent_for(shop, [GET] * 2, [FunctionToolset(shop.tools(ModelRetry))], [Deny()])
    returned = [text for kind, text in replies(await agent.run("hi", deps=ACME)) if "tool" in kind]
    assert returned == ["open", "denied"]


async def test_a_deferred_call_is_passed_on():
    shop = Shop()
    toolset = FunctionToolset(shop.tools(lambda message: CallDeferred()))
    result = await agent_for(shop, [("flaky", {})], [toolset]).run("hi", deps=ACME)
    assert [call.tool_name for call in result.output.calls] == ["flaky"]


async def test_policies_go_by_the_name_that_the_model_sees():
    shop, toolsets = Shop(), []
    for region in ("eu", "us"):
        shop.cache.declare(f"{region}_where", ttl=60)
        toolset = FunctionToolset()
        toolset.add_function(lambda region=region: region, name="where")
        toolsets.append(toolset.prefixed(region))
    calls = [("eu_where", {}), ("us_where", {})] * 2
    result = await agent_for(shop, calls, toolsets).run("hi", deps=ACME)
    assert [text for kind, text in replies(result) if "tool" in kind] == ["eu", "us"] * 2
    assert shop.cache.ledger.total.hits == 2


async def returned(shop, calls, *tools):
    result = await agent_for(shop, calls, [FunctionToolset(tools)]).run("hi", deps=ACME)
    return [text for kind, text in replies(result) if kind == "tool-return"]


async def test_keys():
    await check_keys(returned)


@pytest.mark.parametrize("how", ["timeout", "text"])
async def test_a_time_out_that_became_a_message_gets_its_grace(how):
    shop = Shop()

    async def close_order(order_id: str) -> str:
        await asyncio.sleep(60 if how == "timeout" else 0)
        raise ModelRetry("The request timed out")

    close = Tool(close_order, timeout=0.01 if how == "timeout" else None)
    await returned(shop, [("close_order", GET[1]), GET, GET], shop.tools(ModelRetry)[0], close)
    assert shop.runs == ["get_order"] * 2


async def test_a_write_with_a_key_finishes_after_approval(tmp_path):
    shop = Shop(tmp_path)

    def pay(ctx: RunContext, key: str) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        shop.runs.append("pay")
        return "paid"

    result = await approved(agent_for(shop, [PAY] * 2, [FunctionToolset([pay])]))
    assert (replies(result).count(("tool-return", "paid")), shop.runs) == (2, ["pay"])


async def test_a_record_that_was_made_with_approval_as_an_argument_still_counts(tmp_path):
    shop = Shop(tmp_path)
    with shop.cache.session(**identity(ACME)):
        shop.cache.call("pay", {"key": "k", "(approved)": True}, lambda: "paid before")
    pay = Tool(lambda key: "paid again", name="pay", requires_approval=True)
    result = await approved(agent_for(shop, [PAY], [FunctionToolset([pay])]))
    assert ("tool-return", "paid before") in replies(result)


async def test_what_calls_say(tmp_path):
    await check_what_calls_say(returned, ModelRetry, tmp_path)


@dataclass
class Deps:
    customer: str
    db: object = None
    tenant: str = "acme"


async def first_reply(shop, tool, deps, prompt="hi"):
    agent = agent_for(shop, [("balance", {})], [FunctionToolset([tool])])
    said = replies(await agent.run(prompt, deps=deps))
    return next(text for kind, text in said if kind == "tool-return")


def balance(ctx: RunContext[Deps]) -> str:
    return ctx.deps.customer


@pytest.mark.parametrize(
    ("db", "ignore", "hits"), [(None, [], 2), (object(), [], 0), (object(), ["ctx.deps.db"], 2)]
)
async def test_deps_are_part_of_the_call(db, ignore, hits, caplog):
    shop = Shop()
    shop.cache.declare("balance", ttl=60, ignore=ignore)
    assert [await first_reply(shop, balance, Deps(name, db)) for name in "abab"] == list("abab")
    assert shop.cache.ledger.total.hits == hits
    assert caplog.text.count("ignore=['ctx.deps.db']") == len(caplog.records) == (not hits)


async def test_a_field_that_is_new_for_each_run_is_named(caplog):
    shop = Shop()
    shop.cache.declare("balance", ttl=60)
    for number in range(5):
        await first_reply(shop, balance, Deps("a", db=number))
    assert caplog.text.count("ignore=['ctx.deps.db']") == len(caplog.records) == 1


async def test_the_prompt_is_part_of_the_call_only_of_a_tool_that_reads_it():
    def echo(ctx: RunContext) -> str:
        return ctx.prompt

    shop = Shop()
    shop.cache.declare("balance", ttl=60)
    tool = Tool(echo, name="balance")
    assert [await first_reply(shop, tool, ACME, text) for text in "aba"] == list("aba")
    assert [await first_reply(shop, balance, Deps("c"), text) for text in "ab"] == list("cc")
    assert shop.cache.ledger.total.hits == 2


async def test_the_methods_of_two_instances_share_nothing():
    class Bank:
        def __init__(self, name):
            self.name = name

        def balance(self) -> str:
            return self.name

    shop, banks = Shop(), [Bank("a"), Bank("b")]
    shop.cache.declare("balance", ttl=60)
    assert [await first_reply(shop, bank.balance, ACME) for bank in banks * 2] == list("abab")
    assert shop.cache.ledger.total.hits == 2


@pytest.mark.parametrize("how", ["raised", "external", "toolset alone"])
async def test_a_deferred_write_invalidates_when_its_result_arrives(how):
    shop = Shop()

    def close_order(order_id: str) -> str:
        raise CallDeferred

    reads = FunctionToolset(shop.tools(ModelRetry)[:1])
    external = ExternalToolset([ToolDefinition(name="close_order")])
    toolsets = [reads, external if how == "external" else FunctionToolset([close_order])]

    def agent(calls):
        if how != "toolset alone":
            return agent_for(shop, calls, toolsets)
        cached = [CachedToolset(toolset, shop.cache, identity) for toolset in toolsets]
        return Agent(scripted(calls), toolsets=cached, output_type=[str, DeferredToolRequests])

    other = ("get_order", {"order_id": "8"})
    paused = await agent([("close_order", GET[1])]).run("hi", deps=ACME)
    await agent([GET, other]).run("hi", deps=ACME)
    shop.status, done = "closed", DeferredToolResults(calls={"call0": "done"})
    await agent([]).run(
        message_history=paused.all_messages(), deferred_tool_results=done, deps=ACME
    )
    said = replies(await agent([GET, other]).run("hi", deps=ACME))
    assert [text for kind, text in said if kind == "tool-return"] == ["closed", "open"]


async def test_an_ordinary_write_is_reported_once():
    shop = Shop()
    await returned(shop, [("close_order", GET[1]), GET, GET], *shop.tools(ModelRetry))
    assert (shop.cache.ledger.total.writes, shop.cache.ledger.total.hits) == (1, 1)


async def test_two_mcp_servers_share_nothing():
    def toolset(answer):
        server = FastMCP("shop")
        server.tool(lambda: answer, name="flaky")
        return MCPToolset(server)

    shop, answers = Shop(), []
    for each in [toolset("a"), toolset("b")] * 2:
        said = replies(await agent_for(shop, [("flaky", {})], [each]).run("hi", deps=ACME))
        answers += [text for kind, text in said if kind == "tool-return"]
    assert (answers, shop.cache.ledger.total.hits) == (list("abab"), 2)
