"""Passing lines between a client and a server as they are, and picking out the tool calls."""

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

# How long a message waits for earlier reads to be looked up, so as not to overtake them. One
# that takes longer is waiting for an identical call, which may in turn be waiting for us.
ORDER_SECONDS = 0.25
# How long all else waits for a write to take its lease. One that takes longer is waiting for an
# earlier attempt with its idempotency key.
LEASE_SECONDS = 2.0
HANDSHAKE_SECONDS = 30.0  # a call waits for it, since what is agreed is part of the key
MAX_OPEN = 10_000  # requests that were never answered, as cancelled ones needn't be

_CANCELLED = "notifications/cancelled"
_PLAIN_CALL = {"name", "arguments", "_meta"}  # not inputResponses, requestState or task
_CHANGES = (
    messages.TOOLS_CHANGED,
    "notifications/resources/list_changed",
    "notifications/resources/updated",
)


class Relay:
    """One connection to a server. It has a cache of its own, unless it is given a `shared` one.

    `keeps_state` says whether the server can keep anything for this connection alone.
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
        self._shared, self._owns_cache = shared or ServerCache(config, server), shared is None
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
        self._unplaced: set[Request] = set()
        self._handshake: Request | None = None
        self._listen_broke = False  # so that a notification may have been missed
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
        """Returns when the client has finished, and the server has been sent all of it."""
        async for line in lines(reader):
            await self.take(line, self._caller)
        for request in list(self._running):
            await request.placed.wait()

    async def take(self, line: MessageLine, caller: Caller) -> None:
        """Returns once the client's next line may follow."""
        try:
            await self._on_client(line, messages.parse(line), caller)
        except (Unreadable, RecursionError):
            await self._keep_order()
            self._note_unknown_change()
            await self._answerer.send_blind(line, caller)

    async def _on_client(self, line: MessageLine, value: Any, caller: Caller) -> None:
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
            return await self._on_request(Request(line, method, params, id, caller))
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
        """Keep a connection's reads of what it has written to itself."""
        resources = self._shared.resources(name, arguments, writes=request.writes)
        if request.writes:
            self._written.add(resources)
        elif request.params.get("inputResponses"):
            self._note_unknown_change()
        else:
            request.is_own = self._keeps_state() and self._written.covers(resources)

    def _note_unknown_change(self) -> None:
        """For an unreadable call, or an answer to a read's question, such as "which project?"."""
        self._written.add(self._shared.resources(UNREADABLE, {}, writes=True))

    def _bypass(self, request: Request) -> Reason | None:
        """The reason why a read must go to the server, with its result not kept."""
        params, arguments = request.params, request.params.get("arguments")
        if any(key not in _PLAIN_CALL and value is not None for key, value in params.items()):
            return "continuation"
        if not isinstance(arguments, dict | None) or not messages.raw_id(request.line):
            return "arguments_unkeyable"
        return None if self._shared.can_probe(params["name"], arguments or {}) else "probe_failed"

    def _reuses(self, id: Hashable) -> bool:
        """Note an id that is still in use. No reply to it can then be told from another."""
        first = self._open.get(id)
        if first and (first.sent or not first.placed.is_set()):
            first.spoiled = True
        elif id not in self._reused:
            return False
        self._reused[id] += 1
        return True

    def _track(self, request: Request) -> None:
        self._open[request.id] = request
        if len(self._open) > MAX_OPEN and not (oldest := next(iter(self._open.values()))).task:
            del self._open[oldest.id]

    def _on_send(self, request: Request) -> None:
        request.sent = True
        request.spoiled |= bool(self._asked)
        request.placed.set()

    def _on_done(self, request: Request) -> None:
        request.placed.set()
        request.settled.set()
        request.task, request.line, request.params = None, MessageLine(b""), {}  # it may stay open
        self._running.discard(request)
        self._unplaced.discard(request)
        if not request.sent and self._open.get(request.id) is request:
            del self._open[request.id]

    def _abandon(self, request: Request) -> None:
        """A read's flight then elects another leader, and a write's lease gets its grace."""
        if request.task and request.cancelled_at is None:
            request.cancelled_at = time.monotonic()
            request.task.cancel()

    async def _keep_order(self) -> None:
        earlier, self._unplaced = self._unplaced, set()
        await _within(ORDER_SECONDS, [request.placed for request in earlier])

    # From the server

    async def from_server(self, reader: asyncio.StreamReader) -> None:
        """The cache takes in each message before the client can act on it."""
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
        """Pass on a line that is past a limit, and give up on the call that it answers."""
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
        """Gives a line only if the client is to get that in place of the message."""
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
        since = request.cancelled_at
        return request.writes and since is not None and time.monotonic() - since >= self._grace

    async def _learn(self, request: Request, result: Json) -> None:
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
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            for event in events:
                await event.wait()
