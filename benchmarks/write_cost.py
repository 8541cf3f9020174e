"""What a write costs on Redis with 1,000 entries and with a million, all of which it invalidates.

python -m benchmarks.write_cost
"""

import json
import statistics
import tempfile
import time

from semcache import Cache
from tests.servers import PATIENT, Server

SIZES = (1000, 1_000_000)

# Real reads would take many minutes. These copies share the first entry's stamps, and are valid.
COPY = "for n = ARGV[1], ARGV[2] do redis.call('COPY', KEYS[1], KEYS[1] .. n) end"


def writer(url):
    cache = Cache(url, tenant="acme", user="ann")
    cache.declare("list_orders", ttl=3600, reads=["orders"])
    cache.declare("cancel_order", writes=["orders/{id}"])
    return cache, lambda: cache.call("cancel_order", {"id": 7}, lambda: None)


def fill(client, cache, size):
    client.flushall()
    cache.call("list_orders", {}, list)
    [key] = client.keys("*:e:*")
    for first in range(1, size, 10_000):
        client.eval(COPY, 1, key, first, min(first + 10_000, size) - 1)


def commands_of_a_write(client, write):
    """Including those that its scripts run. The script is loaded first, so that doesn't count."""
    write()
    client.config_resetstat()
    write()
    stats = client.info("commandstats")
    return sum(row["calls"] for name, row in stats.items() if "config" not in name)


def main():
    report = []
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        cache, write = writer(server.url + PATIENT)
        for size in SIZES:
            fill(server.client, cache, size)
            seconds = []
            for _ in range(2000):
                began = time.perf_counter()
                write()
                seconds.append(time.perf_counter() - began)
            report.append(
                {
                    "keys": server.client.dbsize(),
                    "commands": commands_of_a_write(server.client, write),
                    "first_us": round(seconds[0] * 1e6),
                    "median_us": round(statistics.median(seconds) * 1e6),
                }
            )
    print(json.dumps(dict(zip(SIZES, report, strict=True))))


if __name__ == "__main__":
    main()
