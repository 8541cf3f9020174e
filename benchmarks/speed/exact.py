"""Time an exact hit in semcache and in other caches, in one process and on a local Redis.

Each cache wraps a function that returns an 825-byte order, and must return a private copy of it.
A round is 1,000 hits. The figure is the median of at least 30 rounds and at least a second.
The other caches come with the `bench` extra.
"""

import asyncio
import contextlib
import inspect
import tempfile
from statistics import median
from time import perf_counter

import msgspec
import redis

from benchmarks.commands import parser_for, print_header, print_row
from benchmarks.fixtures.redis_servers import DURABLE, PATIENT, Server
from benchmarks.speed import peers
from semcache import Cache

CALLS = 1000  # in a round
MIN_SECONDS = 1.0

_open_caches = contextlib.ExitStack()  # closed after each timing, while their store is still there


def with_semcache(function, store=None):
    cache = _open_caches.enter_context(Cache(store, tenant="acme", user="u42"))
    return cache.read(ttl=3600, reads=["orders/{order_id}"])(function)


def bare_get(url):
    """Return the least that any cache on Redis must do: one GET, and decoding its reply."""
    client, decode = redis.Redis.from_url(url), msgspec.msgpack.Decoder().decode
    client.set("1001", msgspec.msgpack.encode(peers.ORDER))
    return lambda key: decode(client.get(key))


def bare_aget(url):
    bare_get(url)  # stores the value
    client, decode = redis.asyncio.Redis.from_url(url), msgspec.msgpack.Decoder().decode

    async def get(key):
        return decode(await client.get(key))

    return get


# Each makes a cached function, given an empty folder or the URL of an empty server.
LOCAL = {
    "semcache": lambda folder: with_semcache(peers.get_order),
    "semcache, async": lambda folder: with_semcache(peers.aget_order),
    "cachetools and a deep copy": lambda folder: peers.with_cachetools(),
    "diskcache": peers.with_diskcache,
    "cashews, async": lambda folder: peers.with_cashews("mem://"),
    "semcache on SQLite": lambda folder: with_semcache(peers.get_order, f"sqlite:///{folder}/c.db"),
}
ON_REDIS = {
    "semcache": lambda url: with_semcache(peers.get_order, url),
    "semcache, async": lambda url: with_semcache(peers.aget_order, url),
    "Bare GET and decode": bare_get,
    "Bare GET and decode, async": bare_aget,
    "cashews, async": peers.with_cashews,
}


def microseconds_per_hit(tool, rounds):
    def hits():
        for _ in range(CALLS):
            result = tool("1001")
        return result

    async def ahits():
        for _ in range(CALLS):
            result = await tool("1001")
        return result

    seconds = []
    with _open_caches, asyncio.Runner() as runner:
        one_round = (lambda: runner.run(ahits())) if inspect.iscoroutinefunction(tool) else hits
        first = one_round()  # fills the cache
        while len(seconds) < rounds or sum(seconds) < MIN_SECONDS:
            began = perf_counter()
            last = one_round()
            seconds.append(perf_counter() - began)
    assert first == last == peers.ORDER
    assert first["items"] is not last["items"], "not a private copy"
    return median(seconds) / CALLS * 1e6


def main():
    parser = parser_for("speed.exact", __doc__)
    parser.add_argument("--rounds", type=int, default=30, help="at least (default: %(default)s)")
    rounds = parser.parse_args().rounds
    print_header(["In one process", "µs"])
    for name, make in LOCAL.items():
        with tempfile.TemporaryDirectory() as folder:
            print_row([name, f"{microseconds_per_hit(make(folder), rounds):.1f}"])
    print()
    print_header(["On a local Redis", "µs"])
    with tempfile.TemporaryDirectory() as folder, Server(folder, *DURABLE) as server:
        for name, make in ON_REDIS.items():
            server.client.flushall()
            print_row([name, f"{microseconds_per_hit(make(server.url + PATIENT), rounds):.0f}"])


if __name__ == "__main__":
    main()
