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

_ADDED = "semcache_context"
# What a tool may read of the SDK's context, besides the application's own.
_RUN_DATA = frozenset({"tool_input", "turn_input", "run_config"})
_APPROVALS = frozenset({"is_tool_approved", "get_approval_status"})

log = logging.getLogger("semcache")


def cache_tools(agent: A, cache: Cache, *, identity: Identify | None = None) -> A:
    """Put all of an agent's tools, and those of the agents that it passes work to, under `cache`.

    Function tools are cached by the policies of their names. Other local tools, such as an MCP
    server's or a shell, always run, and invalidate what they write. The agent is changed in place
    and returned. `identity(context)` gets the run's `context`, and gives the keywords of
    `cache.session`.

    Example:
        ```python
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
    """Put one function under the policy of `name`, or else of the name that the model sees.

    `identity(context)` gets the run's `context` and gives the keywords of `cache.session`.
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
    """The declared writes that an agent, or one that it can pass work to, makes unseen."""
    agents = [agent] if isinstance(agent, Agent) else []
    for each in agents:
        if not isinstance(each.hooks, _OtherTools):
            names = [_name_of(cache, tool) for tool in each.tools if not _is_covered(tool)]
            names += [
                t.name for s in each.mcp_servers for t in getattr(s, "cached_tools", []) or ()
            ]
            yield from (name for name in names if _may_write(cache, name))
        for other in map(_agent_behind, [*each.handoffs, *each.tools]):
            if isinstance(other, Agent) and not any(other is known for known in agents):
                agents.append(other)


def _agent_behind(part: Any) -> Any:
    """The SDK has no public way from a `Handoff`, or from an agent's tool, to the agent."""
    if reference := getattr(part, "_agent_ref", None):
        return reference()
    return getattr(part, "_agent_instance", part)


def _may_write(cache: Cache, name: str) -> bool:
    policy = cache.policy(name)
    if policy is None or (policy.kind == "read" and not policy.read_if):
        return False
    return policy.writes != () or policy.idempotency_key is not None


def _name_of(cache: Cache, tool: Any) -> str:
    """Of the names that a tool goes by, the first that has a policy."""
    function = getattr(tool, "__wrapped__", None)
    names = getattr(tool, "qualified_name", None), tool.name, getattr(function, "__name__", None)
    return str(next((name for name in names if name and cache.policy(name)), tool.name))


def _is_covered(tool: Any) -> bool:
    function = getattr(tool, "__wrapped__", None) or getattr(tool, "on_invoke_tool", None)
    return inspect.isfunction(function) and usage_of(function).is_cached


# A whole agent


def _covered(tool: Any, cache: Cache, identity: Identify | None) -> Any:
    """A copy of a function tool whose calls go through the cache. Any other tool is kept."""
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
    """Invalidates around the tools that can't be wrapped, and passes every event on."""

    cache: Cache
    identity: Identify | None
    own: Any  # the agent's hooks

    def __post_init__(self) -> None:
        for name in dir(AgentHooks) if self.own else ():
            if name.startswith("on_") and name not in vars(_OtherTools):
                setattr(self, name, getattr(self.own, name))

    async def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
        if self.own:
            await self.own.on_tool_start(context, agent, tool)
        await self._report(context, tool, None)  # a tool that raises has no end

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: object) -> None:
        await self._report(context, tool, result)
        if self.own:
            await self.own.on_tool_end(context, agent, tool, result)

    async def _report(self, context: Any, tool: Any, result: object) -> None:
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
    try:
        arguments = json.loads(text or "{}")
    except ValueError:
        arguments = text
    return arguments if isinstance(arguments, dict) else {"input": arguments}


@functools.lru_cache(1024)
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _context_parameter(function: Callable[..., Any]) -> str | None:
    """The first parameter, if it takes the context."""
    first = next(iter(inspect.signature(function).parameters), None)
    hint = get_type_hints(function).get(first) if first else None
    cls = get_origin(hint) or hint
    return first if isinstance(cls, type) and issubclass(cls, RunContextWrapper) else None


def _ask_for_context(wrapper: Any) -> None:
    """The SDK passes the context to a function whose signature starts with it."""
    signature = inspect.signature(wrapper)
    added = inspect.Parameter(_ADDED, inspect.Parameter.POSITIONAL_ONLY)
    wrapper.__signature__ = signature.replace(parameters=[added, *signature.parameters.values()])
    wrapper.__annotations__ = {_ADDED: RunContextWrapper, **wrapper.__annotations__}
