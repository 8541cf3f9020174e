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
from pydantic import BaseModel

from semcache.cache import Cache
from semcache.calls.call import Check
from semcache.driver import ASYNC
from semcache.freshness import dependencies, resources
from semcache.integrations.fastmcp_tools import Target
from semcache.integrations.mcp import messages
from semcache.integrations.mcp.messages import Json
from semcache.integrations.mcp.server_cache import write_to
from semcache.integrations.mcp.tasks import Tasks, task_of
from semcache.policy import Policy, ResultPattern

Run = Callable[[], Awaitable[Any]]

# A caller who isn't known could belong to any tenant. So every entry watches this public path,
# and such a caller's write covers all public paths.
_ANY_TENANT = "fastmcp"
_WHY_UNKNOWN = (
    "not cached, because the request has no verified token that names a tenant. Give the server "
    "auth=, or put `semcache proxy --listen` before it if all its callers are one user"
)

log = logging.getLogger("semcache")


class Calls:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._tasks = Tasks()
        self._holds: set[asyncio.Task[None]] = set()  # the loop holds tasks only weakly

    async def call(
        self,
        request: fastmcp.Context,
        name: str,
        given: Json,
        target: Target | None,
        run: Run,
        bypass: str | None,
    ) -> Any:
        """`bypass` is the reason why a read can't be cached, if there is one."""
        policy = self._cache.policy(name)
        arguments = received = target.arguments(given) if target else given
        if policy is None or policy.kind == "write":
            # A default, even inside an object, may be new each time, and a repeat must be equal.
            arguments = {n: v if _has_object(v) else received.get(n, v) for n, v in given.items()}
        check = Check(
            _is_answer,
            content=_content(policy),
            code=target.code if target else None,
            annotations=target.annotations if target else None,
            timed_out=lambda outcome: messages.gave_up(_as_reply(outcome)),
            paused=lambda outcome: messages.asks(_as_reply(outcome)),
            bypass=bypass,
        )

        async def read() -> Any:
            await _watch(self._cache, _ANY_TENANT)
            if request.request_context:
                _spoil_on_request(request.session)
            result = await run()
            if target and target.arguments(given) != received:
                dependencies.spoil("arguments_unkeyable")  # a default changed on the way
            if policy and policy.stale_if_error and getattr(result, "is_error", False):
                raise _NoAnswer(result)
            return result

        try:
            if not self._cache.is_read(name, arguments):
                paths = policy.writes if policy else None
                if bypass == "unknown_caller":
                    paths = () if paths == () else ("public:",)
                as_write = partial(write_to, self._cache, paths, name, arguments, check=check)
                write = partial(self._write, run, as_write)
                if bypass == "unknown_caller":
                    return await as_write(write)
                return await self._cache.acall(name, arguments, write, cache_if=check)
            if bypass == "unknown_caller":
                self._cache._runtime.reporter.warn_once(name, bypass, _WHY_UNKNOWN)
            return await self._cache.acall(name, arguments, read, cache_if=check)
        except _NoAnswer as carrier:
            return carrier.args[0]

    def see_task(self, result: Any) -> None:
        self._tasks.see(_as_json(result))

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


async def _watch(cache: Cache, public: str) -> None:
    """As `adepend`, but only before the tool runs. So a write elsewhere needn't spoil the read."""
    read = dependencies.running_read.get()
    if read is None:
        return
    tokens = resources.read_tokens([resources.Resource(True, (public,))], read.caller)
    stamps = None
    with contextlib.suppress(Exception):
        stamps = await cache._runtime.store.stamp(ASYNC, tokens, dependencies.TOKEN_SECONDS)
    if stamps is None:
        read.spoil("raced_write")
    else:
        read.hold(stamps)


def _spoil_on_request(session: Any) -> None:
    """Keep a result out if the tool asks the client something. A session lasts one request."""
    read, send = dependencies.running_read.get(), session.send_request

    async def send_request(*args: Any, **kwargs: Any) -> Any:
        assert read
        read.spoil("cache_if")
        return await send(*args, **kwargs)

    if read:
        session.send_request = send_request
