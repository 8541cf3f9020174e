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
    tool: Tool
    session: Session
    arguments: dict[str, Any]
    execute: Callable[[], Any]
    info: CallInfo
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
            with self.session.kept():
                return await io.call(self.execute)
        finally:
            self.waited += perf_counter() - began


class WriteCall(Call, kw_only=True):
    event: Event  # an idempotency key may change its reason
    idempotency_key: Any = None
    transaction: OpenTransaction | None = None
