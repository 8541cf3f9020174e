"""Collecting what a read comes to depend on while its tool runs.

A read starts with the stamps of the resources that its arguments name. It gains more through
`cache.depend`, and from each cached call that it makes, which is one of its *steps*. Its entry
then ends as soon as any of theirs would. If something makes the result unsafe to store, such as
a write in between, the read is *spoiled*: its caller gets the result, and the store does not.
"""

import contextlib
import threading
from collections import Counter, deque
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import islice

import msgspec

from semcache.driver import Driver
from semcache.freshness import resources
from semcache.freshness.probes import Version
from semcache.freshness.resources import Resource
from semcache.keys.identity import Identity
from semcache.policy import Scope, narrowest
from semcache.reasons import Reason
from semcache.stores.base import MAX_STAMPS, Entry, Stamps, StepTool, Store
from semcache.support import forks

# Tokens must outlast the fetch. Storing an entry then keeps them for its whole lifetime.
TOKEN_SECONDS = 3600.0
MAX_STRAY_STEPS = 1000  # a workflow is not stored if more than this many ran beside it


class Step(msgspec.Struct, frozen=True):
    """A cached call that has ended, as the read or workflow that made it sees it."""

    store: object
    caller: Identity
    scope: Scope
    entry: Entry | None = None  # with all that the read inherits; None if it can't build on it


class RunningRead:
    """The dependencies of one read whose tool is running, from which its entry is built.

    Tasks and bound threads that the tool starts see the same object, and add to it.

    Args:
        stamps: Those of the resources that its arguments name. They go into its entry.
        before: Those and the stamps of some ancestors, all taken before the tool began. They show
            whether a resource that it names later was written meanwhile.
    """

    def __init__(
        self, store: Store, caller: Identity, key: str, scope: Scope, stamps: Stamps, before: Stamps
    ) -> None:
        self.caller, self.scope, self.stamps = caller, scope, dict(stamps)
        self.expires_at = float("inf")  # no later than any of its steps
        self.cost = 0.0  # the sum of its steps' costs
        self.approximate = False  # one of its steps was a semantic hit
        self.refresh = False  # it was asked for fresh data, so its steps run too
        self.probes: set[Version] = set()
        self.oldest: dict[StepTool, float] = {}  # the earliest fetch of each step's tool
        self.foreign = False  # it used what another caller or cache has
        self.spoiled: Reason | None = None  # the reason why the result can't be stored
        self._parent = running_read.get()
        self._store, self._key, self._before = store, key, before
        self._running = 0  # steps that have begun and not ended
        self._closed = False  # a task may outlive the read that started it
        self._lock = threading.RLock()  # collecting an abandoned step ends it

    def spoil(self, reason: Reason) -> None:
        """Keep the result from being stored. The first reason is the one that is reported."""
        self.spoiled = self.spoiled or reason

    def step_began(self) -> None:
        with self._lock:
            self._running += 1

    def step_ended(self, step: Step | None) -> None:
        """Inherit from a step that has ended. Pass None if there is nothing to inherit."""
        with self._lock:
            self._running -= 1
            if step and not self._closed:
                self.inherit(step)

    def inherit(self, step: Step) -> None:
        """Take on a step's stamps, probes, expiry and cost, and its scope if that is narrower."""
        self.scope = narrowest(self.scope, step.scope)
        self.foreign |= step.store is not self._store
        self.foreign |= not self.caller.shares(step.caller, step.scope)
        if (entry := step.entry) is None:
            return self.spoil("nested_uncacheable")
        if self.foreign:
            self.spoil("nested_other_identity")
        self.expires_at = min(self.expires_at, entry.expires_at)
        self.cost += entry.cost
        self.approximate |= entry.approximate
        self.probes.update(entry.probes)
        for tool, fetched_at in entry.steps:
            self.oldest[tool] = min(fetched_at, self.oldest.get(tool, fetched_at))
        self.hold(entry.stamps)

    async def depend(self, io: Driver, store: Store, caller: Identity, on: list[Resource]) -> None:
        """Add resources that the read may already have looked at.

        Their tokens are stamped only now, so a write since the tool began would go unseen. The
        stamps from before the tool began must therefore still hold, or the read is spoiled.
        """
        if not all(resource.public for resource in on):
            if self.scope == "public":
                return self.spoil("nested_narrower_scope")
            if caller.space != self.caller.space:
                return self.spoil("nested_other_identity")
        if store is not self._store:
            return self.spoil("nested_other_identity")
        tokens, witnesses = resources.read_tokens(on, self.caller), set()
        for resource in on:
            if (found := resources.witnesses(resource, self.caller, self._before)) is None:
                return self.spoil("raced_write")
            witnesses.update(found)
        self.step_began()
        reason: Reason | None = "store_error"
        try:
            with contextlib.suppress(Exception):
                # Witnesses last: a store of several shards or scripts takes them in order.
                now = await store.stamp(
                    io, list(dict.fromkeys([*tokens, *witnesses])), TOKEN_SECONDS
                )
                reason = "raced_write"
                if now is not None and all(now[name] == self._before[name] for name in witnesses):
                    self.hold({name: now[name] for name in tokens})
                    reason = None
        finally:
            self.step_ended(None)
            if reason:
                self.spoil(reason)

    def close(self) -> None:
        """Note that the tool has returned. Steps that end later add nothing."""
        with self._lock:
            self._closed = True
            if self._running:  # the read gave up on a step, so its result may be partial
                self.spoil("nested_uncacheable")

    def within(self, key: str) -> bool:
        """Return True if this read, or one that it is a step of, is fetching this key."""
        read: RunningRead | None = self
        while read is not None and read._key != key:
            read = read._parent
        return read is not None

    def hold(self, stamps: Stamps) -> None:
        """Add stamps that were taken before their data was read.

        Two values for one token mean that it was written in between.
        """
        if len(self.stamps) > MAX_STAMPS:
            return
        for token, value in stamps.items():
            if self.stamps.setdefault(token, value) != value:
                self.spoil("raced_write")
        if len(self.stamps) > MAX_STAMPS:
            self.spoil("too_many_resources")


# Shared by all caches, so that a read notices calls to another cache's tools.
running_read: ContextVar[RunningRead | None] = ContextVar("semcache.read", default=None)


def spoil(reason: Reason) -> None:
    """Keep the read that is running, if there is one, from being stored."""
    if read := running_read.get():
        read.spoil(reason)


Who = tuple[str | None, str | None]  # a tenant and a user
NO_SESSION: Who = (None, None)


class _Log:
    """One caller's latest steps, each with the thread that made it."""

    def __init__(self) -> None:
        self.threads: Counter[int] = Counter()  # of the workflows that will read it
        self.steps: deque[tuple[int, Step]] = deque(maxlen=MAX_STRAY_STEPS)
        self.total = 0  # how many were ever added


class StraySteps:
    """Calls that may be steps of a running workflow, though they came with no running read.

    A thread pool loses the `running_read` variable unless `cache.bind` is used, and a workflow that
    missed a step could go stale. So while a workflow runs, it inherits from every call in another
    thread that may be its own: those of its user, of its tenant with no user, and with no session.
    Each call is logged once for all workflows.
    """

    def __init__(self) -> None:
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self.logs: dict[Who, _Log] = {}
        self._lock = threading.RLock()  # collecting an abandoned workflow ends its watch

    def wanted(self, who: Who) -> bool:
        """Return True if a workflow in another thread is watching this caller's calls."""
        log = self.logs.get(who)
        return log is not None and len(log.threads) > (threading.get_ident() in log.threads)

    def add(self, who: Who, step: Step) -> None:
        with self._lock:
            if log := self.logs.get(who):
                log.steps.append((threading.get_ident(), step))
                log.total += 1

    @contextlib.contextmanager
    def watching(self, read: RunningRead) -> Iterator[None]:
        """Have a workflow inherit the stray steps that end during this block."""
        thread, tenant = threading.get_ident(), read.caller.tenant
        with self._lock:
            watched = []
            for who in {(tenant, read.caller.user), (tenant, None), NO_SESSION}:
                log = self.logs.setdefault(who, _Log())
                log.threads[thread] += 1
                watched.append((who, log, log.total))
        try:
            yield
        finally:
            with self._lock:
                for who, log, since in watched:
                    if log.total - since > MAX_STRAY_STEPS:
                        read.spoil("nested_uncacheable")
                    for origin, step in list(islice(reversed(log.steps), log.total - since)):
                        if origin != thread:
                            read.inherit(step)
                    log.threads -= Counter([thread])
                    if not log.threads and self.logs.get(who) is log:
                        del self.logs[who]
