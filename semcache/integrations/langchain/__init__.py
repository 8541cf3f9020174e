"""Middleware for LangChain agents and for LangGraph's `ToolNode`."""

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


# Stored values name these two classes by their module and fields.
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
        tool, call = request.tool, request.tool_call
        if not self._is_read(tool, call):
            return await self._write(io, request, handler)
        if tool is not None:
            # At the tool itself, where the graph has injected its state, which is part of the key.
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
        """Around the handler, since later middleware may carry out the write itself."""
        tool, call = request.tool, request.tool_call
        invocations: list[Invocation] = []

        async def watched(io: Driver, given: Any, *rest: Any, **more: Any) -> Any:
            assert tool
            invocations.append(invocation := Invocation(tool, given))
            try:
                return await invocation.run(io, *rest, **more)
            finally:
                await self._cover(io, call, invocation.arguments)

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
        reply, ran = await self._call(io, call, call["args"], lambda: io.call(handler, inner), info)
        if ran or tool is None:
            return reply
        return await show(io, tool, reply, {**call, "type": "tool_call"}, request.runtime.config)

    async def _cover(self, io: Driver, call: Any, received: dict[str, Any]) -> None:
        """Validation or middleware may have sent a write to another resource than was asked."""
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
        """The reply, and whether it was made for this call."""
        name = call["name"]
        made: list[tuple[Any, Any]] = []

        async def unpacked() -> Any:
            reply = await execute()
            made.append((value := _unpack(reply, name), reply))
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
    if isinstance(value, _Other):
        message = _last_message(value.value)
        return message.content if message else value.value
    return value.content if isinstance(value, _RichReply) else value


def _timed_out(invocations: list[Invocation], outcome: Any) -> bool:
    if any(may_still_commit(error) for one in invocations for error in one.errors):
        return True
    message = _last_message(outcome.value) if isinstance(outcome, _Other) else None
    return (
        message is not None and message.status == "error" and says_timed_out(str(message.content))
    )


def _last_message(reply: Any) -> ToolMessage | None:
    """The one that answers the call. A `Command` may carry the history before it."""
    if isinstance(reply, Command):
        reply = reply.update
    if isinstance(reply, dict):
        reply = list(reply.values())
    if isinstance(reply, list | tuple):
        return next(filter(None, map(_last_message, reversed(reply))), None)
    return reply if isinstance(reply, ToolMessage) else None


def _readdressed(reply: Any, call_id: str) -> Any:
    """A private copy of an earlier call's reply, as an answer to this one."""
    if message := _last_message(reply):
        message.tool_call_id, message.id = call_id, None
    return reply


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
