"""Turns the functions that are given to a cache's decorators and to `wrap` into cached ones.

A wrapper must survive cloudpickle, as joblib, Dask and Ray need. So it reaches its cache only
through a `CacheBinding`, which the other process makes again from its own copy of the cache.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol, cast

from semcache.declaring.identifying import Identify, in_own_session, session_keywords
from semcache.declaring.tools import Kind, Tool
from semcache.declaring.wrapping import CacheBinding, F, name_of, wrapper
from semcache.driver import Driver, Flow
from semcache.errors import ConfigError
from semcache.flows.dispatch import Dispatcher
from semcache.flows.runtime import Runtime
from semcache.keys.sessions import Session
from semcache.operating import copies
from semcache.policy import Policy


class Front(Protocol):
    """The part of `Cache` that wrappers use. The class itself is in a higher layer."""

    @property
    def session(self) -> Callable[..., Session]: ...

    def stream(self, items: Any) -> Any: ...


class Wrappers:
    """Makes the wrappers of one cache, which holds this object as `_wrappers`."""

    def __init__(self, cache: Front, runtime: Runtime, dispatcher: Dispatcher) -> None:
        self._cache, self._runtime, self._dispatcher = cache, runtime, dispatcher

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the cache. Its copy in the other process has a `Wrappers` of its own."""
        return getattr, (self._cache, "_wrappers")

    def decorator(
        self,
        kind: Kind,
        name: str | None,
        identity: Identify | None,
        settings: Mapping[str, Any],
        misplaced: tuple[object, ...],
    ) -> Callable[[F], F]:
        """Return a decorator that declares a tool and wraps its function.

        `misplaced` holds any positional arguments, such as the function under a bare `@cache.read`.
        """
        if misplaced:
            raise ConfigError(f"write @cache.{kind}(...) with parentheses, and settings by name")

        def decorate(function: F) -> F:
            if isinstance(function, staticmethod | classmethod):
                decorated = decorate(cast(F, function.__func__))
                return cast(F, type(function)(decorated))
            tool_name = name or name_of(function)
            tool = self._runtime.declare(tool_name, kind, Policy.of(tool_name, settings), function)
            return self._wrapper(function, tool, identity)

        return decorate

    def wrap(
        self, function: F, name: str | None, ignore: Iterable[str], identity: Identify | None
    ) -> F:
        """Wrap a function under the policy that its name already has."""
        tool = self._runtime.tools.wrapping(name or name_of(function), function, ignore)
        return self._wrapper(function, tool, identity)

    def _wrapper(self, function: F, tool: Tool, identity: Identify | None) -> F:
        if identity is not None and not callable(identity):
            raise ConfigError(f"identity must be a function of the arguments, not {identity!r:.60}")
        binding = self._binding(function, tool, has_identity=identity is not None)
        if identity is None:
            return wrapper(function, binding)

        def session_of(*args: Any, **kwargs: Any) -> Session:
            who = session_keywords(identity, binding.bind(*args, **kwargs))
            if binding.tool.scope == "session" and who.get("id") is None:
                message = 'no call can hit at session scope until identity also returns an "id"'
                self._runtime.reporter.warn_once(binding.tool.name, "identity", message)
            return self._cache.session(**who)

        return in_own_session(wrapper(function, binding), session_of)

    def _binding(self, function: Any, tool: Tool, *, has_identity: bool) -> CacheBinding:
        declared = self._runtime.tools.get(tool.name)
        rebind = functools.partial(
            self._rebind,
            function,
            name=tool.name,
            kind=tool.kind,
            policy=tool.policy,
            is_decorated=declared is not None and declared.binder is not None,
            has_identity=has_identity,
        )
        start = self._start_in_own_session if has_identity else self._dispatcher.start
        return CacheBinding(tool, start, rebind)

    def _rebind(
        self,
        function: Any,
        *,
        name: str,
        kind: Kind,
        policy: Policy,
        is_decorated: bool,
        has_identity: bool,
    ) -> CacheBinding:
        """Put an unpickled function under its policy again."""
        tools = self._runtime.tools
        with copies.lock:
            if is_decorated and name not in tools:
                tool = self._runtime.declare(name, kind, policy, function)
            else:
                tool = tools.wrapping(name, function, policy.ignore)
        return self._binding(function, tool, has_identity=has_identity)

    def _start_in_own_session(
        self, io: Driver, tool: Tool, arguments: dict[str, Any], execute: Callable[[], Any]
    ) -> Flow[Any]:
        """Start a call of a tool that has an `identity`, whose session ends when it returns.

        A write that returns a generator does its work later, so the generator keeps the session.
        """

        def execute_and_keep_session() -> Any:
            result = execute()
            is_generator = inspect.isgenerator(result) or inspect.isasyncgen(result)
            return self._cache.stream(result) if is_generator else result

        return self._dispatcher.start(io, tool, arguments, execute_and_keep_session)
