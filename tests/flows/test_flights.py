"""Identical reads in parallel share one run of the tool."""

import asyncio
import contextlib
import time

import pytest

from semcache import Cache
from semcache.flows import single_flight


async def following(app, count, call):
    """Start calls, and give them time to queue behind the leader."""
    tasks = [app.start(call()) for _ in range(count)]
    await asyncio.sleep(0.1)
    return tasks


async def test_one_run_and_a_private_copy_each(stored_app):
    app, gate = stored_app, stored_app.gate()

    @app.read()
    async def get():
        await gate.pause()
        return {"items": []}

    tasks = await following(app, 4, get)
    gate.open()
    results = await asyncio.gather(*tasks)
    assert results == [{"items": []}] * 4
    assert len({id(result["items"]) for result in results}) == 4
    assert app.runs == ["get"]


async def test_followers_elect_a_new_leader_when_it_fails(stored_app):
    app, gate = stored_app, stored_app.gate()

    @app.read()
    async def get():
        if len(app.runs) == 1:
            await gate.pause()
            raise ConnectionError
        await app.io.sleep(0.02)
        return "fine"

    leader = app.start(get())
    await gate.reached()
    followers = await following(app, 3, get)
    gate.open()
    with pytest.raises(ConnectionError):
        await leader
    assert await asyncio.gather(*followers) == ["fine"] * 3
    assert len(app.runs) == 2


async def test_cancelling_the_leader_or_a_follower_leaves_the_rest():
    cache, runs = Cache(tenant="t", user="u"), []

    @cache.read(ttl=60)
    async def get():
        runs.append(1)
        await asyncio.sleep(60 if len(runs) == 1 else 0)
        return "fine"

    leader, quitter, *rest = [asyncio.create_task(get()) for _ in range(5)]
    await asyncio.sleep(0)
    quitter.cancel()
    await asyncio.sleep(0)
    leader.cancel()
    assert await asyncio.gather(*rest) == ["fine"] * 3
    assert len(runs) == 2


async def test_an_error_result_is_not_shared(app):
    gate = app.gate()

    @app.read(cache_if=lambda result: result != "error")
    async def get():
        if len(app.runs) == 1:
            await gate.pause()
            return "error"
        return "fine"

    leader = app.start(get())
    await gate.reached()
    followers = await following(app, 2, get)
    gate.open()
    assert await asyncio.gather(leader, *followers) == ["error", "fine", "fine"]


async def test_a_follower_sees_a_write_to_what_the_leader_inherited(app):
    gate, state = app.gate(), ["old"]

    @app.read(reads=["inner"])
    async def inner():
        return state[0]

    @app.read(reads=[])
    async def outer():
        value = await inner()
        await gate.pause()
        return value

    leader = app.start(outer())
    await gate.reached()
    state[0] = "new"
    await app.invalidate("inner")
    followers = await following(app, 1, outer)
    gate.open()
    assert await asyncio.gather(leader, *followers) == ["old", "new"]


async def test_a_tool_that_calls_itself_does_not_wait_for_itself(stored_app):
    app = stored_app

    @app.read()
    async def retrying():
        return await retrying() if len(app.runs) == 1 else "fine"

    assert await asyncio.wait_for(app.start(retrying()), 20) == "fine"


async def test_a_sync_call_on_the_loop_does_not_wait_for_an_async_leader(any_store):
    with Cache(any_store, tenant="t", user="u", flight_timeout=600) as cache:
        cache.declare("get", ttl=60)
        started = asyncio.Event()

        async def slow():
            started.set()
            await asyncio.sleep(0.01)
            return "async"

        leader = asyncio.create_task(cache.acall("get", {}, slow))
        await started.wait()
        assert cache.call("get", {}, lambda: "sync") == "sync"
        assert await leader == "async"


async def test_followers_give_up_on_a_hung_leader():
    cache = Cache(tenant="t", user="u", flight_timeout=0.01)
    cache.declare("get", ttl=60)
    leader = asyncio.create_task(cache.acall("get", {}, lambda: asyncio.sleep(600)))
    await asyncio.sleep(0)
    assert await cache.acall("get", {}, lambda: "own") == "own"
    leader.cancel()


async def test_a_read_cancelled_at_any_point_leaves_no_lock(shared_url, monkeypatch):
    monkeypatch.setattr(single_flight, "LOCK_SECONDS", 600)
    with Cache(shared_url, tenant="t", user="u", store_timeout=10, flight_timeout=600) as cache:
        cache.declare("get", ttl=60)
        for turns in range(25):
            task = asyncio.create_task(cache.acall("get", {"n": turns}, lambda: asyncio.sleep(600)))
            for _ in range(turns):
                await asyncio.sleep(0)
                time.sleep(0.002)  # so that the store has answered by the next turn
            task.cancel()
            await asyncio.wait([task])
            assert await asyncio.wait_for(cache.acall("get", {"n": turns}, lambda: 1), 60) == 1


async def test_workers_do_not_queue_behind_a_tool_that_keeps_failing(shared_url):
    running, overlap = [], asyncio.Event()

    async def fail():
        running.append(None)
        if len(running) > 1:
            overlap.set()
        await asyncio.sleep(0.3)
        running.pop()

    with contextlib.ExitStack() as stack:
        settings = {"tenant": "t", "user": "u", "store_timeout": 10}
        caches = [stack.enter_context(Cache(shared_url, **settings)) for _ in range(6)]
        for cache in caches:
            cache.declare("get", ttl=60, cache_if=bool)
        await asyncio.gather(*(cache.acall("get", {}, fail) for cache in caches))
    assert overlap.is_set()


async def test_followers_share_the_failure_once_the_retries_are_spent(stored_app):
    app, gate = stored_app, stored_app.gate()

    @app.read()
    async def get():
        await gate.pause()
        await app.io.sleep(0.3)
        raise ConnectionError

    tasks = await following(app, 6, get)
    gate.open()
    errors = await asyncio.gather(*tasks, return_exceptions=True)
    assert [type(error) for error in errors] == [ConnectionError] * 6
    assert len(app.runs) == single_flight.MAX_ELECTIONS
    assert app.cache.stats().entries == 0


async def test_a_failure_that_saw_one_users_data_is_not_shared_with_another():
    cache = Cache()
    cache.declare("mine", ttl=60)

    @cache.read(ttl=60, scope="tenant")
    async def get():
        await asyncio.sleep(0.01)
        raise KeyError(await cache.acall("mine", {}, lambda: cache.current_session.user))

    async def visit(user):
        with cache.session(tenant="t", user=user), pytest.raises(KeyError) as raised:
            await get()
        return raised.value.args[0]

    assert await asyncio.gather(*map(visit, "abcdef")) == list("abcdef")
