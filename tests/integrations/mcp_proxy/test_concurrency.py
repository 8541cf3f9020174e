"""Calls that overlap, are cancelled, or go on after their reply."""

import asyncio
import json

import pytest

from tests.integrations.mcp_proxy.wire import TOOLS, Wire, call_line, line, text

SEVEN, EIGHT = {"id": 7}, {"id": 8}


@pytest.fixture
async def wire():
    async with Wire(grace=600) as wire:
        yield wire


def cancel(id):
    return line(method="notifications/cancelled", params={"requestId": id})


async def test_pipelined_calls_keep_their_order_around_a_write(any_store, monkeypatch):
    monkeypatch.setattr("semcache.integrations.mcp.relay.ORDER_SECONDS", 30)
    async with Wire(store=any_store) as wire:
        assert await wire.caches("get", SEVEN)
        burst = [
            call_line(1, "get", EIGHT),
            call_line(2, "put", SEVEN),
            line(id=3, method="resources/read"),
            call_line(4, "get", SEVEN),
        ]
        wire.client.feed_data(b"".join(burst))
        assert [await wire.next() for _ in burst] == [("server", sent) for sent in burst]
        for id in (4, 3, 2, 1):
            await wire.down(line(id=id, result=text("x")))
        assert not await wire.hits("get", SEVEN)
        assert await wire.hits("get", EIGHT)


async def test_a_reply_is_not_overtaken(redis_url):
    async with Wire(store=redis_url) as wire:
        await wire.up(call_line(1, "pi"))
        burst = [line(id=1, result=text("x")), line(method="notifications/message")]
        wire.server.feed_data(b"".join(burst))
        assert [await wire.next() for _ in burst] == [("client", sent) for sent in burst]


async def test_a_call_pipelined_behind_the_handshake_is_keyed_by_it(wire):
    await wire.up(line(id=0, method="initialize"))
    wire.client.feed_data(call_line(1, "pi"))
    await wire.down(line(id=0, result={"protocolVersion": "2025-11-25"}))
    assert await wire.next() == ("server", call_line(1, "pi"))
    await wire.down(line(id=1, result=text("3")))
    assert await wire.hits("pi")


async def test_identical_calls_share_one_run_and_hold_nothing_up(wire):
    wire.client.feed_data(b"".join(call_line(id, "get", SEVEN) for id in range(20)))
    assert await wire.next() == ("server", call_line(0, "get", SEVEN))
    assert not await wire.hits("get", EIGHT)
    assert not await wire.hits("think")
    wire.server.feed_data(line(id=0, result=text("once")))
    replies = [json.loads((await wire.next())[1]) for _ in range(20)]
    assert sorted(reply["id"] for reply in replies) == list(range(20))
    assert all(reply["result"] == text("once") for reply in replies)


async def test_a_follower_takes_over_from_a_cancelled_leader(wire):
    await wire.up(call_line(1, "pi"))
    wire.client.feed_data(call_line(2, "pi"))
    await wire.ask("ping", {})
    await wire.up(cancel(1))
    assert await wire.next() == ("server", call_line(2, "pi"))
    await wire.down(line(id=2, result=text("whole")))
    await wire.down(line(id=1, result=text("cut short")))
    assert await wire.hits("pi")
    assert wire.result == text("whole")


async def test_a_cancelled_follower_is_never_sent_or_answered(wire):
    await wire.up(call_line(1, "pi"))
    wire.client.feed_data(call_line(2, "pi") + cancel(2))
    await wire.ask("ping", {})
    await wire.down(line(id=1, result=text("3")))
    assert await wire.finish() == {"client": b"", "server": b""}


@pytest.mark.parametrize(
    "reply",
    [
        None,
        {"error": {"code": -32001, "message": ""}},
        {"result": text("upstream timed out", isError=True)},
        {"result": text("Error: the deadline passed")},
    ],
)
async def test_a_write_that_was_given_up_on_has_not_finished(wire, reply):
    await wire.up(call_line(1, "put", SEVEN))
    await (wire.down(line(id=1, **reply)) if reply else wire.up(cancel(1)))
    assert not await wire.caches("get", SEVEN)
    assert await wire.caches("get", EIGHT)


@pytest.mark.parametrize("result", [text("half done", isError=True), text("order cancelled")])
async def test_a_write_that_failed_or_succeeded_has_finished(wire, result):
    assert await wire.caches("get", SEVEN)
    await wire.hits("put", SEVEN, {"result": result})
    assert [await wire.hits("get", SEVEN) for _ in range(2)] == [False, True]


async def test_a_cancelled_write_that_replies_after_its_grace_invalidates_again():
    async with Wire(grace=0) as wire:
        await wire.up(call_line(1, "put", SEVEN))
        await wire.up(cancel(1))
        assert await wire.caches("get", SEVEN)
        await wire.down(line(id=1, result=text("done anyway")))
        assert not await wire.hits("get", SEVEN)


WORKING = {"taskId": "t", "status": "working"}
DONE = {"taskId": "t", "status": "completed"}


@pytest.mark.parametrize("handle", [{"task": WORKING}, {"resultType": "task", **WORKING}])
@pytest.mark.parametrize(
    ("ending", "has_finished"),
    [
        (lambda wire: wire.ask("tasks/get", DONE, taskId="t"), True),
        (lambda wire: wire.ask("tasks/list", {"tasks": [DONE]}), True),
        (lambda wire: wire.ask("tasks/result", text("done"), taskId="t"), True),
        (lambda wire: wire.down(line(method="notifications/tasks/status", params=DONE)), True),
        (lambda wire: wire.ask("tasks/cancel", {**DONE, "status": "cancelled"}), False),
        (lambda wire: wire.ask("tasks/get", {**DONE, "taskId": "other"}), False),
    ],
)
async def test_a_write_that_returned_a_task_lasts_as_long(wire, handle, ending, has_finished):
    await wire.hits("put", SEVEN, {"result": handle})
    await wire.ask("tasks/get", WORKING, taskId="t")
    assert not await wire.caches("get", SEVEN)
    assert await wire.caches("get", EIGHT)
    await ending(wire)
    await wire.hits("get", SEVEN)
    assert await wire.caches("get", SEVEN) == has_finished


async def test_a_task_that_is_never_polled_holds_for_its_lifetime():
    async with Wire(grace=0) as wire, asyncio.timeout(30):
        await wire.hits("put", SEVEN, {"result": {"task": {**WORKING, "ttl": 20}}})
        while not await wire.hits("get", SEVEN):
            await asyncio.sleep(0.01)
        assert wire.result["content"]


@pytest.mark.parametrize(("first", "later"), [(500, 600_000), (500, None), (600_000, 1)])
async def test_a_task_s_lifetime_may_change(first, later):
    async with Wire(grace=0) as wire:
        await wire.hits("put", SEVEN, {"result": {"task": {**WORKING, "ttlMs": first}}})
        await wire.ask("tasks/get", {**WORKING, "ttlMs": later}, taskId="t")
        await asyncio.sleep(0.6)
        assert await wire.caches("get", SEVEN) == (later == 1)


@pytest.mark.parametrize(
    "question",
    [
        {"result": {"resultType": "input_required", "requestState": "s"}},
        {"error": {"code": -32042, "message": "sign in first"}},
    ],
)
async def test_an_idempotent_write_that_asks_for_input_can_finish(tmp_path, question):
    async with Wire({"pay": {"idempotency_key": "key"}}, f"sqlite:///{tmp_path}/c.db") as wire:
        assert not await wire.hits("pay", {"key": "a"}, question)
        assert not await wire.hits("pay", {"key": "a"}, {"result": text("paid")}, requestState="s")
        assert await wire.hits("pay", {"key": "a"})
        assert wire.result == text("paid")


async def test_replies_to_a_reused_id_are_not_stored(wire):
    calls = [call_line(1, "pi", {"n": n}) for n in range(3)]
    await wire.up(calls[0])
    await wire.up(calls[1])
    await wire.down(line(id=1, result=text("whose?")))
    await wire.up(calls[2])
    await wire.down(line(id=1, result=text("whose?")))
    await wire.down(line(id=1, result=text("whose?")))
    assert not any([await wire.hits("pi", {"n": n}) for n in range(3)])


async def test_an_id_may_be_used_again_after_its_reply(wire):
    await wire.up(call_line(1, "get", SEVEN))
    await wire.down(line(id=1, result=text("x")))
    for _ in range(3):
        wire.client.feed_data(call_line(1, "get", SEVEN))
        assert (await wire.next())[0] == "client"


async def test_a_write_with_an_idempotency_key_runs_once(tmp_path):
    async with Wire(
        {**TOOLS, "pay": {"idempotency_key": "key"}}, f"sqlite:///{tmp_path}/c.db"
    ) as wire:
        assert not await wire.hits("pay", {"key": "a"}, {"result": text("paid")})
        assert await wire.hits("pay", {"key": "a"})
        assert wire.result == text("paid")
        assert not await wire.hits("pay", {"key": "b"})
