"""Putting a function's calls through a flow, with the driver that suits the function."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from semcache.declaring.tools import Tool
from semcache.driver import ASYNC, SYNC, Driver, Flow, run
from semcache.errors import ConfigError

F = TypeVar("F", bound=Callable[..., Any])
Start = Callable[[Driver, Tool, dict[str, Any], Callable[[], Any]], Flow[Any]]


def wrapper(function: F, tool: Tool, start: Start) -> F:
    assert tool.binder
    bind = tool.binder.bind

    def call(*args: Any, **kwargs: Any) -> Any:
        return run(start(SYNC, tool, bind(*args, **kwargs), lambda: function(*args, **kwargs)))

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await start(ASYNC, tool, bind(*args, **kwargs), lambda: function(*args, **kwargs))

    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    return cast(F, wraps(function)(acall if is_async else call))


def name_of(function: Any) -> str:
    """A function's name, with its class for a method."""
    name = getattr(function, "__qualname__", None)
    if name is None:
        raise ConfigError(f"{function!r} has no name; give it name=...")
    return str(name).rpartition("<locals>.")[2]
