"""Sending messages to a server through the SDK, and reconnecting when the connection is lost."""

import asyncio
import itertools
import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import httpx2
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp_types import (
    CONNECTION_CLOSED,
    INVALID_REQUEST,
    PARSE_ERROR,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    jsonrpc_message_adapter,
)
from pydantic import ValidationError

from semcache.integrations.mcp import messages
from semcache.integrations.mcp.framing import MessageLine
from semcache.integrations.mcp.messages import Json, as_id, as_object
from semcache.integrations.mcp.network.headers import Headers, Routing, sent_with
from semcache.integrations.mcp.network.upstreams import HttpRefusal, Remote, Upstream, Wire

HANDSHAKE_SECONDS = 60.0
CLOSE_SECONDS = 5.0

# The messages whose effect lasts for a session, and which a new session must be sent again.
_STANDING = ("initialize", "notifications/initialized", "logging/setLevel", "resources/subscribe")
_CANCELLED = "notifications/cancelled"
_STAND_INS = ("Not Found", "Server returned an error response")  # the SDK's, for any HTTP error
# How the SDK begins the errors that it makes up for a request which got no usable reply.
_POST_FAILED = "HTTP request failed"
_NO_REPLY = (
    _POST_FAILED,
    "SSE stream",
    "Failed to parse",
    "Failed to send a response",
    "Unexpected content type",
    "server answered a request with 202",
    "Server response contains undecodable",
)
_OWN = "semcache-resume-"  # starts the id of a request that we repeat

log = logging.getLogger("semcache")


@dataclass(eq=False)
class _Outgoing:
    """A message for the server, from when it is queued until it is answered."""

    message: JSONRPCMessage
    headers: Headers
    session: int | None = None  # which one it was sent in, once it has been
    retried: bool = False
    answer: asyncio.Future[Json] = field(default_factory=asyncio.Future)

    @property
    def method(self) -> str | None:
        return getattr(self.message, "method", None)

    @property
    def params(self) -> Json:
        return as_object(getattr(self.message, "params", None))


class ReconnectingTransport:
    """A connection to a server that looks like a pipe: `write` lines, and read from `reader`.

    Every request gets a reply, which is the server's or an error that says what happened. After a
    lost session, the handshake and subscriptions are repeated. `on_contact` is told whether each
    attempt reached the server.
    """

    def __init__(self, upstream: Upstream, on_contact: Callable[[bool], None] | None = None):
        self.reader = asyncio.StreamReader(sys.maxsize)  # the SDK has each message whole anyway
        self._upstream, self._on_contact = upstream, on_contact or (lambda reached: None)
        self._wire = Wire()
        self._pieces: list[bytes] = []  # of the line that is being written
        self._outbox = asyncio.Queue[_Outgoing | None]()
        self._waiting: dict[Any, _Outgoing] = {}  # requests, by id
        self._standing: dict[tuple[Any, str], _Outgoing] = {}  # by method and URI
        self._asked: set[Any] = set()  # the ids of the server's open requests
        self._routing = Routing()
        self._session = 0  # counts the sessions
        self._lost = False  # whether the current one has gone
        self._own_ids = (f"{_OWN}{n}" for n in itertools.count())
        self._task = asyncio.create_task(self._run())

    def keeps_state(self) -> bool:
        """Return True if the server can tell this connection from another of the same caller."""
        return self._wire.has_session or not isinstance(self._upstream, Remote)

    async def write(self, data: bytes) -> None:
        """Take bytes for the server, and queue them once they make a whole line."""
        self._pieces.append(data)
        if data.endswith(b"\n"):
            text, self._pieces = b"".join(self._pieces), []
            if text.strip():
                self._post(text)

    async def finish(self, seconds: float) -> None:
        """Wait for the replies that are still to come."""
        await self.write(b"\n")
        waiting = [out for out in self._waiting.values() if out.method != messages.LISTEN]
        if waiting:
            await asyncio.wait([out.answer for out in waiting], timeout=seconds)

    async def close(self) -> None:
        """Disconnect, fail the requests that are still open, and end `reader`."""
        self._outbox.put_nowait(None)
        for _ in range(2):  # a transport that is cancelled still tries to say goodbye
            await asyncio.wait([self._task], timeout=CLOSE_SECONDS)
            self._task.cancel()
        self._fail_all("the connection to the server was closed")
        self.reader.feed_eof()

    # To the server

    def _post(self, text: bytes) -> None:
        """Parse a line and queue it, or reply with an error if the SDK can't send it."""
        try:
            message = jsonrpc_message_adapter.validate_json(text, by_name=False)
        except ValueError:
            id = messages.raw_id(MessageLine(text)) or b"null"
            words = "semcache can send only single, well-formed JSON-RPC messages over HTTP"
            return self.reader.feed_data(messages.error_line(id, words, INVALID_REQUEST).head)
        out = _Outgoing(message, sent_with.get(Headers()))
        if isinstance(message, JSONRPCRequest):
            self._waiting[message.id] = out
        elif isinstance(message, JSONRPCResponse | JSONRPCError):
            if message.id not in self._asked:
                return None
            self._asked.remove(message.id)
        elif out.method == _CANCELLED:
            self._settle(as_id(out.params.get("requestId")), {})
        self._outbox.put_nowait(out)

    async def _run(self) -> None:
        """Connect whenever there is something to send, until the transport is closed."""
        while first := await self._outbox.get():
            words, closed = "the server has exited", False
            try:
                async with self._upstream.connect(self._wire) as (incoming, outgoing):
                    closed = await self._converse(incoming, outgoing, first)
            except Exception as error:  # its text may quote a URL or a header
                words = f"the connection to the server failed with {type(error).__name__}"
            if closed:
                return
            log.warning("%s", words)
            self._on_contact(False)
            self._lose_session()
            self._fail_all(words)
            while not self._outbox.empty():
                if self._outbox.get_nowait() is None:
                    return

    async def _converse(self, incoming: Any, outgoing: Any, first: _Outgoing) -> bool:
        """Send and receive on one connection. Return True if we ended it, and not the server."""

        async def receive() -> None:
            async for item in incoming:
                if isinstance(item, SessionMessage):
                    self._on_message(item)
                elif isinstance(item, ValidationError):
                    self._on_malformed(item)
            sending.cancel()

        async def send() -> None:
            out: _Outgoing | None = first
            while out:
                await self._forward(outgoing, out)
                out = await self._outbox.get()
            receiving.cancel()

        async with asyncio.TaskGroup() as group:
            receiving, sending = group.create_task(receive()), group.create_task(send())
        return not sending.cancelled()

    async def _forward(self, outgoing: Any, out: _Outgoing) -> None:
        """Send a queued message, first opening a new session if the old one was lost."""
        is_request = isinstance(out.message, JSONRPCRequest)
        if out.method == "initialize":
            self._standing.clear()
            self._lost = False
        elif self._lost and not is_request:
            return  # it was for the session that has gone
        elif self._lost and (error := await self._resume(outgoing, out.headers)):
            return self._reply(out, {"error": error})
        if out.answer.done():
            return  # cancelled before its turn
        await self._send(outgoing, out)
        subject = str(out.params.get("uri"))
        if out.method in _STANDING:
            self._standing[out.method, subject] = out
        elif out.method == "resources/unsubscribe":
            self._standing.pop(("resources/subscribe", subject), None)

    async def _send(self, outgoing: Any, out: _Outgoing) -> None:
        out.session, self._wire.credentials = self._session, out.headers.credentials
        made = self._routing.of(out.method, out.params)
        headers = {**out.headers.routing, **made, **out.headers.credentials}
        await outgoing.send(SessionMessage(out.message, ClientMessageMetadata(headers=headers)))
        if out.method == "initialize":  # all that follows needs the session that it opens
            await asyncio.wait([out.answer], timeout=HANDSHAKE_SECONDS)
            self._fail(out, "the server did not answer the handshake")

    async def _resume(self, outgoing: Any, headers: Headers) -> Json | None:
        """Open a new session as the client opened the old one. Return the error if that fails."""
        for earlier in self._standing.values():
            out = _Outgoing(earlier.message, replace(headers, routing={}))
            if isinstance(out.message, JSONRPCRequest):
                out.message = out.message.model_copy(update={"id": next(self._own_ids)})
                self._waiting[out.message.id] = out
            await self._send(outgoing, out)
            if out.method == "initialize" and "error" in out.answer.result():
                return as_object(out.answer.result()["error"])
        self._session, self._lost = self._session + 1, False
        self._emit(method=messages.TOOLS_CHANGED)  # it may be a new release
        return None

    # From the server

    def _on_message(self, item: SessionMessage) -> None:
        message = item.message
        if isinstance(message, JSONRPCRequest):
            self._asked.add(message.id)
        elif isinstance(message, JSONRPCNotification) and message.method == _CANCELLED:
            self._asked.discard(as_id(as_object(message.params).get("requestId")))
        if isinstance(message, JSONRPCRequest | JSONRPCNotification):
            return self._pass_on(message)
        refusal = self._wire.refusals.pop(message.id, None)
        out = self._waiting.get(message.id)
        if out is None:  # a cancelled write may have ended, which the relay must see
            return self._pass_on(message) if isinstance(message, JSONRPCResponse) else None
        if isinstance(message, JSONRPCError):
            return self._on_error(out, message, refusal, getattr(item.metadata, "cause", None))
        self._on_contact(True)
        self._routing.learn(out.method, message.result)
        self._settle(message.id, {"result": message.result})
        self._pass_on(message)

    def _on_malformed(self, error: ValidationError) -> None:
        """Fail the request whose reply the SDK has dropped, which would otherwise wait for good."""
        words = "the server's reply is not well-formed JSON-RPC, or is nested too deeply"
        for detail in error.errors():
            given = detail["input"]
            if detail["type"] == "missing" and detail["loc"][1:] == ("method",):  # so, a reply
                id = as_id(given.get("id"))
            elif detail["type"] == "json_invalid" and isinstance(given, str):
                id = messages.reply_id(line := given.encode(errors="replace"), line)
            else:
                continue
            if out := self._waiting.get(id):
                self._fail(out, words)

    def _on_error(
        self, out: _Outgoing, message: JSONRPCError, refusal: HttpRefusal | None, cause: Any
    ) -> None:
        """Retry a request whose session has gone, or else reply with an error that says why."""
        error, status = message.error, refusal.status if refusal else 200
        if refusal and refusal.session_gone and not out.retried:
            if out.session == self._session:
                self._lose_session()
            out.session, out.retried = None, True  # it has not run, so it can be sent again
            return self._outbox.put_nowait(out)
        made_up = error.code in (CONNECTION_CLOSED, INVALID_REQUEST, PARSE_ERROR)
        no_reply = made_up and not refusal and error.message.startswith(_NO_REPLY)
        self._on_contact(not no_reply and status < 500)
        # A connection can also be refused while a call that has begun is being resumed.
        refused = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
        if refused and error.message.startswith(_POST_FAILED):
            out.session = None
            self._fail(out, "the server can't be reached")
        elif no_reply or status >= 500:
            how = error.message.splitlines()[0] if no_reply else f"HTTP {status}: {error.message}"
            self._fail(out, f"the server failed before it answered ({how})")
        elif status in (401, 403):
            self._fail(out, f"the server refused the credentials (HTTP {status})", messages.REFUSED)
        else:
            if refusal and error.message in _STAND_INS:
                error = error.model_copy(update={"message": f"{error.message} (HTTP {status})"})
            self._reply(out, {"error": error.model_dump(by_alias=True, exclude_unset=True)})

    def _lose_session(self) -> None:
        """Note that the session has gone, and cancel the server's open questions.

        A late answer to one of them could otherwise pass for an answer to the next session's.
        """
        self._lost = True
        while self._asked:
            self._emit(method=_CANCELLED, params={"requestId": self._asked.pop()})

    def _fail_all(self, words: str) -> None:
        for out in list(self._waiting.values()):
            self._fail(out, words)

    def _fail(self, out: _Outgoing, words: str, fact: str | None = None) -> None:
        """Reply with an error. Its data has `fact`, or else says if the request may have run."""
        error: Json = {"code": CONNECTION_CLOSED, "message": f"semcache: {words}"}
        if fact or out.session is not None:
            error["data"] = {fact or messages.MAY_HAVE_RUN: True}
        self._reply(out, {"error": error})

    def _reply(self, out: _Outgoing, reply: Json) -> None:
        id = getattr(out.message, "id", None)
        if not out.answer.done():
            self._settle(id, reply)
            if not str(id).startswith(_OWN):
                self._emit(id=id, **reply)

    def _settle(self, id: Any, reply: Json) -> None:
        if out := self._waiting.pop(id, None):
            out.answer.set_result(reply)

    def _pass_on(self, message: JSONRPCMessage) -> None:
        """Give the relay a server's message, unless it answers a request that we repeated."""
        if not (isinstance(message, JSONRPCResponse) and str(message.id).startswith(_OWN)):
            text = message.model_dump_json(by_alias=True, exclude_unset=True)
            self.reader.feed_data(f"{text}\n".encode())

    def _emit(self, **message: Any) -> None:
        self.reader.feed_data(messages.line_of(**message).head)
