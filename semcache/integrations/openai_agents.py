"""Caching for the OpenAI Agents SDK: of a whole agent's tools, or of one function.

The SDK has no tool middleware. So the cache goes beneath `@function_tool`, where it runs after
approvals and guardrails, and sees a tool's exceptions before the SDK turns them into text.
"""

import copy
import dataclasses
import functools
import inspect
import json
import logging
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, get_origin, get_type_hints

from semcache.adapters import CallInfo, Identify, session_for, usage_of
from semcache.cache import Cache
from semcache.errors import ConfigError
from semcache.integrations import require

with require("openai-agents"):
    from agents import Agent, AgentHooks, FunctionTool, Handoff, RunContextWrapper, function_tool
    from agents.tool_context import ToolContext

A = TypeVar("A", bound=Agent[Any])

_ADDED = "semcache_context"  # the parameter that a wrapper adds in order to get the context
# What a tool may read of the SDK's context, besides the application's own.
_RUN_DATA = frozenset({"tool_input", "turn_input", "run_config"})
# The methods by which a tool sees a person's approval.
_APPROVALS = frozenset({"is_tool_approved", "get_approval_status"})

log = logging.getLogger("semcache")


def cache_tools(agent: A, cache: Cache, *, identity: Identify | None = None) -> A:
    """Cache all of an agent's tools, and those of the agents that it passes work to.

    Function tools are cached by the policies that `cache` has for their names. Other local tools,
    such as an MCP server's or a shell, always run, and invalidate what they write. Give this the
    agent that starts the run: the SDK doesn't show an agent which others hand off to it, so their
    writes would go unseen.

    Args:
        agent: The agent, which is changed in place.
        cache: The cache that holds the policies and the entries.
        identity: A function from the run's `context` to the keywords of `cache.session`. Without
            it, calls use the session that is open around the run.

    Returns:
        The same agent.

    Examples:
        ```python
        cache.declare("get_order", ttl=300, reads=["orders/{order_id}"])
        cache.declare("cancel_order", writes=["orders/{order_id}"])
        agent = cache_tools(Agent("support", tools=[get_order, cancel_order]), cache)
        ```
    """
    if isinstance(agent.hooks, _OtherTools):
        return agent
    agent.hooks = _OtherTools(cache, identity, agent.hooks)
    agent.tools = [_covered(tool, cache, identity) for tool in agent.tools]
    agent.handoffs = [_covered_handoff(each, cache, identity) for each in agent.handoffs]
    return agent


def cached(
    cache: Cache, *, identity: Identify | None = None, name: str | None = None
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that caches one function. It goes beneath `@function_tool`.

    A read is not cached while its agent, or one that it passes work to, has a declared write that
    doesn't go through the cache.

    Args:
        cache: The cache that holds the policies and the entries.
        identity: A function from the run's `context` to the keywords of `cache.session`. Without
            it, calls use the session that is open around the run.
        name: The name of the policy. By default it is the name that the model sees.

    Examples:
        ```python
        cache.declare("get_order", ttl=300, reads=["orders/{order_id}"])

        @function_tool
        @cached(cache, identity=lambda context: {"tenant": context.tenant})
        def get_order(order_id: str) -> str:
            return orders[order_id]
        ```
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        if isinstance(function, FunctionTool):
            raise ConfigError(f"tool {function.name!r}: put @cached beneath @function_tool")
        tool = _CachedFunction(cache, function, name)

        def call(context: RunContextWrapper[Any], /, *args: Any, **kwargs: Any) -> Any:
            with session_for(cache, identity, context.context):
                return tool.through(cache.call, context, args, kwargs)

        async def acall(context: RunContextWrapper[Any], /, *args: Any, **kwargs: Any) -> Any:
            async with session_for(cache, identity, context.context):
                return await tool.through(cache.acall, context, args, kwargs)

        wrapper = functools.wraps(function)(acall if tool.is_async else call)
        if not tool.parameter:
            _ask_for_context(wrapper)
        return wrapper

    return decorate


class _CachedFunction:
    """A function under `@cached`. `parameter` names the one that takes the context, if any."""

    def __init__(self, cache: Cache, function: Callable[..., Any], name: str | None) -> None:
        self._cache, self._function, self._name = cache, function, name
        self._signature = inspect.signature(function)
        self.parameter = _context_parameter(function)
        # Wrapping checks the policy against the signature, and knows every kind of async callable.
        ignore = [self.parameter] if self.parameter else []
        checked = cache.wrap(function, name=name or function.__name__, ignore=ignore)
        self.is_async = inspect.iscoroutinefunction(checked)

    def through(self, call: Any, context: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
        """Make one call with `cache.call` or `cache.acall`."""
        args = (context, *args) if self.parameter else args
        name, arguments = self._policy_name(context), self._by_name(args, kwargs)
        info = CallInfo()
        if self._cache.is_read(name, arguments):
            info = _read_info(self._cache, self._function, self.parameter, context)
        return call(name, arguments, lambda: self._function(*args, **kwargs), info=info)

    def _policy_name(self, context: Any) -> str:
        """Return the name whose policy applies, preferring the name that the model sees."""
        own = self._name or self._function.__name__
        if self._name or not isinstance(context, ToolContext):
            return own
        names = dict.fromkeys([context.qualified_tool_name, context.tool_name, own])
        declared = [name for name in names if self._cache.policy(name)]
        if len(declared) > 1:
            _warn_once(
                f"{declared[0]}: its function's name, {declared[1]!r}, has a policy too, which is "
                "not used. Choose one with @cached(name=...)"
            )
        return declared[0] if declared else context.tool_name

    def _by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return a call's arguments by name, with defaults and without the context."""
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = {}
        for name, value in bound.arguments.items():
            if self._signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                arguments.update(value)
            elif name != self.parameter:
                arguments[name] = value
        return arguments


def _read_info(cache: Cache, function: Any, parameter: str | None, context: Any) -> CallInfo:
    """Tell the cache which code and context are behind a read, or why it can't be cached."""
    if write := next(_uncovered_writes(cache, getattr(context, "agent", None)), None):
        warning = (
            f"not cached, as the agent's write {write!r} doesn't go through the cache, and so "
            "would invalidate nothing. Call cache_tools(agent, cache)"
        )
        return CallInfo(bypass="uncovered_write", warning=warning)
    if parameter is None:
        return CallInfo(source=(function,))
    reads = usage_of(function).attributes(parameter)
    if reads & _APPROVALS:
        warning = "not cached, as it looks at a person's approval. Use needs_approval= instead"
        return CallInfo(bypass="human_input", warning=warning)
    fields = ["context", *reads & _RUN_DATA]
    given = {f"{parameter}.{name}": getattr(context, name, None) for name in fields}
    return CallInfo(source=(function,), context=given)


def _uncovered_writes(cache: Cache, agent: Any) -> Iterator[str]:
    """Yield the declared writes that skip the cache, in an agent or those it passes work to."""
    agents = [agent] if isinstance(agent, Agent) else []
    for each in agents:  # which grows as handoffs are found
        if not isinstance(each.hooks, _OtherTools):
            names = [_name_of(cache, tool) for tool in each.tools if not _is_covered(tool)]
            for server in each.mcp_servers:
                names += [tool.name for tool in getattr(server, "cached_tools", None) or ()]
            yield from (name for name in names if _may_write(cache, name))
        for other in map(_agent_behind, [*each.handoffs, *each.tools]):
            if isinstance(other, Agent) and not any(other is known for known in agents):
                agents.append(other)


def _agent_behind(part: Any) -> Any:
    """Return the agent behind a `Handoff` or an agent's tool, or else `part` itself.

    The SDK has no public way to do this.
    """
    if reference := getattr(part, "_agent_ref", None):
        return reference()
    return getattr(part, "_agent_instance", part)


def _may_write(cache: Cache, name: str) -> bool:
    """Return True if a tool's policy says that it writes, or gives it an idempotency key."""
    policy = cache.policy(name)
    if policy is None or (policy.kind == "read" and not policy.read_if):
        return False
    return policy.writes != () or policy.idempotency_key is not None


def _name_of(cache: Cache, tool: Any) -> str:
    """Return the first of a tool's names that has a policy, or else its plain name."""
    function = getattr(tool, "__wrapped__", None)
    names = getattr(tool, "qualified_name", None), tool.name, getattr(function, "__name__", None)
    return str(next((name for name in names if name and cache.policy(name)), tool.name))


def _is_covered(tool: Any) -> bool:
    """Return True if a tool's calls already go through the cache."""
    function = getattr(tool, "__wrapped__", None) or getattr(tool, "on_invoke_tool", None)
    return inspect.isfunction(function) and usage_of(function).is_cached


# A whole agent


def _covered(tool: Any, cache: Cache, identity: Identify | None) -> Any:
    """Return a copy of a function tool that goes through the cache, or any other tool as it is."""
    if isinstance(inner := _agent_behind(tool), Agent):
        cache_tools(inner, cache, identity=identity)
    if not isinstance(tool, FunctionTool) or _is_covered(tool):
        return tool
    name, function = _name_of(cache, tool), getattr(tool, "__wrapped__", None)
    covered = copy.copy(tool)
    if inspect.isroutine(function) and tool.output_json_schema is None:
        beneath = cached(cache, identity=identity, name=name)(function)
        rebuilt = function_tool(beneath, strict_mode=False, use_docstring_info=False)
        covered.on_invoke_tool = rebuilt.on_invoke_tool
        return copy.copy(covered)  # which binds the invoker to this tool's own error function
    if inspect.isroutine(invoke := tool.on_invoke_tool):  # a tool that was made by hand
        parameter = next(iter(inspect.signature(invoke).parameters))

        async def on_invoke_tool(context: ToolContext[Any], text: str) -> Any:
            arguments, info = _parsed(text), CallInfo()
            if cache.is_read(name, arguments):
                info = _read_info(cache, invoke, parameter, context)
            async with session_for(cache, identity, context.context):
                return await cache.acall(name, arguments, lambda: invoke(context, text), info=info)

        covered.on_invoke_tool = on_invoke_tool
        return covered
    return tool


def _covered_handoff(handoff: Any, cache: Cache, identity: Identify | None) -> Any:
    """Cover a handoff's target, including one that is chosen only when the handoff happens."""
    if not isinstance(handoff, Handoff):
        return cache_tools(handoff, cache, identity=identity)
    if isinstance(target := _agent_behind(handoff), Agent):
        cache_tools(target, cache, identity=identity)

    async def on_invoke_handoff(context: RunContextWrapper[Any], text: str) -> Any:
        return cache_tools(await handoff.on_invoke_handoff(context, text), cache, identity=identity)

    covered = copy.copy(handoff)
    covered.on_invoke_handoff = on_invoke_handoff
    return covered


@dataclasses.dataclass(eq=False)
class _OtherTools(AgentHooks[Any]):
    """Agent hooks that invalidate before and after each tool that can't be wrapped.

    Every event is also passed on to the agent's own hooks.
    """

    cache: Cache
    identity: Identify | None
    own: Any  # the hooks that the agent had before

    def __post_init__(self) -> None:
        for name in dir(AgentHooks) if self.own else ():
            if name.startswith("on_") and name not in vars(_OtherTools):
                setattr(self, name, getattr(self.own, name))

    async def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
        if self.own:
            await self.own.on_tool_start(context, agent, tool)
        await self._report(context, tool, None)  # `on_tool_end` never comes if the tool raises

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: object) -> None:
        await self._report(context, tool, result)
        if self.own:
            await self.own.on_tool_end(context, agent, tool, result)

    async def _report(self, context: Any, tool: Any, result: object) -> None:
        """Invalidate what an unwrapped tool writes, or warn that its reads aren't cached."""
        if _is_covered(tool):
            return
        name = _name_of(self.cache, tool)
        policy, arguments = self.cache.policy(name), _parsed(getattr(context, "tool_arguments", ""))
        how = "Make it a @function_tool, or put `semcache proxy` before its MCP server"
        if self.cache.is_read(name, arguments):
            return _warn_once(f"{name}: not cached, as the cache can't go beneath it. {how}")
        if policy and policy.idempotency_key:
            raise ConfigError(f"tool {name!r}: its idempotency_key can't be applied. {how}")
        async with session_for(self.cache, self.identity, context.context):
            await self.cache.acall(name, arguments, lambda: result, info=CallInfo(follow_up=True))


def _parsed(text: str) -> dict[str, Any]:
    """Parse a model's JSON arguments. Anything but an object becomes the argument "input"."""
    try:
        arguments = json.loads(text or "{}")
    except ValueError:
        arguments = text
    return arguments if isinstance(arguments, dict) else {"input": arguments}


@functools.lru_cache(1024)
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _context_parameter(function: Callable[..., Any]) -> str | None:
    """Return the name of the first parameter if it takes the context, or else None."""
    first = next(iter(inspect.signature(function).parameters), None)
    hint = get_type_hints(function).get(first) if first else None
    cls = get_origin(hint) or hint
    return first if isinstance(cls, type) and issubclass(cls, RunContextWrapper) else None


def _ask_for_context(wrapper: Any) -> None:
    """Add a first parameter to a wrapper's signature, so that the SDK passes the context."""
    signature = inspect.signature(wrapper)
    added = inspect.Parameter(_ADDED, inspect.Parameter.POSITIONAL_ONLY)
    wrapper.__signature__ = signature.replace(parameters=[added, *signature.parameters.values()])
    wrapper.__annotations__ = {_ADDED: RunContextWrapper, **wrapper.__annotations__}
