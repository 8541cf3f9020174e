"""Caching for Pydantic AI: a capability for a whole agent, and a wrapper for one toolset."""

import contextlib
import copy
import inspect
import threading
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from cachetools import LRUCache
from msgspec.structs import replace

from semcache.adapters import CallInfo, Identify, do_not_store, json_digest, session_for, usage_of
from semcache.cache import Cache
from semcache.errors import IdempotencyError
from semcache.integrations import require

with require("pydantic-ai"):
    from pydantic_ai import (
        ApprovalRequired,
        CallDeferred,
        CallToolsNode,
        FunctionToolset,
        ModelResponse,
        RunContext,
        ToolApproved,
        ToolCallPart,
        ToolDenied,
    )
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

# What a tool may read of its `RunContext`, besides `deps`, that can change its result.
_RUN_DATA = frozenset(
    {"prompt", "messages", "metadata", "validation_context", "workspace"}
    | {"conversation_id", "run_id", "user_id"}
)
# The attributes by which a tool sees a person's approval, and what came with it.
_APPROVALS = frozenset({"tool_call_approved", "tool_call_metadata"})
_APPROVED = {"(approved)": True}  # an extra argument in the key of an approved read

# Prefixes and renames are undone on the way down, but policies go by the name that a model sees.
_called_as: ContextVar[str] = ContextVar("semcache.called_as")


@dataclass
class CachedToolset(WrapperToolset[Any]):
    """Caches one toolset's tools, by the policies that `cache` has for their names.

    The cache goes beneath every wrapper inside the toolset, so `.approval_required()` and filters
    also apply to hits. To cover all of an agent's tools, use `SemcacheCapability`.

    Args:
        wrapped: The toolset to cache.
        cache: The cache that holds the policies and the entries.
        identity: A function from the run's `deps` to the keywords of `cache.session`. Without it,
            calls use the session that is open around the run.

    Examples:
        ```python
        cache.declare("get_order", ttl=300, reads=["orders/{order_id}"])
        orders = CachedToolset(
            FunctionToolset([get_order]), cache, lambda deps: {"tenant": deps.tenant}
        )
        agent = Agent(model, toolsets=[orders])
        ```
    """

    cache: Cache
    identity: Identify | None = None

    def _tree(self) -> AbstractToolset[Any]:
        """Return the toolset with the cache directly above each of its leaves."""
        # Made at each use, since a dynamic toolset's parts are known only during a step.
        return self.wrapped.visit_and_replace(lambda leaf: _Leaf(leaf, self.cache))

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        """List the tools, and invalidate for any deferred write whose result has arrived.

        Pydantic AI calls this at the start of each step.
        """
        tools = await self._tree().get_tools(ctx)
        answered = [
            (call, result) for call, result in _last_results(ctx) if call.tool_name in tools
        ]
        await _report_deferred(self.cache, self.identity, ctx, answered, tools)
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        """Open the caller's session, and pass the call down through the toolset's wrappers."""
        outer = _called_as.set(name)
        is_over = True  # unless its result is to come in a later step
        try:
            async with session_for(self.cache, self.identity, ctx.deps):
                return await self._tree().call_tool(name, tool_args, ctx, tool)
        except (CallDeferred, ApprovalRequired):
            is_over = False
            raise
        finally:
            _called_as.reset(outer)
            if is_over:
                _finished.add(self.cache, ctx, ctx.tool_call_id)


@dataclass
class SemcacheCapability(AbstractCapability[Any]):
    """Caches all of an agent's tools, by the policies that `cache` has for their names.

    Approvals, filters and other capabilities also apply to hits. A deferred or external write
    invalidates when its result reaches the agent.

    Args:
        cache: The cache that holds the policies and the entries.
        identity: A function from the run's `deps` to the keywords of `cache.session`. Without it,
            calls use the session that is open around the run.

    Examples:
        ```python
        cache.declare("get_order", ttl=300, reads=["orders/{order_id}"])
        caching = SemcacheCapability(cache, lambda deps: {"tenant": deps.tenant})
        agent = Agent(model, tools=[get_order], capabilities=[caching])
        ```
    """

    cache: Cache
    identity: Identify | None = None

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        """Put a `CachedToolset` around the agent's tools."""
        return CachedToolset(toolset, self.cache, self.identity)

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        """Invalidate for deferred writes before the approved calls of the same step run.

        Deferred results arrive together with approvals, and an approved read must see those writes.
        """
        if isinstance(node, CallToolsNode) and (results := node.tool_call_results):
            answered = []
            for call in node.model_response.tool_calls:
                result = results.get(call.tool_call_id, "skip")
                if not isinstance(result, ToolApproved | ToolDenied) and result != "skip":
                    answered.append((call, result))
            tools = (ctx.tool_manager and ctx.tool_manager.tools) or {}
            await _report_deferred(self.cache, self.identity, ctx, answered, tools)
        return node


@dataclass
class _Leaf(WrapperToolset[Any]):
    """Wraps an innermost toolset, and takes its calls through the cache."""

    cache: Cache

    @property
    def id(self) -> str | None:
        return self.wrapped.id

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        called_as = _called_as.get()
        execute = partial(self.wrapped.call_tool, name, tool_args, ctx, tool)
        if not self.cache.is_read(called_as, tool_args):
            if ctx.tool_call_approved:
                return await self._approved_write(called_as, tool_args, execute)
            return await self.cache.acall(called_as, tool_args, execute)
        info = self._read_info(name, ctx, tool)
        if not ctx.tool_call_approved:
            return await self.cache.acall(called_as, tool_args, execute, info=info)
        # A tool may ask for approval in its own body, so approved calls have their own entries.
        watched = copy.copy(ctx)
        watched.__class__ = _ApprovedContext
        execute = partial(self.wrapped.call_tool, name, tool_args, watched, tool)
        return await self.cache.acall(called_as, tool_args | _APPROVED, execute, info=info)

    async def _approved_write(
        self, name: str, arguments: dict[str, Any], execute: Callable[[], Any]
    ) -> Any:
        """Run an approved write, unless an idempotency record says that it has already run.

        A record that release 0.1 stored has `_APPROVED` among its hashed arguments, and a hash
        can't be migrated. A repeat therefore looks like a conflict at first, and is tried again
        with that argument, which returns the first result without running the write twice.
        """
        try:
            return await self.cache.acall(name, arguments, execute)
        except IdempotencyError as error:
            if error.reason != "idempotency_conflict":
                raise
        return await self.cache.acall(name, arguments | _APPROVED, execute)

    def _read_info(self, name: str, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> CallInfo:
        """Tell the cache which code is behind a read, and what that takes from the run."""
        schema = tool.tool_def.parameters_json_schema
        if isinstance(self.wrapped, FunctionToolset):
            own = self.wrapped.tools[getattr(tool, "original_name", None) or name]
            info = CallInfo(source=(own.function,), code=json_digest(schema, default=str)[:12])
            if not own.takes_ctx:
                return info
            parameter = next(iter(inspect.signature(own.function).parameters))
            return _with_context(info, ctx, parameter, usage_of(own.function).attributes(parameter))
        definition = [schema, self.id, tool.tool_def.description]
        info = CallInfo(code=json_digest(definition, default=str)[:12])
        client = getattr(self.wrapped, "client", None)
        if type(self.wrapped).__module__ != "pydantic_ai.mcp" or client is None:
            reads = usage_of(type(self.wrapped).call_tool).attributes("ctx")
            return _with_context(replace(info, source=(self.wrapped,)), ctx, "ctx", reads)
        if getattr(client, "_elicitation_callback", None):  # there is no public way to ask
            warning = (
                "not cached, as its MCP server may ask a person. Put `semcache proxy` before the "
                "server, which sees when it does"
            )
            return CallInfo(bypass="human_input", warning=warning)
        source = type(self.wrapped), client.transport, getattr(self.wrapped, "process_tool_call", 0)
        return _with_context(replace(info, source=source), ctx, "ctx", frozenset())


class _ApprovedContext(RunContext[Any]):
    """A context that keeps a result out of the cache if the tool looks at its approval."""

    def __getattribute__(self, name: str) -> Any:
        if name in _APPROVALS:
            do_not_store("human_input")
        return super().__getattribute__(name)


def _with_context(
    info: CallInfo, ctx: RunContext[Any], parameter: str, reads: frozenset[str]
) -> CallInfo:
    """Add the run's `deps`, and any other run data that the tool reads, to the call's context."""
    fields = ["deps", *reads & _RUN_DATA]
    return replace(info, context={f"{parameter}.{n}": getattr(ctx, n, None) for n in fields})


# Writes that are carried out elsewhere


class _Finished:
    """The latest calls that have already invalidated what they wrote.

    If one is forgotten it invalidates again, which costs only misses.
    """

    def __init__(self) -> None:
        self._calls: LRUCache[tuple[int, str | None, str | None], bool] = LRUCache(10_000)
        self._lock = threading.Lock()

    def add(self, cache: Cache, ctx: RunContext[Any], call_id: str | None) -> bool:
        """Note a call, and return True if it had not been noted before."""
        key = id(cache), ctx.run_id, call_id
        with self._lock:
            is_new = key not in self._calls
            self._calls[key] = True
        return is_new


_finished = _Finished()


def _last_results(ctx: RunContext[Any]) -> Iterable[tuple[ToolCallPart, Any]]:
    """Return the answered calls of the model's last response, each with its result."""
    results: dict[str | None, Any] = {}
    for message in reversed(ctx.messages):
        if isinstance(message, ModelResponse):
            calls = message.tool_calls
            return [(c, results[c.tool_call_id]) for c in calls if c.tool_call_id in results]
        for part in message.parts:
            if hasattr(part, "tool_call_id") and getattr(part, "outcome", None) != "denied":
                results[part.tool_call_id] = getattr(part, "content", None)
    return []


async def _report_deferred(
    cache: Cache,
    identity: Identify | None,
    ctx: RunContext[Any],
    answered: Iterable[tuple[ToolCallPart, Any]],
    tools: Mapping[str, ToolsetTool[Any]],
) -> None:
    """Invalidate for each of these writes whose result did not come through the cache."""
    for call, result in answered:
        if not _finished.add(cache, ctx, call.tool_call_id):
            continue
        arguments: dict[str, Any] = {}  # if they can't be read, each path widens to its parent
        with contextlib.suppress(ValueError, KeyError):
            arguments = call.args_as_dict()
            arguments = tools[call.tool_name].args_validator.validate_python(arguments)
        if not cache.is_read(call.tool_name, arguments):
            content = getattr(result, "return_value", result)
            async with session_for(cache, identity, ctx.deps):
                info = CallInfo(follow_up=True)
                await cache.acall(call.tool_name, arguments, partial(_same, content), info=info)


def _same(value: Any) -> Any:
    return value
