"""What the cache does with results that are errors, unfinished jobs or time-outs."""

import asyncio

import pytest

from semcache import Cache


@pytest.mark.parametrize(
    ("first", "reason"),
    [("Error: no route", "error_result"), ({"id": 7, "status": "pending"}, "unfinished")],
)
async def test_a_retry_reaches_the_tool(stored_app, first, reason):
    app = stored_app
    app.cache.declare("get_job", ttl=60)
    assert await app.call("get_job", {}, first) == first
    assert app.last.not_stored == reason
    assert await app.call("get_job", {}, "done") == "done"
    assert await app.call("get_job", {}, "unasked") == "done"


@pytest.mark.parametrize("result", [[], {"id": 7, "status": "pending"}, {"error_count": 3}])
async def test_data_hits(app, result):
    app.cache.declare("get_order", ttl=60)
    await app.call("get_order", {}, result)
    assert await app.call("get_order", {}, "unasked") == result


async def test_a_test_of_the_users_own_takes_over(app):
    app.cache.declare("by_policy", ttl=60, cache_if={"not_matches": "busy"})
    app.cache.declare("by_call", ttl=60)
    await app.call("by_policy", {}, "Error: no such order")
    await app.call("by_call", {}, "Error: no such order", cache_if=lambda result: True)
    assert await app.call("by_policy", {}) == "Error: no such order"
    assert await app.call("by_call", {}) == "Error: no such order"


async def test_a_ttl_function_decides_for_a_running_job_but_not_for_an_error(app):
    app.cache.declare("get_job", ttl=lambda job: 5)
    await app.call("get_job", {}, {"error": "no route"})
    await app.call("get_job", {}, {"status": "running"})
    assert await app.call("get_job", {}) == {"status": "running"}


async def test_a_workflow_is_not_built_on_an_error(app):
    replies = iter(["Error: no route", "open"])

    @app.read()
    async def get_order():
        return next(replies)

    @app.workflow()
    async def summary():
        return f"The order: {await get_order()}"

    await summary()
    assert await summary() == "The order: open"


async def test_an_error_result_starts_no_stampede():
    cache, runs = Cache(tenant="acme", user="u1"), []

    @cache.read(ttl=60)
    async def get():
        runs.append(1)
        await asyncio.sleep(0.01)
        return "Error: no route" if len(runs) == 1 else "open"

    assert await asyncio.gather(*(get() for _ in range(9))) == ["Error: no route"] + ["open"] * 8
    assert len(runs) == 2


@pytest.mark.parametrize(
    ("reply", "may_commit"),
    [
        ("Error: read timed out", True),
        ({"status_code": 504}, True),
        ({"job_id": 7, "status": "queued"}, True),
        ("Error: a delivered order cannot be cancelled", False),
        ("cancelled", False),
    ],
)
async def test_a_write_with_no_final_reply_gets_the_grace_period(app, reply, may_commit):
    app.cache.declare("get_order", ttl=600, reads=["orders/1"])
    app.cache.declare("cancel", writes=["orders/1"])
    await app.call("cancel", {}, reply)
    await app.call("get_order", {}, "before")
    assert await app.call("get_order", {}, "after") == ("after" if may_commit else "before")
    app.clock.now += 31
    await app.call("get_order", {}, "after")
    await app.call("get_order", {})
    assert app.last.outcome == "hit"


async def test_an_error_names_no_resource(app):
    app.cache.declare("get_order", ttl=600, reads=["orders/1"])
    app.cache.declare("reopen_latest", writes=["orders/{@result}"])
    await app.call("get_order", {}, "closed")
    await app.call("reopen_latest", {}, "Error: reopened, but no mail was sent")
    assert await app.call("get_order", {}, "open") == "open"
