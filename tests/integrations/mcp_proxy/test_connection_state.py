"""Connections to a server that keeps a project or page for each of them."""

import pytest

from tests.integrations.mcp_proxy.web import connect, desk_site, gateway, repeats, said
from tests.integrations.mcp_proxy.wire import TOOLS, Wire, line

SEVEN, EIGHT = {"id": 7}, {"id": 8}


@pytest.fixture
def store(tmp_path):
    return f"sqlite:///{tmp_path}/cache.db"


@pytest.mark.parametrize("write", ["undeclared", "put", "unreadable", "answer", "continuation"])
async def test_a_connection_shares_no_reads_of_what_it_wrote(store, caplog, write):
    async with Wire(store=store, grace=0) as one, Wire(store=store) as other:
        if write == "unreadable":
            await one.up(line(method="tools/call", params={"name": "put"}))
        elif write == "answer":
            await one.down(line(id="q", method="elicitation/create"))
            await one.up(line(id="q", result={"action": "accept"}))
        elif write == "continuation":
            await one.hits("get", inputResponses={"project": "other"})
        else:
            await one.hits(write, SEVEN)
        for first, second in ((one, other), (other, one)):
            await other.down(line(method="notifications/tools/list_changed"))
            assert await first.caches("get", SEVEN) and await first.caches("pi")
            assert not await second.hits("get", SEVEN)
            assert await second.hits("pi")
        assert await other.caches("get", {"id": 9})
        assert await one.hits("get", {"id": 9}) == (write == "put")
    assert caplog.text.count("stateless = true") == 1


@pytest.mark.parametrize(
    ("mode", "tables", "shares"),
    [("legacy", "", False), ("legacy", "[proxy]\nstateless = true", True), ("auto", "", True)],
)
async def test_over_http_only_a_session_has_state(tmp_path, caplog, mode, tables, shares):
    async with (
        desk_site() as desk,
        gateway(tmp_path, desk.url, tables=tables) as site,
        connect(site.url, {"authorization": "ann"}, mode=mode) as one,
        connect(site.url, {"authorization": "bob"}, mode=mode) as other,
    ):
        for client in (one, other):
            await said(client, "undeclared")
        assert await repeats(one, "shared") and await repeats(other, "shared")
        assert (await said(one, "shared") == await said(other, "shared")) == shares
    assert ("stateless = true" in caplog.text) != shares


async def test_a_write_with_no_paths_reaches_public_reads_as_in_the_library():
    rule = {"argument": "method", "one_of": ["GET"]}
    named = {"ttl": 600, "scope": "public", "reads": ["public:rates"]}
    tools = {**TOOLS, "named": named, "bare": {}, "http": {**named, "read_if": rule}}
    async with Wire(tools) as wire:
        for write in ("undeclared", "bare"):
            assert await wire.caches("rates") and await wire.caches("named")
            await wire.hits(write)
            assert not await wire.hits("rates") and await wire.hits("named")
        assert await wire.caches("http", {"method": "GET"})
        await wire.hits("http", {"method": "PUT"})
        assert not await wire.hits("http", {"method": "GET"})


async def test_an_error_without_its_flag_is_stored_only_if_a_pattern_allows():
    reply = {"result": {"content": [{"type": "text", "text": "Error: no such order"}]}}
    async with Wire({**TOOLS, "log": {"ttl": 600, "cache_if": {"matches": "."}}}) as wire:
        assert not await wire.caches("pi", reply=reply)
        assert await wire.caches("log", reply=reply)
