"""Taking one `tools/call` request through the cache."""

import asyncio
import contextlib
import json
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from semcache.adapters import CallInfo, Reason
from semcache.errors import SemcacheError
from semcache.integrations.mcp import messages
from semcache.integrations.mcp.connection import Connection
from semcache.integrations.mcp.framing import MessageLine, Outlet
from semcache.integrations.mcp.messages import Json, as_object
from semcache.integrations.mcp.server_cache import ServerCache
from semcache.integrations.mcp.tasks import Tasks, task_of
from semcache.keys.sessions import Session
from semcache.support.hashing import json_digest

UNREADABLE = "(unreadable)"  # the tool's name for a message that may be any write

_NO_ANSWER = ""  # the result of a read whose reply is neither stored nor shared
_OWN_READS = (
    "after a write, which may have switched a project or page, a connection shares no reads of "
    "what it wrote with other connections. If the server keeps nothing for a connection, write "
    "stateless = true under [proxy]"
)

log = logging.getLogger("semcache")


@dataclass(frozen=True)
class Caller:
    """Who sent a message. With no tenant, it is the cache's own user."""

    tenant: str | None = None
    user: str | None = None
    session: str | None = None
    # Hash of the token's scopes and claims. Callers with different hashes never share an entry.
    rights: str | None = None
    # Hash of all the credentials that the server gets. It separates entries of the scope "user".
    credentials: str | None = None
    forwarded: str | None = None  # hash of those that came from the caller


@dataclass(eq=False)
class Request:
    """A client's request, from its arrival until the server's reply."""

    line: MessageLine
    method: Any
    params: Json
    id: Any
    caller: Caller
    writes: bool = False
    bypass: Reason | None = None  # why a read can neither be served nor stored
    is_own: bool = False  # a read that only its own connection may share
    sent: bool = False
    spoiled: bool = False  # it overlapped a request from the server, or another with its id
    cancelled_at: float | None = None
    substitute: MessageLine | None = (
        None  # an old result, to pass on in place of the server's error
    )
    task: asyncio.Task[None] | None = None  # if it goes through the cache
    reply: asyncio.Future[tuple[MessageLine, Json]] = field(default_factory=asyncio.Future)
    placed: asyncio.Event = field(default_factory=asyncio.Event)  # sent, or never will be
    settled: asyncio.Event = field(default_factory=asyncio.Event)  # its reply may be passed on


class ToolError(Exception):
    """Tells the cache that the reply, which it carries, was an error or a task's handle."""


class InputRequired(Exception):
    """Tells the cache that a write stopped to ask the user, and will be called again."""


class Answerer:
    """Takes one connection's tool calls through the cache.

    It replies to the client only if the call was never sent, as on a hit or a refusal. The relay
    passes on the server's own replies.
    """

    def __init__(
        self, shared: ServerCache, connection: Connection, to_client: Outlet, to_server: Outlet
    ) -> None:
        self._shared, self._connection = shared, connection
        self._to_client, self._to_server = to_client, to_server
        self._id = os.urandom(16).hex()  # stands for this connection in a key
        self.tasks = Tasks()

    async def answer(self, request: Request, vary: str, on_send: Callable[[], None]) -> None:
        """Answer a call from the cache, or send it to the server and wait for the reply.

        `vary` is the connection's part of the key. `on_send` is called if the call goes to the
        server.
        """
        name, arguments = request.params["name"], as_object(request.params.get("arguments"))
        id = messages.raw_id(request.line) or json.dumps(request.id, default=float).encode()
        failed = False  # if so and a result still comes, it is a stale one from `stale_if_error`

        async def execute() -> str:
            nonlocal failed
            await self._to_server.send(request.line, on_send)
            failed = True
            result = await (self._written if request.writes else self._fetched)(request)
            failed = False
            return result

        try:
            async with self._session(request.caller, self._vary(request, vary)):
                result = await self._shared.call(name, arguments, execute, self._info(request))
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

    def _vary(self, request: Request, vary: str) -> str:
        """Extend `vary` with the caller's rights and credentials, and perhaps the connection."""
        caller = request.caller
        scope = None if request.writes else self._shared.scope(request.params["name"])
        if scope in ("user", "session"):
            credentials = caller.credentials
        else:  # a caller with none must not get what the server gave to a caller with some
            credentials = caller.forwarded and "forwarded"
        if caller.rights or credentials:
            vary = json_digest([vary, caller.rights, credentials])
        return json_digest([vary, self._id]) if request.is_own else vary

    def _session(self, caller: Caller, vary: str) -> Session:
        cache = self._shared.cache
        if caller.tenant is None:
            return cache.session(vary=vary, id=caller.session)
        return cache.session(tenant=caller.tenant, user=caller.user, vary=vary, id=caller.session)

    def _info(self, request: Request) -> CallInfo:
        """Tell the cache how to read this call's result, and whether it may be a hit."""
        name = request.params["name"]
        listed = self._connection.tools.get(name)
        is_checked = self._shared.acceptances.allows_hit(request.caller.forwarded, name)
        loses_hits = request.is_own and self._shared.scope(name) != "session"
        return CallInfo(
            is_answer=lambda text: text != _NO_ANSWER and self._shared.keeps(name, text),
            replaces_default=self._shared.has_pattern(name),
            content=lambda text: messages.content_of(json.loads(text or "{}")),
            code=listed.schemas if listed else None,
            annotations=listed.annotations if listed else None,
            paused=lambda outcome: isinstance(outcome, InputRequired),
            bypass=request.bypass,
            must_run=None if is_checked else "credentials_unchecked",
            warning=_OWN_READS if loses_hits and not request.bypass else None,
        )

    async def _fetched(self, request: Request) -> str:
        """Wait for a read's reply. Return its result as JSON text, or `_NO_ANSWER`."""
        line, reply = await request.reply
        result = as_object(reply.get("result"))
        if request.spoiled or messages.asks(reply) or messages.refused_credentials(reply):
            return _NO_ANSWER
        if "error" in reply or result.get("isError"):
            raise ToolError(reply)
        text = (messages.is_answer(result) and messages.raw_result(line)) or _NO_ANSWER
        if text and not self._shared.is_refusal(name := request.params["name"], result):
            self._shared.acceptances.accepted(request.caller.forwarded, name)
        return text

    async def _written(self, request: Request) -> str:
        """Wait for a write's reply. Return its result as JSON text, or raise if it has none."""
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

    async def send_blind(self, line: MessageLine, caller: Caller) -> None:
        """Send an unreadable message as a write to everything, whose end can't be seen."""

        async def execute() -> None:
            await self._to_server.send(line)
            raise TimeoutError  # which keeps the lease for the grace period

        try:
            with contextlib.suppress(TimeoutError):
                async with self._session(caller, ""):
                    await self._shared.call(UNREADABLE, {}, execute, CallInfo())
        except SemcacheError as error:
            log.warning("dropped a message that may be a write: %s", error)
