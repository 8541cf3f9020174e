"""One bucket under steady inserts and expiry: hit time, recall, and 64 async callers.

    python -m benchmarks.index_large [SIZE ...]

Prints one JSON object for each size, by default 1,000 and 100,000.
"""

import asyncio
import json
import sys
from time import perf_counter

import numpy as np

from benchmarks.index_workload import Workload

ROUNDS = 2000
CALLERS = 64


def milliseconds(seconds):
    p50, p99, most = (np.percentile(seconds, [50, 99, 100]) * 1000).round(2).tolist()
    return {"p50_ms": p50, "p99_ms": p99, "max_ms": most}


def hits(workload):
    seconds, wrong = [], 0
    for _ in range(ROUNDS):
        workload.ask(workload.next_text())
        text, rewording = workload.live_pair()
        began = perf_counter()
        result = workload.ask(rewording)
        if workload.event.tier == "semantic":
            seconds.append(perf_counter() - began)
            wrong += result != text
    return {"calls": ROUNDS, "hits": len(seconds), "wrong": wrong, **milliseconds(seconds)}


def recall(workload):
    """Of the queries whose nearest neighbour by flat search reaches the threshold, those found."""
    live = [row.vector for row in workload.buckets._all if row.expires_at > workload.now]
    stored = np.frombuffer(b"".join(live), np.float32).reshape(len(live), -1)
    matches = found = 0
    for _ in range(ROUNDS):
        vector = workload.embed(workload.live_pair()[1])
        best = float((stored @ np.frombuffer(vector, np.float32)).max())
        if best >= workload.settings.threshold:
            (nearest,) = workload.buckets.nearest(workload.address, vector, 1, 1)
            matches += 1
            found += nearest.similarity > best - 1e-5
    return {"flat_matches": matches, "found": found}


async def concurrent(workload):
    """One call in four is new text. A stall is how late a 1 ms timer fires."""
    seconds, stalls = [], []

    async def caller():
        for turn in range(40):
            text = workload.live_pair()[1] if turn % 4 else workload.next_text()
            began = perf_counter()
            await workload.aask(text)
            seconds.append(perf_counter() - began)

    start = perf_counter()
    callers = asyncio.gather(*(caller() for _ in range(CALLERS)))
    while not callers.done():
        began = perf_counter()
        await asyncio.sleep(0.001)
        stalls.append(perf_counter() - began - 0.001)
    await callers
    rate = round(len(seconds) / (perf_counter() - start))
    return {"calls_a_second": rate, **milliseconds(seconds), "stall": milliseconds(stalls)}


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or (1_000, 100_000)):
        workload = Workload(size)
        row = {"size": size, "hit": hits(workload), "recall": recall(workload)}
        print(json.dumps({**row, "async": asyncio.run(concurrent(workload))}), flush=True)
