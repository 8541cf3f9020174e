"""A retry doesn't wait on a call that has hung, and a slow tool still draws no stampede."""

import asyncio

import pytest

from semcache import Cache
from semcache.flows import flight_timeouts
from semcache.options import Options


@pytest.fixture
def impatient(monkeypatch):
    for name in ("FIRST_SECONDS", "LEAST_SECONDS"):
        monkeypatch.setattr(flight_timeouts, name, 0.1)
    monkeypatch.setattr(flight_timeouts, "BURST_SECONDS", 0.0)


async def test_a_retry_overtakes_a_hung_call(stored_app, impatient):
    app, gate = stored_app, stored_app.gate()

    @app.read()
    async def stock():
        if len(app.runs) == 1:
            await gate.pause()
        return 12

    hung = app.start(stock())
    await gate.reached()
    assert await asyncio.wait_for(app.start(stock()), 15) == 12
    assert not hung.done()
    gate.open()
    await hung


async def test_a_retry_in_another_worker_overtakes_it_too(shared_url, impatient):
    reached = asyncio.Event()

    async def hang():
        reached.set()
        await asyncio.Event().wait()

    options = {"tenant": "acme", "user": "u1", "store_timeout": 10}
    with Cache(shared_url, **options) as one, Cache(shared_url, **options) as other:
        for cache in (one, other):
            cache.declare("stock", ttl=60)
        hung = asyncio.create_task(one.acall("stock", {}, hang))
        await reached.wait()
        assert await asyncio.wait_for(other.acall("stock", {}, lambda: 12), 15) == 12
        hung.cancel()
        await asyncio.wait([hung])


@pytest.mark.parametrize(("burst", "most_runs"), [(0.0, 4), (60.0, 1)])
async def test_a_slow_tool_runs_only_a_few_times(impatient, monkeypatch, burst, most_runs):
    monkeypatch.setattr(flight_timeouts, "BURST_SECONDS", burst)
    cache, runs = Cache(tenant="acme", user="u1"), []

    @cache.read(ttl=60)
    async def report():
        runs.append(1)
        await asyncio.sleep(0.5)
        return "ready"

    assert await asyncio.gather(*(report() for _ in range(50))) == ["ready"] * 50
    assert len(runs) <= most_runs


def test_the_timeout_follows_the_tool_unless_the_user_fixed_it():
    learning = flight_timeouts.FlightTimeouts(Options())
    fixed = flight_timeouts.FlightTimeouts(Options(flight_timeout=45))
    for each in (learning, fixed):
        each.learn("slow", 5.0)
        each.learn("quick", 0.01)
        each.learn("endless", 500.0)
    assert [learning.for_leader(tool) for tool in ("slow", "quick", "endless")] == [20, 1, 60]
    assert fixed.for_leader("quick") == fixed.for_follower("new", 0.0, 45) == 45
