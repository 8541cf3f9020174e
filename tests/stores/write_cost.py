"""Helpers that count the Redis commands of a write, with few entries stored and with many."""

from semcache import Cache

# Real reads would take many minutes. These copies share the first entry's stamps, and are valid.
COPY = "for n = ARGV[1], ARGV[2] do redis.call('COPY', KEYS[1], KEYS[1] .. n) end"


def writer(url):
    cache = Cache(url, tenant="acme", user="ann")
    cache.declare("list_orders", ttl=3600, reads=["orders"])
    cache.declare("cancel_order", writes=["orders/{id}"])
    return cache, lambda: cache.call("cancel_order", {"id": 7}, lambda: None)


def result_writer(url):
    cache = Cache(url, tenant="acme", user="ann")
    cache.declare("list_orders", ttl=3600, reads=["customers/8/orders"])
    cache.declare("close_ticket", writes=["tickets/{id}", "customers/{@result.customer_id}"])
    return cache, lambda: cache.call("close_ticket", {"id": 1}, lambda: {"customer_id": 7})


def fill(client, cache, size):
    client.flushall()
    cache.call("list_orders", {}, list)
    [key] = client.keys("*:e:*")
    for first in range(1, size, 10_000):
        client.eval(COPY, 1, key, first, min(first + 10_000, size) - 1)


def commands_of_a_write(client, write):
    """Including those that its scripts run. The script is loaded first, so that doesn't count."""
    write()
    counts = []
    for _ in range(3):  # the least of these, as the cache also polls the store in the background
        client.config_resetstat()
        write()
        stats = client.info("commandstats")
        counts.append(sum(row["calls"] for name, row in stats.items() if "config" not in name))
    return min(counts)
