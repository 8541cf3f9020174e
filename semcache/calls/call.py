"""One call on its way through the cache."""

import inspect
from collections.abc import Callable
from time import perf_counter
from typing import Any

import msgspec

from semcache.declaring.tools import Tool
from semcache.driver import Driver
from semcache.events import Event
from semcache.freshness.transactions import OpenTransaction
from semcache.keys.sessions import Session
from semcache.stores.base import Owner


class Check(msgspec.Struct, frozen=True):
    """A caller's own `cache_if`, which holds on top of the policy's, and what an adapter knows."""

    passes: Callable[[Any], object]
    # The part of a framework's reply that is the tool's own result.
    content: Callable[[Any], Any] = lambda result: result
    # A fingerprint of the tool's schema and body, as namesakes must not share.
    code: str | None = None
    # Whether a write's reply stands for a time-out, so that it may still commit.
    timed_out: Callable[[Any], bool] = lambda result: False
    # Whether a write's reply or exception says that it stopped for approval.
    paused: Callable[[Any], bool] = lambda outcome: False
    # Why this read can neither be served nor stored.
    bypass: str | None = None
    # An MCP server's hints about the tool, for a recording.
    annotations: dict[str, Any] | None = None
    # Whether `passes` holds a test of the user's own, which replaces the built-in one for errors.
    replaces_default: bool = False

    def __call__(self, result: Any) -> bool:
        return is_yes(self.passes(result))


NO_CHECK = Check(lambda result: True)


def is_yes(verdict: object) -> bool:
    if inspect.iscoroutine(verdict):  # which would count as true
        verdict.close()
        raise TypeError("a test must be a plain function")
    return bool(verdict)


class Call(msgspec.Struct):
    tool: Tool
    session: Session
    arguments: dict[str, Any]
    execute: Callable[[], Any]
    check: Check
    began: float  # by perf_counter
    code: str | None = None  # the fingerprint of code that its entry must have
    refresh: bool = False  # its arguments, or those of a read around it, ask for fresh data
    waited: float = 0.0  # seconds in the tool, or behind another caller who was
    recorded: tuple[Any, float] | None = None  # its arguments and time, from before the tool ran

    @property
    def owner(self) -> Owner:
        caller = self.session.identity
        return Owner(caller.namespace, caller.tenant, caller.user, self.tool.name)

    async def run_tool(self, io: Driver) -> Any:
        began = perf_counter()
        try:
            return await io.call(self.execute)
        finally:
            self.waited += perf_counter() - began


class WriteCall(Call, kw_only=True):
    event: Event  # an idempotency key may change its reason
    idempotency_key: Any = None
    transaction: OpenTransaction | None = None
