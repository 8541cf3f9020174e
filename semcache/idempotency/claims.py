"""Following a write that holds an idempotency key."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Generator
from concurrent.futures import Future
from typing import Any

from semcache.calls.call import WriteCall
from semcache.calls.info import NO_INFO
from semcache.driver import Driver
from semcache.stores.attempts import Attempt

# For a decorated tool, which has no adapter to say what a pause is.
_PAUSES = {("langgraph", "GraphInterrupt"), ("pydantic_ai", "ApprovalRequired")}
_STILL_WORKING = (Generator, AsyncGenerator, Future, asyncio.Future)


class Claim:
    """A key that this call holds, and how far its tool has got.

    An exception can't say how far: it may come before, from or after the tool.
    """

    def __init__(
        self, io: Driver, call: WriteCall, name: str, tag: bytes, attempt: Attempt
    ) -> None:
        self.event, self.name, self.tag, self.attempt = call.event, name, tag, attempt
        self.transaction = call.transaction
        self.outcome: Attempt | None = None  # kept here until its transaction ends
        self.started = self.returned = False
        self.result: Any = None
        self._io, self._execute, self._info = io, call.execute, call.info
        call.execute = self._run

    def _run(self) -> Any:
        self.started = True
        result = self._execute()
        if inspect.iscoroutine(result) and not self._io.is_async:
            return result
        return self.finish(result) if self._io.is_async else self._keep(result)

    async def finish(self, result: Any) -> Any:
        return self._keep(await result if inspect.isawaitable(result) else result)

    def paused(self, error: BaseException | None) -> bool:
        """Whether the tool stopped to ask. Its framework then runs it again from the start."""
        if self._info.paused is NO_INFO.paused:
            classes = () if self.returned else type(error).__mro__
            return any((cls.__module__.split(".")[0], cls.__name__) in _PAUSES for cls in classes)
        try:
            return bool(self._info.paused(self.result if self.returned else error))
        except Exception:
            return False

    @property
    def is_unfinished(self) -> bool:
        """Whether the tool handed back work that may yet fail, or never be run."""
        return isinstance(self.result, _STILL_WORKING)

    def _keep(self, result: Any) -> Any:
        self.returned, self.result = True, result
        return result
