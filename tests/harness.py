"""Writing a test once, to run with sync tools and with async ones."""

import asyncio
import functools
import inspect
from concurrent.futures import Future, ThreadPoolExecutor

from semcache import Cache
from semcache.driver import ASYNC, SYNC, run


class Clock:
    def __init__(self):
        self.now = 1_000_000.0

    def __call__(self):
        return self.now


class Gate:
    """Holds a tool in the middle of its run."""

    def __init__(self, io):
        self._io, self._reached, self._opened = io, Future(), Future()

    async def pause(self):
        if not self._reached.done():
            self._reached.set_result(None)
        assert await self._io.wait(self._opened, 20)

    async def reached(self):
        assert await ASYNC.wait(self._reached, 20)

    def open(self):
        self._opened.set_result(None)


class Harness:
    """Tools are written as coroutines. In sync mode the cache is given a plain function."""

    def __init__(self, mode, store=None, **options):
        self.io = ASYNC if mode == "async" else SYNC
        self.clock, self.events, self.runs = Clock(), [], []
        self.cache = Cache(store, clock=self.clock, on_event=self.events.append, **options)

    @property
    def last(self):
        return self.events[-1]

    def keep_caller(self):
        """Stay the cache's own caller for the rest of an async test that also has others."""
        self.cache.session().__enter__()

    def gate(self):
        return Gate(self.io)

    def read(self, ttl=60, **policy):
        return self._declare(self.cache.read(ttl=ttl, **policy))

    def write(self, **policy):
        return self._declare(self.cache.write(**policy))

    def workflow(self, **policy):
        return self._declare(self.cache.workflow(**policy))

    def _declare(self, decorator):
        def declare(body):
            @functools.wraps(body)
            async def counted(*args, **kwargs):
                self.runs.append(body.__name__)
                return await body(*args, **kwargs)

            @functools.wraps(body)
            def plain(*args, **kwargs):
                return run(counted(*args, **kwargs))

            tool = decorator(counted if self.io.is_async else plain)
            assert inspect.iscoroutinefunction(tool) == self.io.is_async

            async def awaitable(*args, **kwargs):
                return await self.io.call(lambda: tool(*args, **kwargs))

            return awaitable

        return declare

    async def call(self, name, arguments, result=None, **options):
        def execute():
            self.runs.append(name)
            return result

        call = self.cache.acall if self.io.is_async else self.cache.call
        return await self.io.call(lambda: call(name, arguments, execute, **options))

    async def invalidate(self, *paths, **options):
        invalidate = self.cache.ainvalidate if self.io.is_async else self.cache.invalidate
        await self.io.call(lambda: invalidate(*paths, **options))

    def start(self, flow):
        """Run a call beside the test: as a task, or in a thread."""
        return asyncio.ensure_future(flow if self.io.is_async else asyncio.to_thread(run, flow))

    async def together(self, *flows):
        """Run calls concurrently from inside a tool."""
        if self.io.is_async:
            return await asyncio.gather(*flows)
        with ThreadPoolExecutor() as pool:
            return list(pool.map(self.cache.bind(run), flows))
