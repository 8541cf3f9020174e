"""Taking one `tools/call` through the cache."""

import asyncio
import contextlib
import json
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from semcache.cache import Cache
from semcache.declaring.config import Config
from semcache.errors import SemcacheError
from semcache.integrations.mcp import messages
from semcache.integrations.mcp.framing import Line, Outlet
from semcache.integrations.mcp.messages import Json, as_object
from semcache.integrations.mcp.tasks import Tasks, task_of

LOCAL = "local"  # the tenant and the user, unless the config or a flag names them

log = logging.getLogger("semcache")


@dataclass(eq=False)
class Request:
    """A request of the client's, from its arrival until the server's reply."""

    line: Line
    method: Any
    params: Json
    id: Any
    writes: bool = False
    sent: bool = False
    spoiled: bool = False  # it overlapped a request from the server, or another with its id
    cancelled_at: float | None = None
    task: asyncio.Task[None] | None = None  # if it goes through the cache
    reply: asyncio.Future[tuple[Line, Json]] = field(default_factory=asyncio.Future)
    placed: asyncio.Event = field(default_factory=asyncio.Event)  # sent, or never will be
    settled: asyncio.Event = field(default_factory=asyncio.Event)  # its reply may be passed on


class _NoAnswer(Exception):
    """The reply was an error, a question or a task handle."""


class Answerer:
    """The server's own reply is passed on by the relay. Only a hit or a refusal is sent here."""

    def __init__(self, config: Config, server: str, to_client: Outlet, to_server: Outlet) -> None:
        self._to_client, self._to_server = to_client, to_server
        self._cache = Cache(config.store, **{"tenant": LOCAL, "user": LOCAL, **config.options})
        self._session = os.urandom(16).hex()
        # Every read watches this path. Being public, it is out of reach of a tenant's writes.
        self._everything = f"public:mcp/{messages.digest(server)[:16]}"
        self._patterns: dict[str, Callable[[str], object] | None] = {}
        self.tasks = Tasks()
        for name, policy in config.tools.items():
            settings = policy.given()
            if policy.kind == "read":
                reads = policy.reads
                if reads is None:
                    reads = () if policy.scope == "public" else ("",)
                settings["reads"] = (*reads, self._everything)
                self._patterns[name] = settings.pop("cache_if", None)
                if settings.pop("refresh_ahead", None):
                    log.warning("%s: the proxy makes no calls itself, so no refresh_ahead", name)
            self._cache.declare(name, **settings)
        self._cache.load_models(wait=False)

    def caches(self, name: str) -> bool:
        return name in self._patterns

    async def answer(self, request: Request, vary: str, on_send: Callable[[], None]) -> None:
        name, arguments = request.params["name"], as_object(request.params.get("arguments"))
        id = messages.raw_id(request.line) or json.dumps(request.id, default=float).encode()

        async def execute() -> str:
            await self._to_server.send(request.line, on_send)
            return await self._outcome(request)

        def keeps(_: str) -> object:
            pattern = self._patterns.get(name)
            result = request.reply.result()[1]["result"]
            return not request.spoiled and (not pattern or pattern(messages.text_of(result)))

        try:
            async with self._cache.session(vary=vary, id=self._session):
                result = await self._cache.acall(name, arguments, execute, cache_if=keeps)
            own = messages.result_line(id, result)
        except Exception as error:
            if not request.sent and not isinstance(error, SemcacheError):
                log.exception("%s: the cache failed", name)
            own = messages.error_line(id, f"semcache did not run {name}: {error}")
        if not request.sent:
            request.placed.set()
            await self._to_client.send(own)

    async def _outcome(self, request: Request) -> str:
        line, reply = await request.reply
        result = as_object(reply.get("result"))
        if request.writes and (task := task_of(result)):
            request.settled.set()  # the client gets its handle, and the lease stays
            await self.tasks.wait(task)
        elif request.writes and messages.gave_up(reply):
            raise TimeoutError  # which keeps the lease for the grace period
        elif messages.is_answer(result) and (text := messages.raw_result(line)):
            return text
        raise _NoAnswer

    async def send_blind(self, line: Line) -> None:
        """Send what may be any write, with an end that can't be recognised."""

        async def execute() -> None:
            await self._to_server.send(line)
            raise TimeoutError

        try:
            with contextlib.suppress(TimeoutError):
                await self._cache.acall("(unreadable)", {}, execute)
        except SemcacheError as error:
            log.warning("dropped a message that may be a write: %s", error)

    async def flush(self, *paths: str) -> None:
        """Invalidate all of this server's entries, and whatever reads these paths."""
        try:
            await self._cache.ainvalidate(self._everything, *paths)
        except SemcacheError as error:
            log.warning("%s", error)

    def close(self) -> None:
        self._cache.close()
