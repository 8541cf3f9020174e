"""64 async callers on one event loop: latency, throughput, and the loop's longest stall.

python -m benchmarks.concurrency [--store URL] [--freeze] [--threads N]

A stall is how late a 1 ms timer fires. The tool takes 20 ms, and each caller pauses for up to
10 ms between calls, as an agent does for its model.
"""

import argparse
import asyncio
import gc
import random
from collections import defaultdict
from time import perf_counter

import numpy as np

from benchmarks.index_texts import queries
from semcache import Cache, Semantic
from semcache.semantic import workers

CALLERS, CALLS = 64, 150


async def main(store, freeze):
    seconds, stalls, wrong = defaultdict(list), [], 0
    cache = Cache(store, tenant="acme", user="u42")
    cache.on_event(lambda event: seconds[event.tier or event.outcome].append(event.duration))
    pairs = queries(3000)
    meaning = {text: pair[0] for pair in pairs for text in pair}

    @cache.read(ttl=3600, reads=["docs"], semantic=Semantic("query"))
    async def search(query):
        await asyncio.sleep(0.02)
        return meaning[query]

    async def caller(rng):
        nonlocal wrong
        for _ in range(CALLS):
            query = rng.choice(rng.choice(pairs))
            answer = await search(query)
            wrong += answer != meaning[query]
            await asyncio.sleep(rng.uniform(0, 0.01))

    async def watch():
        while True:
            before = perf_counter()
            await asyncio.sleep(0.001)
            stalls.append(perf_counter() - before - 0.001)

    cache.load_models()
    if freeze:
        gc.freeze()
    watcher, began = asyncio.create_task(watch()), perf_counter()
    await asyncio.gather(*(caller(random.Random(seed)) for seed in range(CALLERS)))
    watcher.cancel()
    print(f"{CALLERS * CALLS / (perf_counter() - began):,.0f} calls a second, {wrong} wrong")
    for name, times in {**seconds, "loop stall": stalls}.items():
        p50, p99, most = np.percentile(times, [50, 99, 100]) * 1000
        print(f"{name:<11}{len(times):>6,}  p50 {p50:7.2f}  p99 {p99:7.2f}  max {most:7.2f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store")
    parser.add_argument("--freeze", action="store_true", help="call gc.freeze() after start-up")
    parser.add_argument("--threads", type=int, default=workers.THREADS)
    options = parser.parse_args()
    workers.THREADS = options.threads
    asyncio.run(main(options.store, options.freeze))
