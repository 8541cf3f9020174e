"""Many callers share out a stream of calls: wall time with semantic matching against exact only.

    python -m benchmarks.speed.concurrency [TRACE] [--tool MS ...] [--callers KIND ...] [--judge]
        [--count N]

Callers never pause, and each run has a process of its own. A stall is how late a 1 ms timer fires.
"""

import argparse
import asyncio
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from multiprocessing import get_context
from time import perf_counter
from uuid import uuid4

import numpy as np

from benchmarks.speed.streams import TRACE_HELP, read_stream


class Run:
    def __init__(self, stream, semantic, seconds, store, count):
        self.stream, self.callers = stream, count
        self.calls, self.seconds = iter(stream.calls), seconds
        self.cache = stream.cache(semantic, store=store, namespace=uuid4().hex)
        self.hits = self.busy = 0
        self.stalls, self.answers = [], []
        self.cache.on_event(self.count)

    def count(self, event):
        self.hits += event.tier == "semantic"
        self.busy += event.reason in ("semantic_busy", "items_pending")

    def alone(self):
        for args, truth in self.calls:
            with self.session():
                answer = self.cache.call("ask", args, lambda truth=truth: self.tool(truth))
            self.answers.append((args, answer, truth))

    def session(self):
        """Each search is another agent's, so that none is taken for a retry."""
        return self.cache.session() if self.stream.searches else nullcontext()

    def tool(self, truth):
        time.sleep(self.seconds)
        return truth

    def threads(self):
        with ThreadPoolExecutor(self.callers) as pool:
            for done in [pool.submit(self.alone) for _ in range(self.callers)]:
                done.result()

    def tasks(self):
        async def caller():
            for args, truth in self.calls:
                tool = lambda truth=truth: asyncio.sleep(self.seconds, truth)  # noqa: E731
                with self.session():
                    answer = await self.cache.acall("ask", args, tool)
                self.answers.append((args, answer, truth))

        async def main():
            callers = asyncio.gather(*(caller() for _ in range(self.callers)))
            while not callers.done():
                began = perf_counter()
                await asyncio.sleep(0.001)
                self.stalls.append(perf_counter() - began - 0.001)
            await callers

        asyncio.run(main())


def play(options, semantic, callers, milliseconds):
    run = Run(
        read_stream(options.trace), semantic, milliseconds / 1000, options.store, options.count
    )
    began = perf_counter()
    getattr(run, callers)()
    seconds = perf_counter() - began
    run.cache.close()
    wrong = sum(not run.stream.is_right(*each) for each in run.answers)
    return seconds, run.hits, wrong, run.busy, run.stalls


def main(options):
    def apart(*args):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(play, options, *args).result()

    semantic = {"max_error": 0.05} if options.judge else {}
    _, most, wrong, _, _ = apart(semantic, "alone", 0)
    print(f"one caller: {most} semantic hits, {wrong} wrong answers")
    for callers in options.callers:
        for tool in options.tool:
            exact = apart(None, callers, tool)[0]
            seconds, hits, wrong, busy, stalls = apart(semantic, callers, tool)
            stall = f", stall p99 {np.percentile(stalls, 99) * 1000:.1f} ms" if stalls else ""
            print(
                f"{callers}, {tool:g} ms tool: {seconds:.2f} s against {exact:.2f} s, "
                f"{seconds / exact:.2f} times; {hits} semantic hits ({hits / most:.0%}), "
                f"{wrong} wrong answers, {busy} stepped aside{stall}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", nargs="?", help=TRACE_HELP)
    parser.add_argument("--tool", type=float, nargs="+", default=[100, 20], metavar="MS")
    kinds = ["tasks", "threads"]
    parser.add_argument("--callers", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--judge", action="store_true", help="with max_error=0.05")
    parser.add_argument("--count", type=int, default=64, help="how many callers")
    parser.add_argument("--store")
    main(parser.parse_args())
