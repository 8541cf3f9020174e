"""The connections to one server: a blocking pool, and an asyncio pool for each event loop.

The connections are redis-py's, but not the pools. Its clients take half as much again, or more,
for each command, and its asyncio deadline mistakes a blocked event loop for a server that is down.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Sequence
from typing import Any

import redis

from semcache.driver import Driver, Flow
from semcache.stores.redis.endpoint import Address, Login
from semcache.support import forks

Argument = bytes | str | int

CONNECTIONS_PER_LOOP = 16
# A deadline is this many timers, one after the other. However long the event loop is blocked, that
# uses up only one of them.
_STEPS = 8

# The server restarted or dropped an idle client, or its address now leads to a new master.
_OUTDATED = (redis.ConnectionError, redis.ReadOnlyError)

# Closing a parent's asyncio sockets in a child would take them out of the parent's selector.
_inherited: list[object] = []


def _pack(command: Sequence[Argument]) -> bytes:
    """Encode a command in the Redis protocol."""
    # redis-py's packer, without hiredis, would take a tenth of an exact hit's time.
    parts = [b"*%d\r\n" % len(command)]
    for argument in command:
        data = argument if isinstance(argument, bytes) else str(argument).encode()
        parts.append(b"$%d\r\n%b\r\n" % (len(data), data))
    return b"".join(parts)


class Node:
    """One Redis server, to which any thread or event loop can send commands."""

    def __init__(self, address: Address, login: Login) -> None:
        self.address, self._login = address, login
        self._idle: list[Any] = []  # blocking connections; pop and append are atomic
        self._loops: dict[asyncio.AbstractEventLoop, _LoopPool] = {}
        forks.watch(self)

    def after_fork(self) -> None:
        _inherited.append(self._loops)
        self.close()  # in a child, redis-py closes without shutting the socket down

    async def send(self, io: Driver, command: Sequence[Argument], asking: bool = False) -> Any:
        """Send a command and return its reply, in which strings are bytes.

        It is sent again if an idle connection proves to be outdated. `asking` puts ASKING before
        it, for a slot that is moving to this node.
        """
        request = [_pack(["ASKING"]), _pack(command)] if asking else [_pack(command)]
        if not io.is_async:
            return self._send_blocking(request)
        loop = asyncio.get_running_loop()
        pool = self._loops.get(loop)
        if pool is None:
            self._loops = {old: p for old, p in self._loops.copy().items() if not old.is_closed()}
            pool = self._loops[loop] = _LoopPool(self.address, self._login)
            await anext(pool.lifetime)
        try:
            return await pool.send(request)
        except redis.ConnectionError as error:
            # asyncio can't look up a host name once the main thread has ended.
            if not isinstance(error.__cause__, RuntimeError):
                raise
            return await io.offload(self._send_blocking, request)

    def close(self) -> None:
        self._loops = {}  # each loop finalises its pool's generator
        self._disconnect()

    def _send_blocking(self, request: list[bytes]) -> Any:
        try:
            return self._exchange(self._idle.pop(), request)
        except IndexError:  # no connection is idle
            pass
        except _OUTDATED:
            self._disconnect()
        connection = self._login.connection(self.address, is_async=False)
        connection.connect()
        return self._exchange(connection, request)

    def _exchange(self, connection: Any, request: list[bytes]) -> Any:
        # After any fault but an error reply, redis-py disconnects and we drop the connection.
        try:
            for command in request:
                connection.send_packed_command((command,), check_health=False)
                reply = connection.read_response(disable_decoding=True)
        except redis.ResponseError:
            self._idle.append(connection)
            raise
        self._idle.append(connection)
        return reply

    def _disconnect(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().disconnect()


class _LoopPool:
    """One event loop's connections to a server, of which a bounded number are in use at once."""

    def __init__(self, address: Address, login: Login) -> None:
        self._address, self._login = address, login
        self._timeout: float = login.settings["socket_timeout"]
        self._idle: list[Any] = []
        self._turns = asyncio.Semaphore(CONNECTIONS_PER_LOOP)
        self._timeouts = 0
        self._tls: Any = None
        self.lifetime = _closing(self._idle)

    async def send(self, request: list[bytes]) -> Any:
        timeouts = self._timeouts
        async with self._turns:
            if self._timeouts != timeouts:  # or each caller in the queue would wait in turn
                raise redis.TimeoutError("the server did not answer an earlier command")
            if self._idle:
                try:
                    return await self._within(self._exchange(self._idle.pop(), request))
                except _OUTDATED:
                    await _disconnect(self._idle)
            return await self._within(self._exchange(await self._connect(), request))

    async def _connect(self) -> Any:
        connection = self._login.connection(self._address, is_async=True)
        if self._login.tls:  # loading certificates blocks the loop, so do it once
            self._tls = connection.ssl_context = self._tls or connection.ssl_context
            self._tls.get()
        to_connect = connection.socket_connect_timeout
        connection.socket_timeout = connection.socket_connect_timeout = None
        await self._within(connection.connect(), to_connect)
        return connection

    async def _exchange(self, connection: Any, request: list[bytes]) -> Any:
        try:
            for command in request:
                await connection.send_packed_command(command, check_health=False)
                reply = await connection.read_response(disable_decoding=True)
        except redis.ResponseError:
            self._idle.append(connection)
            raise
        self._idle.append(connection)
        return reply

    async def _within(self, flow: Flow[Any], extra: float = 0.0) -> Any:
        """Await a flow for at most the time-out and `extra` seconds, while the loop is running."""
        loop, step = asyncio.get_running_loop(), (self._timeout + extra) / _STEPS
        try:
            async with asyncio.timeout(None) as deadline:
                timers: list[asyncio.TimerHandle] = []
                _tick(loop, deadline, step, timers)
                try:
                    return await flow
                finally:
                    timers.pop().cancel()
        except TimeoutError:
            self._timeouts += 1
            raise redis.TimeoutError("Timeout waiting for {}:{}".format(*self._address)) from None


def _tick(loop: Any, deadline: asyncio.Timeout, step: float, timers: list[Any]) -> None:
    """Start the next timer of a deadline, or let it expire if that was the last."""
    if len(timers) < _STEPS:
        timers.append(loop.call_later(step, _tick, loop, deadline, step, timers))
    else:
        deadline.reschedule(loop.time())


async def _closing(idle: list[Any]) -> AsyncGenerator[None, None]:
    """Disconnect the idle connections when the event loop shuts down.

    This is a generator because a loop closes those as it shuts down, and offers no other hook.
    """
    try:
        yield
    finally:
        await _disconnect(idle)


async def _disconnect(idle: list[Any]) -> None:
    while idle:
        await idle.pop().disconnect(nowait=True)
