"""The time that 50 reads lose to a Redis that has stopped answering, and how soon hits resume.

python -m benchmarks.frozen_server
"""

import asyncio
import json
import tempfile
import time

from benchmarks.redis_servers import Server, eventually
from semcache import Cache

READS = 50


def measure(server, is_async):
    events = []
    cache = Cache(server.url, tenant="acme", user="ann", on_event=events.append)
    cache.declare("get_order", ttl=3600, reads=["orders/{id}"])
    call = ("get_order", {"id": 7}, lambda: "shipped")
    with cache, asyncio.Runner() as runner:

        def hits():
            runner.run(cache.acall(*call)) if is_async else cache.call(*call)
            return events[-1].outcome == "hit"

        eventually(hits)
        with server.frozen():
            began = time.perf_counter()
            served = sum(hits() for _ in range(READS))
            thawed = time.perf_counter()
        eventually(hits)
        return {
            "hits_while_frozen": served,
            "seconds_lost": round(thawed - began, 3),
            "seconds_to_resume": round(time.perf_counter() - thawed, 3),
        }


def main():
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        print(json.dumps({"sync": measure(server, False), "async": measure(server, True)}))


if __name__ == "__main__":
    main()
