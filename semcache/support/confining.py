"""Running every step of a generator or coroutine in one context, whoever advances it.

This is how `cache.stream` and `cache.bind` keep a session from leaking in or out.
"""

import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from contextvars import Context
from typing import Any


def confined(work: Any, context: Context) -> Any:
    """Wrap a generator, async generator or coroutine. Any other value is returned as it is."""
    if inspect.isgenerator(work):
        return _generator(work, context)
    if inspect.isasyncgen(work):
        return _async_generator(work, context)
    return _coroutine(work, context) if inspect.iscoroutine(work) else work


def step_in(context: Context, method: Callable[..., Any], *args: Any) -> Any:
    """Run one step in the context. Walks of the stack stop at this frame, and miss the driver."""
    return context.run(method, *args)


class _Steps(Generator[Any, Any, Any]):
    """Forwards `yield from` or `await` to the work, in the context."""

    def __init__(self, work: Any, context: Context) -> None:
        self._work, self._context = work, context

    def __await__(self) -> Generator[Any, Any, Any]:
        return self

    def send(self, value: Any) -> Any:
        return step_in(self._context, self._work.send, value)

    def throw(self, *error: Any) -> Any:
        return step_in(self._context, self._work.throw, *error)

    def close(self) -> None:
        step_in(self._context, self._work.close)


def _generator(work: Any, context: Context) -> Generator[Any, Any, Any]:
    return (yield from _Steps(work, context))


async def _coroutine(work: Any, context: Context) -> Any:
    return await _Steps(work, context)


async def _async_generator(work: Any, context: Context) -> AsyncGenerator[Any, Any]:
    # If the stream is abandoned, the loop must close only this wrapper, which closes the work.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda work: None)
    try:
        step = work.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
    while True:
        try:
            item = await _Steps(step, context)
        except StopAsyncIteration:
            return
        try:
            step = work.asend((yield item))
        except GeneratorExit:
            await _Steps(work.aclose(), context)
            raise
        except BaseException as error:
            step = work.athrow(error)
