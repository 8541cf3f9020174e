"""Time many concurrent callers with semantic matching, against exact matching alone.

The callers share out one stream of calls and never pause, and the tool sleeps for a fixed time.
Each run has a process of its own. Semantic hits are also given as a share of what a single caller
gets. A stall is how late a 1 ms timer fires on the callers' event loop.
"""

import asyncio
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from multiprocessing import get_context
from time import perf_counter
from typing import NamedTuple
from uuid import uuid4

import numpy as np

from benchmarks.commands import parser_for
from benchmarks.speed.streams import TRACE_HELP, read_stream


class Outcome(NamedTuple):
    seconds: float
    hits: int  # semantic ones
    wrong: int
    shed: int  # calls that skipped the semantic search because the process was busy
    stalls: list[float]  # in seconds


class Run:
    """One pass over the stream. `alone`, `threads` and `tasks` are the three ways to make it."""

    def __init__(self, stream, semantic, *, tool_seconds, store, callers):
        self.stream, self.callers, self.seconds = stream, callers, tool_seconds
        self.calls = iter(stream.calls)  # shared, so that each call is made by one caller
        self.cache = stream.cache(semantic, store=store, namespace=uuid4().hex)
        self.hits = self.shed = 0
        self.stalls, self.answers = [], []
        self.cache.on_event(self.count)

    def count(self, event):
        self.hits += event.tier == "semantic"
        self.shed += event.reason in ("semantic_busy", "items_pending")

    def alone(self):
        for args, truth in self.calls:
            with self.session():
                answer = self.cache.call("ask", args, lambda truth=truth: self.tool(truth))
            self.answers.append((args, answer, truth))

    def session(self):
        """Give each search a session of its own, so that none is taken for a retry."""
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


def play(options, semantic, kind, tool_ms):
    stream = read_stream(options.trace)
    run = Run(
        stream, semantic, tool_seconds=tool_ms / 1000, store=options.store, callers=options.count
    )
    began = perf_counter()
    getattr(run, kind)()
    seconds = perf_counter() - began
    run.cache.close()
    wrong = sum(not stream.is_right(args, answer, truth) for args, answer, truth in run.answers)
    return Outcome(seconds=seconds, hits=run.hits, wrong=wrong, shed=run.shed, stalls=run.stalls)


def play_in_new_process(options, semantic, kind, tool_ms):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(play, options, semantic, kind, tool_ms).result()


def main():
    parser = parser_for("speed.concurrency", __doc__)
    add, kinds = parser.add_argument, ["tasks", "threads"]
    add("trace", nargs="?", help=TRACE_HELP)
    add("--tool", type=float, nargs="+", default=[100, 20], metavar="MS", help="the tool's times")
    add("--callers", nargs="+", choices=kinds, default=kinds)
    add("--judge", action="store_true", help="with max_error=0.05")
    add("--count", type=int, default=64, help="how many callers (default: %(default)s)")
    add("--store", help="a store's URL (default: memory)")
    options = parser.parse_args()

    semantic = {"max_error": 0.05} if options.judge else {}
    alone = play_in_new_process(options, semantic, kind="alone", tool_ms=0)
    print(f"one caller: {alone.hits} semantic hits, {alone.wrong} wrong answers")
    for kind in options.callers:
        for tool_ms in options.tool:
            exact = play_in_new_process(options, None, kind, tool_ms)
            ours = play_in_new_process(options, semantic, kind, tool_ms)
            line = (
                f"{kind}, {tool_ms:g} ms tool: {ours.seconds:.2f} s against {exact.seconds:.2f} s, "
                f"{ours.seconds / exact.seconds:.2f} times; {ours.hits} semantic hits "
                f"({ours.hits / max(alone.hits, 1):.0%}), {ours.wrong} wrong answers, "
                f"{ours.shed} skipped the search"
            )
            if ours.stalls:
                line += f", stall p99 {np.percentile(ours.stalls, 99) * 1000:.1f} ms"
            print(line, flush=True)


if __name__ == "__main__":
    main()
