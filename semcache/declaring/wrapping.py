"""Putting a function's calls through a flow, with the driver that suits the function."""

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
Start = Callable[[Driver, Tool, dict[str, Any], Callable[[], Any]], Flow[Any]]


class TurnedOutAsync(BaseException):
    """Leaves the sync flow with the coroutine that a function gave in place of a result."""

    def __init__(self, pending: Coroutine[Any, Any, Any]) -> None:
        self.pending = pending


class Link:
    """All that ties a wrapper to its cache, kept apart so that cloudpickle can take the wrapper.

    A pickle holds only `relink`, which makes the link again from the other process's cache.
    """

    def __init__(self, tool: Tool, start: Start, relink: Callable[[], "Link"]) -> None:
        assert tool.binder
        self.tool, self.start, self.bind, self.relink = tool, start, tool.binder.bind, relink

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (_UnpickledLink,), {"relink": self.relink}


class _UnpickledLink(Link):
    """Waits for the first call, since the function isn't whole until unpickling has ended."""

    def __getattr__(self, name: str) -> Any:
        if name not in ("tool", "start", "bind"):
            raise AttributeError(name)
        vars(self).update(vars(self.relink()))
        return vars(self)[name]


def wrapper(function: F, link: Link) -> F:
    def call(*args: Any, **kwargs: Any) -> Any:
        arguments = link.bind(*args, **kwargs)
        return run(link.start(SYNC, link.tool, arguments, lambda: function(*args, **kwargs)))

    async def acall(*args: Any, **kwargs: Any) -> Any:
        arguments = link.bind(*args, **kwargs)
        return await link.start(ASYNC, link.tool, arguments, lambda: function(*args, **kwargs))

    def either(*args: Any, **kwargs: Any) -> Any:
        """A plain decorator over an async function may hand its coroutine on, or run it."""
        case = link.tool.find_code(), asyncio._get_running_loop() is not None
        if case in link.tool.namesakes.gives_coroutine:
            return acall(*args, **kwargs)
        arguments = link.bind(*args, **kwargs)
        if not link.tool.is_read(arguments):  # the write flow deals with a coroutine itself
            return call(*args, **kwargs)

        def execute() -> Any:
            result = function(*args, **kwargs)
            if inspect.iscoroutine(result):
                link.tool.namesakes.gives_coroutine.add(case)
                raise TurnedOutAsync(result)
            return result

        try:
            return run(link.start(SYNC, link.tool, arguments, execute))
        except TurnedOutAsync as signal:
            return resume(arguments, signal.pending)

    async def resume(arguments: dict[str, Any], pending: Coroutine[Any, Any, Any]) -> Any:
        try:
            return await link.start(ASYNC, link.tool, arguments, lambda: pending)
        finally:
            pending.close()  # a hit never awaits it

    return cast(
        F,
        wraps(function)(acall if is_async(function) else either if link.tool.wraps_async else call),
    )


def name_of(function: Any) -> str:
    """A function's name, with its class for a method."""
    name = getattr(function, "__qualname__", None)
    if name is None:
        raise ConfigError(f"{function!r} has no name; give it name=...")
    return str(name).rpartition("<locals>.")[2]
