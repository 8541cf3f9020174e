"""The middleware, over streamable HTTP with verified tokens unless a test says otherwise."""

import asyncio
import itertools
import subprocess
import sys

import mcp_types
import pytest
from fastmcp import Client, Context, FastMCP
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy
from fastmcp.server.auth.providers.jwt import StaticTokenVerifier
from fastmcp.server.dependencies import get_http_headers
from fastmcp.server.extensions import MethodBinding, ServerExtension
from fastmcp.server.middleware import AuthMiddleware
from fastmcp.tools import ToolResult
from fastmcp.utilities.tests import run_server_async

from semcache import Cache
from semcache.integrations.fastmcp import SemcacheMiddleware
from tests.integrations.mcp_proxy.processes import HERE, real_server
from tests.integrations.mcp_proxy.shop import (
    TOKENS,
    by_org,
    clients,
    make_cache,
    make_shop,
    repeats,
    said,
    with_search,
)

both_protocols = pytest.mark.parametrize("mode", ["legacy", "auto"])
ME = {"tenant": "home", "user": "me"}


@both_protocols
async def test_hits_writes_errors_and_tenants(mode):
    shop = make_shop(with_search(make_cache()))
    async with clients(shop, "ann", "al", "bo", mode=mode) as (ann, al, bo):
        first = await said(ann, "get", id=7)
        assert await said(ann, "get", id=7) == await said(al, "get", id=7) == first
        other = await said(bo, "get", id=7)
        assert other != first

        assert not await repeats(al, "put", id=7)
        assert await said(ann, "get", id=7) != first
        assert await said(bo, "get", id=7) == other
        assert not await repeats(bo, "undeclared")
        assert await said(bo, "get", id=7) != other

        for how in ("raise", "flag", "text"):
            assert not await repeats(ann, "flaky", how=how)
        assert await repeats(ann, "flaky", how="fine")

        found = await said(ann, "search", query="How do I cancel order 12?")
        assert await said(ann, "search", query="how can I cancel order 12") == found
        assert await said(ann, "search", query="How do I cancel order 21?") != found
        assert await said(bo, "search", query="how can I cancel order 12") != found


@both_protocols
async def test_messages_are_those_of_a_server_with_no_cache(mode, redis_url):
    async def messages(cache):
        async with clients(make_shop(cache), "ann", mode=mode) as (ann,):
            calls = [("rich", {}), ("rich", {}), ("flaky", {"how": "raise"}), ("absent", {})]
            calls += [("get", {"id": "no number"}), ("put", {})]
            return [await ann.call_tool_mcp(*call) for call in calls]

    events = []
    with make_cache(redis_url, on_event=events.append) as cache:
        assert await messages(cache) == await messages(None)
    assert [event.outcome for event in events[:2]] == ["miss", "hit"]


async def test_by_default_callers_share_nothing_and_a_write_reaches_all():
    async with clients(make_shop(make_cache(), identity=None), *TOKENS) as everyone:
        before = [await said(client, "get") for client in everyone]
        assert before[0] == before[1]  # a renewed token
        assert len(set(before)) == len(TOKENS) - 1
        assert [await said(client, "get") for client in everyone] == before
        await said(everyone[-1], "put")
        assert not {await said(client, "get") for client in everyone} & set(before)


async def test_an_unknown_caller_is_not_cached_and_its_write_reaches_every_tenant(shared_url):
    with make_cache(shared_url) as one, make_cache(shared_url) as two:
        async with (
            clients(make_shop(one), "ann", "bo") as known,
            clients(make_shop(two), "stranger") as (stranger,),
        ):
            before = [await said(client, "get") for client in known]
            assert not await repeats(stranger, "get")
            for harmless in ("think", "absent"):
                await said(stranger, harmless)
            assert [await said(client, "get") for client in known] == before
            await said(stranger, "put")
            assert not {await said(client, "get") for client in known} & set(before)
            assert await repeats(known[0], "get")


async def test_a_read_during_an_unknown_write_is_not_stored():
    shop = make_shop(make_cache())

    @shop.tool
    async def slow_write() -> bool:
        return await repeats(ann, "get")

    async with clients(shop, "ann", "stranger") as (ann, stranger):
        assert await said(stranger, "slow_write") == "false"


@pytest.mark.parametrize("guard", ["tool", "later middleware", "mounted middleware", "disabled"])
async def test_authorisation_comes_before_every_hit(guard):
    allowed, cache = True, make_cache()
    cache.declare("secret", ttl=600)
    shop = owner = make_shop(cache)
    if guard == "mounted middleware":
        shop.mount(owner := FastMCP("inner"))
    if "middleware" in guard:
        owner.add_middleware(AuthMiddleware(auth=lambda _: allowed))
    owner.tool(lambda: "42", name="secret", auth=(lambda _: allowed) if guard == "tool" else None)
    async with clients(shop, "ann") as (ann,):
        assert [await said(ann, "secret") for _ in range(2)] == ["42", "42"]
        assert cache.stats().entries == (guard != "mounted middleware")
        allowed = False
        if guard == "disabled":
            shop.disable(names={"secret"})
        assert (await ann.call_tool_mcp("secret", {})).is_error


async def test_middleware_added_after_a_hit_applies_to_the_next_call():
    shop = make_shop(make_cache(**ME))
    assert await shop.call_tool("get") == await shop.call_tool("get")
    shop.add_middleware(AuthMiddleware(auth=lambda _: False))
    with pytest.raises(Exception, match="Authorization failed"):
        await shop.call_tool("get")


@both_protocols
async def test_a_result_that_needed_the_client_s_input_is_not_stored(mode):
    cache, names = make_cache(), iter(["Ann", "Bo"])
    cache.declare("greet", ttl=600)
    shop = make_shop(cache)

    @shop.tool(output_schema=None)
    async def greet(ctx: Context):
        if mode == "legacy":
            return (await ctx.elicit("Who?", str)).data
        if ctx.input_responses:
            return ctx.input_responses["who"].content["value"]
        schema = {"type": "object", "properties": {"value": {"type": "string"}}}
        form = mcp_types.ElicitRequestFormParams(message="Who?", requested_schema=schema)
        question = mcp_types.ElicitRequest(params=form)
        return mcp_types.InputRequiredResult(input_requests={"who": question})

    async def answer(*_):
        return {"value": next(names)}

    async with clients(shop, "ann", mode=mode, elicitation_handler=answer) as (ann,):
        assert [(await ann.call_tool("greet")).content[0].text for _ in range(2)] == ["Ann", "Bo"]
    assert cache.stats().entries == 0


async def test_a_write_that_returned_a_task_lasts_until_it_is_seen_to_end():
    class Handle(mcp_types.Result):
        result_type: str = "task"
        task_id: str = "t"
        status: str = "working"

    class Tasks(ServerExtension):
        identifier = "test.example/tasks"

        async def intercept_tool_call(self, params, context, call_next):
            return Handle() if params.name == "put" else await call_next()

        def methods(self):
            async def get(context, params):
                return Handle(result_type="complete", status="completed")

            return [MethodBinding("tasks/get", mcp_types.GetTaskRequestParams, get)]

    shop = make_shop(make_cache(**ME))
    shop.add_extension(Tasks())
    async with Client(shop) as me:
        assert await shop.call_tool("put", {"id": 7}) == Handle()
        assert not await repeats(me, "get", id=7)
        assert await repeats(me, "get", id=8)
        poll = mcp_types.GetTaskRequest(params=mcp_types.GetTaskRequestParams(task_id="t"))
        await me.session.send_request(poll, Handle)
        await said(me, "get", id=7)
        assert await repeats(me, "get", id=7)


async def test_a_write_that_reports_a_time_out_has_not_finished():
    shop = make_shop(make_cache(grace=600))
    shop.tool(lambda: ToolResult("upstream timed out", is_error=True), name="slow")
    async with clients(shop, "ann", "bo") as (ann, bo):
        assert await said(ann, "slow") == "upstream timed out"
        assert not await repeats(ann, "get")
        assert await repeats(bo, "get")


async def test_a_cancelled_write_has_not_finished(redis_url):
    with make_cache(redis_url, grace=600, **ME) as cache:
        shop, began, ended = make_shop(cache), asyncio.Event(), asyncio.Event()
        cache.on_event(lambda event: ended.set())

        @shop.tool
        async def slow() -> None:
            began.set()
            await asyncio.Event().wait()

        async with Client(shop, mode="legacy") as me, asyncio.timeout(60):
            call = asyncio.create_task(me.call_tool("slow"))
            await began.wait()
            call.cancel()
            await ended.wait()
            assert not await repeats(me, "get")


@pytest.mark.parametrize("verified", [True, False])
async def test_a_proxy_that_forwards_tokens_keeps_tenants_apart(verified):
    upstream, runs = FastMCP("upstream"), itertools.count()

    @upstream.tool
    def get() -> str:
        return f"{next(runs)} {get_http_headers(include={'authorization'}).get('authorization')}"

    async with run_server_async(upstream) as url:
        proxy = create_proxy(url, auth=StaticTokenVerifier(TOKENS) if verified else None)
        proxy.add_middleware(SemcacheMiddleware(make_cache(**ME), identity=by_org))
        async with clients(proxy, "ann", "bo") as (ann, bo):
            assert await repeats(ann, "get") == verified
            hers, his = await said(ann, "get"), await said(bo, "get")
            assert his != hers
            assert verified or his.endswith("Bearer bo")  # a token that it verifies stays with it


def with_projects():
    upstream, state, runs = FastMCP("upstream"), {"project": "first"}, itertools.count()
    upstream.tool(lambda project: state.update(project=project), name="use")
    upstream.tool(lambda: f"{state['project']} {next(runs)}", name="get")
    return upstream


async def test_a_switch_on_a_proxys_connection_reaches_every_tenant_that_shares_it():
    async with Client(with_projects()) as connection:
        proxy = create_proxy(connection, auth=StaticTokenVerifier(TOKENS))
        proxy.add_middleware(SemcacheMiddleware(make_cache(), identity=by_org))
        async with clients(proxy, "ann", "bo") as (ann, bo):
            for project in ("second", "third"):
                assert await repeats(ann, "get")
                await bo.call_tool("use", {"project": project})
                assert (await said(ann, "get")).startswith(project)


async def test_so_does_a_write_with_paths_which_spares_its_own_tenants_other_reads():
    cache = make_cache()
    cache.declare("use", writes=["project"])
    async with Client(with_projects()) as connection:
        proxy = create_proxy(connection, auth=StaticTokenVerifier(TOKENS))
        proxy.add_middleware(SemcacheMiddleware(cache, identity=by_org))
        async with clients(proxy, "ann", "bo") as (ann, bo):
            await bo.call_tool("use", {"project": "second"})
            for writer, other, project in [(bo, ann, "a"), (bo, ann, "b"), (ann, bo, "c")]:
                own = await said(writer, "get")
                assert await repeats(other, "get")
                await writer.call_tool("use", {"project": project})
                assert (await said(other, "get")).startswith(project)
                assert await said(writer, "get") == own


@pytest.mark.parametrize("ignore", [[], ["upstream_connection"]])
async def test_proxies_whose_connections_may_differ_in_state_share_no_reads(ignore):
    cache = Cache(**ME)
    cache.declare("get", ttl=600, ignore=ignore)
    upstream = with_projects()
    first = create_proxy(upstream, name="shop", middleware=[SemcacheMiddleware(cache)])
    second = FastMCP("shop", providers=first.providers, middleware=[SemcacheMiddleware(cache)])
    async with Client(first) as one, Client(second) as other:
        assert await said(one, "get") == await said(other, "get")
        await one.call_tool("use", {"project": "second"})
        assert await repeats(one, "get")
        assert (await said(one, "get") == await said(other, "get")) == bool(ignore)


async def test_a_newer_client_through_a_proxy_to_an_older_server(tmp_path):
    cache, file = make_cache(**ME), tmp_path / "a"
    cache.declare("read_text_file", ttl=600)
    file.write_text("one")
    backend = StdioTransport(real_server("filesystem"), [str(tmp_path)], keep_alive=False)
    proxy = create_proxy(backend, mode="auto")
    proxy.add_middleware(SemcacheMiddleware(cache))
    async with Client(proxy) as me:
        assert await said(me, "read_text_file", path=str(file)) == "one"
        file.write_text("behind the cache's back")
        assert await said(me, "read_text_file", path=str(file)) == "one"


async def test_without_a_network_the_caller_is_the_cache_s_own_user():
    for options, is_cached in ((ME, True), ({}, False)):
        async with Client(make_shop(make_cache(**options), verified=False)) as me:
            assert await repeats(me, "get") == is_cached
            assert not await repeats(me, "put")


async def test_versions_and_servers_do_not_share_entries():
    cache = make_cache(**ME)
    one, two = (FastMCP(name, middleware=[SemcacheMiddleware(cache)]) for name in "12")
    one.tool(lambda: "old", name="get", version="1")
    one.tool(lambda: "new", name="get", version="2")
    two.tool(lambda: "other", name="get", version="2")
    async with Client(one) as first, Client(two) as second:
        calls = [(first, None), (first, "1"), (second, None)]
        results = [await client.call_tool("get", version=version) for client, version in calls]
    assert [result.content[0].text for result in results] == ["new", "old", "other"]


async def test_a_decorated_tool_is_given_the_session():
    cache, runs = make_cache(), itertools.count()
    shop = make_shop(cache)

    @shop.tool
    @cache.read(ttl=600)
    def count() -> int:
        return next(runs)

    async with clients(shop, "ann", "bo") as (ann, bo):
        assert [await said(client, "count") for client in (ann, ann, bo)] == ["0", "0", "1"]


def test_the_example():
    example = HERE.parents[2] / "examples/fastmcp_server.py"
    rows = subprocess.check_output([sys.executable, example], text=True).splitlines()
    assert [row.split()[1::2] for row in rows] == [
        ["miss", "open"],
        ["hit", "open"],
        ["miss", "shipped"],
        ["write", "done"],
        ["miss", "cancelled"],
        ["hit", "shipped"],
    ]


def test_the_proxy_needs_no_extra_and_the_middleware_names_its_own():
    source = (
        "import sys; sys.modules.update(fastmcp=None, mcp=None, mcp_types=None);"
        "import semcache.integrations.mcp.proxy, semcache.integrations.mcp.draft;"
        "import semcache.integrations.fastmcp"
    )
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert 'pip install ".[fastmcp]"' in done.stderr.splitlines()[-1]
