"""The wrapper that a decorator returns, which sends a function's calls through the cache."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, TypeVar, cast

from semcache.declaring.tools import Tool
from semcache.driver import ASYNC, SYNC, Driver, Flow, run
from semcache.errors import ConfigError
from semcache.keys.binding import is_async

F = TypeVar("F", bound=Callable[..., Any])
# Starts the flow of a call, given the driver, the tool, its arguments and a way to run it.
Start = Callable[[Driver, Tool, dict[str, Any], Callable[[], Any]], Flow[Any]]


class TurnedOutAsync(BaseException):
    """Leaves the sync flow when a function returns a coroutine in place of a result.

    The wrapper catches it and starts again in the async flow. It is no `Exception`, so that the
    flow doesn't take it for the tool's failure.
    """

    def __init__(self, pending: Coroutine[Any, Any, Any]) -> None:
        self.pending = pending


class CacheBinding:
    """Ties a wrapper to its tool and cache, in a way that cloudpickle can handle.

    A pickle holds only `rebind`, which makes the binding again from the other process's cache.
    """

    def __init__(self, tool: Tool, start: Start, rebind: Callable[[], "CacheBinding"]) -> None:
        assert tool.binder
        self.tool = tool
        self.start = start
        self.bind = tool.binder.bind
        self.rebind = rebind

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (_UnpickledBinding,), {"rebind": self.rebind}


class _UnpickledBinding(CacheBinding):
    """Rebinds at the first call, since the function isn't whole until unpickling has ended."""

    def __getattr__(self, name: str) -> Any:
        if name not in ("tool", "start", "bind"):
            raise AttributeError(name)
        vars(self).update(vars(self.rebind()))
        return vars(self)[name]


def wrapper(function: F, binding: CacheBinding) -> F:
    """Return a function that looks like `function`, sync or async, and goes through the cache."""

    def call(*args: Any, **kwargs: Any) -> Any:
        arguments = binding.bind(*args, **kwargs)
        return run(binding.start(SYNC, binding.tool, arguments, lambda: function(*args, **kwargs)))

    async def acall(*args: Any, **kwargs: Any) -> Any:
        arguments = binding.bind(*args, **kwargs)
        return await binding.start(
            ASYNC, binding.tool, arguments, lambda: function(*args, **kwargs)
        )

    def either(*args: Any, **kwargs: Any) -> Any:
        """Handle a sync decorator over an async function, which may run it or not.

        Whether it returns a coroutine is learnt at the first call, and remembered.
        """
        case = binding.tool.find_code(), asyncio._get_running_loop() is not None
        if case in binding.tool.namesakes.gives_coroutine:
            return acall(*args, **kwargs)
        arguments = binding.bind(*args, **kwargs)
        if not binding.tool.is_read(arguments):  # the write flow deals with a coroutine itself
            return call(*args, **kwargs)

        def execute() -> Any:
            result = function(*args, **kwargs)
            if inspect.iscoroutine(result):
                binding.tool.namesakes.gives_coroutine.add(case)
                raise TurnedOutAsync(result)
            return result

        try:
            return run(binding.start(SYNC, binding.tool, arguments, execute))
        except TurnedOutAsync as signal:
            return resume(arguments, signal.pending)

    async def resume(arguments: dict[str, Any], pending: Coroutine[Any, Any, Any]) -> Any:
        try:
            return await binding.start(ASYNC, binding.tool, arguments, lambda: pending)
        finally:
            pending.close()  # a hit never awaits it

    if is_async(function):
        return cast(F, wraps(function)(acall))
    return cast(F, wraps(function)(either if binding.tool.wraps_async else call))


def name_of(function: Any) -> str:
    """Return the default name of a tool: its function's name, with the class for a method."""
    name = getattr(function, "__qualname__", None)
    if name is None:
        raise ConfigError(f"{function!r} has no name; give it name=...")
    return str(name).rpartition("<locals>.")[2]
