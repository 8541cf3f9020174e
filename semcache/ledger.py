"""What the cache saved and what it cost: per session, per tool and in total."""

import threading
from collections import OrderedDict
from typing import Any

import msgspec

from semcache.events import AGING, Event
from semcache.support import forks

# A model can invent tool names and resources without end, so past these counts they are pooled.
MAX_TOOLS = 1000
MAX_RESOURCES = 100
MAX_SESSIONS = 1000
OTHER = "(other)"


class Account(msgspec.Struct, gc=False):
    """Totals over some calls. Times are in seconds, and money in the unit of the tools' `cost`."""

    calls: int = 0
    exact_hits: int = 0
    semantic_hits: int = 0
    workflow_hits: int = 0
    aging_hits: int = 0
    misses: int = 0
    bypasses: int = 0
    writes: int = 0
    shadow_hits: int = 0
    shadow_wrong: int = 0
    reported_wrong: int = 0
    seconds_saved: float = 0.0
    cost_saved: float = 0.0
    overhead_seconds: float = 0.0
    invalidated: int = 0
    invalidated_by: dict[str, int] = {}
    tasks_succeeded: int = 0
    tasks_failed: int = 0

    @property
    def hits(self) -> int:
        return self.exact_hits + self.semantic_hits + self.workflow_hits

    def _count(self, event: Event) -> None:
        self.calls += 1
        self.overhead_seconds += event.overhead
        if event.outcome == "hit":
            if event.tier == "exact":
                self.exact_hits += 1
            elif event.tier == "semantic":
                self.semantic_hits += 1
            else:
                self.workflow_hits += 1
            if (event.staleness or 0.0) > AGING:
                self.aging_hits += 1
            self.seconds_saved += event.fetch_seconds or 0.0
            self.cost_saved += event.cost
        elif event.outcome == "miss":
            self.misses += 1
        elif event.outcome == "write":
            self.writes += 1
        elif event.outcome == "shadow":
            self.shadow_hits += 1
            self.shadow_wrong += event.right is False
        else:
            self.bypasses += 1

    def _invalidated(self, resource: str, times: int) -> None:
        if resource not in self.invalidated_by and len(self.invalidated_by) >= MAX_RESOURCES:
            resource = OTHER
        self.invalidated_by[resource] = self.invalidated_by.get(resource, 0) + times
        self.invalidated += times

    def _add(self, other: "Account") -> None:
        for name in self.__struct_fields__:
            if not name.startswith("invalidated"):
                setattr(self, name, getattr(self, name) + getattr(other, name))
        for resource, times in other.invalidated_by.items():
            self._invalidated(resource, times)


def _sum(*accounts: Account) -> Account:
    total = Account()
    for account in accounts:
        total._add(account)
    return total


class Ledger:
    """This process's accounts. What its properties return are copies."""

    def __init__(self) -> None:
        self._tools: dict[str, Account] = {}
        self._sessions: OrderedDict[tuple[str | None, str], Account] = OrderedDict()
        self._tasks = Account()
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    @property
    def total(self) -> Account:
        with self._lock:
            return _sum(self._tasks, *self._tools.values())

    @property
    def tools(self) -> dict[str, Account]:
        with self._lock:
            return {name: _sum(account) for name, account in self._tools.items()}

    @property
    def sessions(self) -> dict[tuple[str | None, str], Account]:
        """The most recent sessions, by tenant and id."""
        with self._lock:
            return {name: _sum(account) for name, account in self._sessions.items()}

    def as_dict(self) -> dict[str, Any]:
        """The total and each tool's account, as plain data."""
        return {"total": msgspec.to_builtins(self.total), "tools": msgspec.to_builtins(self.tools)}

    def open(self, tenant: str | None, session: str) -> Account:
        """A session's live account, which goes on where it was if the session is resumed."""
        with self._lock:
            account = self._sessions.pop((tenant, session), None) or Account()
            self._sessions[tenant, session] = account
            if len(self._sessions) > MAX_SESSIONS:
                self._sessions.popitem(last=False)
            return account

    def record(self, event: Event, session: Account, invalidated_by: str | None) -> None:
        with self._lock:
            tool = self._tools.get(event.tool) or self._tool(event.tool)
            tool._count(event)
            session._count(event)
            if invalidated_by is not None:
                tool._invalidated(invalidated_by, 1)
                session._invalidated(invalidated_by, 1)

    def record_wrong(self, tool: str, session: Account) -> None:
        with self._lock:
            self._tool(tool).reported_wrong += 1
            session.reported_wrong += 1

    def record_task(self, session: Account, success: bool) -> None:
        with self._lock:
            for account in (self._tasks, session):
                account.tasks_succeeded += success
                account.tasks_failed += not success

    def _tool(self, name: str) -> Account:
        if name not in self._tools and len(self._tools) >= MAX_TOOLS:
            name = OTHER
        return self._tools.setdefault(name, Account())
