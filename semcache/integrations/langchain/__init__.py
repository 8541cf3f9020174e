"""Caching middleware for LangChain agents and for LangGraph's `ToolNode`."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from semcache.adapters import (
    ASYNC,
    SYNC,
    CallInfo,
    Driver,
    Flow,
    Identify,
    may_still_commit,
    run,
    says_timed_out,
    session_for,
)
from semcache.cache import Cache
from semcache.integrations import require

with require("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
    from langchain_core.messages import ToolMessage
    from langchain_core.tools import BaseTool
    from langgraph.errors import GraphInterrupt
    from langgraph.types import Command

    from semcache.integrations.langchain.tools import (
        Invocation,
        defaults_of,
        schema_digest,
        show,
        source_of,
        stand_in,
    )


# Stored values refer to the next two classes by module, name and fields, so those must stay.
@dataclass
class _RichReply:
    """A reply with more than content. A plain one is stored as its content alone."""

    content: Any
    extras: dict[str, Any]


@dataclass
class _Other:
    """An error, a `Command` or anything else that must reach the graph as it is, once."""

    value: Any


class SemcacheMiddleware(AgentMiddleware[Any, Any]):
    """Caches an agent's tools, by the policies that `cache` has for their names.

    Other middleware and approvals also run on a hit. Only a successful `ToolMessage` is stored, and
    a hit is a new message that reaches callbacks, streams and traces.

    Args:
        cache: The cache that holds the policies and the entries.
        identity: A function from the run's `context` to the keywords of `cache.session`. Without
            it, calls use the session that is open around the run.

    Examples:
        ```python
        cache.declare("get_order", ttl=300, reads=["orders/{order_id}"])
        caching = SemcacheMiddleware(cache, identity=lambda context: {"tenant": context.tenant})
        agent = create_agent(model, [get_order], middleware=[caching])

        # Or in a graph:
        node = ToolNode(
            [get_order],
            wrap_tool_call=caching.wrap_tool_call,
            awrap_tool_call=caching.awrap_tool_call,
        )
        ```
    """

    def __init__(self, cache: Cache, *, identity: Identify | None = None) -> None:
        self._cache, self._identity = cache, identity

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        """Take a sync tool call through the cache. `handler` runs later middleware and the tool."""
        with session_for(self._cache, self._identity, request.runtime.context):
            return run(self._handle(SYNC, request, handler))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        """The async form of `wrap_tool_call`."""
        async with session_for(self._cache, self._identity, request.runtime.context):
            return await self._handle(ASYNC, request, handler)

    async def _handle(self, io: Driver, request: ToolCallRequest, handler: Any) -> Any:
        tool, call = request.tool, request.tool_call
        if not self._is_read(tool, call):
            return await self._write(io, request, handler)
        if tool is not None:
            # A read is cached at the tool itself. By then the graph has injected its state, which
            # is part of the key.
            request = request.override(tool=stand_in(tool, partial(self._read, tool)))
        return await io.call(handler, request)

    def _is_read(self, tool: BaseTool | None, call: Any) -> bool:
        name, sent = call["name"], call["args"]
        policy = self._cache.policy(name)
        if policy is None or policy.kind == "write":
            return False
        # With `read_if` this is only a forecast. What the tool really gets is judged again.
        return self._cache.is_read(name, sent) or (
            tool is not None and self._cache.is_read(name, defaults_of(tool) | sent)
        )

    async def _read(self, tool: BaseTool, io: Driver, call: Any, *rest: Any, **more: Any) -> Any:
        """Answer a read from the cache or the tool. This replaces the tool's `invoke`."""
        invocation = Invocation(tool, call)

        def is_answer(value: Any) -> bool:
            return _is_answer(value) and not (invocation.takes_id and call["id"] in repr(value))

        info = CallInfo(
            is_answer=is_answer,
            content=_content,
            source=source_of(tool),
            code=schema_digest(tool),
            bypass=None if invocation.is_valid else "arguments_unkeyable",
            timed_out=partial(_timed_out, [invocation]),
            paused=_is_interrupt,
        )
        execute = partial(invocation.run, io, *rest, **more)
        reply, ran = await self._call(io, call, invocation.arguments, execute, info)
        return reply if ran else await show(io, tool, reply, call, *rest, **more)

    async def _write(self, io: Driver, request: ToolCallRequest, handler: Any) -> Any:
        """Run a write with the cache around the handler, since later middleware may do the work."""
        tool, call = request.tool, request.tool_call
        invocations: list[Invocation] = []

        async def watched(io: Driver, given: Any, *rest: Any, **more: Any) -> Any:
            assert tool
            invocation = Invocation(tool, given)
            invocations.append(invocation)
            try:
                return await invocation.run(io, *rest, **more)
            finally:
                await self._invalidate_received(io, call, invocation.arguments)

        def paused(outcome: Any) -> bool:
            # Middleware may also pause once the tool is done, and that must not run it again.
            return _is_interrupt(outcome) and all(outcome in one.errors for one in invocations)

        inner = request.override(tool=stand_in(tool, watched)) if tool else request
        info = CallInfo(
            is_answer=_is_answer,
            content=_content,
            timed_out=partial(_timed_out, invocations),
            paused=paused,
        )
        execute = partial(io.call, handler, inner)
        reply, ran = await self._call(io, call, call["args"], execute, info)
        if ran or tool is None:
            return reply
        return await show(io, tool, reply, {**call, "type": "tool_call"}, request.runtime.config)

    async def _invalidate_received(self, io: Driver, call: Any, received: dict[str, Any]) -> None:
        """Invalidate again if validation or middleware changed an argument that a path names."""
        name, sent = call["name"], call["args"]
        policy = self._cache.policy(name)
        named = re.findall(r"{(\w+)", " ".join((policy and policy.writes) or ()))
        if any(str(sent[each]) != str(received.get(each)) for each in named if each in sent):
            report = self._cache.acall if io.is_async else self._cache.call
            info = CallInfo(follow_up=True)
            await io.call(partial(report, name, received, lambda: None, info=info))

    async def _call(
        self,
        io: Driver,
        call: Any,
        arguments: Any,
        execute: Callable[[], Flow[Any]],
        info: CallInfo,
    ) -> tuple[Any, bool]:
        """Call through the cache. Return the reply, and whether the tool ran to make it."""
        name = call["name"]
        made: list[tuple[Any, Any]] = []  # the value and the reply, if the tool runs

        async def unpacked() -> Any:
            reply = await execute()
            value = _unpack(reply, name)
            made.append((value, reply))
            return value

        if io.is_async:
            value = await self._cache.acall(name, arguments, unpacked, info=info)
        else:
            value = self._cache.call(name, arguments, lambda: run(unpacked()), info=info)
        if made and made[0][0] is value:
            return made[0][1], True
        if isinstance(value, _Other):
            return _readdressed(value.value, call["id"]), False
        # Always a new message: one with an earlier message's id would replace it in the history.
        rich = value if isinstance(value, _RichReply) else _RichReply(value, {})
        fields = {"name": name, **rich.extras}
        return ToolMessage(rich.content, tool_call_id=call["id"], **fields), False


def _is_answer(value: Any) -> bool:
    return not isinstance(value, _Other)


def _is_interrupt(outcome: Any) -> bool:
    return isinstance(outcome, GraphInterrupt)


def _content(value: Any) -> Any:
    """Return the part of a stored value that `cache_if` and `{@result}` see."""
    if isinstance(value, _Other):
        message = _last_message(value.value)
        return message.content if message else value.value
    return value.content if isinstance(value, _RichReply) else value


def _timed_out(invocations: list[Invocation], outcome: Any) -> bool:
    """Return True if a write failed in a way after which it may still commit."""
    if any(may_still_commit(error) for one in invocations for error in one.errors):
        return True
    message = _last_message(outcome.value) if isinstance(outcome, _Other) else None
    return (
        message is not None and message.status == "error" and says_timed_out(str(message.content))
    )


def _last_message(reply: Any) -> ToolMessage | None:
    """Return the message that answers the call. A `Command` may carry history before it."""
    if isinstance(reply, Command):
        reply = reply.update
    if isinstance(reply, dict):
        reply = list(reply.values())
    if isinstance(reply, list | tuple):
        return next(filter(None, map(_last_message, reversed(reply))), None)
    return reply if isinstance(reply, ToolMessage) else None


def _readdressed(reply: Any, call_id: str) -> Any:
    """Change the private copy of an earlier call's reply, so that it answers this call."""
    if message := _last_message(reply):
        message.tool_call_id, message.id = call_id, None
    return reply


def _unpack(message: Any, name: str) -> Any:
    """Turn a reply into the value that the cache sees: content, `_RichReply` or `_Other`."""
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
