"""The `Cache`: declaring tools, saying who calls them, and operating on what is stored."""

import contextlib
import contextvars
import functools
import inspect
import os
import sys
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Never, ParamSpec, Self, TypeVar, cast, overload

from semcache.calls.info import CallInfo
from semcache.declaring.config import load_config
from semcache.declaring.identifying import Identify
from semcache.declaring.wrapping import F
from semcache.driver import ASYNC, SYNC, Driver, Flow, iterate, run
from semcache.errors import ConfigError, IdentityError
from semcache.events import Event
from semcache.flows import pickling, plans, purging
from semcache.flows.dispatch import Dispatcher
from semcache.flows.reads import refreshing
from semcache.flows.runtime import RegisteredType, Runtime
from semcache.flows.wrappers import Wrappers
from semcache.freshness import resources
from semcache.freshness.dependencies import running_read
from semcache.freshness.transactions import Transaction
from semcache.keys.identity import Identity, Name, as_name
from semcache.keys.sessions import Session
from semcache.ledger import Ledger
from semcache.operating import copies, listing
from semcache.operating.listing import EntryInfo
from semcache.options import Options
from semcache.policy import Policy
from semcache.stores.base import Owner, Stats
from semcache.stores.opening import open_store
from semcache.support.confining import confined
from semcache.support.validation import suggestion
from semcache.telemetry.reporting import Hook

if TYPE_CHECKING:
    from semcache.semantic.judge.status import JudgeStatus

P = ParamSpec("P")
T = TypeVar("T")


class Cache:
    """A cache for tool calls.

    `store` is a URL (`sqlite:///cache.db`, `redis://host:6379/0`), a redis-py client, or None for
    memory. `clock` gives seconds. docs/reference/settings.md lists the other options.
    """

    def __init__(
        self,
        store: Any = None,
        *,
        clock: Callable[[], float] = time.time,
        on_event: Hook | None = None,
        **options: Any,
    ) -> None:
        if not callable(clock):
            raise ConfigError(f"clock must be a function that gives seconds, not {clock!r:.60}")
        self._options = settings = Options(**options)
        self._runtime = Runtime(open_store(store, settings, clock), settings, clock)
        self._origin = copies.Origin.of(store, settings, clock)
        self._calls = Dispatcher(self._runtime, store)
        self._wrappers = Wrappers(self, self._runtime, self._calls)
        self._writer = self._calls.writer
        self._tools, self._sessions = self._runtime.tools, self._runtime.session
        self._reporter = self._runtime.reporter
        self._blocks = self._sessions.blocks, self._runtime.transaction, refreshing
        self._sessions.set_default(self.session())
        if on_event:
            self.on_event(on_event)

    @classmethod
    def from_config(cls, path: str | os.PathLike[str], **overrides: Any) -> Self:
        """A cache with a TOML file's store, options and tools. Keywords override the file."""
        config = load_config(path)
        cache = cls(**{"store": config.store, **config.options, **overrides})
        for name, policy in config.tools.items():
            cache._runtime.declare(name, policy.kind, policy)
        return cache

    def __reduce__(self) -> tuple[Any, ...]:
        """Let another process open a cache on the same store, with the same policies."""
        copies.register(self, self._origin)
        return copies.reopen, (type(self), self._origin), pickling.state_of(self._runtime)

    def __setstate__(self, state: pickling.PickledState) -> None:
        pickling.restore(self._runtime, state)

    # Declaring tools

    def read(
        self,
        *misplaced: Never,
        name: str | None = None,
        identity: Identify | None = None,
        **policy: Any,
    ) -> Callable[[F], F]:
        """Cache a function. It needs a `ttl` or a `category`; see docs/reference/settings.md."""
        return self._wrappers.decorator("read", name, identity, policy, misplaced)

    def write(
        self,
        *misplaced: Never,
        name: str | None = None,
        identity: Identify | None = None,
        **policy: Any,
    ) -> Callable[[F], F]:
        """Always run a function, and invalidate what it `writes`: by default, the whole tenant."""
        return self._wrappers.decorator("write", name, identity, policy, misplaced)

    def workflow(
        self,
        *misplaced: Never,
        name: str | None = None,
        identity: Identify | None = None,
        **policy: Any,
    ) -> Callable[[F], F]:
        """Cache a function for as long as all the cached tools that it calls would be."""
        return self._wrappers.decorator("workflow", name, identity, policy, misplaced)

    def declare(self, name: str, **policy: Any) -> None:
        """Give `call` a policy, as a table of the config file does."""
        checked = Policy.of(name, policy)
        self._runtime.declare(name, checked.kind, checked)

    def wrap(
        self,
        function: F,
        *,
        name: str | None = None,
        ignore: Iterable[str] = (),
        identity: Identify | None = None,
    ) -> F:
        """Put a function under the policy that its name has. With none, it counts as a write.

        `ignore` leaves more arguments out of the key, such as a framework's context. `identity`,
        here as on the decorators, is a function from the dict of a call's arguments to the keywords
        of `session`. The call then runs in that session, in any thread.
        """
        return self._wrappers.wrap(function, name, ignore, identity)

    def policy(self, name: str) -> Policy | None:
        """A declared tool's policy. Its `kind` is "read" or "write"."""
        return self._tools[name].policy if name in self._tools else None

    def is_read(self, name: str, arguments: Mapping[str, Any]) -> bool:
        """Whether this call would be a read, by the tool's policy and its `read_if`."""
        tool = self._tools[name]
        return tool.is_read(tool.complete(arguments))

    def is_decorated(self, name: str) -> bool:
        """Whether a decorator declared this tool, so that its function caches its own calls."""
        return self._tools[name].binder is not None

    def register_type(
        self, cls: type[T], encode: Callable[[T], Any], decode: Callable[[Any], T]
    ) -> None:
        """Let a class be an argument or a result. `encode` gives any value that can be stored."""
        self._runtime.register_type(RegisteredType(cls, encode, decode))

    # Calling tools by name

    def call(
        self,
        name: str,
        arguments: Mapping[str, Any],
        execute: Callable[[], T],
        *,
        cache_if: Callable[[T], object] | None = None,
        idempotency_key: Name | None = None,
        info: CallInfo | None = None,
    ) -> T:
        """Answer from the cache, or run `execute()`, by the policy that `name` has.

        `info` is for an adapter: see `semcache.adapters`.
        """
        flow = self._calls.by_name(SYNC, name, arguments, execute, cache_if, idempotency_key, info)
        return cast(T, run(flow))

    async def acall(
        self,
        name: str,
        arguments: Mapping[str, Any],
        execute: Callable[[], Any],
        *,
        cache_if: Callable[[Any], object] | None = None,
        idempotency_key: Name | None = None,
        info: CallInfo | None = None,
    ) -> Any:
        """As `call`, awaiting what `execute()` returns."""
        return await self._calls.by_name(
            ASYNC, name, arguments, execute, cache_if, idempotency_key, info
        )

    def plan(self, steps: plans.Steps, execute: plans.Execute) -> list[Any]:
        """Run `(name, arguments)` steps in order with `execute(name, arguments)`, as a workflow."""
        return run(self._calls.plan(SYNC, steps, execute))

    async def aplan(self, steps: plans.Steps, execute: plans.Execute) -> list[Any]:
        """As `plan`, awaiting what `execute` returns."""
        return await self._calls.plan(ASYNC, steps, execute)

    # Identity

    def session(
        self,
        *,
        tenant: Name | EllipsisType | None = ...,
        user: Name | EllipsisType | None = ...,
        vary: Any = None,
        id: Name | None = None,
        lend: bool = False,
    ) -> Session:
        """Say who is calling, for a `with` or `async with` block and the tasks that it starts.

        Callers with different `vary` (a role, a locale) share nothing. Give `id` to resume a
        session elsewhere; without it, session-scoped entries go when the block ends.

        If `tenant` is left out it is the cache's own, and so is `user` if that is left out too.
        `None` means nobody, as for a request with no login.

        Give `lend` in a generator that a dependency injector advances to its `yield`, so that the
        code which runs meanwhile is in the session too. Never give it in a stream.
        """
        if user is ...:
            user = self._options.user if tenant is ... else None
        if tenant is ...:
            tenant = self._options.tenant
        names = as_name(tenant, "tenant"), as_name(user, "user")
        session_id = as_name(id, "id") or os.urandom(16).hex()
        identity = Identity(self._options.namespace, *names, session_id, vary)
        forget = self._runtime.forget if id is None else None
        return Session(identity, self._sessions, self._runtime.ledger, forget, lend)

    @property
    def current_session(self) -> Session:
        """The innermost session.

        Outside any, it has the cache's own `tenant` and `user` until a session is opened for
        another caller, and from then on neither.
        """
        return self._sessions.get()

    def bind(self, function: Callable[P, T]) -> Callable[P, T]:
        """Take the current session into another thread: `pool.submit(cache.bind(tool), ...)`."""
        context, carried = contextvars.copy_context(), function
        for held in self._blocks:
            carried = held.carry(carried)

        @functools.wraps(function)
        def bound(*args: P.args, **kwargs: P.kwargs) -> T:
            own = context.copy()
            result = own.run(carried, *args, **kwargs)
            # The body of an async function or a generator has yet to run.
            return cast(T, confined(result, own))

        return bound

    @overload
    def stream(self, items: AsyncIterable[T]) -> AsyncIterator[T]: ...

    @overload
    def stream(self, items: Iterable[T]) -> Iterator[T]: ...

    def stream(self, items: Any) -> Any:
        """Keep a generator, sync or async, apart from whoever reads it.

        It runs in the current session even after that block has ended, and a session that it opens
        holds for it alone, in any thread: `StreamingResponse(cache.stream(answer(question)))`.
        """
        if isinstance(items, AsyncIterable):
            items = items if inspect.isasyncgen(items) else (item async for item in items)
        elif isinstance(items, Iterable):
            items = items if inspect.isgenerator(items) else (item for item in items)
        else:
            raise TypeError(f"give a generator, as in cache.stream(events()), not {items!r:.60}")
        context = contextvars.copy_context()
        for held in self._blocks:
            held.fix(context)
        return confined(items, context)

    # Invalidation

    def invalidate(self, *paths: str, tenant: Name | None = None) -> None:
        """Report a change made elsewhere. The path "" is all of the tenant's."""
        run(self._invalidate(SYNC, paths, tenant))

    async def ainvalidate(self, *paths: str, tenant: Name | None = None) -> None:
        await self._invalidate(ASYNC, paths, tenant)

    def _invalidate(self, io: Driver, paths: tuple[str, ...], tenant: Name | None) -> Flow[None]:
        if not paths or not all(isinstance(path, str) for path in paths):
            raise ConfigError('invalidate takes one or more paths, such as "orders/7" or ""')
        session = self.current_session
        caller = session.identity
        changed = [resource for path in paths for resource in resources.spellings(path)]
        if tenant is not None:
            caller = Identity(caller.namespace, as_name(tenant, "tenant"), None, caller.session)
        elif caller.tenant is None and not all(resource.public for resource in changed):
            raise IdentityError("outside a session, invalidate needs tenant=...")
        return self._writer.invalidate(io, session, caller, changed)

    def depend(self, *paths: str) -> None:
        """Add resources to the read that is running, before or after it has looked at them."""
        run(self._depend(SYNC, paths))

    async def adepend(self, *paths: str) -> None:
        await self._depend(ASYNC, paths)

    async def _depend(self, io: Driver, paths: tuple[str, ...]) -> None:
        if not all(isinstance(path, str) for path in paths):
            raise ConfigError('depend takes paths, such as "customers/7"')
        if paths and (read := running_read.get()):
            on = [found for path in paths for found in resources.spellings(path, joined=False)]
            await read.depend(io, self._runtime.store, self.current_session.identity, on)
        elif paths and self._sessions.blocks.get() is None:
            # A running tool always has a session, so this thread was started without `bind`.
            self._runtime.lost_dependencies += 1

    def transaction(self) -> Transaction:
        """For a `with` or `async with` block around the database's own transaction.

        Writes inside count as running until the outermost block ends, and reads store nothing.
        """
        return Transaction(self._runtime.transaction)

    @contextlib.contextmanager
    def refresh(self) -> Iterator[None]:
        """Reads inside run the tool and replace their entry."""
        entered = [refreshing.enter(True, sys._getframe())]
        try:
            yield
        finally:
            refreshing.exit(entered)

    def resolve(self, tool: str, key: Any, *, applied: bool, result: Any = None) -> None:
        """Settle a write with an idempotency key whose outcome is unknown."""
        caller = self.current_session.identity
        run(self._writer.idempotency.resolve(SYNC, caller, tool, key, applied, result))

    async def aresolve(self, tool: str, key: Any, *, applied: bool, result: Any = None) -> None:
        caller = self.current_session.identity
        await self._writer.idempotency.resolve(ASYNC, caller, tool, key, applied, result)

    # Operating

    def disable(self, tool: str | None, semantic: bool = False) -> None:
        """Stop every worker on the store from serving a tool, or with None any tool.

        With `semantic`, only that tier stops. Raises `StoreError` if the others can't be told.
        """
        run(self._switch(SYNC, tool, semantic, off=True))

    async def adisable(self, tool: str | None, semantic: bool = False) -> None:
        await self._switch(ASYNC, tool, semantic, off=True)

    def enable(self, tool: str | None, semantic: bool = False) -> None:
        """Undo `disable`, for both tiers or for the semantic one alone."""
        run(self._switch(SYNC, tool, semantic, off=False))

    async def aenable(self, tool: str | None, semantic: bool = False) -> None:
        await self._switch(ASYNC, tool, semantic, off=False)

    def _switch(self, io: Driver, tool: str | None, semantic: bool, off: bool) -> Flow[None]:
        if not isinstance(tool, str | None) or tool == "":
            raise ConfigError(f"give a tool's name, or None for every tool, not {tool!r:.60}")
        if tool and self._tools and tool not in self._tools:  # another worker may have it
            self._reporter.warn_once(tool, "switch", f"no such tool{suggestion(tool, self._tools)}")
        self._runtime.background.begin()
        return self._runtime.switches.set(io, self._runtime.store, tool, bool(semantic), off)

    def entries(
        self,
        *,
        tenant: Name | None = None,
        user: Name | None = None,
        tool: str | None = None,
        resource: str | None = None,
        results: bool = False,
    ) -> Iterator[EntryInfo]:
        """What is stored, read in short steps. The filters are those of `purge`."""
        pages = listing.Pages(SYNC, self._runtime.store, self._owner(tenant, user, tool), resource)
        return (self._describe(held, results) for page in iterate(pages) for held in page)

    def aentries(
        self,
        *,
        tenant: Name | None = None,
        user: Name | None = None,
        tool: str | None = None,
        resource: str | None = None,
        results: bool = False,
    ) -> AsyncIterator[EntryInfo]:
        pages = listing.Pages(ASYNC, self._runtime.store, self._owner(tenant, user, tool), resource)
        return (self._describe(held, results) async for page in pages for held in page)

    def _describe(self, held: listing.Held, results: bool) -> EntryInfo:
        runtime = self._runtime
        return listing.describe(held, runtime.clock(), runtime.codec.decode if results else None)

    def purge(
        self,
        *,
        tenant: Name | None = None,
        user: Name | None = None,
        tool: str | None = None,
        resource: str | None = None,
    ) -> int:
        """Erase the results, text and vectors that match every filter given. Counts entries.

        `resource` matches all that a write to it would invalidate. Workflows go with their steps.
        An idempotency key loses its result, and still keeps its write from running again.
        """
        runtime, owner = self._runtime, self._owner(tenant, user, tool)
        tier = runtime.semantic if runtime.has_semantic else None
        if tier and resource is None:
            tier.purge(owner)
        records, local = self._writer.idempotency.records, tier.buckets(owner) if tier else ()
        purged = run(purging.purge(SYNC, runtime.store, records, owner, resource, local))
        if tier:
            run(tier.forget(SYNC, purged.buckets))
        return purged.entries

    def _owner(self, tenant: Name | None, user: Name | None, tool: str | None) -> Owner:
        who = as_name(tenant, "tenant"), as_name(user, "user")
        return Owner(self._options.namespace, *who, tool)

    # The semantic tier

    def load_models(self, *, wait: bool = True) -> None:
        """Load the declared tools' models now, rather than in their first call.

        Raises `ModelError`. Without `wait`, calls skip the semantic tier until it is ready.
        """
        for tool in self._tools.values():
            if tool.semantic:
                self._runtime.semantic.load(tool.semantic, wait)

    def set_semantic(self, tool: str, enabled: bool) -> None:
        """Turn a tool's semantic tier off, or on again, in this process."""
        semantic = [name for name, known in self._tools.items() if known.semantic]
        if tool not in semantic:
            hint = suggestion(tool, semantic) if semantic else ""
            raise ConfigError(f"no semantic tool is named {tool!r}{hint}")
        self._runtime.switches.set_locally(tool, semantic=True, off=not enabled)

    def report_wrong(self, event: Event) -> None:
        """Say that this hit was wrong. It is dropped, with all that was built on it."""
        run(self._runtime.report_wrong(SYNC, event, self.current_session.account))

    async def areport_wrong(self, event: Event) -> None:
        await self._runtime.report_wrong(ASYNC, event, self.current_session.account)

    def judges(self) -> "dict[str, JudgeStatus]":
        """For each tool with `max_error`: its labels, error rate and state."""
        return self._runtime.semantic.judges() if self._runtime.has_semantic else {}

    def save_judge(self, tool: str, path: str | os.PathLike[str]) -> None:
        """Save what a tool has learned, for `Semantic(judge=path)`."""
        self._runtime.semantic.save_judge(tool, path)

    # Watching

    def on_event(self, hook: Hook) -> Hook:
        """Call `hook(event)` after every call, in the caller's context. Works as a decorator."""
        self._reporter.hooks.append(hook)
        return hook

    @property
    def ledger(self) -> Ledger:
        return self._runtime.ledger

    def stats(self) -> Stats:
        """What the store holds for this namespace. It scans, so keep it off a request's path."""
        return run(self._runtime.store.stats(SYNC, self._options.namespace))

    def close(self) -> None:
        self._runtime.databases.close()
        self._runtime.background.close()
        self._writer.idempotency.close()
        if self._reporter.recorder:
            self._reporter.recorder.close()
        if self._runtime.has_semantic:
            self._runtime.semantic.close()
        self._runtime.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
