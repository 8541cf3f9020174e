"""Tracking how far a write has got while it holds an idempotency key."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Generator
from concurrent.futures import Future
from typing import Any

from semcache.calls.call import WriteCall
from semcache.calls.info import NO_INFO
from semcache.driver import Driver
from semcache.stores.attempts import Attempt

# The exceptions by which a tool pauses for a person's approval, as (package, class). They are for
# a decorated tool, which has no adapter to say so.
_PAUSES = {("langgraph", "GraphInterrupt"), ("pydantic_ai", "ApprovalRequired")}
_STILL_WORKING = (Generator, AsyncGenerator, Future, asyncio.Future)


class Claim:
    """A key that this call holds, and how far its tool has got.

    An exception doesn't show that, since it may come before, from or after the tool. So a claim
    wraps the call's `execute`, and notes when the tool starts and when it returns.
    """

    def __init__(
        self, io: Driver, call: WriteCall, name: str, tag: bytes, attempt: Attempt
    ) -> None:
        self.name = name  # of the key's record in the store
        self.tag = tag  # which marks that record as this call's
        self.attempt = attempt
        self.event = call.event
        self.transaction = call.transaction
        self.outcome: Attempt | None = None  # kept here until its transaction ends
        self.started = self.returned = False
        self.result: Any = None
        self._io, self._execute, self._info = io, call.execute, call.info
        call.execute = self._run

    def _run(self) -> Any:
        self.started = True
        result = self._execute()
        if self._io.is_async:
            return self.finish(result)
        if inspect.iscoroutine(result):  # the real work is still to come; see `finish`
            return result
        return self._keep(result)

    async def finish(self, result: Any) -> Any:
        """Await what the tool handed back, if it is awaitable, and note that it has returned."""
        return self._keep(await result if inspect.isawaitable(result) else result)

    def paused(self, error: BaseException | None) -> bool:
        """Return True if the tool stopped for approval, after which its framework runs it anew."""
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
