"""Taking one `tools/call` through the cache."""

import asyncio
import contextlib
import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from semcache.adapters import CallInfo
from semcache.errors import SemcacheError
from semcache.integrations.mcp import messages
from semcache.integrations.mcp.connection import Connection
from semcache.integrations.mcp.framing import Line, Outlet
from semcache.integrations.mcp.messages import Json, as_object
from semcache.integrations.mcp.server_cache import ServerCache
from semcache.integrations.mcp.tasks import Tasks, task_of
from semcache.keys.sessions import Session

_NO_ANSWER = ""  # stands for a read's reply that goes to its own client only

log = logging.getLogger("semcache")


@dataclass(frozen=True)
class Caller:
    """Who sent a message. With no tenant, it is the cache's own user."""

    tenant: str | None = None
    user: str | None = None
    session: str | None = None
    rights: str | None = None  # a digest of a token's scopes and claims, which parts any entry
    credentials: str | None = None  # a digest of what the server gets, which parts a user's
    unchecked: bool = False  # the server has yet to accept those


@dataclass(eq=False)
class Request:
    """A request of the client's, from its arrival until the server's reply."""

    line: Line
    method: Any
    params: Json
    id: Any
    caller: Caller
    writes: bool = False
    bypass: str | None = None  # why a read can neither be served nor stored
    sent: bool = False
    spoiled: bool = False  # it overlapped a request from the server, or another with its id
    cancelled_at: float | None = None
    substitute: Line | None = None  # an old result, to pass on in place of the server's error
    task: asyncio.Task[None] | None = None  # if it goes through the cache
    reply: asyncio.Future[tuple[Line, Json]] = field(default_factory=asyncio.Future)
    placed: asyncio.Event = field(default_factory=asyncio.Event)  # sent, or never will be
    settled: asyncio.Event = field(default_factory=asyncio.Event)  # its reply may be passed on


class ToolError(Exception):
    """The reply was an error, or a write's task handle."""


class InputRequired(Exception):
    """A write stopped to ask the user something, and will be called again."""


class Answerer:
    """The server's own reply is passed on by the relay. Only a hit or a refusal is sent here."""

    def __init__(
        self, shared: ServerCache, connection: Connection, to_client: Outlet, to_server: Outlet
    ) -> None:
        self._shared, self._connection = shared, connection
        self._to_client, self._to_server = to_client, to_server
        self.tasks = Tasks()

    async def answer(self, request: Request, vary: str, on_send: Callable[[], None]) -> None:
        name, arguments = request.params["name"], as_object(request.params.get("arguments"))
        id = messages.raw_id(request.line) or json.dumps(request.id, default=float).encode()
        failed = False

        async def execute() -> str:
            nonlocal failed
            await self._to_server.send(request.line, on_send)
            failed = True
            result = await (self._written if request.writes else self._fetched)(request)
            failed = False
            return result

        caller = request.caller
        personal = not request.writes and self._shared.is_personal(name)
        try:
            async with self._session(caller, vary, caller.credentials if personal else None):
                result = await self._shared.call(name, arguments, execute, self._check(request))
            own = messages.result_line(id, result)
            request.substitute = own if failed else None
        except ToolError as error:  # of an identical call, if this one wasn't sent
            own = messages.reply_line(id, error.args[0])
        except Exception as error:
            if not request.sent and not isinstance(error, SemcacheError):
                log.exception("%s: the cache failed", name)
            own = messages.error_line(id, f"semcache did not run {name}: {error}")
        if not request.sent:
            request.placed.set()
            await self._to_client.send(own)

    def _session(self, caller: Caller, vary: str, credentials: str | None = None) -> Session:
        if caller.rights or credentials:
            vary = messages.digest([vary, caller.rights, credentials])
        cache = self._shared.cache
        if caller.tenant is None:
            return cache.session(vary=vary, id=caller.session)
        return cache.session(tenant=caller.tenant, user=caller.user, vary=vary, id=caller.session)

    def _check(self, request: Request) -> CallInfo:
        name = request.params["name"]
        listed = self._connection.tools.get(name)
        return CallInfo(
            is_answer=lambda text: text != _NO_ANSWER and self._shared.keeps(name, text),
            content=lambda text: messages.content_of(json.loads(text or "{}")),
            code=listed.schemas if listed else None,
            annotations=listed.annotations if listed else None,
            paused=lambda outcome: isinstance(outcome, InputRequired),
            bypass=request.bypass,
        )

    async def _fetched(self, request: Request) -> str:
        line, reply = await request.reply
        result = as_object(reply.get("result"))
        if request.spoiled or messages.asks(reply) or messages.refused_credentials(reply):
            return _NO_ANSWER
        if "error" in reply or result.get("isError"):
            raise ToolError(reply)
        return (messages.is_answer(result) and messages.raw_result(line)) or _NO_ANSWER

    async def _written(self, request: Request) -> str:
        line, reply = await request.reply
        result = as_object(reply.get("result"))
        if task := task_of(result):
            request.settled.set()  # the client gets its handle, and the lease stays
            await self.tasks.wait(task)
        elif messages.asks(reply):
            raise InputRequired
        elif messages.gave_up(reply):
            raise TimeoutError  # which keeps the lease for the grace period
        elif messages.is_answer(result) and (text := messages.raw_result(line)):
            return text
        raise ToolError(reply)

    async def send_blind(self, line: Line, caller: Caller) -> None:
        """Send what may be any write, with an end that can't be recognised."""

        async def execute() -> None:
            await self._to_server.send(line)
            raise TimeoutError

        try:
            with contextlib.suppress(TimeoutError):
                async with self._session(caller, ""):
                    await self._shared.call("(unreadable)", {}, execute, CallInfo())
        except SemcacheError as error:
            log.warning("dropped a message that may be a write: %s", error)
