"""Invalidate the cache from a Redis stream of domain events.

Run one or more of these beside your workers:

    python examples/redis_stream_invalidation.py redis://localhost:6379/0

A service that changes data without going through the cache then publishes what it changed:

    XADD changes MAXLEN ~ 100000 * tenant acme path orders/1001

An event is acknowledged only once the store has acknowledged its invalidation. One whose consumer
died is claimed by another. Invalidating twice is harmless.
"""

import logging
import os
import sys
import time

import redis

from semcache import Cache
from semcache.errors import SemcacheError, StoreError

STREAM, GROUP = "changes", "semcache"
CLAIM_AFTER_MS = 5000

log = logging.getLogger("invalidator")


def join(client: redis.Redis) -> None:
    try:
        client.xgroup_create(STREAM, GROUP, id="0", mkstream=True)
    except redis.ResponseError as error:
        if "BUSYGROUP" not in str(error):
            raise


def consume(client: redis.Redis, cache: Cache, consumer: str, wait_ms: int = 1000) -> None:
    """Apply one batch of events: abandoned ones first, then new ones."""
    _, events, trimmed = client.xautoclaim(STREAM, GROUP, consumer, CLAIM_AFTER_MS, count=100)
    # Redis skips trimmed events in silence. They could have named anything.
    if trimmed or fell_behind(client):
        log.warning("events were trimmed before they were applied; purging the cache")
        cache.purge()
    for _, new in client.xreadgroup(GROUP, consumer, {STREAM: ">"}, count=100, block=wait_ms):
        events += new
    for event_id, fields in events:
        try:
            cache.invalidate(fields["path"], tenant=fields.get("tenant"))
        except StoreError:
            raise
        except (KeyError, SemcacheError) as error:
            log.error("skipping the malformed event %s: %r", event_id, error)
        client.xack(STREAM, GROUP, event_id)


def fell_behind(client: redis.Redis) -> bool:
    """Whether the stream has dropped events that the group never read."""
    with client.pipeline() as both:  # one transaction, so that the two agree
        stream, groups = both.xinfo_stream(STREAM).xinfo_groups(STREAM).execute()
    [group] = (group for group in groups if group["name"] == GROUP)
    return stream["entries-added"] - stream["length"] > (group["entries-read"] or 0)


def main(url: str) -> None:
    logging.basicConfig()
    client = redis.Redis.from_url(url, decode_responses=True)
    # Give the namespace and prefix that your workers use. With "refuse", an invalidation that
    # the store didn't acknowledge raises, so its event stays pending.
    with Cache(url, on_outage="refuse") as cache:
        while True:
            try:
                join(client)
                while True:
                    consume(client, cache, f"{os.uname().nodename}-{os.getpid()}")
            except (redis.RedisError, StoreError) as error:
                log.warning("retrying after %s", error)
                time.sleep(1)


if __name__ == "__main__":
    main(sys.argv[1])
