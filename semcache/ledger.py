"""What the cache saved and what it cost: per session, per tool and in total."""

import threading
from collections import Counter, defaultdict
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

# The fields of an account that a worker reports to the store, for `semcache stats`.
_REPORTED = (
    "calls",
    "writes",
    "exact_hits",
    "semantic_hits",
    "workflow_hits",
    "audits",
    "audits_stale",
    "seconds_saved",
    "cost_saved",
)


class Account(msgspec.Struct, gc=False):
    """Totals over some calls: those of one tool, of one session or of the whole process.

    Attributes:
        calls: All calls, including the steps that workflows ran.
        exact_hits: Calls that were answered by an identical one.
        semantic_hits: Calls that were answered by a differently worded one.
        workflow_hits: Workflows and plans that were answered as a whole.
        aging_hits: Hits on an entry that was past 30% of its lifetime.
        misses: Reads that went to the tool.
        bypasses: Reads for which the cache could do nothing.
        writes: Writes.
        shadow_hits: Reads in shadow mode that would have been hits.
        shadow_wrong: Those of them that would have been wrong.
        reported_wrong: Hits that were given to `Cache.report_wrong`.
        seconds_saved: How long the fetches took that hits reused.
        cost_saved: What those fetches cost, in the unit of the tools' `cost`.
        overhead_seconds: The time that the cache itself took.
        invalidated: Entries that were found invalidated.
        invalidated_by: That number for each resource that was written.
        tasks_succeeded: Calls of `Session.report` with `success=True`.
        tasks_failed: Calls of it with `success=False`.
        audits: Exact hits that were checked against the tool.
        audits_stale: Those of them that were stale.

    Examples:
        >>> account = cache.ledger.tools["get_order"]
        >>> account.calls, account.hits, account.misses
        (2, 1, 1)
    """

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
    audits: int = 0
    audits_stale: int = 0

    @property
    def hits(self) -> int:
        """All hits: exact, semantic and of workflows."""
        return self.exact_hits + self.semantic_hits + self.workflow_hits

    @property
    def stale_rate(self) -> float | None:
        """The share of audited exact hits that were stale. None before the first audit."""
        return self.audits_stale / self.audits if self.audits else None

    def _count_non_hit(self, event: Event) -> None:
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
    """Return a new account with the totals of these. Of one account, it is a copy."""
    total = Account()
    for account in accounts:
        total._add(account)
    return total


class Ledger:
    """This process's accounts, as `Cache.ledger` gives them. Its properties return copies.

    Past 1,000 tools, or 100 resources in one account, the rest are pooled as `(other)`.

    Examples:
        >>> cache.ledger.total.calls
        2
        >>> cache.ledger.as_dict()["tools"]["get_order"]["exact_hits"]
        1
    """

    def __init__(self) -> None:
        self._tools: dict[str, Account] = {}
        self._sessions: FIFOCache[tuple[str | None, str], Account] = FIFOCache(MAX_SESSIONS)
        self._tasks = Account()  # the outcomes of tasks, which belong to no tool
        # By tool: the reasons for misses, and the audits of semantic hits.
        self._details: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        """Make a new lock, since a thread of the parent process may have held the old one."""
        self._lock = threading.RLock()  # the garbage collector may record an abandoned call

    @property
    def total(self) -> Account:
        """The account of all calls."""
        with self._lock:
            return _sum(self._tasks, *self._tools.values())

    @property
    def tools(self) -> dict[str, Account]:
        """The account of each tool, by name."""
        with self._lock:
            return {name: _sum(account) for name, account in self._tools.copy().items()}

    @property
    def sessions(self) -> dict[tuple[str | None, str], Account]:
        """The accounts of the latest 1,000 sessions, by tenant and session id."""
        with self._lock:
            return {name: _sum(account) for name, account in list(self._sessions.items())}

    def counts(self) -> dict[str, dict[str, float]]:
        """Return each tool's numbers for `semcache stats`, which name no tenant or resource."""
        with self._lock:
            return {
                tool: {name: getattr(account, name) for name in _REPORTED}
                | self._details.get(tool, {})
                for tool, account in self._tools.copy().items()
            }

    def as_dict(self) -> dict[str, Any]:
        """Return the total and each tool's account as plain data, ready for JSON."""
        return {"total": msgspec.to_builtins(self.total), "tools": msgspec.to_builtins(self.tools)}

    def open(self, tenant: str | None, session: str) -> Account:
        """Return a session's live account. A resumed session gets the one that it had."""
        with self._lock:
            account = self._sessions.get((tenant, session)) or Account()
            self._sessions[tenant, session] = account  # which makes it the newest
            return account

    def record(self, event: Event, session: Account, invalidated_by: str | None) -> None:
        """Count a call for its tool and its session.

        `invalidated_by` is the resource whose write ended the call's entry, if one did.
        """
        if event.outcome == "hit":
            self.record_hit(
                event.tool,
                session,
                overhead=event.overhead,
                tier=event.tier,
                staleness=event.staleness or 0.0,
                seconds=event.fetch_seconds or 0.0,
                cost=event.cost,
            )
        with self._lock:
            for account in (self._tool(event.tool), session):
                if event.outcome != "hit":
                    account._count_non_hit(event)
                if invalidated_by is not None:
                    account._invalidated(invalidated_by, 1)
            if event.outcome in ("miss", "bypass") and event.tool in self._tools:
                details = self._details[event.tool]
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
        """Count a hit that saved these `seconds` and this `cost`.

        It takes no event, since none is built for a hit that nobody listens to.
        """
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
        """Count a hit that was reported as wrong."""
        with self._lock:
            self._tool(tool).reported_wrong += 1
            session.reported_wrong += 1

    def record_task(self, session: Account, success: bool) -> None:
        """Count the outcome of a session's task."""
        with self._lock:
            for account in (self._tasks, session):
                account.tasks_succeeded += success
                account.tasks_failed += not success

    def _tool(self, name: str) -> Account:
        """Return a tool's live account, or the pooled one if there are too many tools."""
        if name not in self._tools and len(self._tools) >= MAX_TOOLS:
            name = OTHER
        return self._tools.get(name) or self._tools.setdefault(name, Account())
