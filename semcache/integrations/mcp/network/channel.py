"""Carrying the requests of HTTP clients over one relay, and routing the replies back."""

import asyncio
import itertools
import json
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.server.session import ServerSession
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY as SUBSCRIPTION
from mcp_types import CONNECTION_CLOSED, INVALID_PARAMS, METHOD_NOT_FOUND, Notification, Request
from pydantic import RootModel

from semcache.integrations.mcp import messages
from semcache.integrations.mcp.answering import Caller
from semcache.integrations.mcp.messages import Json, as_id, as_object
from semcache.integrations.mcp.network.transport import ReconnectingTransport
from semcache.integrations.mcp.relay import Relay

MAX_BACKLOG = 1000  # notifications for one slow client; more are dropped

_CANCELLED = "notifications/cancelled"
_NO_STREAM = ("initialize", "ping", messages.LISTEN)  # these carry no log or question
# The SDK sends only models, and these keep any message as it is.
_Notification, _Request = Notification[Json | None, str], Request[Json | None, str]
_Result = RootModel[Json]


@dataclass(eq=False)
class _Exchange:
    """One client's request, with what the server has sent for it."""

    context: ServerRequestContext[Any, Any] | None
    token: Any  # of its progress, as the server knows it
    inbox: asyncio.Queue[Json] = field(default_factory=asyncio.Queue)


class Channel:
    """One connection to the server, with its relay, on behalf of one or more HTTP clients.

    With a `session`, it serves that one session of the older protocol. Without, it serves any
    requests of the newer, and gives them new ids so that clients can't clash. A log message names
    no request, so it is delivered only if the channel is `private` to one user.
    """

    def __init__(
        self,
        transport: ReconnectingTransport,
        relay: Callable[..., Relay],
        session: ServerSession | None = None,
        private: bool = True,
    ) -> None:
        self.transport = transport
        self._relay = relay(self._on_data, transport.write, keeps_state=transport.keeps_state)
        self._session, self._private = session, private
        self._ids = itertools.count(1)
        self._pieces: list[bytes] = []  # of the line that is arriving
        self._open: dict[Any, _Exchange] = {}  # by the id that the server knows
        self._questions: dict[Any, asyncio.Task[None]] = {}  # the server's, by its id
        self._tasks: set[asyncio.Task[None]] = set()
        self._pump = asyncio.create_task(self._relay.from_server(transport.reader))
        self._used_at = time.monotonic()
        self.greeted = False  # whether the server has said who it is

    @property
    def idle_seconds(self) -> float:
        return 0.0 if self._open else time.monotonic() - self._used_at

    async def close(self) -> None:
        for question in self._questions.values():
            question.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.transport.close()
        await self._pump
        await self._relay.close()

    # From the clients

    async def notify(self, method: str, params: Json | None, caller: Caller) -> None:
        """Pass a client's notification on to the server."""
        if method != _CANCELLED:  # the SDK cancels that request's handler
            await self._relay.take(messages.line_of(**_call(method, params)), caller)

    async def request(
        self,
        method: str,
        params: Json | None,
        caller: Caller,
        context: ServerRequestContext[Any, Any] | None = None,
    ) -> Json:
        """Return a request's result, from the cache or the server. Raises `MCPError`."""
        id, meta = next(self._ids), as_object(as_object(params).get("_meta"))
        token = own_token = meta.get("progressToken")
        if token is not None and not self._session:  # two clients may have chosen the same
            token, params = id, {**as_object(params), "_meta": {**meta, "progressToken": id}}
        exchange = self._open[id] = _Exchange(context, token)
        try:
            await self._relay.take(messages.line_of(id=id, **_call(method, params)), caller)
            while "method" in (message := await exchange.inbox.get()):
                if message["method"] == "notifications/progress" and not self._session:
                    message["params"]["progressToken"] = own_token
                await self._deliver(message, context)
        finally:
            self._used_at = time.monotonic()
            if self._open.pop(id, None):  # the client has cancelled it, or gone
                line = messages.line_of(method=_CANCELLED, params={"requestId": id})
                self._spawn(self._relay.take(line, caller))
        if "error" in message:
            error = message["error"]
            raise MCPError(error["code"], error["message"], error.get("data"))
        self.greeted |= method == "server/discover"
        return _resubscribed(as_object(message["result"]), context)

    # From the server

    async def _on_data(self, data: bytes) -> None:
        """Route a message from the relay. It never waits, as one client could hold up the rest."""
        self._pieces.append(data)
        if not data.endswith(b"\n"):
            return
        message, self._pieces = json.loads(b"".join(self._pieces)), []
        method, params = message.get("method"), as_object(message.get("params"))
        if method is None:
            if exchange := self._open.pop(message["id"], None):
                exchange.inbox.put_nowait(message)
        elif method == _CANCELLED:
            self._on_cancelled(as_id(params.get("requestId")))
        elif "id" in message and not self._session:
            error = {"code": METHOD_NOT_FOUND, "message": "This client takes no requests"}
            self._spawn(self._answer(message["id"], error=error))
        elif exchange := self._exchange_for(method, params):
            if "id" in message or exchange.inbox.qsize() < MAX_BACKLOG:
                exchange.inbox.put_nowait(message)
        elif self._session and ("id" in message or len(self._tasks) < MAX_BACKLOG):
            self._spawn(self._deliver(message, None))

    def _exchange_for(self, method: str, params: Json) -> _Exchange | None:
        """Return the open request on whose stream a server's message belongs, if any."""
        if (subscription := as_id(as_object(params.get("_meta")).get(SUBSCRIPTION))) is not None:
            return self._open.get(subscription)
        exchanges = reversed(self._open.values())
        if method == "notifications/progress":
            token = params.get("progressToken")
            return next((e for e in exchanges if token is not None and e.token == token), None)
        if self._session or (self._private and method == "notifications/message"):
            calls = (e for e in exchanges if e.context and e.context.method not in _NO_STREAM)
            return next(calls, None)
        return None

    def _on_cancelled(self, id: Any) -> None:
        if self._session:
            if question := self._questions.get(id):
                question.cancel()
        elif exchange := self._open.get(id):  # this is how a stdio server ends a subscription
            error = {"code": CONNECTION_CLOSED, "message": "The server ended the request"}
            exchange.inbox.put_nowait({"error": error})

    async def _deliver(self, message: Json, context: ServerRequestContext[Any, Any] | None) -> None:
        """Send a server's message on a request's stream, or with no context on the session's."""
        session = context.session if context else self._session
        related = context.request_id if context else None
        if session and "id" in message:
            self._questions[message["id"]] = self._spawn(self._ask(message, session, related))
        elif session:
            params = message.get("params") and _resubscribed(message["params"], context)
            notification: Any = _Notification(method=message["method"], params=params)
            await session.send_notification(notification, related)

    async def _ask(self, message: Json, session: ServerSession, related: Any) -> None:
        """Put a server's question to the client, and send the answer back."""
        question: Any = _Request(method=message["method"], params=message.get("params"))
        related = related if session.can_send_request else None  # that stream may have ended
        metadata = ServerMessageMetadata(related_request_id=related)
        try:
            result = await session.send_request(question, _Result, metadata=metadata)
            await self._answer(message["id"], result=result.root)
        except MCPError as error:
            await self._answer(message["id"], error=error.error.model_dump(exclude_none=True))
        except ValueError:
            error_data = {"code": INVALID_PARAMS, "message": "The client's answer is not valid"}
            await self._answer(message["id"], error=error_data)
        finally:
            self._questions.pop(message["id"], None)

    async def _answer(self, id: Any, **reply: Any) -> None:
        await self._relay.take(messages.line_of(id=id, **reply), Caller())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _call(method: str, params: Json | None) -> Json:
    return {"method": method} if params is None else {"method": method, "params": params}


def _resubscribed(body: Json, context: ServerRequestContext[Any, Any] | None) -> Json:
    """Replace a subscription's id, which is its request's, with the id that the client chose."""
    meta = as_object(body.get("_meta"))
    if context and SUBSCRIPTION in meta:
        return {**body, "_meta": {**meta, SUBSCRIPTION: context.request_id}}
    return body
