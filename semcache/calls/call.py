"""One call on its way through the cache."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import msgspec

from semcache.calls.info import CallInfo
from semcache.declaring.tools import Tool
from semcache.driver import Driver
from semcache.events import Event
from semcache.freshness.transactions import OpenTransaction
from semcache.keys.sessions import Session
from semcache.stores.base import Owner


class Call(msgspec.Struct):
    """A tool call: who makes it, with what arguments, and how to run the tool."""

    tool: Tool
    session: Session
    arguments: dict[str, Any]
    execute: Callable[[], Any]
    info: CallInfo
    began: float  # by perf_counter
    code: str | None = None  # hash of the tool's fingerprint and context; a hit must have the same
    refresh: bool = False  # its arguments, or those of a read around it, ask for fresh data
    waited: float = 0.0  # seconds spent in the tool, or waiting for an identical call
    recorded: tuple[Any, float] | None = None  # for a recording: its arguments and start time

    @property
    def owner(self) -> Owner:
        """Whom an entry of this call belongs to, for `purge` and `entries`."""
        caller = self.session.identity
        return Owner(caller.namespace, caller.tenant, caller.user, self.tool.name)

    async def run_tool(self, io: Driver) -> Any:
        """Run the tool, and add its time to `waited` so that it doesn't count as overhead."""
        began = perf_counter()
        try:
            with self.session.kept():
                return await io.call(self.execute)
        finally:
            self.waited += perf_counter() - began


class WriteCall(Call, kw_only=True):
    """A call that is a write. Its event is made at the start, and filled in on the way."""

    event: Event  # an idempotency key may change its reason
    idempotency_key: Any = None
    transaction: OpenTransaction | None = None
