"""The two drivers that let each flow be written once, for both sync and async callers.

A flow is a coroutine that does all its waiting through a driver, which it calls `io`. `ASYNC`
suspends on the event loop. `SYNC` blocks instead and never suspends, so `run` can finish the flow
with no loop at all:

    value = await store.get(ASYNC, key)  # in async code
    value = run(store.get(SYNC, key))  # in sync code
"""

import asyncio
import contextlib
import inspect
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import Executor, Future, wait
from contextvars import Context
from typing import Any, Protocol, TypeVar, cast

from semcache.support.threads import in_thread

T = TypeVar("T")
Flow = Coroutine[Any, Any, T]


class Driver(Protocol):
    """The ways in which a flow may wait."""

    is_async: bool

    async def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a function here. The async driver awaits what it returns, if it can."""

    async def offload(
        self, function: Callable[..., T], *args: Any, on: Executor | None = None
    ) -> T:
        """Call a blocking function. The async driver uses a thread, of `on` if given."""

    async def wait(self, future: Future[Any], timeout: float) -> bool:
        """Wait for a future without ever cancelling it, and say whether it is done."""

    async def sleep(self, seconds: float) -> None:
        """Pause the flow. The async driver lets other tasks run meanwhile."""

    async def protect(self, flow: Flow[T]) -> T:
        """Finish a flow even if the caller is cancelled meanwhile."""

    def spawn(self, flow: Flow[None], context: Context) -> None:
        """Run a flow in the background."""

    def after(self, error: BaseException | None) -> "Driver":
        """Return the driver for cleaning up after an exception.

        That is `SYNC` after `GeneratorExit`, as a coroutine that is being closed may not suspend.
        """


class _Stopped(Exception):
    """Carries a tool's StopIteration, which a coroutine would turn into a RuntimeError."""


def run(flow: Flow[T]) -> T:
    """Finish a flow that was given the `SYNC` driver."""
    try:
        flow.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    except _Stopped as stopped:
        raise stopped.args[0] from None
    flow.close()
    raise RuntimeError("a flow under the sync driver tried to suspend")


def iterate(items: AsyncIterator[T]) -> Iterator[T]:
    """Iterate without a loop over an async iterator that was given the `SYNC` driver."""
    with contextlib.suppress(StopAsyncIteration):
        while True:
            yield run(cast(Flow[T], anext(items)))


class _SyncDriver:
    """Blocks the calling thread wherever a flow waits."""

    is_async = False

    def __reduce__(self) -> str:
        return "SYNC"  # so that it is pickled by name, and stays the only one

    async def call(self, function: Callable[..., Any], *args: Any) -> Any:
        try:
            return function(*args)
        except StopIteration as stop:
            raise _Stopped(stop) from stop

    async def offload(
        self, function: Callable[..., T], *args: Any, on: Executor | None = None
    ) -> T:
        return function(*args)

    async def wait(self, future: Future[Any], timeout: float) -> bool:
        return bool(wait([future], timeout).done)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def protect(self, flow: Flow[T]) -> T:
        return await flow

    def spawn(self, flow: Flow[None], context: Context) -> None:
        in_thread(context.run, run, flow, name="semcache-flow")

    def after(self, error: BaseException | None) -> Driver:
        return self


class _AsyncDriver:
    """Suspends on the running asyncio loop wherever a flow waits."""

    is_async = True

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()  # the loop holds tasks only weakly

    def __reduce__(self) -> str:
        return "ASYNC"

    async def call(self, function: Callable[..., Any], *args: Any) -> Any:
        result = function(*args)
        return await result if inspect.isawaitable(result) else result

    async def offload(
        self, function: Callable[..., T], *args: Any, on: Executor | None = None
    ) -> T:
        try:
            result = asyncio.get_running_loop().run_in_executor(on, function, *args)
        except RuntimeError:  # executors refuse work once the main thread has ended
            try:
                running = in_thread(function, *args, name="semcache-offload", daemon=False)
            except RuntimeError:  # early releases of Python 3.12 then refuse threads too
                return function(*args)
            result = asyncio.wrap_future(running)
        return await result

    async def wait(self, future: Future[Any], timeout: float) -> bool:
        loop = asyncio.get_running_loop()
        woken = loop.create_future()

        def wake(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # the loop may have closed since a time-out
                loop.call_soon_threadsafe(woken.set_result, None)

        future.add_done_callback(wake)
        done, _ = await asyncio.wait([woken], timeout=timeout)
        return bool(done)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def protect(self, flow: Flow[T]) -> T:
        task = asyncio.create_task(flow)
        cancelled = None
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancelled = error
        if cancelled:
            raise cancelled
        return task.result()

    def spawn(self, flow: Flow[None], context: Context) -> None:
        task = asyncio.create_task(flow, context=context)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def after(self, error: BaseException | None) -> Driver:
        return SYNC if isinstance(error, GeneratorExit) else self


SYNC: Driver = _SyncDriver()
ASYNC: Driver = _AsyncDriver()
