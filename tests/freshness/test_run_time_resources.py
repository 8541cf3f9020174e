"""Resources that a result names, or that a running read adds."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from semcache import ConfigError

ROW = {"customer_id": 7}
TEXT = {"type": "text", "text": json.dumps(ROW)}
RESULTS = {
    "dict": ROW,
    "object": SimpleNamespace(**ROW),
    "list": [{"customer_id": "9"}, ROW],
    "JSON text": json.dumps([ROW]),
    "MCP text": {"content": [TEXT], "isError": False},
    "MCP structure": {"content": [], "structuredContent": {"result": [ROW]}},
}
IN_DOUBT = [
    {},
    None,
    "done",
    [],
    [ROW, {}],
    {"customer_id": {}},
    {"content": [TEXT], "isError": True},
]


@pytest.fixture
def desk(stored_app):
    app = stored_app
    app.cache.declare("customer", ttl=600, reads=["customers/{id}"])
    app.cache.declare("close", writes=["tickets/{id}", "customers/{@result.customer_id}"])

    async def cached():
        """Which of two customers hit. Both are cached afterwards, if they can be."""
        found = []
        for number in (7, 8):
            await app.call("customer", {"id": number})
            found += [number] * (app.last.outcome == "hit")
        return found

    async def depend(*paths):
        await app.io.call(app.cache.adepend if app.io.is_async else app.cache.depend, *paths)

    app.cached, app.depend = cached, depend
    return app


async def test_a_write_reaches_only_what_its_result_names(desk):
    await desk.cached()
    for shape, result in RESULTS.items():
        await desk.call("close", {"id": 1}, result)
        assert await desk.cached() == [8], shape
    for result in IN_DOUBT:
        await desk.call("close", {"id": 1}, result)
        assert await desk.cached() == [], result


@pytest.mark.parametrize(("fails", "left"), [(False, [8]), (True, [])])
async def test_reads_go_to_the_tool_while_it_runs(desk, fails, left):
    gate = desk.gate()

    @desk.write(writes=["customers/{@result}"])
    async def slow():
        await gate.pause()
        return 1 / 0 if fails else 7

    await desk.cached()
    write = desk.start(slow())
    await gate.reached()
    assert (await desk.cached(), desk.last.reason) == ([], "write_in_progress")
    await desk.call("close", {"id": 1}, {"customer_id": 9})
    assert await desk.cached() == []
    gate.open()
    await asyncio.wait([write])
    assert isinstance(write.exception(), ZeroDivisionError) is fails
    assert await desk.cached() == left


async def test_another_write_to_the_parent_is_not_undone(desk):
    @desk.write(writes=["customers/{@result}"])
    async def outer():
        await desk.invalidate("customers")
        return 7

    await desk.cached()
    await outer()
    assert await desk.cached() == []


async def test_a_read_depends_on_what_its_result_names(desk):
    desk.cache.declare("ticket", ttl=60, reads=["customers/{@result.customer_id}"])
    for result, survives in (ROW, True), ({}, False):
        await desk.call("ticket", {"n": survives}, result)
        await desk.invalidate("customers/8")
        assert (await desk.call("ticket", {"n": survives}, "new") == result) is survives
    await desk.invalidate("customers/7")
    assert await desk.call("ticket", {"n": True}, "new") == "new"


@pytest.mark.parametrize("by", ["result", "depend"])
async def test_a_write_during_the_fetch_keeps_it_out(desk, by):
    gate = desk.gate()

    @desk.read(reads=["customers/{@result.customer_id}"] if by == "result" else [])
    async def ticket():
        await gate.pause()
        await desk.depend(*["customers/7"] * (by == "depend"))
        return ROW

    read = desk.start(ticket())
    await gate.reached()
    await desk.call("close", {"id": 1}, ROW)
    gate.open()
    await read
    assert desk.last.not_stored == "raced_write"


@pytest.mark.parametrize("path", ["customers/7", "public:rates", "repos/acme/api/issues"])
async def test_depend(desk, path):
    desk.cache.declare("push", writes=["repos/{repo}", "customers/7", "public:rates"])

    @desk.read(reads=[])
    async def look():
        await desk.depend(path)

    @desk.workflow()
    async def flow():
        await look()

    await desk.depend(path)  # outside a read
    await flow()
    await desk.invalidate("customers/8", "public:news", "repos/acme/web")
    await flow()
    assert desk.runs == ["flow", "look"]
    await desk.invalidate(path)
    await flow()
    await desk.call("push", {"repo": "acme/api"})
    await flow()
    assert desk.runs.count("look") == 3


async def test_a_public_read_cannot_depend_on_a_tenant(desk):
    @desk.read(scope="public")
    async def look():
        await desk.depend("customers/7")

    await look()
    assert desk.last.not_stored == "nested_narrower_scope"


def test_a_misspelt_placeholder(app):
    with pytest.raises(ConfigError, match=r"\{@result.field\}"):
        app.cache.declare("close", writes=["customers/{@reslt.id}"])
