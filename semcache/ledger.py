"""What the cache saved and what it cost: per session, per tool and in total."""

import threading
from collections import Counter
from typing import Any

import msgspec
from cachetools import FIFOCache

from semcache.events import AGING, Event, Tier
from semcache.support import forks

# A model can invent tool names and resources without end, so past these counts they are pooled.
MAX_TOOLS = 1000
MAX_RESOURCES = 100
MAX_SESSIONS = 1000
OTHER = "(other)"
_COUNTED = (
    *("calls", "writes", "exact_hits", "semantic_hits", "workflow_hits"),
    *("audits", "audits_stale", "seconds_saved", "cost_saved"),
)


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
    audits: int = 0  # of exact hits
    audits_stale: int = 0

    @property
    def hits(self) -> int:
        return self.exact_hits + self.semantic_hits + self.workflow_hits

    @property
    def stale_rate(self) -> float | None:
        """The share of audited exact hits that were stale. None before the first audit."""
        return self.audits_stale / self.audits if self.audits else None

    def _count(self, event: Event) -> None:
        self.calls += 1
        self.overhead_seconds += event.overhead
        if event.outcome == "miss":
            self.misses += 1
            if event.audited == "exact":
                self.audits += 1
                self.audits_stale += not event.right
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
        for resource, times in other.invalidated_by.copy().items():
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
        self._sessions: FIFOCache[tuple[str | None, str], Account] = FIFOCache(MAX_SESSIONS)
        self._tasks = Account()
        self._details: dict[str, Counter[str]] = {}  # by tool: what only a service's counts need
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()  # collecting an abandoned call counts it

    @property
    def total(self) -> Account:
        with self._lock:
            return _sum(self._tasks, *self._tools.values())

    @property
    def tools(self) -> dict[str, Account]:
        with self._lock:
            return {name: _sum(account) for name, account in self._tools.copy().items()}

    @property
    def sessions(self) -> dict[tuple[str | None, str], Account]:
        """The most recent sessions, by tenant and id."""
        with self._lock:
            return {name: _sum(account) for name, account in list(self._sessions.items())}

    def counts(self) -> dict[str, dict[str, float]]:
        """Each tool's numbers, with its reasons for a miss, and without any resource's name."""
        with self._lock:
            return {
                tool: {name: getattr(account, name) for name in _COUNTED}
                | self._details.get(tool, {})
                for tool, account in self._tools.copy().items()
            }

    def as_dict(self) -> dict[str, Any]:
        """The total and each tool's account, as plain data."""
        return {"total": msgspec.to_builtins(self.total), "tools": msgspec.to_builtins(self.tools)}

    def open(self, tenant: str | None, session: str) -> Account:
        """A session's live account, which goes on where it was if the session is resumed."""
        with self._lock:
            account = self._sessions.get((tenant, session)) or Account()
            self._sessions[tenant, session] = account  # which makes it the newest
            return account

    def record(self, event: Event, session: Account, invalidated_by: str | None) -> None:
        if event.outcome == "hit":
            saved = event.tier, event.staleness or 0.0, event.fetch_seconds or 0.0, event.cost
            self.record_hit(event.tool, session, event.overhead, *saved)
        with self._lock:
            for account in (self._tool(event.tool), session):
                if event.outcome != "hit":
                    account._count(event)
                if invalidated_by is not None:
                    account._invalidated(invalidated_by, 1)
            if event.outcome in ("miss", "bypass") and event.tool in self._tools:
                details = self._details.get(event.tool) or self._details.setdefault(
                    event.tool, Counter()
                )
                details[f"reason:{event.reason}"] += 1
                if event.audited == "semantic":
                    details.update(semantic_audits=1, semantic_audits_wrong=int(not event.right))

    def record_hit(
        self,
        tool: str,
        session: Account,
        overhead: float,
        tier: Tier | None,
        staleness: float,
        seconds: float,
        cost: float,
    ) -> None:
        """Takes no event, since a hit that nobody listens to builds none."""
        with self._lock:
            for account in (self._tools.get(tool) or self._tool(tool), session):
                account.calls += 1
                if tier == "exact":
                    account.exact_hits += 1
                elif tier == "semantic":
                    account.semantic_hits += 1
                else:
                    account.workflow_hits += 1
                if staleness > AGING:
                    account.aging_hits += 1
                account.overhead_seconds += overhead
                account.seconds_saved += seconds
                if cost:
                    account.cost_saved += cost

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
        return self._tools.get(name) or self._tools.setdefault(name, Account())
