"""What the middleware takes a call to be: its arguments, its tool, and how it ended."""

import itertools
from datetime import date

import mcp_types
import pytest
from fastmcp import Client, Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server import create_proxy
from fastmcp.server.dependencies import get_context
from fastmcp.tools import Tool
from fastmcp.tools.tool_transform import ArgTransform
from pydantic import BaseModel, Field, SecretStr

from semcache.integrations.fastmcp import SemcacheMiddleware
from tests.integrations.mcp_proxy.shop import clients, make_cache, make_shop, repeats, said

ME = {"tenant": "home", "user": "me"}


def server(cache, **options):
    return FastMCP("shop", middleware=[SemcacheMiddleware(cache, **options)])


@pytest.mark.parametrize("place", ["own", "nested", "mounted", "transformed", "by a transform"])
async def test_a_default_that_a_factory_makes_is_part_of_the_call(place):
    today, runs = [date(2027, 3, 1)], itertools.count()
    shop, inner = server(make_cache(**ME)), FastMCP("inner")
    made = Field(default_factory=lambda: today[0])

    class Span(BaseModel):
        end: date = made

    def get(ctx: Context, day: date = made) -> str:
        return f"{day} {next(runs)}"

    def nested(span: Span) -> str:
        return f"{span.end} {next(runs)}"

    def plain(day: date) -> str:
        return str(day)

    if place == "transformed":
        shop.add_tool(Tool.from_tool(Tool.from_function(get), description="The same"))
    elif place == "by a transform":
        hidden = {"day": ArgTransform(hide=True, default_factory=lambda: today[0])}
        shop.add_tool(Tool.from_tool(Tool.from_function(plain), name="get", transform_args=hidden))
    else:
        shop.mount(inner)
        (inner if place == "mounted" else shop).tool(
            nested if place == "nested" else get, name="get"
        )
    arguments = {"span": {}} if place == "nested" else {}
    async with Client(shop) as me:
        assert await repeats(me, "get", **arguments) or "transform" in place
        today[0] = date(2027, 3, 2)
        assert (await said(me, "get", **arguments)).startswith("2027-03-02")


async def test_a_call_is_known_by_its_arguments_as_converted():
    async with Client(make_shop(make_cache(**ME), verified=False)) as me:
        first = await said(me, "get", id=7)
        assert await said(me, "get") == await said(me, "get", id="007") == first
        await said(me, "put", id="007")
        assert await said(me, "get", id=7) != first


async def test_what_a_strict_server_refuses_is_no_hit():
    shop = make_shop(make_cache(**ME), verified=False)
    shop.strict_input_validation = True
    async with Client(shop) as me:
        assert await repeats(me, "get", id=7)
        assert (await me.call_tool_mcp("get", {"id": "7"})).is_error


async def test_namesakes_with_different_hidden_arguments_share_nothing():
    cache, base, results = make_cache(**ME), Tool.from_function(lambda region: region, name="b"), []
    for region in ("eu", "us"):
        shop, hidden = server(cache), {"region": ArgTransform(hide=True, default=region)}
        shop.add_tool(Tool.from_tool(base, name="get", transform_args=hidden))
        async with Client(shop) as me:
            results.append(await said(me, "get"))
    assert (results, cache.stats().entries) == (["eu", "us"], 2)


async def test_arguments_that_print_alike_stay_apart():
    shop = server(make_cache(**ME))

    @shop.tool
    def get(key: SecretStr) -> str:
        return key.get_secret_value()

    async with Client(shop) as me:
        assert [await said(me, "get", key=key) for key in "ab"] == ["a", "b"]


async def test_namesakes_with_different_bodies_share_nothing():
    cache, runs = make_cache(**ME), []

    def old() -> str:
        runs.append(None)
        return "old"

    def new() -> str:
        return "new"

    results = []
    for body in (old, old, new):
        shop = server(cache)
        shop.tool(body, name="get")
        async with Client(shop) as me:
            results.append(await said(me, "get"))
    assert (results, len(runs)) == (["old", "old", "new"], 1)


async def test_what_in_meta_is_part_of_the_key():
    shop, runs = server(make_cache(**ME), ignore_meta=["turn"]), itertools.count()
    shop.tool(lambda: next(runs), name="get")
    metas = [
        {},
        {"callId": "1", "x-codex-turn-metadata": {"turn_id": "2"}},
        {"turn": 3},
        {"l": "fr"},
    ]
    async with Client(shop) as me:
        assert [(await me.call_tool("get", meta=meta)).content[0].text for meta in metas] == [
            *"0001"
        ]


@pytest.mark.parametrize("words", ["the back end timed out", "no such order"])
async def test_a_write_that_raises_a_time_out_in_words_has_not_finished(words):
    shop = make_shop(make_cache(grace=600, **ME), verified=False)

    @shop.tool
    def slow() -> None:
        raise ToolError(words)

    async with Client(shop) as me:
        assert await said(me, "slow") == words
        assert await repeats(me, "get") == (words == "no such order")


async def test_an_idempotent_write_that_asks_for_input_can_finish(tmp_path):
    cache, paid = make_cache(f"sqlite:///{tmp_path}/c.db", **ME), []
    cache.declare("pay", idempotency_key="key")
    shop = server(cache)

    @shop.tool(output_schema=None)
    def pay(ctx: Context, key: str, trace: float = Field(default_factory=lambda: len(paid))):
        if ctx.input_responses:
            paid.append(key)
            return "paid"
        schema = {"type": "object", "properties": {}}
        form = mcp_types.ElicitRequestFormParams(message="Sure?", requested_schema=schema)
        question = mcp_types.ElicitRequest(params=form)
        return mcp_types.InputRequiredResult(input_requests={"sure": question})

    async def agree(*_):
        return {}

    async with Client(shop, elicitation_handler=agree) as me:
        results = [(await me.call_tool("pay", {"key": "a"})).content[0].text for _ in range(2)]
    assert (results, paid) == (["paid", "paid"], ["a"])


async def test_with_no_authentication_a_read_says_why_it_is_not_cached(caplog):
    events = []
    shop = make_shop(make_cache(on_event=events.append), verified=False)
    async with clients(shop, None) as (anyone,):
        assert not await repeats(anyone, "get")
        await said(anyone, "put"), await said(anyone, "think")
    assert [(event.tool, event.outcome, event.reason) for event in events] == [
        *[("get", "bypass", "unknown_caller")] * 2,
        ("put", "write", "write"),
        ("think", "write", "write"),
    ]
    assert caplog.text.count("no verified token") == 1


@pytest.mark.parametrize("way", ["parameter", "fetched", "computed key", "mounted"])
async def test_a_sessions_state_is_part_of_the_call(way, caplog):
    cache = make_cache(**ME)
    cache.declare("open", writes=[])
    shop, inner = server(cache), FastMCP("inner")
    shop.mount(inner)
    host = inner if way == "mounted" else shop

    @host.tool
    async def open(name: str, ctx: Context) -> None:
        await ctx.set_state("project", name)

    async def by_parameter(ctx: Context) -> str:
        return await ctx.get_state("project")

    async def fetched() -> str:
        return await get_context().get_state("project")

    async def computed(ctx: Context, key: str = "project") -> str:
        return await ctx.get_state(key)

    host.tool({"fetched": fetched, "computed key": computed}.get(way, by_parameter), name="get")
    async with Client(shop, mode="legacy") as one, Client(shop, mode="legacy") as two:
        for client, name in (one, "a"), (two, "b"), (one, "c"):
            await client.call_tool("open", {"name": name})
            assert [await said(client, "get"), await said(client, "get")] == [name] * 2
    is_keyed = way in ("parameter", "fetched")
    assert cache.ledger.total.hits == 3 * is_keyed
    assert caplog.text.count("ignore=['ctx.state']") == (not is_keyed)


@pytest.mark.parametrize("decorated", [False, True])
async def test_a_run_that_asked_the_user_is_not_stored(decorated):
    cache, answers = make_cache(**ME), iter("ab")

    async def secret(ctx: Context) -> str:
        return (await ctx.elicit("Which?", str)).data

    async def answer(*_):
        return {"value": next(answers)}

    shop = server(cache)
    if decorated:
        secret = cache.read(ttl=60, ignore=["ctx"], name="secret")(secret)
    else:
        cache.declare("secret", ttl=60)
    shop.tool(secret)
    async with Client(shop, mode="legacy", elicitation_handler=answer) as me:
        assert [await said(me, "secret"), await said(me, "secret")] == ["a", "b"]


async def test_proxies_of_two_servers_share_nothing():
    def proxy(answer):
        remote = FastMCP("remote")
        remote.tool(lambda: answer, name="get")
        return create_proxy(remote, name="shop", middleware=[SemcacheMiddleware(cache)])

    cache, answers = make_cache(**ME), []
    for each in [proxy("a"), proxy("b")] * 2:
        async with Client(each) as me:
            answers.append(await said(me, "get"))
    assert (answers, cache.ledger.total.hits) == (list("abab"), 2)
