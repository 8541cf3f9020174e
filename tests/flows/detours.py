"""For random histories: ways in which a call leaves the block that names its caller.

Each way makes one call for `caller`, from inside another caller's request. The call must be right.
Only a way that `MAY_BE_REFUSED` lists may raise `IdentityError` instead.
"""

import asyncio
import contextlib
import contextvars
import os
import warnings
from concurrent.futures import ThreadPoolExecutor

from semcache.driver import run


class Detours:
    """`call(caller)` is a coroutine that reads or writes, and checks what it gets."""

    MAY_BE_REFUSED = (
        *("thread", "fresh_context", "generators_thread", "unlent_dependency"),
        *("context_run_by_generator", "forked_worker"),
    )
    CERTAIN = (
        *("bound_thread", "copied_context", "generator_in_fresh_contexts", "lent_dependency"),
        *("stream_read_later", "task_of_generator"),
    )

    def __init__(self, cache, io, call):
        self.cache, self.io, self.call = cache, io, call

    def session(self, caller, **options):
        return self.cache.session(tenant=caller.tenant, user=caller.user, **options)

    def finish(self, flow):
        return asyncio.run(flow) if self.io.is_async else run(flow)

    def in_thread(self, function, *args):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function, *args).result()

    async def in_context(self, context, flow):
        if self.io.is_async:
            return await asyncio.create_task(flow, context=context)
        return context.run(run, flow)

    def generator(self, block, work):
        """One that enters the block in its first step, and does the work in its second."""

        def steps():
            with block:
                yield
                run(work())

        async def async_steps():
            with block:
                yield
                await work()

        return async_steps() if self.io.is_async else steps()

    async def step(self, generator):
        await self.io.call(anext if self.io.is_async else next, generator, None)

    async def drain(self, generator):
        await self.step(generator)
        await self.step(generator)

    async def thread(self, caller, other):
        with self.session(caller):
            self.in_thread(self.finish, self.call(caller))

    async def bound_thread(self, caller, other):
        with self.session(caller):
            self.in_thread(self.cache.bind(self.finish), self.call(caller))

    async def fresh_context(self, caller, other):
        with self.session(caller):
            await self.in_context(contextvars.Context(), self.call(caller))

    async def copied_context(self, caller, other):
        with self.session(caller):
            context = contextvars.copy_context()
        await self.in_context(context, self.call(caller))

    async def context_run_by_generator(self, caller, other):
        with self.session(caller):
            context = contextvars.copy_context()

        async def work():
            if self.io.is_async:  # a task in the context, and then a plain call in it
                await self.in_context(context, self.call(caller))
                seen = context.run(lambda: self.cache.current_session)
                assert (seen.tenant, seen.user) == (caller.tenant, caller.user), "foreign session"
            else:
                context.run(run, self.call(caller))

        await self.drain(self.generator(self.session(other), work))

    async def generator_in_fresh_contexts(self, caller, other):
        generator = self.generator(self.session(caller), lambda: self.call(caller))
        for _ in range(2):
            await self.in_context(contextvars.copy_context(), self.step(generator))

    async def task_of_generator(self, caller, other):
        def work():
            return self.in_context(contextvars.copy_context(), self.call(caller))

        await self.drain(self.generator(self.session(caller), work))

    async def generators_thread(self, caller, other):
        async def work():
            self.in_thread(contextvars.copy_context().run, self.finish, self.call(caller))

        await self.drain(self.generator(self.session(caller), work))

    async def stream_read_later(self, caller, other):
        with self.session(caller):
            generator = self.generator(contextlib.nullcontext(), lambda: self.call(caller))
            stream = self.cache.stream(generator)
        await self.drain(stream)

    async def unlent_dependency(self, caller, other, lend=False):
        dependency = self.generator(self.session(caller, lend=lend), lambda: self.io.sleep(0))
        await self.step(dependency)
        try:
            await self.call(caller)
        finally:
            await self.step(dependency)

    async def lent_dependency(self, caller, other):
        await self.unlent_dependency(caller, other, lend=True)

    async def forked_worker(self, caller, other):
        """A pool forks in one caller's session, and its worker then does a job for the next."""
        with self.session(other), warnings.catch_warnings(action="ignore"):
            if (child := os.fork()) == 0:
                wrong = False
                try:
                    for who in [other, caller] * 4:
                        self.finish(self.call(who, only_read=True))
                except AssertionError:
                    wrong = True
                finally:
                    os._exit(wrong)
        assert os.waitpid(child, 0)[1] == 0, "foreign in a forked worker"
