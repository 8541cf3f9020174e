"""Taking a FastMCP call through the cache, once the middleware knows who makes it."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import fastmcp
from fastmcp.tools import InputRequiredToolResult, ToolResult
from pydantic import BaseModel

from semcache.cache import Cache
from semcache.driver import ASYNC
from semcache.flows.calls import Check
from semcache.flows.reads import TOKEN_SECONDS
from semcache.freshness import dependencies, resources
from semcache.integrations.mcp import messages
from semcache.integrations.mcp.tasks import Tasks, task_of
from semcache.policy import ResultPattern

Run = Callable[[], Awaitable[Any]]

# A caller who isn't known could belong to any tenant. So every entry watches this public path,
# and such a caller's write covers all public paths.
_ANY_TENANT = "public:fastmcp"

log = logging.getLogger("semcache")


class Calls:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._tasks = Tasks()
        self._holds: set[asyncio.Task[None]] = set()  # the loop holds tasks only weakly

    async def read(self, request: fastmcp.Context, name: str, arguments: Any, run: Run) -> Any:
        async def execute() -> Any:
            await _watch(self._cache, _ANY_TENANT)
            if request.request_context:
                _spoil_on_request(request.session)
            return await run()

        check = Check(_is_answer)
        if isinstance(getattr(self._cache.policy(name), "cache_if", None), ResultPattern):
            check = Check(_is_answer, content=lambda result: messages.text_of(_as_json(result)))
        return await self._cache.acall(name, arguments, execute, cache_if=check)

    async def write(self, name: str, arguments: Any, run: Run) -> Any:
        async def execute() -> Any:
            result = await run()
            if _is_answer(result):
                return result
            plain = _as_json(result)
            if task := task_of(plain):
                await self._hold(name, arguments, partial(self._tasks.wait, task))
            elif messages.gave_up({"result": plain}):
                raise _GaveUp(result)
            raise _NoAnswer(result)

        try:
            return await self._cache.acall(name, arguments, execute)
        except _NoAnswer as carrier:
            return carrier.args[0]

    async def write_unknown(self, name: str, arguments: Any, run: Run) -> Any:
        """A write by a caller whose tenant isn't known."""
        policy = self._cache.policy(name)
        if policy and policy.writes == ():
            return await run()
        return await self.write(self._declared("(unknown caller)", writes="public:"), {}, run)

    def see_task(self, result: Any) -> None:
        self._tasks.see(_as_json(result))

    async def _hold(self, name: str, arguments: Any, until: Run) -> None:
        """Keep a write's lease in the background, from now until its task ends."""
        if policy := self._cache.policy(name):
            name = self._declared(f"{name} (task)", writes=policy.writes)
        leased = asyncio.Event()

        async def execute() -> None:
            leased.set()
            await until()

        async def hold() -> None:
            try:
                with contextlib.suppress(TimeoutError):
                    await self._cache.acall(name, arguments, execute)
            except Exception as error:
                log.warning("%s: reads may be cached while the task runs: %s", name, error)
            finally:
                leased.set()

        task = asyncio.create_task(hold())
        self._holds.add(task)
        task.add_done_callback(self._holds.discard)
        await leased.wait()

    def _declared(self, name: str, **policy: Any) -> str:
        if self._cache.policy(name) is None:
            self._cache.declare(name, **policy)
        return name


class _NoAnswer(Exception):
    """Carries a write's result past the cache, which must not record it as a success."""


class _GaveUp(_NoAnswer, TimeoutError):
    """The write may still land, so its lease gets the grace period."""


def _is_answer(result: Any) -> bool:
    is_final = isinstance(result, ToolResult) and not isinstance(result, InputRequiredToolResult)
    return is_final and not result.is_error


def _as_json(result: Any) -> messages.Json:
    """A result with the protocol's own field names."""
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


async def _watch(cache: Cache, path: str) -> None:
    """Make the read that is running depend on a public path, beyond what its policy says."""
    frame = dependencies.current_frame.get()
    if frame is None:
        return
    tokens = resources.read_tokens(resources.spellings(path), cache.current_session.identity)
    stamps = None
    with contextlib.suppress(Exception):
        stamps = await cache._runtime.store.stamp(ASYNC, tokens, TOKEN_SECONDS)
    if stamps is None:
        frame.spoil("raced_write")
    else:
        frame.stamps = {**stamps, **frame.stamps}


def _spoil_on_request(session: Any) -> None:
    """Keep a result out if the tool asks the client something. A session lasts one request."""
    frame, send = dependencies.current_frame.get(), session.send_request

    async def send_request(*args: Any, **kwargs: Any) -> Any:
        assert frame
        frame.spoil("cache_if")
        return await send(*args, **kwargs)

    if frame:
        session.send_request = send_request
