"""`proxy --url`, `proxy --listen` and `init --url`, as commands."""

import asyncio
import json
import os
import re
import signal
import socket
import sys
from subprocess import PIPE

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.types import ElicitResult

from semcache.cli.init import init
from semcache.cli.proxy import check_server, proxy
from semcache.declaring.config import load_config
from semcache.errors import InputError, SemcacheError
from semcache.integrations.mcp.network.serving import ListenAddress
from tests.integrations.mcp_proxy.desk import TOOLS
from tests.integrations.mcp_proxy.processes import SEMCACHE, proxied
from tests.integrations.mcp_proxy.web import (
    AUTH,
    DESK,
    SECRET,
    bearer,
    both_protocols,
    connect,
    desk_site,
    plain_http,
    repeats,
    said,
)
from tests.integrations.mcp_proxy.wire import call_line, line

HEADER = "Authorization: Bearer ${TOKEN}"


@both_protocols
async def test_a_stdio_client_before_an_http_server(tmp_path, mode):
    async def answer(context, params):
        return ElicitResult(action="accept", content={"name": "Ann"})

    async with desk_site({"Bearer key"}) as desk:
        program, *arguments = proxied(tmp_path, TOOLS, [], "--url", desk.url, "--header", HEADER)
        environment = {**os.environ, "TOKEN": "key"}
        command = StdioServerParameters(command=program, args=arguments, env=environment)
        async with Client(command, mode=mode, elicitation_callback=answer) as client:
            assert client.protocol_version == {"legacy": "2025-11-25", "auto": "2026-07-28"}[mode]
            await client.list_tools()
            assert await repeats(client, "regional", region="eu")
            assert not await repeats(client, "put")
            assert await said(client, "greet") == "hello Ann"
            await desk.stop()
            with pytest.raises(MCPError, match="can't be reached"):
                await said(client, "get")
            await desk.start()
            assert await said(client, "get") == "run 1 for key"


async def test_a_client_that_sends_everything_at_once_gets_every_reply(tmp_path):
    me = {"name": "me", "version": "1"}
    offer = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": me}
    lines = [
        line(id=0, method="initialize", params=offer),
        line(method="notifications/initialized"),
    ]
    lines += [call_line(1, "get"), b"not JSON\n", call_line(2, "put").strip()]
    async with desk_site() as desk:
        command = proxied(tmp_path, TOOLS, [], "--url", desk.url)
        process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
        output, _ = await process.communicate(b"".join(lines))
    replies = {reply["id"]: "result" in reply for reply in map(json.loads, output.splitlines())}
    assert (replies, process.returncode) == ({0: True, 1: True, 2: True, None: False}, 0)


async def test_the_gateway_keeps_its_key_from_its_server_and_stops_on_a_signal(tmp_path):
    command = proxied(tmp_path, TOOLS + AUTH, DESK, "--listen", "127.0.0.1:0")
    environment = {**os.environ, "SIGNING_KEY": SECRET, "OTHER": "passed on"}
    process = await asyncio.create_subprocess_exec(*command, stderr=PIPE, env=environment)
    try:
        url = (await process.stderr.readline()).decode().split()[-1]
        async with connect(url, bearer("ann")) as ann:
            assert await repeats(ann, "get")
            assert await said(ann, "variable", name="SIGNING_KEY") == "unset"
            assert await said(ann, "variable", name="OTHER") == "passed on"
        async with plain_http(bearer("al\x1b[2J", exp=1)) as http:
            assert (await http.post(url, json={})).status_code == 401
        assert re.fullmatch(rb"semcache: .* al\\u001b.*expired\n", await process.stderr.readline())
    finally:
        process.send_signal(signal.SIGTERM)
        _, rest = await process.communicate()  # which also waits for its server to let go
    assert (process.returncode, rest) == (0, b"")


async def test_init_lists_an_http_server(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "the-token")
    path = tmp_path / "draft.toml"
    async with desk_site({"Bearer the-token"}) as desk:
        with pytest.raises(InputError, match="refused the credentials"):
            await asyncio.to_thread(init, url=desk.url)
        await asyncio.to_thread(init, output=path, url=desk.url, header=[HEADER])
    assert {"get", "put"} < load_config(path).tools.keys()
    assert "the-token" not in path.read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"command": []}, "name one server"),
        ({"url": "http://127.0.0.1/mcp"}, "name one server"),
        ({"header": ["A: b"]}, "needs --url"),
        ({"record": None}, "give --config FILE"),
        ({"command": ["./absent"], "listen": "127.0.0.1:0"}, "can't start"),
    ],
)
def test_flags_that_do_not_fit_are_explained(tmp_path, flags, message):
    with pytest.raises(SemcacheError, match=message):
        proxy(**{"command": SEMCACHE, "record": tmp_path / "calls.jsonl", **flags})


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "semcache.integrations.mcp.network.transport")
    monkeypatch.setitem(sys.modules, "httpx2", None)
    with pytest.raises(InputError, match=r"pip install .\.\[gateway\]"):
        check_server(None, "any", None)


def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="in use"):
        ListenAddress(*taken.getsockname()).listen()
