"""Taking a FastMCP call through the cache, once the middleware knows who makes it."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import fastmcp
from fastmcp.tools import InputRequiredToolResult, ToolResult
from mcp import MCPError
from msgspec.structs import replace
from pydantic import BaseModel

from semcache.adapters import CallInfo, Policy, Reason, ResultPattern, do_not_store
from semcache.cache import Cache
from semcache.integrations.fastmcp.tools import ResolvedTool
from semcache.integrations.fastmcp.upstreams import Upstreams
from semcache.integrations.mcp import messages
from semcache.integrations.mcp.messages import Json
from semcache.integrations.mcp.tasks import Tasks, task_of

Run = Callable[[], Awaitable[Any]]

# A caller who isn't known could belong to any tenant. So every entry watches this public path,
# and such a caller's write covers all public paths.
_ANY_TENANT = "public:fastmcp"
_WHY_UNKNOWN = (
    "not cached, because the request has no verified token that names a tenant. Give the server "
    "auth=, or put `semcache proxy --listen` before it if all its callers are one user"
)

log = logging.getLogger("semcache")


class CallRunner:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._tasks, self._upstreams = Tasks(), Upstreams(cache)
        self._holds: set[asyncio.Task[None]] = set()  # the loop holds tasks only weakly

    async def call(
        self,
        request: fastmcp.Context,
        name: str,
        given: Json,
        target: ResolvedTool | None,
        run: Run,
        bypass: Reason | None,
    ) -> Any:
        """`bypass` is the reason why a read can't be cached, if there is one."""
        policy = self._cache.policy(name)
        arguments = received = target.arguments(given) if target else given
        if policy is None or policy.kind == "write":
            # A default, even inside an object, may be new each time, and a repeat must be equal.
            arguments = {n: v if _has_object(v) else received.get(n, v) for n, v in given.items()}
        info = CallInfo(
            is_answer=_is_answer,
            content=_content(policy),
            annotations=target.annotations if target else None,
            timed_out=_timed_out,
            paused=lambda outcome: messages.asks(_as_reply(outcome)),
            bypass=bypass,
            warning=_WHY_UNKNOWN if bypass == "unknown_caller" else None,
            reads=(_ANY_TENANT,),
        )

        async def read() -> Any:
            asked = _note_requests(request.session) if request.request_context else []
            result = await run()
            if asked:
                do_not_store("human_input")
            if target and target.arguments(given) != received:
                do_not_store("arguments_unkeyable")  # a default changed on the way
            if target and info.context and await self._context(target, request) != info.context:
                do_not_store("raced_write")  # the session's state changed meanwhile
            if policy and policy.stale_if_error and getattr(result, "is_error", False):
                raise _NoAnswer(result)
            return result

        try:
            if not self._cache.is_read(name, arguments):
                again = replace(info, follow_up=True)
                if bypass == "unknown_caller":
                    paths = () if policy and policy.writes == () else ("public:",)
                    again = replace(info, writes=paths)
                as_write = partial(self._cache.acall, name, arguments, info=again)
                if target and target.upstream and not (policy and policy.writes == ()):
                    has_paths = policy is not None and policy.writes is not None
                    run = partial(self._upstreams.write, target.upstream, run, has_paths)
                write = partial(self._write, run, as_write)
                if bypass == "unknown_caller":
                    return await as_write(write)
                return await self._cache.acall(name, arguments, write, info=info)
            if target and not bypass:
                context = await self._context(target, request)
                info = replace(info, source=target.source(request), context=context)
            return await self._cache.acall(name, arguments, read, info=info)
        except _NoAnswer as carrier:
            return carrier.args[0]

    def see_task(self, result: Any) -> None:
        self._tasks.see(_as_json(result))

    async def _context(self, target: ResolvedTool, request: fastmcp.Context) -> dict[str, Any]:
        return await target.context(request) | self._upstreams.context(target.upstream)

    async def _write(self, run: Run, as_write: Callable[[Run], Awaitable[Any]]) -> Any:
        result = await run()
        plain = _as_json(result)
        if task := task_of(plain):
            await self._hold(as_write, task)
        elif _is_answer(result) and not messages.gave_up({"result": plain}):
            return result
        raise _NoAnswer(result)

    async def _hold(self, as_write: Callable[[Run], Awaitable[Any]], handle: Json) -> None:
        """Keep a write's lease in the background, from now until its task ends."""
        leased = asyncio.Event()

        async def execute() -> None:
            leased.set()
            await self._tasks.wait(handle)

        async def hold() -> None:
            try:
                with contextlib.suppress(TimeoutError):
                    await as_write(execute)
            except Exception as error:
                log.warning("reads may be cached while a task runs: %s", error)
            finally:
                leased.set()

        task = asyncio.create_task(hold())
        self._holds.add(task)
        task.add_done_callback(self._holds.discard)
        await leased.wait()


class _NoAnswer(Exception):
    """Carries a result past the cache, which must not take it for a success."""


def _as_reply(outcome: Any) -> Json:
    """A write's result or exception, as the reply that FastMCP will make of it."""
    if isinstance(outcome, _NoAnswer):
        return {"result": _as_json(outcome.args[0])}
    if isinstance(outcome, BaseException):
        code = outcome.code if isinstance(outcome, MCPError) else None
        return {"error": {"code": code, "message": str(outcome)}}
    return {}


def _timed_out(outcome: Any) -> bool:
    """A task is followed to its end instead, and needs no grace period."""
    reply = _as_reply(outcome)
    return messages.gave_up(reply) and not task_of(messages.as_object(reply.get("result")))


def _has_object(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_has_object, value)))


def _content(policy: Policy | None) -> Callable[[Any], Any]:
    """A `cache_if` function gets the `ToolResult`, and a pattern its text."""
    test = policy and policy.cache_if
    if test and not isinstance(test, ResultPattern):
        return lambda result: result
    return lambda result: (messages.text_of if test else messages.content_of)(_as_json(result))


def _is_answer(result: Any) -> bool:
    is_final = isinstance(result, ToolResult) and not isinstance(result, InputRequiredToolResult)
    return is_final and not result.is_error


def _as_json(result: Any) -> Json:
    """A result with the protocol's own field names."""
    if isinstance(result, InputRequiredToolResult):
        return {"resultType": "input_required"}
    if isinstance(result, ToolResult):
        plain = result.model_dump(mode="json", include={"content", "structured_content"})
        return {
            **plain,
            "structuredContent": plain["structured_content"],
            "isError": result.is_error,
        }
    if isinstance(result, BaseModel):
        return result.model_dump(mode="json", by_alias=True)
    return messages.as_object(result)


def _note_requests(session: Any) -> list[Any]:
    """A list that fills with what the tool asks of the client. A session lasts one request."""
    asked, send = [], session.send_request

    async def send_request(*args: Any, **kwargs: Any) -> Any:
        asked.append(args)
        return await send(*args, **kwargs)

    session.send_request = send_request
    return asked
