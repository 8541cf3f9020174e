"""Passing messages between a client and a server unchanged, and picking out the tool calls."""

import asyncio
import contextlib
import os
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Hashable
from functools import partial
from typing import Any

from semcache.adapters import Reason
from semcache.declaring.config import Config
from semcache.freshness.reach import Reach
from semcache.freshness.resources import default_writes
from semcache.integrations.mcp import messages
from semcache.integrations.mcp.answering import UNREADABLE, Answerer, Caller, Request
from semcache.integrations.mcp.connection import HANDSHAKES, Connection
from semcache.integrations.mcp.framing import MessageLine, Outlet, Write, lines
from semcache.integrations.mcp.messages import Json, Unreadable, as_id, as_list, as_object
from semcache.integrations.mcp.server_cache import ServerCache
from semcache.integrations.mcp.settings import ProxySettings
from semcache.options import Options

# How long a message waits for earlier reads to be looked up, so as not to overtake them. A read
# that takes longer is waiting for an identical call, which may in turn be waiting for us.
ORDER_SECONDS = 0.25
# How long all else waits for a write to take its lease. One that takes longer is waiting for an
# earlier attempt with its idempotency key.
LEASE_SECONDS = 2.0
# How long a read waits for the handshake, since what is agreed there is part of its key.
HANDSHAKE_SECONDS = 30.0
MAX_OPEN = 10_000  # unanswered requests to remember; a cancelled one may never be answered

_CANCELLED = "notifications/cancelled"
_PLAIN_CALL = {"name", "arguments", "_meta"}  # not inputResponses, requestState or task
# The notifications that invalidate all of the server's entries.
_CHANGES = (
    messages.TOOLS_CHANGED,
    "notifications/resources/list_changed",
    "notifications/resources/updated",
)


class Relay:
    """Relays one connection between a client and a server, through the cache.

    A message that can't be read might be any write, so it invalidates everything.

    Args:
        config: The policies and options.
        server: An id for the server, which is part of every key.
        to_client: Sends bytes to the client.
        to_server: Sends bytes to the server.
        ignore_meta: More keys of a call's `_meta` to leave out of the cache key.
        shared: A cache that other relays use too. Without it the relay makes its own.
        credentials: A hash of the credentials that the server gets.
        keeps_state: Says whether the server can keep anything for this connection alone.
    """

    def __init__(
        self,
        config: Config,
        server: str,
        to_client: Write,
        to_server: Write,
        ignore_meta: Collection[str] = (),
        *,
        shared: ServerCache | None = None,
        credentials: str | None = None,
        keeps_state: Callable[[], bool] = lambda: True,
    ) -> None:
        self._shared = shared or ServerCache(config, server)
        self._owns_cache = shared is None
        self._caller = Caller(session=os.urandom(16).hex(), credentials=credentials)
        self._to_client, self._to_server = Outlet(to_client), Outlet(to_server)
        self._connection = Connection(server, ignore_meta)
        self._answerer = Answerer(self._shared, self._connection, self._to_client, self._to_server)
        self._written = Reach()  # by this connection, which may have switched its project or page
        self._keeps_state = keeps_state
        # The only connection to a cache in memory has nobody to share with.
        is_alone = self._owns_cache and config.store is None
        self._shares_all = is_alone or ProxySettings.of(config.proxy).stateless
        self._grace = Options(**config.options).grace
        self._open: dict[Hashable, Request] = {}  # by id, oldest first
        self._reused: Counter[Hashable] = Counter()  # further open requests with the same id
        self._running: set[Request] = set()  # those that are in the cache
        self._unplaced: set[Request] = set()  # reads that later messages must not overtake
        self._handshake: Request | None = None
        self._listen_broke = False  # if so, a notification may have been missed
        self._asked: dict[Hashable, Any] = {}  # the methods of the server's open requests

    async def close(self) -> None:
        """Give up on the calls that the server has left unanswered."""
        # A write that became a task goes on without this connection, and so does its lease.
        ending = [r for r in self._running if self._owns_cache or not r.settled.is_set()]
        tasks = [request.task for request in ending if request.task]
        for request in ending:
            if request.sent or not request.placed.is_set():  # a hit is still worth sending
                self._abandon(request)
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._owns_cache:
            self._shared.cache.close()

    # From the client

    async def from_client(self, reader: asyncio.StreamReader) -> None:
        """Relay the client's messages. Return once it has finished and all have been sent on."""
        async for line in lines(reader):
            await self.take(line, self._caller)
        for request in list(self._running):
            await request.placed.wait()

    async def take(self, line: MessageLine, caller: Caller) -> None:
        """Handle one message from a client. Return once its next message may follow."""
        try:
            await self._on_client(line, messages.parse(line), caller)
        except (Unreadable, RecursionError):
            await self._keep_order()
            self._note_unknown_change()
            await self._answerer.send_blind(line, caller)

    async def _on_client(self, line: MessageLine, value: Any, caller: Caller) -> None:
        """Route a parsed message, which is a reply, a request or a notification.

        Raises `Unreadable` for a tool call whose reply could not be recognised.
        """
        message = as_object(value)
        method, params = message.get("method"), as_object(message.get("params"))
        id = as_id(message.get("id"))
        if any(as_object(item).get("method") == "tools/call" for item in as_list(value)):
            raise Unreadable  # a batch
        if method is None:
            question = self._asked.pop(id, None)
            if question == "roots/list":
                self._connection.rooted(message.get("result"))
            elif question == "elicitation/create" and not any(r.writes for r in self._running):
                self._note_unknown_change()
        elif self._reuses(id):
            if method == "tools/call":
                raise Unreadable
        elif id is not None:
            return await self._on_request(
                Request(line=line, method=method, params=params, id=id, caller=caller)
            )
        elif method == "tools/call":
            raise Unreadable
        elif method == _CANCELLED:
            if (request := self._open.get(as_id(params.get("requestId")))) and request.task:
                self._abandon(request)
                if not request.sent:
                    return None
        else:
            await self._keep_order()
            if method == "notifications/roots/list_changed":
                await self._shared.flush()
        return await self._to_server.send(line)

    async def _on_request(self, request: Request) -> None:
        """Pass a request on, or for a tool call start the task that takes it through the cache."""
        name = request.params.get("name")
        is_call = request.method == "tools/call" and isinstance(name, str)
        arguments = as_object(request.params.get("arguments"))
        request.writes = is_call and not self._shared.cache.is_read(str(name), arguments)
        request.bypass = self._bypass(request) if is_call and not request.writes else None
        is_read = is_call and not request.writes and not request.bypass
        if not is_read and request.method != "ping":
            await self._keep_order()
        if is_read and self._handshake:
            await _within(HANDSHAKE_SECONDS, [self._handshake.settled])
            self._handshake = None
        elif request.method in HANDSHAKES:
            self._handshake = request
        vary = self._connection.vary(as_object(request.params.get("_meta"))) if is_call else ""
        self._track(request)
        if not is_call:
            return await self._to_server.send(request.line, partial(self._on_send, request))
        if not self._shares_all:
            self._note_state(request, str(name), arguments)
        answer = self._answerer.answer(request, vary, partial(self._on_send, request))
        request.task = asyncio.create_task(answer)
        request.task.add_done_callback(lambda _: self._on_done(request))
        self._running.add(request)
        if request.writes:
            await _within(LEASE_SECONDS, [request.placed])
        else:
            self._unplaced.add(request)

    def _note_state(self, request: Request, name: str, arguments: Json) -> None:
        """Track what this connection has written, and mark its later reads of that as its own."""
        resources = self._shared.resources(name, arguments, writes=request.writes)
        if request.writes:
            self._written.add(resources)
        elif request.params.get("inputResponses"):
            self._note_unknown_change()
        else:
            request.is_own = self._keeps_state() and self._written.covers(resources)

    def _note_unknown_change(self) -> None:
        """Assume that the connection's state has changed in some way.

        This follows an unreadable call, or an answer to a read's question, such as "which
        project?".
        """
        self._written.add(self._shared.resources(UNREADABLE, {}, writes=True))

    def _bypass(self, request: Request) -> Reason | None:
        """Return the reason why a read can be neither served nor stored, or None."""
        params, arguments = request.params, request.params.get("arguments")
        if any(key not in _PLAIN_CALL and value is not None for key, value in params.items()):
            return "continuation"
        if not isinstance(arguments, dict | None) or not messages.raw_id(request.line):
            return "arguments_unkeyable"
        return None if self._shared.can_probe(params["name"], arguments or {}) else "probe_failed"

    def _reuses(self, id: Hashable) -> bool:
        """Return True if an id is still in use, and note that its replies are now ambiguous."""
        first = self._open.get(id)
        if first and (first.sent or not first.placed.is_set()):
            first.spoiled = True
        elif id not in self._reused:
            return False
        self._reused[id] += 1
        return True

    def _track(self, request: Request) -> None:
        """Remember a request until its reply, and forget the oldest if too many are open."""
        self._open[request.id] = request
        if len(self._open) > MAX_OPEN and not (oldest := next(iter(self._open.values()))).task:
            del self._open[oldest.id]

    def _on_send(self, request: Request) -> None:
        """Note that a request is on its way to the server."""
        request.sent = True
        request.spoiled |= bool(self._asked)
        request.placed.set()

    def _on_done(self, request: Request) -> None:
        """Clean up after a call has left the cache, which may be before the server's reply."""
        request.placed.set()
        request.settled.set()
        # The request may stay open for long, so let go of its data.
        request.task = None
        request.line = MessageLine(b"")
        request.params = {}
        self._running.discard(request)
        self._unplaced.discard(request)
        if not request.sent and self._open.get(request.id) is request:
            del self._open[request.id]

    def _abandon(self, request: Request) -> None:
        """Cancel a call. A read's flight elects a new leader, and a write gets its grace."""
        if request.task and request.cancelled_at is None:
            request.cancelled_at = time.monotonic()
            request.task.cancel()

    async def _keep_order(self) -> None:
        """Wait briefly until earlier reads have been answered from the cache or sent on."""
        earlier, self._unplaced = self._unplaced, set()
        await _within(ORDER_SECONDS, [request.placed for request in earlier])

    # From the server

    async def from_server(self, reader: asyncio.StreamReader) -> None:
        """Relay the server's messages. The cache sees each before the client can act on it."""
        async for line in lines(reader):
            try:
                value = messages.parse(line)
                for message in value if isinstance(value, list) else [value]:
                    substitute = await self._on_server(line, as_object(message))
                    if substitute and message is value:
                        line = substitute
            except (Unreadable, RecursionError):
                await self._pass_unread(line)
            else:
                await self._to_client.send(line)

    async def _pass_unread(self, line: MessageLine) -> None:
        """Pass on a message that is too large to read, and give up on the call that it answers."""
        end = line.head[-messages.END_BYTES :]

        async def watched(rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
            nonlocal end
            async for piece in rest:
                end = (end + piece)[-messages.END_BYTES :]
                yield piece

        waiting = [request for request in self._running if request.sent]
        await self._to_client.send(MessageLine(line.head, line.rest and watched(line.rest)))
        if (id := messages.reply_id(line.head, end)) is not None:
            if request := self._open.get(id):
                request.spoiled = True
            await self._on_reply(id, line, {"error": {"data": {messages.MAY_HAVE_RUN: True}}})
        else:  # it may be the only reply that any one of them will get
            for request in waiting:
                if not request.reply.done():
                    self._abandon(request)

    async def _on_server(self, line: MessageLine, message: Json) -> MessageLine | None:
        """Take in a server's message. Return a line only if the client is to get that instead."""
        method, params = message.get("method"), as_object(message.get("params"))
        id = as_id(message.get("id"))
        if method is None:
            if id is not None:
                return await self._on_reply(id, line, message)
        elif id is not None:
            if method != "ping":
                self._asked[id] = method
                for request in self._running:
                    request.spoiled |= request.sent
        elif method == _CANCELLED:
            self._asked.pop(as_id(params.get("requestId")), None)
        elif method in _CHANGES:
            await self._shared.flush()
        elif method == "notifications/subscriptions/acknowledged" and self._listen_broke:
            self._listen_broke = False
            await self._shared.flush()
        elif str(method).startswith("notifications/tasks"):
            self._answerer.tasks.see(params)
        return None

    async def _on_reply(self, id: Hashable, line: MessageLine, reply: Json) -> MessageLine | None:
        """Hand a reply to its call, and wait until the cache has stored or invalidated."""
        request = self._open.pop(id) if id in self._open and self._open[id].sent else None
        if request is None or id in self._reused or self._outlived_its_lease(request):
            await self._shared.flush(*default_writes())  # a write may have ended just now
        if request and messages.refused_credentials(reply):
            self._shared.acceptances.refused(request.caller.forwarded)
        if request is None:
            self._reused -= Counter([id])
        elif request.method == "tools/call":
            if request.task:
                if not request.reply.done():
                    request.reply.set_result((line, reply))
                await request.settled.wait()
        else:
            request.settled.set()
            self._listen_broke |= request.method == messages.LISTEN and "error" in reply
            if "result" in reply:
                await self._learn(request, as_object(reply["result"]))
        return request.substitute if request else None

    def _outlived_its_lease(self, request: Request) -> bool:
        """Return True for a write that was cancelled longer ago than the grace period."""
        since = request.cancelled_at
        return request.writes and since is not None and time.monotonic() - since >= self._grace

    async def _learn(self, request: Request, result: Json) -> None:
        """Take in the result of a handshake, a list of tools or a task's status."""
        if request.method in HANDSHAKES:
            self._connection.agreed(request.params, result)
        elif request.method == "tools/list":
            if self._connection.listed(request.params, result):
                await self._shared.flush()
        elif request.method == "tasks/result":  # answered only once the task has ended
            self._answerer.tasks.see({**request.params, "status": "completed"})
        elif str(request.method).startswith("tasks/"):
            self._answerer.tasks.see(result)


async def _within(seconds: float, events: list[asyncio.Event]) -> None:
    """Wait until all the events are set, or until the time is up."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            for event in events:
                await event.wait()
