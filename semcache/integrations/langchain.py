"""Middleware for LangChain agents and for LangGraph's `ToolNode`."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, get_args, get_type_hints

from semcache.cache import Cache
from semcache.driver import ASYNC, SYNC, Driver, run
from semcache.flows.calls import Check
from semcache.integrations.callers import Identify, session_for
from semcache.integrations.extras import require

with require("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
    from langchain_core.messages import ToolMessage
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool


@dataclass
class _RichReply:
    """A reply with more than content. A plain one is stored as its content alone."""

    content: Any
    extras: dict[str, Any]


@dataclass
class _Other:
    """An error, a `Command` or anything else that must reach the graph as it is, once."""

    value: Any


_IS_ANSWER = Check(
    lambda value: not isinstance(value, _Other),
    content=lambda value: value.content if isinstance(value, _RichReply) else value,
)


class UnkeyedRunnableConfig:
    """Stands for a tool's config, so that it is cached only if its policy ignores that."""


class SemcacheMiddleware(AgentMiddleware[Any, Any]):
    """Caches tools by the policies that `cache` has for their names.

    `identity(context)` gets the run's `context` and gives the keywords of `cache.session`.
    """

    def __init__(self, cache: Cache, *, identity: Identify | None = None) -> None:
        self._cache, self._identity = cache, identity

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        with session_for(self._cache, self._identity, request.runtime.context):
            return run(self._handle(SYNC, request, handler))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        async with session_for(self._cache, self._identity, request.runtime.context):
            return await self._handle(ASYNC, request, handler)

    async def _handle(self, io: Driver, request: ToolCallRequest, handler: Any) -> Any:
        policy = self._cache.policy(request.tool_call["name"])
        if policy is None or policy.kind == "write":
            # Around the handler, since later middleware may carry out the write itself.
            call = request.tool_call
            return await self._call(io, call, call["args"], lambda: handler(request))
        if request.tool is not None:
            request = request.override(tool=self._cached(request.tool))
        return await io.call(handler, request)

    def _cached(self, tool: BaseTool) -> BaseTool:
        """A stand-in for a read tool, which is reached only once all other middleware agrees.

        By then the graph has injected its state too, so that becomes part of the key.
        """
        defaults = {name: spec["default"] for name, spec in tool.args.items() if "default" in spec}
        configs = dict.fromkeys(_config_parameters(tool), UnkeyedRunnableConfig())

        def flow(io: Driver, invoke: Any, call: Any, *rest: Any, **more: Any) -> Any:
            arguments = defaults | call["args"] | configs
            return self._call(io, call, arguments, lambda: invoke(call, *rest, **more))

        return tool.model_copy(
            update={
                "invoke": lambda *args, **more: run(flow(SYNC, tool.invoke, *args, **more)),
                "ainvoke": lambda *args, **more: flow(ASYNC, tool.ainvoke, *args, **more),
            }
        )

    async def _call(self, io: Driver, call: Any, arguments: Any, invoke: Callable[[], Any]) -> Any:
        name = call["name"]

        async def reply() -> Any:
            return _unpack(await io.call(invoke), name)

        if io.is_async:
            value = await self._cache.acall(name, arguments, reply, cache_if=_IS_ANSWER)
        else:
            value = self._cache.call(name, arguments, lambda: run(reply()), cache_if=_IS_ANSWER)
        if isinstance(value, _Other):
            return value.value
        # Always a new message: one with an earlier message's id would replace it in the history.
        rich = value if isinstance(value, _RichReply) else _RichReply(value, {})
        return ToolMessage(rich.content, tool_call_id=call["id"], **{"name": name, **rich.extras})


def _unpack(message: Any, name: str) -> Any:
    if type(message) is not ToolMessage or message.status != "success":
        return _Other(message)
    plain: dict[str, Any] = {"artifact": None, "additional_kwargs": {}, "response_metadata": {}}
    extras = {
        field: getattr(message, field)
        for field, empty in plain.items()
        if type(getattr(message, field)) is not type(empty) or getattr(message, field)
    }
    if message.name != name:
        extras["name"] = message.name
    return _RichReply(message.content, extras) if extras else message.content


def _config_parameters(tool: BaseTool) -> list[str]:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    hints = get_type_hints(function) if inspect.isroutine(function) else {}
    return [name for name, hint in hints.items() if RunnableConfig in (hint, *get_args(hint))]
