"""A write's result that does its work as it is consumed, and ends the write when it ends."""

import contextlib
import inspect
import io
from collections.abc import AsyncIterable, Callable, Iterator
from functools import partial
from typing import Any

from semcache.driver import ASYNC, SYNC, Driver, Flow, run
from semcache.freshness.leases import may_still_commit

# Is told whether the back end may still be at work.
End = Callable[[Driver, bool], Flow[None]]

_MANAGED = contextlib._GeneratorContextManagerBase  # as from `client.stream(...)`


def watched(result: Any, end: End) -> Any:
    """A stand-in for a stream, or None if the result is no stream."""
    cls = type(result)
    # A database cursor or a buffer can be iterated, but holds what is already done.
    if hasattr(cls, "fetchone") or issubclass(cls, io.BytesIO | io.StringIO):
        return None
    is_sync = issubclass(cls, Iterator) or (issubclass(cls, _MANAGED) and hasattr(cls, "__exit__"))
    if is_sync:
        return _SyncStream(result, end)
    return _AsyncStream(result, end) if issubclass(cls, AsyncIterable | _MANAGED) else None


class _Stream:
    """Passes for the stream itself, even to `isinstance`."""

    def __init__(self, stream: Any, end: End) -> None:
        self._stream, self._end = stream, end
        self._ended = False
        # One that hasn't begun has asked nothing of the back end.
        lazy = inspect.isgenerator(stream) or inspect.isasyncgen(stream)
        self._begun = not (lazy or isinstance(stream, _MANAGED))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._stream)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_stream"), name)

    def __repr__(self) -> str:
        return repr(self._stream)

    def __del__(self) -> None:
        if not vars(self).get("_ended", True):
            self._stream = None  # a generator's own clean-up may still write
            run(self._finish(SYNC, self._begun))

    async def _finish(self, io: Driver, gave_up: bool) -> None:
        if not self._ended:
            await self._end(io, gave_up)
            self._ended = True

    async def _step(self, io: Driver, method: Any, *args: Any, last: bool = False) -> Any:
        """Call one of the stream's methods. After the `last`, it is over even if it wasn't read."""
        left_early = self._begun and not isinstance(self._stream, _MANAGED)
        self._begun |= not last
        try:
            result = await io.call(method, *args)
        except BaseException as error:
            await self._finish(io.after(error), may_still_commit(error))
            raise
        if last:
            await self._finish(io, left_early or may_still_commit(args[1] if args else None))
        return self if result is self._stream else result


class _SyncStream(_Stream):
    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        if name in ("send", "throw", "close"):
            return lambda *args: run(self._step(SYNC, found, *args, last=name == "close"))
        return found

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return run(self._step(SYNC, next, self._stream))

    def __enter__(self) -> Any:
        return run(self._step(SYNC, self._stream.__enter__))

    def __exit__(self, *exception: Any) -> Any:
        return run(self._step(SYNC, self._stream.__exit__, *exception, last=True))


class _AsyncStream(_Stream):
    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        if name in ("asend", "athrow", "aclose") or inspect.iscoroutinefunction(found):
            return partial(self._step, ASYNC, found, last=name.endswith("close"))
        return found

    def __aiter__(self) -> Any:
        return self

    def __anext__(self) -> Any:
        if "_items" not in vars(self):
            self._items = aiter(self._stream)
        return self._step(ASYNC, anext, self._items)

    def __aenter__(self) -> Any:
        return self._step(ASYNC, self._stream.__aenter__)

    def __aexit__(self, *exception: Any) -> Any:
        return self._step(ASYNC, self._stream.__aexit__, *exception, last=True)
