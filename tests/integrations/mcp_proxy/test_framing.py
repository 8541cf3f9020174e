"""Whatever the bytes, and however they are cut up, they arrive as they were sent."""

import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semcache.integrations.mcp.framing import lines
from tests.integrations.mcp_proxy.wire import TOOLS, Wire, call_line, line, text

SEVEN = {"id": 7}

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
names = st.sampled_from(["id", "name", "taskId", "status", "tasks", "tools", "requestId", "_meta"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner), max_leaves=5
)
methods = st.sampled_from(
    ["tools/call", "tools/list", "ping", "roots/list", "tasks/get", "notifications/tasks"]
)
objects = st.fixed_dictionaries(
    {},
    optional={
        "id": st.integers(0, 2) | values,
        "method": methods | values,
        "params": values
        | st.fixed_dictionaries({"name": st.just("put"), "arguments": values, "_meta": values}),
        "result": values,
        "error": values,
    },
)
any_lines = (objects | st.lists(objects, max_size=2)).map(lambda v: json.dumps(v).encode())
streams = st.lists(any_lines | st.binary(max_size=300), max_size=8).map(b"\n".join)


async def feed(reader, data, size):
    for start in range(0, len(data), size):
        reader.feed_data(data[start : start + size])
        await asyncio.sleep(0)


@given(
    st.lists(st.sampled_from([b"a", b"bcd", b"\n", b"\r"])), st.integers(1, 9), st.integers(1, 9)
)
def test_lines_are_split_at_newlines_only(parts, size, limit):
    async def split(data):
        reader, found = asyncio.StreamReader(limit), []
        feeding = asyncio.create_task(feed(reader, data, size))
        feeding.add_done_callback(lambda _: reader.feed_eof())
        async for head, rest in lines(reader):
            found.append(head + b"".join([piece async for piece in rest] if rest else []))
            assert bool(rest) == (len(found[-1].removesuffix(b"\n")) > limit)
        return found

    data = b"".join(parts)
    *whole, last = data.split(b"\n")
    assert asyncio.run(split(data)) == [part + b"\n" for part in whole] + [last] * bool(last)


@settings(max_examples=150)
@given(streams, streams, st.integers(1, 200))
def test_all_but_hits_is_relayed_byte_for_byte(up, down, size):
    async def relay():
        async with Wire(limit=200) as wire:
            await asyncio.gather(feed(wire.client, up, size), feed(wire.server, down, size))
            return await wire.finish()

    assert asyncio.run(relay()) == {"server": up, "client": down}


@pytest.mark.parametrize("junk", [b"\n", b"Listening...\n", b'{"id": 1,\n', b"\xff\x00\n", b"[]\n"])
async def test_a_line_that_is_no_message_changes_nothing(junk):
    async with Wire() as wire:
        await wire.hits("get", SEVEN)
        await wire.up(junk)
        await wire.down(junk)
        assert await wire.hits("get", SEVEN)


@pytest.mark.parametrize(
    "write",
    [
        call_line(1, "put", {"id": 7, "x": float("nan")}),
        call_line(1, "put", {"id": 7, "x": "\ud83d"}),
        call_line(1, "put", {"id": 7, "x": "?"}).replace(b"?", b"\xff"),
        b"\xef\xbb\xbf" + call_line(1, "put", SEVEN),
        call_line(1, "put", ["not", "an object"]),
        call_line(1, "put", {"x": "?"}).replace(b'"?"', b"[" * 5000 + b"]" * 5000),
        call_line(1, "put", {"x": "?"}).replace(b'"?"', b"9" * 5000),
        call_line(1, "put", {"x": "?"}).replace(b'"?"', b"1e" + b"9" * 30),
        call_line(None, "put", SEVEN),
        b"[%b]\n" % call_line(1, "put", SEVEN).strip(),
    ],
    ids=range(10),
)
async def test_an_odd_write_still_invalidates(write):
    async with Wire() as wire:
        assert await wire.caches("get", SEVEN)
        await wire.up(write)
        assert not await wire.hits("get", SEVEN)


async def test_a_write_past_the_line_limit_invalidates_before_and_after():
    async with Wire(limit=500, grace=0) as wire:
        assert await wire.caches("get", SEVEN)
        write = call_line(1, "put", {"id": 7, "x": "x" * 1000})
        wire.client.feed_data(write)
        assert (await wire.next())[1] + (await wire.next())[1] == write
        assert not await wire.hits("get", SEVEN)
        await wire.down(line(id=1, result=text("done")))
        assert not await wire.hits("get", SEVEN)


async def test_a_hit_waits_for_the_end_of_a_long_line_which_is_not_stored():
    async with Wire(TOOLS, limit=500) as wire:
        await wire.hits("pi")
        await wire.up(call_line(1, "get", SEVEN))
        reply = line(id=1, result=text("x" * 1000))
        await wire.down(reply[:800])
        wire.client.feed_data(call_line(2, "pi"))
        await wire.up(line(method="notifications/initialized"))
        await wire.down(reply[800:])
        assert json.loads((await wire.next())[1])["id"] == 2
        assert not await wire.hits("get", SEVEN)
