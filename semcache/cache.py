"""`Cache`, the front of the package: declaring tools, saying who calls them, and operating.

Its methods check their arguments and hand over to `flows/`, where `dispatch.py` starts each call.
"""

import contextlib
import contextvars
import functools
import inspect
import os
import sys
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Never, ParamSpec, Self, TypeVar, Unpack, cast, overload

from semcache.calls.info import CallInfo
from semcache.declaring.config import load_config
from semcache.declaring.identifying import Identify
from semcache.declaring.wrapping import F
from semcache.driver import ASYNC, SYNC, Driver, Flow, iterate, run
from semcache.errors import ConfigError, IdentityError
from semcache.events import Event, Hook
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
from semcache.keywords import (
    CacheKeywords,
    ConfigOverrides,
    PolicyKeywords,
    ReadKeywords,
    ReadWriteKeywords,
    WorkflowKeywords,
    WriteKeywords,
)
from semcache.ledger import Ledger
from semcache.operating import copies, listing
from semcache.operating.listing import EntryInfo
from semcache.options import Options
from semcache.policy import Policy
from semcache.stores.base import Owner, Stats
from semcache.stores.opening import open_store
from semcache.support.confining import confined
from semcache.support.validation import suggestion

if TYPE_CHECKING:
    from semcache.semantic.judge.budget import JudgeStatus

P = ParamSpec("P")
T = TypeVar("T")


class Cache:
    """A cache for the tool calls of an agent.

    Declare each tool as a read, which may be cached, or as a write, which always runs and
    invalidates the reads that it affects. One cache serves any number of threads and tasks, sync
    and async. Durations are in seconds.

    Args:
        store: Where entries are kept: None for this process's memory, a URL such as
            `sqlite:///cache.db` or `redis://host:6379/0`, or a redis-py client.
        clock: A function that gives the time in seconds.
        on_event: A hook that gets an `Event` after every call, as for the method `on_event`.

    Keyword Args:
        namespace: Keeps apart the applications that share a store. Default: `""`.
        tenant: The caller's tenant, in a program with one user. Default: none.
        user: The caller, in a program with one user. Default: none.
        categories: Lifetimes by name, for a tool's `category`. They override the presets.
        ignore_settings: Variables, attributes and environment variables that results don't
            depend on, to leave out of the tools' fingerprints. Default: none.
        max_bytes: The size of a memory or SQLite store. Default: 256 MiB.
        max_entry_bytes: The largest result that is stored. Default: 4 MiB.
        max_vectors: The most embeddings that one process holds. Default: 200,000.
        timezone: An IANA name or a `tzinfo`. An entry about "today" ends at midnight there.
            Default: it ends at the next midnight in any zone.
        audit: The share of hits that are checked against the tool. It leaves workflows out.
            Default: 0.
        shadow: Always run the tools, and report what would have been served. Default: False.
        shadow_pairs: A file for the texts that shadow mode compared. Default: none.
        explain: Give each event its reason in words, which may quote arguments. Default: False.
        record_data: Give each event the call's arguments and result. Default: False.
        record: A file for a trace of every call, as `semcache replay` reads. Default: none.
        record_results: Whether that trace holds each result in `"full"`, or only its `"hash"`.
            Default: `"full"`.
        record_max_bytes: The size at which recording stops. Default: 256 MiB.
        seed: Makes jitter, audits and judges repeatable. Default: none.
        lease: How long reads keep going to the tool after a writer has died. Default: 30.
        grace: How long they do so after a write was cancelled or timed out. Default: 30.
        autocommit: Take a write outside `transaction` to be committed as soon as it returns.
            Default: False.
        flight_timeout: The longest wait for an identical call that is already running. Default:
            at most 60, and for a read four times the tool's slowest recent run.
        prefix: The start of every Redis key. Default: `"semcache"`.
        store_timeout: The longest wait for Redis. SQLite waits four times as long for a lock.
            Default: 0.25.
        on_outage: Whether to `"run"` or `"refuse"` a write while the store is down. Default:
            `"run"`.
        idempotency_store: A SQLite or Redis URL for idempotency keys. Default: beside the store.
        idempotency_ttl: How long an idempotency key is remembered. Default: a day.
        idempotency_may_forget: Accept a Redis that loses idempotency keys when it restarts.
            Default: False.

    Raises:
        ConfigError: An option is unknown or invalid.

    Examples:
        The examples of the methods, and of the other classes, go on from this one.

        >>> from semcache import Cache
        >>> cache = Cache(tenant="acme", user="ann")
        >>> @cache.read(ttl=60, reads=["orders/{order_id}"])
        ... def get_order(order_id):
        ...     print("fetching")
        ...     return {"id": order_id}
        >>> get_order(7)
        fetching
        {'id': 7}
        >>> get_order(7)
        {'id': 7}
    """

    def __init__(
        self,
        store: Any = None,
        *,
        clock: Callable[[], float] = time.time,
        on_event: Hook | None = None,
        **options: Unpack[CacheKeywords],
    ) -> None:
        if not callable(clock):
            raise ConfigError(f"clock must be a function that gives seconds, not {clock!r:.60}")
        unchecked: dict[str, Any] = dict(options)
        self._options = Options(**unchecked)
        self._runtime = Runtime(open_store(store, self._options, clock), self._options, clock)
        self._origin = copies.Origin.of(store, self._options, clock)
        self._calls = Dispatcher(self._runtime, store)
        self._wrappers = Wrappers(self, self._runtime, self._calls)
        self._writer = self._calls.writer
        self._tools = self._runtime.tools
        self._sessions = self._runtime.session
        self._reporter = self._runtime.reporter
        # The kinds of `with` block that `bind` and `stream` take along.
        self._blocks = self._sessions.blocks, self._runtime.transaction, refreshing
        self._sessions.set_default(self.session())
        if on_event:
            self.on_event(on_event)

    @classmethod
    def from_config(
        cls, path: str | os.PathLike[str], **overrides: Unpack[ConfigOverrides]
    ) -> Self:
        """Make a cache with the store, the options and the tools of a TOML file.

        Args:
            path: The config file.
            **overrides: Any arguments of `Cache`. They override the file.

        Raises:
            ConfigError: The file can't be read, or a setting is invalid.

        Examples:
            >>> with open("semcache.toml", "w") as file:
            ...     print("tools.get_rate.ttl = 30", file=file)
            >>> Cache.from_config("semcache.toml", tenant="acme").policy("get_rate").ttl
            30.0
        """
        config = load_config(path)
        arguments: dict[str, Any] = {"store": config.store, **config.options, **overrides}
        cache = cls(**arguments)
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

    @overload
    def read(
        self,
        *misplaced: Never,
        name: str | None = None,
        identity: Identify | None = None,
        **policy: Unpack[ReadKeywords],
    ) -> Callable[[F], F]: ...

    @overload
    def read(
        self,
        *misplaced: Never,
        name: str | None = None,
        identity: Identify | None = None,
        **policy: Unpack[ReadWriteKeywords],
    ) -> Callable[[F], F]: ...

    def read(
        self,
        *misplaced: Never,
        name: str | None = None,
        identity: Identify | None = None,
        **policy: Unpack[PolicyKeywords],
    ) -> Callable[[F], F]:
        """Return a decorator that caches the results of a function, sync or async.

        A read needs a `ttl` or a `category`. Durations are in seconds, or a `timedelta`.

        Args:
            name: The tool's name, which must be unique in the cache. Default: the function's.
            identity: A function from the dict of a call's arguments to the keywords of `session`.
                Each call then runs in that session, in any thread. Default: the current session.

        Keyword Args:
            ttl: How long an entry lives, or a function from the result to that many seconds.
            category: A named lifetime, such as `"weather"`. A numeric `ttl` overrides it.
            scope: Who shares an entry: one `"session"`, one `"user"`, one `"tenant"`, or the
                `"public"`. Default: `"user"`.
            reads: The resources that the result depends on, such as `"orders/{order_id}"`. With
                `[]`, no write invalidates it. Default: all of the tenant's, or all public ones for
                a public tool.
            semantic: A `Semantic`, to let differently worded calls share a result. Default: off.
            limit: The argument that only cuts a ranked list, such as `"top_k"`. A longer list then
                answers a call for a shorter one. Default: none.
            cache_if: Which results to store: a function of the result, or a dict of the regular
                expressions `matches` and `not_matches`. Default: all but errors and unfinished
                jobs.
            refresh_if: Which calls ask for fresh data: a dict of arguments and their values, or a
                function of the arguments. Default: the usual flags, such as `force_refresh`.
            probe: A function of the arguments, sync or async, that gives a cheap version of the
                data, such as an ETag. A hit needs it unchanged. Default: none.
            files: Arguments that name files or folders. A hit needs those unchanged. Default: none.
            jitter: Shortens each lifetime by a random share, up to this. Default: 0.
            adaptive: An `Adaptive`, to fit lifetimes to how often results change. Default: off.
            refresh_ahead: The share of its lifetime after which an entry that is in use is fetched
                again in the background. Default: off.
            stale_if_error: How long an expired entry may be served if the tool raises. Default:
                off.
            audit: The share of hits that are checked against the tool. Default: the cache's.
            shadow: Always run the tool, and report what would have been served. Default: False.
            version: Part of the key. If you give one, a change to the tool's code no longer retires
                its entries, and you raise the version yourself. Default: `"1"`.
            ignore: Arguments to leave out of the key. Default: none.
            instance_key: For a method: an attribute, or a function of the instance, that tells
                instances apart. A method needs this or `ignore=["self"]`.
            cost: The price of one call, for the ledger. Default: 0.
            read_if: For a tool that also writes: which calls are reads. Give a function of the
                arguments, or a dict such as `{"argument": "method", "one_of": ["GET"]}` or
                `{"sql": "query"}`. Default: all are.
            writes: With `read_if`: as for `write`.
            idempotency_key: With `read_if`: as for `write`.

        Raises:
            ConfigError: A setting is unknown or invalid, or doesn't fit the function.

        Examples:
            >>> @cache.read(category="weather", scope="public", reads=[])
            ... def get_weather(city):
            ...     return "sunny"
            >>> get_weather("Oslo")
            'sunny'
        """
        return self._wrappers.decorator("read", name, identity, policy, misplaced)

    def write(
        self,
        *misplaced: Never,
        name: str | None = None,
        identity: Identify | None = None,
        **policy: Unpack[WriteKeywords],
    ) -> Callable[[F], F]:
        """Return a decorator for a function that always runs, and invalidates what it changes.

        Args:
            name: As for `read`.
            identity: As for `read`.

        Keyword Args:
            writes: The resources that it may change, such as `"orders/{order_id}"`. Default: all of
                the tenant's.
            idempotency_key: An argument, or a function of the arguments, that identifies a request.
                The tool runs once for each key, and a repeat gets the first result. Default: none.
            ignore: Arguments that may differ between such repeats. Default: none.
            instance_key: As for `read`.
            version: Shown in events. Default: `"1"`.
            cost: The price of one call. Default: 0.

        Raises:
            ConfigError: A setting is unknown or invalid, or doesn't fit the function.

        Examples:
            >>> @cache.write(writes=["orders/{order_id}"])
            ... def cancel_order(order_id):
            ...     return "cancelled"
            >>> cancel_order(7)
            'cancelled'
            >>> get_order(7)
            fetching
            {'id': 7}
        """
        return self._wrappers.decorator("write", name, identity, policy, misplaced)

    def workflow(
        self,
        *misplaced: Never,
        name: str | None = None,
        identity: Identify | None = None,
        **policy: Unpack[WorkflowKeywords],
    ) -> Callable[[F], F]:
        """Return a decorator that caches a function which calls other cached tools.

        Its entry inherits the resources, probes and earliest expiry of those steps. It is not
        stored if a step wrote, failed or could not be cached.

        Args:
            name: As for `read`.
            identity: As for `read`.
            **policy: The settings of `read`, except `semantic` and `read_if`. Without a `ttl`, an
                entry lives for 300 seconds at most.

        Examples:
            >>> @cache.workflow()
            ... def summary(order_id):
            ...     return f"Order {get_order(order_id)['id']}"
            >>> summary(7)
            'Order 7'
        """
        return self._wrappers.decorator("workflow", name, identity, policy, misplaced)

    def declare(self, name: str, **policy: Unpack[PolicyKeywords]) -> None:
        """Give a name a policy, for `call`, `wrap` and the adapters, as a config file does.

        Args:
            name: The tool's name.
            **policy: The settings of `read` or `write`. A `ttl` or a `category` makes it a read.

        Raises:
            ConfigError: A setting is unknown or invalid, or the name is taken.

        Examples:
            >>> cache.declare("get_rate", ttl=30, scope="tenant")
            >>> cache.declare("think", writes=[])  # always runs, and changes nothing
        """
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

        Args:
            function: The tool, sync or async.
            name: The name of the policy. Default: the function's.
            ignore: More arguments to leave out of the key, such as a framework's context.
            identity: As for `read`.

        Examples:
            >>> cache.declare("get_rate", ttl=30)
            >>> @cache.wrap
            ... def get_rate(currency):
            ...     return 1.1
        """
        return self._wrappers.wrap(function, name, ignore, identity)

    def policy(self, name: str) -> Policy | None:
        """Return the policy of a tool, or None if no tool of this name has been declared.

        Examples:
            >>> cache.policy("get_order").kind
            'read'
        """
        return self._tools[name].policy if name in self._tools else None

    def is_read(self, name: str, arguments: Mapping[str, Any]) -> bool:
        """Return True if a call with these arguments would be a read, by the tool's policy.

        Examples:
            >>> cache.declare("http", ttl=60, read_if={"argument": "method", "one_of": ["GET"]})
            >>> cache.is_read("http", {"method": "POST"})
            False
        """
        tool = self._tools[name]
        return tool.is_read(tool.complete(arguments))

    def is_decorated(self, name: str) -> bool:
        """Return True if a decorator declared this tool, whose function then caches its own calls.

        Examples:
            >>> cache.is_decorated("get_order")
            True
        """
        return self._tools[name].binder is not None

    def register_type(
        self, cls: type[T], encode: Callable[[T], Any], decode: Callable[[Any], T]
    ) -> None:
        """Let instances of a class be arguments and results of cached tools.

        Args:
            cls: The class.
            encode: Turns an instance into any value that can be stored.
            decode: Turns that value back into an instance.

        Examples:
            >>> from ipaddress import IPv4Network
            >>> cache.register_type(IPv4Network, encode=str, decode=IPv4Network)
        """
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
        """Make one tool call by name: answer it from the cache, or run `execute()`.

        Args:
            name: The tool. One with no policy counts as a write to all of the tenant's data.
            arguments: The call's arguments, from which its key and resources are made.
            execute: Runs the tool. It is called with no arguments.
            cache_if: Says whether a result may be stored, in place of the built-in test for errors.
            idempotency_key: For a write: a repeat with this key gets the first result.
            info: What an adapter knows about the call. See `semcache.adapters`.

        Returns:
            What `execute` returned, or on a hit a copy of what it returned earlier.

        Raises:
            IdentityError: The caller lacks the tenant or user that the policy needs.
            IdempotencyError: Running this write might repeat an earlier attempt.

        Examples:
            >>> cache.declare("get_rate", ttl=30)
            >>> cache.call("get_rate", {"currency": "EUR"}, lambda: 1.1)
            1.1
            >>> cache.call("get_rate", {"currency": "EUR"}, lambda: 1.2)
            1.1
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
        """The async form of `call`. It awaits what `execute()` returns."""
        return await self._calls.by_name(
            ASYNC, name, arguments, execute, cache_if, idempotency_key, info
        )

    def plan(self, steps: plans.Steps, execute: plans.Execute) -> list[Any]:
        """Run a list of calls in order, and cache them together as one workflow.

        If the plan as a whole misses, each step can still hit.

        Args:
            steps: The calls, each as `(name, arguments)`.
            execute: Runs one of them, as `execute(name, arguments)`.

        Returns:
            The result of each step.

        Examples:
            >>> cache.declare("double", ttl=30)
            >>> steps = [("double", {"n": 1}), ("double", {"n": 2})]
            >>> cache.plan(steps, lambda name, arguments: 2 * arguments["n"])
            [2, 4]
        """
        return run(self._calls.plan(SYNC, steps, execute))

    async def aplan(self, steps: plans.Steps, execute: plans.Execute) -> list[Any]:
        """The async form of `plan`. It awaits what `execute` returns."""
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

        Args:
            tenant: The caller's tenant. None means nobody, as for a request with no login. Default:
                the cache's own.
            user: The caller. Default: the cache's own if `tenant` is left out too, or else nobody.
            vary: Anything else that changes answers, such as a role or a locale. Callers who differ
                here share nothing.
            id: A name under which the session can be resumed, in any process. Without one, entries
                at session scope are removed when the block ends.
            lend: Set this in a generator that a dependency injector advances to its `yield`, so
                that the code which runs meanwhile is in the session too. Never set it in a stream.

        Examples:
            >>> with cache.session(tenant="acme", user="bob"):
            ...     get_order(7)  # Ann's entry is not for Bob
            fetching
            {'id': 7}
        """
        if user is ...:
            user = self._options.user if tenant is ... else None
        if tenant is ...:
            tenant = self._options.tenant
        identity = Identity(
            namespace=self._options.namespace,
            tenant=as_name(tenant, "tenant"),
            user=as_name(user, "user"),
            session=as_name(id, "id") or os.urandom(16).hex(),
            vary=vary,
        )
        forget = self._runtime.forget if id is None else None
        return Session(identity, self._sessions, self._runtime.ledger, forget, lend)

    @property
    def current_session(self) -> Session:
        """The innermost session that is open.

        Outside any, it has the cache's own `tenant` and `user`. Once a session has been opened for
        another caller, it has neither, since a call might have lost its session.

        Examples:
            >>> cache.current_session.user
            'ann'
        """
        return self._sessions.get()

    def bind(self, function: Callable[P, T]) -> Callable[P, T]:
        """Return a function that runs `function` in the current session, from any thread.

        An open `transaction` or `refresh` block goes along too.

        Examples:
            >>> from concurrent.futures import ThreadPoolExecutor
            >>> with cache.session(tenant="acme", user="ann"), ThreadPoolExecutor() as pool:
            ...     pool.submit(cache.bind(get_order), 7).result()
            {'id': 7}
        """
        context = contextvars.copy_context()
        carried = function
        for blocks in self._blocks:
            carried = blocks.carry(carried)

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
        """Keep the session of a generator, sync or async, apart from that of whoever reads it.

        The generator runs in the current session even after that block has ended, and a session
        that it opens holds for it alone, in any thread. Use it for a streamed response.

        Examples:
            >>> with cache.session(tenant="acme", user="ann"):
            ...     orders = cache.stream(get_order(number) for number in [7])
            >>> list(orders)
            [{'id': 7}]
        """
        if isinstance(items, AsyncIterable):
            items = items if inspect.isasyncgen(items) else (item async for item in items)
        elif isinstance(items, Iterable):
            items = items if inspect.isgenerator(items) else (item for item in items)
        else:
            raise TypeError(f"give a generator, as in cache.stream(events()), not {items!r:.60}")
        context = contextvars.copy_context()
        for blocks in self._blocks:
            blocks.fix(context)
        return confined(items, context)

    # Invalidation

    def invalidate(self, *paths: str, tenant: Name | None = None) -> None:
        """Report a change that was made outside the cache, so that reads of it miss.

        Args:
            *paths: The resources that changed. `""` stands for all of the tenant's.
            tenant: Whose resources they are. Default: the current session's tenant.

        Raises:
            IdentityError: There is no tenant, and a path is not public.

        Examples:
            >>> cache.invalidate("orders/7")
            >>> get_order(7)
            fetching
            {'id': 7}
        """
        run(self._invalidate(SYNC, paths, tenant))

    async def ainvalidate(self, *paths: str, tenant: Name | None = None) -> None:
        """The async form of `invalidate`."""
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
        """From inside a read, add resources that are known only once it runs.

        Args:
            *paths: The resources. The tool may name them before or after it has looked at them.

        Examples:
            >>> @cache.read(ttl=60, reads=[])
            ... def top_customer():
            ...     cache.depend("customers/7")
            ...     return 7
            >>> top_customer()
            7
        """
        run(self._depend(SYNC, paths))

    async def adepend(self, *paths: str) -> None:
        """The async form of `depend`."""
        await self._depend(ASYNC, paths)

    async def _depend(self, io: Driver, paths: tuple[str, ...]) -> None:
        if not all(isinstance(path, str) for path in paths):
            raise ConfigError('depend takes paths, such as "customers/7"')
        if paths and (read := running_read.get()):
            on = [found for path in paths for found in resources.spellings(path)]
            await read.depend(io, self._runtime.store, self.current_session.identity, on)
        elif paths and self._sessions.blocks.get() is None:
            # A running tool always has a session, so this thread was started without `bind`.
            self._runtime.lost_dependencies += 1

    def transaction(self) -> Transaction:
        """Return a `with` or `async with` block to put around the database's own transaction.

        Writes inside it count as running until the outermost block ends, so nothing is cached
        between a write and its commit. Reads inside it may hit, but store nothing.

        Examples:
            >>> import sqlite3
            >>> database = sqlite3.connect(":memory:")
            >>> with cache.transaction(), database:
            ...     cache.invalidate("orders/7")
            >>> database.close()
        """
        return Transaction(self._runtime.transaction)

    @contextlib.contextmanager
    def refresh(self) -> Iterator[None]:
        """Open a `with` block in which reads run their tool and replace their entry.

        Examples:
            >>> with cache.refresh():
            ...     get_order(7)
            fetching
            {'id': 7}
        """
        entered = [refreshing.enter(True, sys._getframe())]
        try:
            yield
        finally:
            refreshing.exit(entered)

    def resolve(self, tool: str, key: Any, *, applied: bool, result: Any = None) -> None:
        """Say what became of a write with an idempotency key, whose outcome was unknown.

        Call it as the same tenant, once you have asked the back end.

        Args:
            tool: The write's name.
            key: Its idempotency key.
            applied: True if the write took effect. False frees the key, so that a repeat runs.
            result: What later repeats get, if it took effect.

        Raises:
            IdempotencyError: No attempt has this key, or it is running or already has a result.

        Examples:
            >>> cache = Cache("sqlite:///cache.db", tenant="acme", user="ann")
            >>> cache.call("refund", {}, lambda: 1 / 0, idempotency_key="r1")
            Traceback (most recent call last):
            ZeroDivisionError: division by zero
            >>> cache.resolve("refund", "r1", applied=True, result="refunded")
            >>> cache.call("refund", {}, lambda: "again", idempotency_key="r1")
            'refunded'
            >>> cache.close()
        """
        caller = self.current_session.identity
        run(self._writer.idempotency.resolve(SYNC, caller, tool, key, applied, result))

    async def aresolve(self, tool: str, key: Any, *, applied: bool, result: Any = None) -> None:
        """The async form of `resolve`."""
        caller = self.current_session.identity
        await self._writer.idempotency.resolve(ASYNC, caller, tool, key, applied, result)

    # Operating

    def disable(self, tool: str | None, semantic: bool = False) -> None:
        """Stop every worker on the store from serving a tool. Writes go on invalidating.

        Args:
            tool: The tool's name, or None for every tool.
            semantic: Stop only its semantic hits.

        Raises:
            StoreError: The other workers can't be told. The switch still holds in this process.

        Examples:
            >>> cache.disable("get_order")
            >>> get_order(7)
            fetching
            {'id': 7}
        """
        run(self._switch(SYNC, tool, semantic, off=True))

    async def adisable(self, tool: str | None, semantic: bool = False) -> None:
        """The async form of `disable`."""
        await self._switch(ASYNC, tool, semantic, off=True)

    def enable(self, tool: str | None, semantic: bool = False) -> None:
        """Undo `disable`. Old entries are served again, so `purge` them first if they were wrong.

        Args:
            tool: The tool's name, or None for every tool.
            semantic: Undo only `disable(tool, semantic=True)`. Default: undo both kinds.

        Raises:
            StoreError: The other workers can't be told. The switch still holds in this process.

        Examples:
            >>> cache.disable("get_order")
            >>> cache.enable("get_order")
            >>> get_order(7)
            {'id': 7}
        """
        run(self._switch(SYNC, tool, semantic, off=False))

    async def aenable(self, tool: str | None, semantic: bool = False) -> None:
        """The async form of `enable`."""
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
        """Iterate over the stored entries that match every filter given.

        The store is read in short steps, so other calls go on meanwhile.

        Args:
            tenant: As for `purge`.
            user: As for `purge`.
            tool: As for `purge`.
            resource: As for `purge`.
            results: Also decode the result of each entry.

        Examples:
            >>> [(entry.tool, entry.result) for entry in cache.entries(results=True)]
            [('get_order', {'id': 7})]
        """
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
        """The async form of `entries`, for `async for`."""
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
        """Erase the results, query texts and vectors that match every filter given, or else all.

        Workflows go with their steps. An idempotency key loses its result, but still keeps its
        write from running again.

        Args:
            tenant: Only what this tenant's calls fetched.
            user: Only what this user's calls fetched.
            tool: Only this tool's.
            resource: Only what a write to this path would invalidate.

        Returns:
            The number of entries that were erased.

        Examples:
            >>> cache.purge(tenant="acme", user="ann")
            1
        """
        runtime, owner = self._runtime, self._owner(tenant, user, tool)
        tier = runtime.semantic if runtime.has_semantic else None
        if tier and resource is None:
            tier.purge(owner)
        records = self._writer.idempotency.records
        local_buckets = tier.buckets(owner) if tier else ()
        purged = run(purging.purge(SYNC, runtime.store, records, owner, resource, local_buckets))
        if tier:
            run(tier.forget(SYNC, purged.buckets))
        return purged.entries

    def _owner(self, tenant: Name | None, user: Name | None, tool: str | None) -> Owner:
        return Owner(
            namespace=self._options.namespace,
            tenant=as_name(tenant, "tenant"),
            user=as_name(user, "user"),
            tool=tool,
        )

    # The semantic tier

    def load_models(self, *, wait: bool = True) -> None:
        """Load the models of the declared semantic tools now, rather than in their first call.

        Args:
            wait: If False, load them in the background. Until then, only identical calls hit.

        Raises:
            ModelError: A model can't be loaded.

        Examples:
            >>> cache.declare("ask", ttl=3600, semantic={"fields": ["question"]})
            >>> cache.load_models()
        """
        for tool in self._tools.values():
            if tool.semantic:
                self._runtime.semantic.load(tool.semantic, wait)

    def set_semantic(self, tool: str, enabled: bool) -> None:
        """Turn a tool's semantic hits off, or on again, in this process alone.

        It doesn't use the store, and is independent of `disable` and `enable`, which reach every
        worker.

        Args:
            tool: The tool's name.
            enabled: False to serve only identical calls.

        Raises:
            ConfigError: No semantic tool has this name.

        Examples:
            >>> cache.declare("ask", ttl=3600, semantic={"fields": ["question"]})
            >>> cache.set_semantic("ask", False)
        """
        semantic = [name for name, known in self._tools.items() if known.semantic]
        if tool not in semantic:
            hint = suggestion(tool, semantic) if semantic else ""
            raise ConfigError(f"no semantic tool is named {tool!r}{hint}")
        self._runtime.switches.set_locally(tool, semantic=True, off=not enabled)

    def report_wrong(self, event: Event) -> None:
        """Say that a hit was wrong. Its entry is dropped, with all that was built on it.

        Args:
            event: The hit's event, from a hook.

        Raises:
            InputError: The event is not a hit.

        Examples:
            >>> events = []
            >>> hook = cache.on_event(events.append)
            >>> order = get_order(7)
            >>> cache.report_wrong(events[-1])
            >>> order = get_order(7)
            fetching
        """
        run(self._runtime.report_wrong(SYNC, event, self.current_session.account))

    async def areport_wrong(self, event: Event) -> None:
        """The async form of `report_wrong`."""
        await self._runtime.report_wrong(ASYNC, event, self.current_session.account)

    def judges(self) -> "dict[str, JudgeStatus]":
        """Return the state, labels and estimated error rate of each tool that has a `max_error`.

        Examples:
            >>> cache.declare("ask", ttl=3600, semantic={"fields": ["q"], "max_error": 0.05})
            >>> answer = cache.call("ask", {"q": "How many singers are there?"}, lambda: 12)
            >>> cache.judges()["ask"].state
            'learning'
        """
        return self._runtime.semantic.judges() if self._runtime.has_semantic else {}

    def save_judge(self, tool: str, path: str | os.PathLike[str]) -> None:
        """Save what a tool's judge has learned, so that `Semantic(judge=path)` can start from it.

        Args:
            tool: The name of a tool that has a `max_error`.
            path: The file to write.

        Examples:
            >>> cache.save_judge("ask", "judge.json")  # doctest: +SKIP
        """
        self._runtime.semantic.save_judge(tool, path)

    # Watching

    def on_event(self, hook: Hook) -> Hook:
        """Call `hook(event)` after every call, in the caller's context. It works as a decorator.

        Args:
            hook: A function of an `Event`, sync or async. If it raises, the call still succeeds.

        Examples:
            >>> @cache.on_event
            ... def show(event):
            ...     print(event.outcome, event.reason)
            >>> order = get_order(7)
            hit same_arguments
        """
        self._reporter.hooks.append(hook)
        return hook

    @property
    def ledger(self) -> Ledger:
        """What the cache has saved and cost in this process: by tool, by session and in total.

        Examples:
            >>> cache.ledger.total.hits
            1
        """
        return self._runtime.ledger

    def stats(self) -> Stats:
        """Count what the store holds for this namespace. It scans, so keep it off a request's path.

        Examples:
            >>> cache.stats().entries_by_tool
            {'get_order': 1}
        """
        return run(self._runtime.store.stats(SYNC, self._options.namespace))

    def close(self) -> None:
        """Stop the background work and close the store. A `with` block does so at its end.

        Examples:
            >>> with Cache("sqlite:///cache.db") as on_disk:
            ...     on_disk.stats().entries
            0
        """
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
