"""Policies that go by a call's result, its arguments or the disk."""

import asyncio
import itertools
import json
import subprocess
import sys

import pytest
from fastmcp import Client, FastMCP
from fastmcp.tools import ToolResult

from semcache import Cache
from semcache.integrations.fastmcp import SemcacheMiddleware
from tests.integrations.mcp_proxy.processes import HERE, real_server
from tests.integrations.mcp_proxy.shop import repeats, said
from tests.integrations.mcp_proxy.wire import TOOLS, Wire, call_line, line, text

SEVEN, EIGHT = {"id": 7}, {"id": 8}
CLOSE = {"writes": ["orders/{@result.order}"]}
HTTP = {
    "ttl": 600,
    "read_if": {"argument": "method", "one_of": ["GET"]},
    "reads": ["pages/{url}"],
    "writes": ["pages/{url}"],
}
GET, POST = ({"method": method, "url": "a"} for method in ("GET", "POST"))


@pytest.mark.parametrize(
    ("result", "names_it"),
    [
        (text('{"order": 7}'), True),
        (text("Closed it.", structuredContent={"order": 7}), True),
        (text('[{"order": 7}]', structuredContent={"result": [{"order": 7}]}), True),
        ({"content": 2 * text('{"order": 7}')["content"]}, True),
        (text("Closed it."), False),
        (text('{"order": 7}', isError=True), False),
    ],
)
async def test_a_write_names_a_resource_in_its_result(result, names_it):
    async with Wire({**TOOLS, "close": CLOSE}) as wire:
        assert await wire.caches("get", SEVEN) and await wire.caches("get", EIGHT)
        await wire.up(call_line(1, "close"))
        assert not await wire.hits("get", EIGHT)
        await wire.down(line(id=1, result=result))
        assert not await wire.hits("get", SEVEN)
        assert await wire.hits("get", EIGHT) == names_it


async def test_a_read_names_a_resource_in_its_result():
    ticket = {"ttl": 600, "reads": ["orders/{@result.order}"], "cache_if": {"matches": "^A "}}
    reply = {"result": text("A ticket", structuredContent={"order": 7})}
    async with Wire({**TOOLS, "ticket": ticket}) as wire:
        await wire.hits("ticket", reply=reply)
        await wire.hits("put", EIGHT)
        assert await wire.hits("ticket")
        await wire.hits("put", SEVEN)
        assert not await wire.hits("ticket")


async def test_a_tool_that_reads_and_writes_keeps_its_order():
    async with Wire({"http": HTTP}) as wire:
        assert await wire.caches("http", GET)
        burst = [call_line(1, "http", POST), call_line(2, "http", GET)]
        wire.client.feed_data(b"".join(burst))
        assert [await wire.next() for _ in burst] == [("server", sent) for sent in burst]
        for id in (2, 1):
            await wire.down(line(id=id, result=text("x")))
        assert [await wire.hits("http", GET) for _ in range(2)] == [False, True]
        assert not await wire.caches("http", POST)


@pytest.mark.parametrize("ending", ["cancelled", "task"])
async def test_its_write_may_go_on_after_the_call(ending):
    async with Wire({"http": HTTP}, grace=600) as wire:
        await wire.up(call_line(1, "http", POST))
        if ending == "task":
            await wire.down(line(id=1, result={"task": {"taskId": "t", "status": "working"}}))
        else:
            await wire.up(line(method="notifications/cancelled", params={"requestId": 1}))
        assert not await wire.caches("http", GET)
        assert await wire.caches("http", {**GET, "url": "b"})


async def test_an_expired_result_takes_the_place_of_an_error_but_not_of_a_question():
    tools = {**TOOLS, "get": {"ttl": 0.3, "stale_if_error": 600}}
    async with Wire(tools) as wire:
        await wire.hits("get", reply={"result": text("old")})
        await asyncio.sleep(0.3)
        failures = [
            {"error": {"code": -32603, "message": "x"}},
            {"result": text("x", isError=True)},
        ]
        for failure in failures:
            await wire.up(call_line(1, "get"))
            wire.server.feed_data(line(id=1, **failure))
            assert json.loads((await wire.next())[1]) == json.loads(line(id=1, result=text("old")))
        await wire.hits("get", reply={"result": {"resultType": "input_required"}})  # as it is
        await wire.hits("put", SEVEN)
        await wire.hits("get", reply=failures[0])
        assert await wire.finish() == {"client": b"", "server": b""}


async def test_calls_that_waited_for_one_that_failed_each_get_an_error():
    async with Wire() as wire:
        wire.client.feed_data(b"".join(call_line(id, "pi") for id in range(8)))
        replies = {}
        while len(replies) < 8:
            peer, data = await wire.next()
            message = json.loads(data)
            if peer == "server":
                wire.server.feed_data(line(id=message["id"], result=text("no", isError=True)))
            else:
                replies[message["id"]] = message["result"]
        assert list(replies.values()) == 8 * [text("no", isError=True)]


async def test_an_audit_gives_the_fresh_result_and_finds_the_stale_one(caplog):
    async with Wire({"get": {"ttl": 600, "audit": 1}}) as wire:
        for n in (1, 2):
            assert not await wire.hits("get", reply={"result": text("same", _meta={"request": n})})
        assert "stale" not in caplog.text
        await wire.hits("get", reply={"result": text("changed")})
        assert "an audit found a stale entry" in caplog.text


async def test_a_relative_path_may_be_another_file_to_the_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_text("ours")
    async with Wire({"cat": {"ttl": 600, "files": ["path"]}}) as wire:
        assert await wire.caches("cat", {"path": str(tmp_path / "a")})
        assert not await wire.caches("cat", {"path": "a"})


def test_the_example_of_files():
    example = HERE.parents[2] / "examples/files_behind_proxy.py"
    command = [sys.executable, example, real_server("filesystem")]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == 2 * ["meet at 10"] + 2 * ["meet at 11"]
    outcomes = [row.split(maxsplit=2)[2] for row in done.stderr.splitlines() if "read_text" in row]
    hit = "hit: same_arguments"
    assert outcomes == ["miss: not_found", hit, "miss: probe_changed", hit]


async def test_all_of_them_under_fastmcp(tmp_path):
    now, runs, file = [0.0], itertools.count(), tmp_path / "a"
    cache = Cache(tenant="home", user="me", clock=lambda: now[0])
    cache.declare("get", ttl=60, reads=["orders/{id}"], stale_if_error=600)
    cache.declare("close", **CLOSE)
    cache.declare("http", **HTTP)
    cache.declare("cat", ttl=60, files=["path"])
    shop = FastMCP("shop", middleware=[SemcacheMiddleware(cache)])
    shop.tool(lambda id: ToolResult(f"run {next(runs)}", is_error=bool(now[0])), name="get")
    shop.tool(lambda: ToolResult("Closed it.", {"order": 7}), name="close")
    shop.tool(lambda url, method="GET": next(runs), name="http")
    shop.tool(lambda path: f"{file.read_text()} {next(runs)}", name="cat")
    async with Client(shop) as me:
        seven, eight = await said(me, "get", id=7), await said(me, "get", id=8)
        await said(me, "close")
        assert await said(me, "get", id=7) != seven
        assert await said(me, "get", id=8) == eight

        page = await said(me, "http", url="a")
        assert await said(me, "http", **GET) == page
        assert not await repeats(me, "http", **POST)
        assert await said(me, "http", **GET) != page

        for words in ("one", "two"):
            file.write_text(words)
            assert await repeats(me, "cat", path=str(file))
            assert (await said(me, "cat", path=str(file))).startswith(words)

        now[0] = 100.0
        assert await said(me, "get", id=8) == eight
        assert (await me.call_tool_mcp("get", {"id": 9})).is_error
