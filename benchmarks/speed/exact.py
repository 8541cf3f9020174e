"""An exact hit, beside the peers. Each round is `CALLS` hits, so milliseconds read as µs a hit."""

import asyncio
import inspect

import msgspec
import pytest
import redis

from benchmarks.speed import peers
from semcache import Cache

pytest_plugins = ["tests.servers"]

CALLS = 1000


def with_semcache(function, store=None):
    cache = Cache(store, tenant="acme", user="u42")
    return cache.read(ttl=3600, reads=["orders/{order_id}"])(function)


def bare_get(url):
    client, decode = redis.Redis.from_url(url), msgspec.msgpack.Decoder().decode
    client.set("1001", msgspec.msgpack.encode(peers.ORDER))
    return lambda key: decode(client.get(key))


def bare_aget(url):
    bare_get(url)
    client, decode = redis.asyncio.Redis.from_url(url), msgspec.msgpack.Decoder().decode

    async def get(key):
        return decode(await client.get(key))

    return get


IN_MEMORY = {
    "semcache": lambda folder: with_semcache(peers.get_order),
    "semcache async": lambda folder: with_semcache(peers.aget_order),
    "cachetools, deep copy": lambda folder: peers.with_cachetools(),
    "diskcache": peers.with_diskcache,
    "cashews async": lambda folder: peers.with_cashews("mem://"),
    "semcache on SQLite": lambda folder: with_semcache(peers.get_order, f"sqlite:///{folder}/c.db"),
}
ON_REDIS = {
    "semcache": lambda url: with_semcache(peers.get_order, url),
    "semcache async": lambda url: with_semcache(peers.aget_order, url),
    "GET and decode": bare_get,
    "GET and decode async": bare_aget,
    "cashews async": peers.with_cashews,
}


def measure(benchmark, tool):
    def hits():
        for _ in range(CALLS):
            result = tool("1001")
        return result

    async def ahits():
        for _ in range(CALLS):
            result = await tool("1001")
        return result

    with asyncio.Runner() as runner:
        once = (lambda: runner.run(ahits())) if inspect.iscoroutinefunction(tool) else hits
        first, last = once(), benchmark(once)
    assert first == last == peers.ORDER
    assert first["items"] is not last["items"], "not a private copy"


@pytest.mark.benchmark(group="exact hit, local", min_rounds=30)
@pytest.mark.parametrize("cache", IN_MEMORY)
def test_local(benchmark, cache, tmp_path):
    measure(benchmark, IN_MEMORY[cache](tmp_path))


@pytest.mark.benchmark(group="exact hit on Redis", min_rounds=30)
@pytest.mark.parametrize("cache", ON_REDIS)
def test_redis(benchmark, cache, redis_url):
    measure(benchmark, ON_REDIS[cache](redis_url))
