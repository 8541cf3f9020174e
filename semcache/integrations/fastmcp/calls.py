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

Run = Callable[[], Awaitable[Any]]  # passes the call on to the tool

# A caller who isn't known could belong to any tenant. So every entry watches this public path,
# and such a caller's write covers all public paths.
_ANY_TENANT = "public:fastmcp"
_WHY_UNKNOWN = (
    "not cached, because the request has no verified token that names a tenant. Give the server "
    "auth=, or put `semcache proxy --listen` before it if all its callers are one user"
)

log = logging.getLogger("semcache")


class CallRunner:
    """Takes one middleware's tool calls through the cache, and follows their tasks."""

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
        """Return a call's result, from the cache or from `run`.

        `given` holds the arguments as the client sent them. `bypass` is the reason why a read can't
        be cached, if there is one.
        """
        policy = self._cache.policy(name)
        arguments = received = target.arguments(given) if target else given
        if policy is None or policy.kind == "write":
            # A repeat with an idempotency key must have equal arguments. Defaults, even inside an
            # object, may be new each time, so they are left out.
            arguments = {
                key: value if _has_object(value) else received.get(key, value)
                for key, value in given.items()
            }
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

        try:
            if not self._cache.is_read(name, arguments):
                return await self._write(name, arguments, target, run, info)
            if target and not bypass:
                context = await self._context(target, request)
                info = replace(info, source=target.source(request), context=context)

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

            return await self._cache.acall(name, arguments, read, info=info)
        except _NoAnswer as carrier:
            return carrier.args[0]

    async def _write(
        self, name: str, arguments: Json, target: ResolvedTool | None, run: Run, info: CallInfo
    ) -> Any:
        """Take a write through the cache. Raises `_NoAnswer` for a result that is no success."""
        policy = self._cache.policy(name)
        paths = policy.writes if policy else None
        is_unknown = info.bypass == "unknown_caller"
        # If the write starts a task, a second call with this info holds its lease meanwhile.
        if is_unknown:
            follow_up = replace(info, writes=() if paths == () else ("public:",))
        else:
            follow_up = replace(info, follow_up=True)
        as_write = partial(self._cache.acall, name, arguments, info=follow_up)
        if target and target.upstream and paths != ():
            run = partial(self._upstreams.write, target.upstream, run, has_paths=paths is not None)
        execute = partial(self._run_write, run, as_write)
        if is_unknown:
            return await as_write(execute)
        return await self._cache.acall(name, arguments, execute, info=info)

    def see_task(self, result: Any) -> None:
        """Take in the reply to a `tasks/` request, which may say that a write has ended."""
        self._tasks.see(_as_json(result))

    async def _context(self, target: ResolvedTool, request: fastmcp.Context) -> dict[str, Any]:
        return await target.context(request) | self._upstreams.context(target.upstream)

    async def _run_write(self, run: Run, as_write: Callable[[Run], Awaitable[Any]]) -> Any:
        """Run a write. An error, a question or a task's handle is raised as `_NoAnswer`."""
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
    """Carries a result through the cache as an exception, so that it isn't taken for success."""


def _as_reply(outcome: Any) -> Json:
    """Return the JSON-RPC reply that FastMCP will make of a failed write's outcome."""
    if isinstance(outcome, _NoAnswer):
        return {"result": _as_json(outcome.args[0])}
    if isinstance(outcome, BaseException):
        code = outcome.code if isinstance(outcome, MCPError) else None
        return {"error": {"code": code, "message": str(outcome)}}
    return {}


def _timed_out(outcome: Any) -> bool:
    """Return True if a failed write may still commit, and so needs the grace period.

    A task needs none, because it is followed to its end.
    """
    reply = _as_reply(outcome)
    return messages.gave_up(reply) and not task_of(messages.as_object(reply.get("result")))


def _has_object(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_has_object, value)))


def _content(policy: Policy | None) -> Callable[[Any], Any]:
    """Return the function that gives the part of a result which the cache inspects.

    A `cache_if` function gets the whole `ToolResult`, and a pattern gets its text.
    """
    test = policy and policy.cache_if
    if test and not isinstance(test, ResultPattern):
        return lambda result: result
    return lambda result: (messages.text_of if test else messages.content_of)(_as_json(result))


def _is_answer(result: Any) -> bool:
    """Return True for a final result that is no error."""
    is_final = isinstance(result, ToolResult) and not isinstance(result, InputRequiredToolResult)
    return is_final and not result.is_error


def _as_json(result: Any) -> Json:
    """Return a result as JSON, with the protocol's own field names."""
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
    """Return a list that fills with the requests which the tool sends to the client.

    The session object lasts for one request only, so patching it affects no other call.
    """
    asked, send = [], session.send_request

    async def send_request(*args: Any, **kwargs: Any) -> Any:
        asked.append(args)
        return await send(*args, **kwargs)

    session.send_request = send_request
    return asked
