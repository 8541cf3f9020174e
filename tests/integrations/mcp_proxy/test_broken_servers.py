"""The gateway before servers whose streams break, and whose replies are odd or huge."""

import asyncio
import json

import pytest
from mcp import MCPError, types
from starlette.responses import Response

from semcache.integrations.mcp import messages
from semcache.integrations.mcp.framing import MAX_LINE
from semcache.integrations.mcp.network import notifications
from tests.integrations.mcp_proxy.desk import make_desk
from tests.integrations.mcp_proxy.processes import script
from tests.integrations.mcp_proxy.web import Site, connect, desk_site, gateway, repeats, said
from tests.integrations.mcp_proxy.wire import Wire, call_line, line, text

NEWER = {"mode": "2026-07-28"}


async def eventually(condition):
    async with asyncio.timeout(30):
        while not await condition():
            await asyncio.sleep(0.01)


def desk_but(intercept):
    """The desk, unless `intercept(request's scope)` gives an app to answer in its place."""

    def make_app():
        desk = make_desk().streamable_http_app()

        async def app(scope, receive, send):
            await ((scope["type"] == "http" and intercept(scope)) or desk)(scope, receive, send)

        return app

    return Site(make_app)


def events(data):
    return Response(data, media_type="text/event-stream")


def is_put(scope):
    return (b"mcp-name", b"put") in scope["headers"]


@pytest.mark.parametrize(
    "reply",
    [
        events("data: {\n\n"),
        Response("{", media_type="application/json"),
        Response("<html>", media_type="text/html"),
        Response(status_code=202),
    ],
)
async def test_a_write_with_no_usable_reply_may_have_run(tmp_path, reply):
    async with (
        desk_but(lambda scope: is_put(scope) and reply) as desk,
        gateway(tmp_path, desk.url, "grace = 600") as site,
        connect(site.url, **NEWER) as client,
    ):
        with pytest.raises(MCPError) as error:
            await said(client, "put", id=7)
        assert error.value.error.data == {messages.MAY_HAVE_RUN: True}
        assert not await repeats(client, "get", id=7)


async def test_so_may_one_whose_stream_cannot_be_resumed(tmp_path):
    def intercept(scope):
        if is_put(scope):
            desk.stop_listening()
            return Response(
                "id: 1\nretry: 1\ndata: \n\n", 200, {"connection": "close"}, "text/event-stream"
            )

    async with (
        desk_but(intercept) as desk,
        gateway(tmp_path, desk.url) as site,
        connect(site.url, **NEWER) as client,
    ):
        with pytest.raises(MCPError, match="reconnection attempts") as error:
            await said(client, "put", id=7)
        assert error.value.error.data == {messages.MAY_HAVE_RUN: True}


async def broken_stream(scope, receive, send):
    headers = [(b"content-type", b"text/event-stream")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})


@pytest.mark.parametrize("failure", [Response(status_code=503), broken_stream])
async def test_notifications_resume_after_any_number_of_failures(tmp_path, monkeypatch, failure):
    monkeypatch.setattr(notifications, "FIRST_RETRY_SECONDS", 0.005)
    monkeypatch.setattr(notifications, "LAST_RETRY_SECONDS", 0.005)
    failing, attempts = True, []

    def intercept(scope):
        if scope["method"] == "GET":
            attempts.append(failing)
            return failing and failure

    async def changes():
        return await said(client, "get") != before

    async with (
        desk_but(intercept) as desk,
        gateway(tmp_path, desk.url, "tools.upgrade.writes = []") as site,
        connect(site.url, mode="legacy") as client,
    ):
        before = await said(client, "get")
        await eventually(lambda: asyncio.sleep(0, len(attempts) > 5))
        failing = False
        await eventually(lambda: asyncio.sleep(0, False in attempts))
        if failure is not broken_stream:  # something may have changed in the meantime
            await eventually(changes)
        await eventually(lambda: repeats(client, "get"))
        before = await said(client, "get")
        await said(client, "upgrade")
        await eventually(changes)


async def test_a_server_without_a_notification_stream_is_asked_once(tmp_path, monkeypatch):
    monkeypatch.setattr(notifications, "FIRST_RETRY_SECONDS", 0)
    attempts = []

    def intercept(scope):
        if scope["method"] == "GET":
            attempts.append(scope)
            return Response(status_code=405)

    async with (
        desk_but(intercept) as desk,
        gateway(tmp_path, desk.url) as site,
        connect(site.url, mode="legacy") as client,
    ):
        assert await repeats(client, "get")
        assert len(attempts) == 1


async def test_a_quiet_subscription_is_not_timed_out(tmp_path):
    async with (
        desk_site() as desk,
        gateway(tmp_path, desk.url, tables="[proxy]\ntimeout = 1") as site,
        connect(site.url) as client,
        client.listen(tools_list_changed=True) as stream,
    ):
        await asyncio.sleep(1.2)
        await said(client, "upgrade")
        assert await anext(aiter(stream))


async def test_a_subscription_that_broke_may_have_missed_a_change():
    acknowledged = line(method="notifications/subscriptions/acknowledged")
    async with Wire() as wire:
        assert await wire.caches("pi")
        for id, hits in ((1, True), (2, False)):
            await wire.up(line(id=id, method="subscriptions/listen"))
            await wire.down(acknowledged)
            assert await wire.hits("pi") == hits
            await wire.down(line(id=id, error={"code": -32000, "message": "cut"}))


ODD_SERVER = f"""
import json, sys
def reply(m, **body): print(json.dumps({{"jsonrpc": "2.0", "id": m["id"], **body}}))
def say(m, text): reply(m, result={{"content": [{{"type": "text", "text": text}}],
    "resultType": "complete"}})
for n, m in enumerate(map(json.loads, sys.stdin)):
    how = m["params"].get("arguments", {{}}).get("how")
    if m["method"] != "tools/call": reply(m, error={{"code": -32601, "message": "no"}})
    elif how == "null": reply(m, result=None)
    elif how == "code": reply(m, error={{"code": "ENOENT", "message": "no such file"}})
    elif how == "deep": reply(m, result={{"tree": json.loads("[" * 300 + "]" * 300)}})
    elif how == "held": held = m
    elif how == "huge": say(m, "x" * {MAX_LINE}); say(held, "done")
    else: print("a line of its log"); say(m, str(n))
"""


def call(client, tool, **arguments):
    """Without the listing that `call_tool` asks for."""
    params = types.CallToolRequestParams(name=tool, arguments=arguments)
    return client.session.send_request(types.CallToolRequest(params=params), types.CallToolResult)


async def test_odd_and_huge_replies_concern_only_their_own_calls(tmp_path):
    async def is_cached(id):
        return await call(client, "get", id=id) == await call(client, "get", id=id)

    async with (
        asyncio.timeout(120),
        gateway(tmp_path, script(ODD_SERVER), "grace = 600") as site,
        connect(site.url, **NEWER) as client,
    ):
        held = asyncio.create_task(call(client, "put", id=0, how="held"))
        for id, how in enumerate(("null", "code", "deep"), 1):
            with pytest.raises(MCPError, match="not well-formed"):
                await call(client, "put", id=id, how=how)
            assert not await is_cached(id)
        assert len((await call(client, "steps", how="huge")).content[0].text) == MAX_LINE
        assert (await held).content[0].text == "done"
        assert await is_cached(0)


@pytest.mark.parametrize("order", [("id", "result"), ("result", "id")])
async def test_between_stdio_ends_too(order):
    fields = {"id": 2, "result": text("x" * 3000)}
    huge = line(**{name: fields[name] for name in order})
    async with Wire(limit=1000, grace=600) as wire:
        await wire.up(call_line(1, "put", {"id": 7}))
        await wire.up(call_line(2, "put", {"id": 8}))
        wire.server.feed_data(huge)
        passed = b""
        while not passed.endswith(b"\n"):
            passed += (await wire.next())[1]
        assert json.loads(passed) == json.loads(huge)
        await wire.down(line(id=1, result=text("done")))
        assert await wire.caches("get", {"id": 7})
        assert not await wire.caches("get", {"id": 8})
