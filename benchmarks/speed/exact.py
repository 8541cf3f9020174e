"""Time an exact hit in semcache and in other caches, in one process and on a local Redis.

Each cache wraps a function that returns an 825-byte order, and must return a private copy of it.
A round is 1,000 hits, and the figure is the median of 30 rounds. The caches take turns at each
round, so that a drift in the machine's speed affects them all alike.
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

_open_caches = contextlib.ExitStack()  # closed after each table, while their store is still there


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


def one_round(tool, runner):
    """Make the calls of one round, and return the last result."""

    async def ahits():
        for _ in range(CALLS):
            result = await tool("1001")
        return result

    if inspect.iscoroutinefunction(tool):
        return runner.run(ahits())
    for _ in range(CALLS):
        result = tool("1001")
    return result


def print_times(title, tools, rounds):
    """Print the microseconds that a hit takes in each of the cached functions."""
    seconds = {name: [] for name in tools}
    with _open_caches, asyncio.Runner() as runner:
        first = {name: one_round(tool, runner) for name, tool in tools.items()}  # fills the caches
        for _ in range(rounds):
            for name, tool in tools.items():
                began = perf_counter()
                last = one_round(tool, runner)
                seconds[name].append(perf_counter() - began)
                assert first[name] == last == peers.ORDER
                assert first[name]["items"] is not last["items"], "not a private copy"
    print_header([title, "µs"])
    for name, times in seconds.items():
        print_row([name, f"{median(times) / CALLS * 1e6:.1f}"])


def main():
    parser = parser_for("speed.exact", __doc__)
    parser.add_argument("--rounds", type=int, default=30, help="default: %(default)s")
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        tools = {name: make(tempfile.mkdtemp(dir=folder)) for name, make in LOCAL.items()}
        print_times("In one process", tools, rounds)
        print()
        with Server(folder, *DURABLE) as server:
            tools = {name: make(server.url + PATIENT) for name, make in ON_REDIS.items()}
            print_times("On a local Redis", tools, rounds)


if __name__ == "__main__":
    main()
