"""Following a write that returns a stream, such as a generator or a streaming HTTP response.

Such a write does its work while the stream is consumed, so its lease must last until then. The
caller gets a proxy of the stream, which ends the lease when the stream is exhausted, fails, is
closed or is garbage-collected.
"""

import asyncio
import contextlib
import inspect
import io
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager
from functools import partial
from itertools import islice
from typing import Any

from pydantic import BaseModel

from semcache.driver import ASYNC, SYNC, Driver, Flow, run
from semcache.values.results import may_still_commit
from semcache.values.results.reading import MAX_FIELDS, opened

# Ends the write. Its flag, `gave_up`, says that the back end may still be at work.
EndWrite = Callable[[Driver, bool], Flow[None]]

_MANAGED = contextlib._GeneratorContextManagerBase  # as from `client.stream(...)`


def watched(result: Any, end: EndWrite) -> Any:
    """Return a proxy that calls `end` when the stream ends, or None if this is no stream."""
    cls = type(result)
    # A collection, a database cursor or a file can be iterated, but holds what is already done.
    if hasattr(cls, "__len__") or hasattr(cls, "fetchone") or issubclass(cls, io.IOBase):
        return None
    # Many plain results can be iterated or entered too, so then the class's name must say so.
    named_as_stream = issubclass(cls, _MANAGED) or "stream" in cls.__name__.lower()
    named_as_stream = named_as_stream and not issubclass(cls, BaseModel)
    if issubclass(cls, Iterator):
        return _SyncStream(result, end)
    if named_as_stream and issubclass(cls, Iterable | AbstractContextManager):
        return _SyncStream(result, end)
    if issubclass(cls, AsyncIterable) or (named_as_stream and hasattr(cls, "__aenter__")):
        return _AsyncStream(result, end)
    return None


def holds_work(result: Any) -> bool:
    """Return True if a field or item of a result is a running task or an unread generator.

    Unlike one that is the result itself, it can't be replaced by a proxy and followed to its end.
    """
    parts = opened(result)
    if isinstance(parts, dict):
        parts = list(parts.values())
    return isinstance(parts, list | tuple) and any(map(_is_working, islice(parts, MAX_FIELDS)))


def _is_working(part: Any) -> bool:
    if isinstance(part, asyncio.Future | Future):
        return not part.done()
    return inspect.isgenerator(part) or inspect.isasyncgen(part) or inspect.iscoroutine(part)


class _Stream:
    """A proxy that passes for the stream itself, even to `isinstance`, and notices its end."""

    def __init__(self, stream: Any, end: EndWrite) -> None:
        self._stream, self._end = stream, end
        self._ended = False
        self._items: Any = None  # the stream's iterator, once it has been asked for
        # A generator that hasn't begun has asked nothing of the back end, so needs no grace period.
        lazy = inspect.isgenerator(stream) or inspect.isasyncgen(stream)
        self._has_items = isinstance(stream, Iterable | AsyncIterable)
        self._begun = self._has_items and not lazy

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._stream)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_stream"), name)

    def __repr__(self) -> str:
        return repr(self._stream)

    def __del__(self) -> None:
        if not vars(self).get("_ended", True):
            self._stream = self._items = None  # a generator's own clean-up may still write
            run(self._finish(SYNC, gave_up=self._begun))

    async def _finish(self, io: Driver, gave_up: bool) -> None:
        if not self._ended:
            await self._end(io, gave_up)
            self._ended = True

    async def _forward(self, io: Driver, method: Any, *args: Any, last: bool = False) -> Any:
        """Call one of the stream's methods, and end the write if that ends the stream.

        Any exception ends it, including `StopIteration`. So does a `last` method, such as `close`.
        """
        left_early = self._begun and self._has_items
        self._begun |= not last
        try:
            result = await io.call(method, *args)
        except BaseException as error:
            await self._finish(io.after(error), may_still_commit(error))
            raise
        if last:
            raised = args[1] if args else None  # in the `with` block, if this is its `__exit__`
            await self._finish(io, gave_up=left_early or may_still_commit(raised))
        return self if result is self._stream else result


class _SyncStream(_Stream):
    """The proxy of an iterator or a context manager."""

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        if name in ("send", "throw", "close"):
            return lambda *args: run(self._forward(SYNC, found, *args, last=name == "close"))
        return found

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        if self._items is None:
            self._items = iter(self._stream)
        return run(self._forward(SYNC, next, self._items))

    def __enter__(self) -> Any:
        return run(self._forward(SYNC, self._stream.__enter__))

    def __exit__(self, *exception: Any) -> Any:
        return run(self._forward(SYNC, self._stream.__exit__, *exception, last=True))


class _AsyncStream(_Stream):
    """The proxy of an async iterator or an async context manager."""

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        if name in ("asend", "athrow", "aclose") or inspect.iscoroutinefunction(found):
            return partial(self._forward, ASYNC, found, last=name.endswith("close"))
        return found

    def __aiter__(self) -> Any:
        return self

    def __anext__(self) -> Any:
        if self._items is None:
            self._items = aiter(self._stream)
        return self._forward(ASYNC, anext, self._items)

    def __aenter__(self) -> Any:
        return self._forward(ASYNC, self._stream.__aenter__)

    def __aexit__(self, *exception: Any) -> Any:
        return self._forward(ASYNC, self._stream.__aexit__, *exception, last=True)
