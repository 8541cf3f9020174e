"""The gateway between the official client and real servers, on both protocols."""

import asyncio
import contextlib
import socket

import pytest
from mcp import MCPError
from mcp.types import CreateMessageResult, ElicitResult, TextContent

from tests.integrations.mcp_proxy.desk import make_desk
from tests.integrations.mcp_proxy.processes import real_server
from tests.integrations.mcp_proxy.web import (
    DESK,
    Site,
    both_protocols,
    connect,
    desk_site,
    gateway,
    plain_http,
    repeats,
    said,
)


@pytest.fixture
async def desk():
    async with desk_site() as site:
        yield site


def person(name, barrier):
    """A client's answers. It gives none until another client has been asked too."""

    async def elicit(context, params):
        await barrier.wait()
        return ElicitResult(action="accept", content={"name": name})

    async def sample(context, params):
        words = TextContent(type="text", text=name)
        return CreateMessageResult(role="assistant", content=words, model="none")

    return {"elicitation_callback": elicit, "sampling_callback": sample}


async def progress_of(client, words):
    seen = []

    async def on_progress(done, total, message):
        seen.append((done, message))

    await client.call_tool("steps", {"words": words}, progress_callback=on_progress)
    return seen


async def hung(client, id):
    """A write that has reached the server, and never ends."""
    began = asyncio.Event()

    async def on_progress(*_):
        began.set()

    call = asyncio.create_task(client.call_tool("hang", {"id": id}, progress_callback=on_progress))
    await began.wait()
    return call


@both_protocols
@pytest.mark.parametrize("kind", ["http", "stdio"])
async def test_two_clients_share_entries_and_each_gets_its_own_messages(tmp_path, desk, kind, mode):
    barrier, changed = asyncio.Barrier(2), asyncio.Event()

    async def on_message(message):
        if getattr(message, "method", None) == "notifications/tools/list_changed":
            changed.set()

    async with (
        asyncio.timeout(120),
        gateway(tmp_path, desk.url if kind == "http" else DESK) as site,
        connect(site.url, mode=mode, message_handler=on_message, **person("Ann", barrier)) as ann,
        connect(site.url, mode=mode, **person("Bo", barrier)) as bo,
    ):
        assert ann.protocol_version == {"legacy": "2025-11-25", "auto": "2026-07-28"}[mode]
        assert ann.server_info.name == "desk"
        await ann.list_tools(), await bo.list_tools()
        first, other = await ann.call_tool("get", {"id": 7}), await said(ann, "get", id=8)
        assert await bo.call_tool("get", {"id": 7}) == first
        assert not await repeats(bo, "put", id=7)
        assert await ann.call_tool("get", {"id": 7}) != first
        assert await said(bo, "get", id=8) == other
        assert await repeats(ann, "regional", region="zürich")
        assert (await ann.call_tool("get", {"id": "no number"})).is_error

        assert await asyncio.gather(progress_of(ann, "a"), progress_of(bo, "b")) == [
            [(1, "a"), (2, "a")],
            [(1, "b"), (2, "b")],
        ]
        greetings = await asyncio.gather(said(ann, "greet"), said(bo, "greet"))
        assert greetings == ["hello Ann", "hello Bo"]
        assert [await said(client, "muse") for client in (ann, bo)] == ["Ann", "Bo"]

        call = await hung(ann, 9)
        assert await said(ann, "hanging") == "1"
        call.cancel()
        while await said(ann, "hanging") != "0":
            await asyncio.sleep(0.01)
        assert not await repeats(bo, "get", id=9)  # the write may yet commit

        listening = ann.listen(tools_list_changed=True) if mode == "auto" else None
        async with listening or contextlib.nullcontext() as stream:
            await said(ann, "upgrade")
            await (anext(aiter(stream)) if listening else changed.wait())


@both_protocols
async def test_a_lost_server_gives_errors_and_then_recovers(tmp_path, desk, mode):
    async with (
        gateway(tmp_path, desk.url, "grace = 600") as site,
        connect(site.url, mode=mode) as client,
        plain_http() as http,
    ):
        kept = await said(client, "get", id=1)
        call = await hung(client, 2)
        await desk.stop()
        with pytest.raises(MCPError, match="failed before it answered"):
            await call
        for tool in ("get", "put"):
            with pytest.raises(MCPError, match="can't be reached"):
                await said(client, tool, id=3)
        assert await said(client, "get", id=1) == kept
        assert (await http.get(f"{site.root}/health")).json()["upstream"] == "down"

        await desk.start()
        assert len(set(await asyncio.gather(*(said(client, "put", id=4) for _ in range(3))))) == 3
        assert await repeats(client, "get", id=3)  # that write never left
        assert not await repeats(client, "get", id=2)  # and this one may yet commit
        health = await http.get(f"{site.root}/health")
        assert (health.status_code, health.json()) == (200, {"status": "ok", "upstream": "up"})


async def test_a_server_that_exits_is_started_again(tmp_path):
    async with (
        gateway(tmp_path, DESK, "grace = 0") as site,
        connect(site.url, mode="legacy") as client,
    ):
        with pytest.raises(MCPError, match="has exited"):
            await said(client, "crash")
        assert await said(client, "put") == "run 1 for any"
        assert await repeats(client, "get")


async def test_a_server_may_say_400_for_a_session_that_is_gone(tmp_path):
    def make_app():
        app = make_desk().streamable_http_app()

        async def altered(scope, receive, send):
            await app(scope, receive, lambda m: send({**m, "status": 400} if gone(m) else m))

        return altered

    def gone(message):
        return message.get("status") == 404

    async with (
        Site(make_app) as desk,
        gateway(tmp_path, desk.url) as site,
        connect(site.url, mode="legacy") as client,
    ):
        await said(client, "put")
        await desk.stop()
        await desk.start()
        assert await said(client, "put") == "run 1 for any"


async def test_a_client_may_come_while_the_server_is_down(tmp_path, desk):
    await desk.stop()
    async with gateway(tmp_path, desk.url) as site:
        with pytest.RaisesGroup(
            pytest.RaisesExc(MCPError, match="can't be reached"), flatten_subgroups=True
        ):
            async with connect(site.url):
                pass
        await desk.start()
        async with connect(site.url) as client:
            assert await repeats(client, "get")


async def test_a_server_that_stays_silent_is_given_up_on(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/mcp"
        async with (
            gateway(tmp_path, url, tables="[proxy]\ntimeout = 0.05") as site,
            connect(site.url, mode="2026-07-28") as client,
        ):
            with pytest.raises(MCPError, match="ReadTimeout"):
                await said(client, "get")


async def test_a_question_ends_with_the_session_that_asked_it(tmp_path, desk):
    asked = asyncio.Event()

    async def elicit(context, params):
        asked.set()
        await asyncio.Event().wait()

    async with (
        asyncio.timeout(60),
        gateway(tmp_path, desk.url) as site,
        connect(site.url, mode="legacy", elicitation_callback=elicit) as client,
    ):
        call = asyncio.create_task(said(client, "greet"))
        await asked.wait()
        await desk.stop()
        with pytest.raises(MCPError):
            await call
        await desk.start()
        await said(client, "put")
        assert await repeats(client, "get")  # which it would not, beside an open question


async def test_sessions_are_limited_but_idle_users_make_room(tmp_path, desk):
    async with (
        gateway(tmp_path, desk.url, tables="[proxy]\nmax_sessions = 1") as site,
        connect(site.url) as idle,
        connect(site.url, mode="legacy") as client,
    ):
        assert await repeats(client, "get")
        with pytest.raises(MCPError, match="max_sessions"):
            await said(idle, "get")


async def test_a_newer_client_before_an_older_stdio_server(tmp_path):
    file = tmp_path / "a"
    file.write_text("one")
    command = [real_server("filesystem"), str(tmp_path)]
    async with gateway(tmp_path, command, "tools.read_text_file.ttl = 600") as site:
        for _ in range(2):
            async with connect(site.url) as client:
                assert await said(client, "read_text_file", path=str(file)) == "one"
            file.write_text("behind the cache's back")


async def test_two_gateways_on_one_store(tmp_path, desk, redis_url):
    store = f'store = "{redis_url}"'
    async with (
        gateway(tmp_path, desk.url, store) as one,
        gateway(tmp_path, desk.url, store) as two,
        connect(one.url) as first,
        connect(two.url) as second,
    ):
        before = await said(first, "get")
        assert await said(second, "get") == before
        await said(second, "put")
        assert await said(first, "get") != before


async def test_metrics_and_the_end_of_a_session(tmp_path, desk):
    async with gateway(tmp_path, desk.url) as site, plain_http() as http:
        async with connect(site.url, mode="legacy") as client:
            assert await repeats(client, "get")
            text = (await http.get(f"{site.root}/metrics")).text
        assert "semcache_gateway_channels 1.0" in text
        assert 'outcome="hit",reason="same_arguments",tier="exact",tool="get"} 1.0' in text
        async with asyncio.timeout(30):
            while "channels 0.0" not in (await http.get(f"{site.root}/metrics")).text:
                await asyncio.sleep(0.01)
