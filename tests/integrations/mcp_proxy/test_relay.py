"""What the relay stores, and what tells its entries apart."""

import json

import pytest

from tests.integrations.mcp_proxy.wire import Wire, call_line, line, text

SEVEN, EIGHT = {"id": 7}, {"id": 8}
VERSION = "io.modelcontextprotocol/protocolVersion"


@pytest.fixture
async def wire():
    async with Wire() as wire:
        yield wire


async def test_a_repeat_hits_until_a_write_reaches_it(any_store):
    async with Wire(store=any_store) as wire:
        assert not await wire.hits("get", SEVEN, {"result": text("open")})
        assert await wire.hits("get", SEVEN)
        assert wire.result == text("open")
        assert not await wire.hits("get", EIGHT)
        assert not await wire.caches("put", SEVEN)
        assert not await wire.hits("get", SEVEN)
        assert await wire.hits("get", EIGHT)
        await wire.down(line(method="notifications/tools/list_changed"))
        assert not await wire.hits("get", EIGHT)


async def test_hints_are_no_policy(wire):
    hints = {"readOnlyHint": True, "idempotentHint": True}
    await wire.ask("tools/list", {"tools": [{"name": "now", "annotations": hints}]})
    assert await wire.caches("get", SEVEN) and await wire.caches("pi")
    assert not await wire.caches("think")
    assert await wire.hits("get", SEVEN)
    assert not await wire.caches("now", reply={"result": text("noon", ttlMs=9e9)})
    assert not await wire.hits("get", SEVEN)
    assert await wire.hits("pi")


async def test_ttl_ms_and_cache_scope_do_not_apply_to_calls(wire):
    assert await wire.caches("pi", reply={"result": text("3", ttlMs=0, cacheScope="private")})


@pytest.mark.parametrize(
    "reply",
    [
        {"result": text("no", isError=True)},
        {"error": {"code": -32602, "message": "no"}},
        {"result": {"resultType": "input_required", "requestState": "s"}},
        {"result": text("", resultType="input_required", inputRequests={})},
        {"result": text("", task={"taskId": "t", "status": "working"})},
        {"result": text("", resultType="task", taskId="t")},
        {"result": text("", resultType="of the future")},
        {"result": None},
        {"result": text("\ud800")},
        {"result": text("x", structuredContent={"x": float("nan")})},
    ],
)
async def test_only_a_final_good_result_is_stored(wire, reply):
    assert not await wire.caches("get", SEVEN, reply=reply)
    assert await wire.caches("get", SEVEN)


@pytest.mark.parametrize("more", [{"inputResponses": {}}, {"requestState": "s"}, {"task": {}}])
async def test_a_continuation_or_task_is_neither_stored_nor_answered(wire, more):
    await wire.hits("get", SEVEN, **more)
    assert not await wire.hits("get", SEVEN)
    assert not await wire.hits("get", SEVEN, **more)
    assert await wire.hits("get", SEVEN)
    await wire.hits("put", SEVEN, **more)
    assert not await wire.hits("get", SEVEN)


@pytest.mark.parametrize("asked_first", [True, False])
async def test_a_call_that_overlaps_a_request_from_the_server_is_not_stored(wire, asked_first):
    steps = [
        lambda: wire.up(call_line(1, "get", SEVEN)),
        lambda: wire.down(line(id=1, method="elicitation/create")),  # its ids are its own
    ]
    for step in reversed(steps) if asked_first else steps:
        await step()
    await wire.up(line(id=1, result={"action": "accept"}))
    await wire.down(line(id=1, result=text("as you said")))
    assert not await wire.hits("get", SEVEN)
    assert await wire.hits("get", SEVEN)


async def test_what_in_meta_is_part_of_the_key():
    async with Wire(ignore=["turn"]) as wire:
        await wire.hits("pi", _meta={VERSION: "2026-07-28", "progressToken": 1})
        trace = {"progressToken": 2, "traceparent": "00-a-b-01", "claudecode/toolUseId": "t"}
        trace |= {"callId": "c", "itemId": "i", "x-codex-turn-metadata": {"turn_id": "u"}}
        assert await wire.hits("pi", _meta={VERSION: "2026-07-28", "turn": 5, **trace})
        assert not await wire.hits("pi", _meta={VERSION: "2027-01-01"})
        assert not await wire.hits("pi", _meta={VERSION: "2026-07-28", "locale": "fr"})


async def test_what_keeps_proxies_on_one_store_apart(tmp_path):
    async def hits(protocol="2025-11-25", version="1", root="file:///a", **options):
        async with Wire(store=f"sqlite:///{tmp_path}/c.db", **options) as wire:
            info = {"name": "s", "version": version}
            await wire.ask("initialize", {"protocolVersion": protocol, "serverInfo": info})
            await wire.down(line(id=0, method="roots/list"))
            await wire.up(line(id=0, result={"roots": [{"uri": root}]}))
            return [await wire.hits("get", SEVEN), await wire.hits("rates")]

    assert await hits() == [False, False]
    assert await hits() == [True, True]
    for other in ({"server": "t"}, {"protocol": "2025-06-18"}, {"version": "2"}, {"root": "b"}):
        assert await hits(**other) == [False, False]
    assert await hits(user="other") == await hits(tenant="other") == [False, True]


async def test_a_write_through_one_proxy_reaches_another(shared_url):
    async with Wire(store=shared_url) as one, Wire(store=shared_url, server="other") as two:
        assert await one.caches("get", SEVEN)
        await two.hits("put", SEVEN)
        assert not await one.hits("get", SEVEN)


@pytest.mark.parametrize("change", ["tools/list_changed", "resources/updated", "roots", "list"])
async def test_a_change_invalidates_even_what_reads_nothing(wire, change):
    await wire.ask("tools/list", {"tools": [{"name": "get"}], "nextCursor": "2"})
    await wire.ask("tools/list", {"tools": [{"name": "pi"}]}, cursor="2")
    for name in ("get", "pi", "rates"):
        await wire.hits(name)
    await wire.ask("tools/list", {"tools": [{"name": "pi"}, {"name": "get"}]})
    assert await wire.hits("pi")
    await wire.up(call_line(1, "pi", {"digits": 9}))
    if change == "list":
        await wire.ask("tools/list", {"tools": [{"name": "get"}, {"name": "pi", "title": "π"}]})
    elif change == "roots":
        await wire.up(line(method="notifications/roots/list_changed"))
    else:
        await wire.down(line(method=f"notifications/{change}"))
    await wire.down(line(id=1, result=text("from before")))
    assert not any([await wire.hits(name) for name in ("get", "pi", "rates")])
    assert not await wire.hits("pi", {"digits": 9})


async def test_an_empty_cursor_does_not_end_a_list(wire):
    for _ in range(2):
        await wire.ask("tools/list", {"tools": [{"name": "get"}], "nextCursor": ""})
        await wire.ask("tools/list", {"tools": [{"name": "pi"}]}, cursor="")
        hit = await wire.hits("pi")
    assert hit


async def test_namesakes_with_different_schemas_share_nothing(tmp_path):
    async def hits(default):
        async with Wire(store=f"sqlite:///{tmp_path}/c.db") as wire:
            schema = {"properties": {"digits": {"default": default}}}
            await wire.ask("tools/list", {"tools": [{"name": "pi", "inputSchema": schema}]})
            return await wire.hits("pi")

    assert [await hits(3), await hits(3), await hits(9)] == [False, True, False]


@pytest.mark.parametrize("id", [b"1e2", b'"\\u00e9"', b"123456789012345678901234567890", b'""'])
async def test_a_hit_keeps_the_spelling_of_its_id_and_result(wire, id):
    result = b'{"content":[ ],"structuredContent":{"n":[1.10,1e400,-0,%b],"s":"\\/"}}' % (b"9" * 40)
    await wire.up(call_line(1, "pi"))
    await wire.down(b'{"result":%b,"id":1}\r\n' % result)
    wire.client.feed_data(b'{"id":%b,"method":"tools\\/call","params":{"name":"pi"}}\n' % id)
    assert await wire.next() == (
        "client",
        b'{"jsonrpc":"2.0","id":%b,"result":%b}\n' % (id, result),
    )


async def test_numbers_that_are_one_float_are_different_arguments(wire):
    numbers = [b"0.1", b"0.10000000000000001", b"1", b"1.0", b'"1"', b"true"]
    for id, number in enumerate([*numbers, b"%d" % 2**70, b"%d" % (2**70 + 1)]):
        await wire.up(call_line(id, "pi", {"x": None}).replace(b"null", number))
        await wire.down(line(id=id, result=text("x")))
    assert await wire.hits("pi", {"x": 0.1})


async def test_a_pattern_is_searched_in_the_text():
    tools = {"get": {"ttl": 60, "cache_if": {"matches": "^[A-Z]", "not_matches": "^Error"}}}
    async with Wire(tools) as wire:
        assert not await wire.caches("get", reply={"result": text("Error: busy")})
        assert await wire.caches("get", reply={"result": text("No Error")})


async def test_shadow_mode_and_refresh_ahead_give_one_reply_to_each_call():
    tools = {"pi": {"ttl": 60, "shadow": True}, "get": {"ttl": 60, "refresh_ahead": 1e-9}}
    async with Wire(tools) as wire:
        assert not await wire.caches("pi")
        assert await wire.caches("get")
        assert await wire.finish() == {"client": b"", "server": b""}


async def test_a_result_too_large_to_store_passes_through():
    async with Wire(max_entry_bytes=1000) as wire:
        assert not await wire.caches("pi", reply={"result": text("x" * 2000)})


async def test_with_the_store_down_reads_run_and_a_write_can_be_refused(server):
    server.stop()
    async with Wire(store=server.url, on_outage="refuse") as wire:
        assert not await wire.caches("get", SEVEN)
        await wire.down(line(method="notifications/tools/list_changed"))
        wire.client.feed_data(call_line("w", "put", SEVEN))
        peer, data = await wire.next()
        assert (peer, json.loads(data)["id"]) == ("client", "w")
        assert "did not run put" in json.loads(data)["error"]["message"]
