"""The processor time of one script call through our connections and through redis-py's clients.

python -m benchmarks.redis_clients
"""

import asyncio
import json
import statistics
import tempfile
import time
from functools import partial

import redis
import redis.asyncio

from benchmarks.redis_servers import Cluster, Server
from semcache.driver import ASYNC, SYNC, run
from semcache.stores.redis.link import Link, Script

CALLS, ROUNDS = 300, 9
SCRIPT = Script("return string.rep('x', 825)")
COMMAND = ("EVALSHA", SCRIPT.sha, 1, "key")


async def cost(call, is_async):
    began = time.process_time()
    for _ in range(CALLS):
        await call() if is_async else call()
    return (time.process_time() - began) / CALLS * 1e6


async def compare(blocking, asynchronous):
    link = Link(blocking, 5)
    calls = {
        "ours": lambda: run(link.run(SYNC, SCRIPT, ["key"])),
        "redis-py": partial(blocking.execute_command, *COMMAND),
        "ours, async": partial(link.run, ASYNC, SCRIPT, ["key"]),
        "redis-py, async": partial(asynchronous.execute_command, *COMMAND),
    }
    rounds = [
        {name: await cost(call, "async" in name) for name, call in calls.items()}
        for _ in range(ROUNDS)
    ]
    await asynchronous.aclose()
    return {name: round(statistics.median(row[name] for row in rounds)) for name in calls}


async def main(folder):
    options, modules = {"protocol": 2, "socket_timeout": 5}, (redis, redis.asyncio)
    with Server(folder) as server, Cluster(folder) as cluster:
        watch = f"sentinel monitor main 127.0.0.1 {server.port} 1"
        with Server(folder, watch, sentinel=True) as sentinel:
            sentinels = [("127.0.0.1", sentinel.port)]
            clients = {
                "single": [m.Redis.from_url(server.url, **options) for m in modules],
                "sentinel": [m.Sentinel(sentinels).master_for("main", **options) for m in modules],
                "cluster": [m.RedisCluster.from_url(cluster.url, **options) for m in modules],
            }
            for name, pair in clients.items():
                print(name, "in microseconds:", json.dumps(await compare(*pair)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(temporary))
