"""One call on its way through the cache."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import msgspec

from semcache.declaring.tools import Tool
from semcache.driver import Driver
from semcache.events import Event
from semcache.keys.sessions import Session
from semcache.policy import Scope
from semcache.stores.base import Entry


class Check(msgspec.Struct, frozen=True):
    """A caller's own `cache_if`, which holds on top of the policy's."""

    passes: Callable[[Any], object]
    # For an adapter: the part of a framework's reply that the policy's test is about.
    content: Callable[[Any], Any] = lambda result: result
    # For an adapter: a fingerprint of the tool's schema and body, as namesakes must not share.
    code: str | None = None
    # For an adapter: whether a write's reply stands for a time-out, so that it may still commit.
    timed_out: Callable[[Any], bool] = lambda result: False
    # For an adapter: whether a write's reply or exception says that it stopped for approval.
    paused: Callable[[Any], bool] = lambda outcome: False

    def __call__(self, result: Any) -> object:
        return self.passes(result)


NO_CHECK = Check(lambda result: True)


class Call(msgspec.Struct):
    tool: Tool
    session: Session
    arguments: dict[str, Any]
    execute: Callable[[], Any]
    event: Event  # filled in as the call goes on
    began: float  # by perf_counter
    check: Check = NO_CHECK
    idempotency_key: Any = None
    waited: float = 0.0  # seconds in the tool, or behind another caller who was
    detail: str | None = None  # the semantic tier's words
    invalidated_by: str | None = None
    stored: tuple[Entry, Scope] | None = None  # the entry that holds its result, once there is one

    async def run_tool(self, io: Driver) -> Any:
        began = perf_counter()
        try:
            return await io.call(self.execute)
        except BaseException as error:
            self.event.error = type(error).__name__
            raise
        finally:
            self.waited += perf_counter() - began
