"""The connections to one server: a blocking pool, and an asyncio pool for each event loop."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Sequence
from typing import Any

import redis

from semcache.driver import Driver
from semcache.stores.redis.endpoint import Address, Login
from semcache.support import forks

Argument = bytes | str | int

CONNECTIONS_PER_LOOP = 16

# Closing a parent's asyncio sockets in a child would take them out of the parent's selector.
_inherited: list[object] = []


def _pack(command: Sequence[Argument]) -> bytes:
    # redis-py's packer, without hiredis, would take a tenth of an exact hit's time.
    parts = [b"*%d\r\n" % len(command)]
    for argument in command:
        data = argument if isinstance(argument, bytes) else str(argument).encode()
        parts.append(b"$%d\r\n%b\r\n" % (len(data), data))
    return b"".join(parts)


class Node:
    def __init__(self, address: Address, login: Login) -> None:
        self.address = address
        self._blocking = _BlockingPool(address, login)
        self._login = login
        self._loops: dict[asyncio.AbstractEventLoop, _LoopPool] = {}
        forks.watch(self)

    def after_fork(self) -> None:
        _inherited.append(self._loops)
        self._loops = {}
        self._blocking.close()  # in a child, redis-py closes without shutting the socket down

    async def send(self, io: Driver, command: Sequence[Argument], asking: bool = False) -> Any:
        """The reply, in bytes. A command is sent again if an idle connection proves dead."""
        request = [_pack(["ASKING"]), _pack(command)] if asking else [_pack(command)]
        if not io.is_async:
            return self._blocking.send(request)
        loop = asyncio.get_running_loop()
        pool = self._loops.get(loop)
        if pool is None:
            self._loops = {old: p for old, p in self._loops.copy().items() if not old.is_closed()}
            pool = self._loops[loop] = _LoopPool(self.address, self._login)
            await anext(pool.lifetime)
        return await pool.send(loop, request)

    def close(self) -> None:
        self._blocking.close()
        self._loops = {}  # each loop finalises its pool's generator


class _BlockingPool:
    def __init__(self, address: Address, login: Login) -> None:
        self._address, self._login = address, login
        self._idle: list[Any] = []  # pop and append are atomic

    def send(self, request: list[bytes]) -> Any:
        try:
            return self._exchange(self._idle.pop(), request)
        except IndexError:
            pass
        except redis.ConnectionError:  # the server restarted, or dropped an idle client
            self.close()
        return self._exchange(self._login.connection(self._address, False), request)

    def _exchange(self, connection: Any, request: list[bytes]) -> Any:
        # After any fault but an error reply, redis-py disconnects and we drop the connection.
        try:
            for command in request:
                connection.send_packed_command((command,), False)
                reply = connection.read_response(True)
        except redis.ResponseError:
            if connection.is_connected:
                self._idle.append(connection)
            raise
        self._idle.append(connection)
        return reply

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().disconnect()


class _LoopPool:
    def __init__(self, address: Address, login: Login) -> None:
        self._address, self._login = address, login
        self._timeout: float = login.settings["socket_timeout"]
        self._idle: list[Any] = []
        self._turns = asyncio.Semaphore(CONNECTIONS_PER_LOOP)
        self._timeouts = 0
        self._tls: Any = None
        self.lifetime = _closing(self._idle)

    async def send(self, loop: asyncio.AbstractEventLoop, request: list[bytes]) -> Any:
        timeouts = self._timeouts
        async with self._turns:
            if self._timeouts != timeouts:  # or each caller in the queue would wait in turn
                raise redis.TimeoutError("the server did not answer an earlier command")
            try:
                if self._idle:
                    try:
                        return await self._exchange(loop, self._idle.pop(), request)
                    except redis.ConnectionError:
                        await _disconnect(self._idle)
                return await self._exchange(loop, await self._connect(loop), request)
            except TimeoutError:
                self._timeouts += 1
                host, port = self._address
                raise redis.TimeoutError(f"Timeout waiting for {host}:{port}") from None

    async def _connect(self, loop: asyncio.AbstractEventLoop) -> Any:
        connection = self._login.connection(self._address, True)
        if self._login.tls:  # loading certificates blocks the loop, so do it once
            self._tls = connection.ssl_context = self._tls or connection.ssl_context
            self._tls.get()
        seconds = connection.socket_connect_timeout + self._timeout  # to connect, and to log in
        connection.socket_timeout = connection.socket_connect_timeout = None
        async with asyncio.timeout(None) as deadline:
            patience = _Patience(loop, deadline, seconds)
            try:
                await connection.connect()
            finally:
                patience.end()
        return connection

    async def _exchange(
        self, loop: asyncio.AbstractEventLoop, connection: Any, request: list[bytes]
    ) -> Any:
        try:
            async with asyncio.timeout(None) as deadline:
                patience = _Patience(loop, deadline, self._timeout)
                try:
                    for command in request:
                        await connection.send_packed_command(command, False)
                        reply = await connection.read_response(True)
                finally:
                    patience.end()
        except redis.ResponseError:
            self._idle.append(connection)
            raise
        self._idle.append(connection)
        return reply


class _Patience:
    """Expires a deadline in steps, so that a loop which was blocked doesn't blame the server."""

    STEPS = 8

    def __init__(
        self, loop: asyncio.AbstractEventLoop, deadline: asyncio.Timeout, seconds: float
    ) -> None:
        self._loop, self._deadline, self._step = loop, deadline, seconds / self.STEPS
        self._wait(self.STEPS)

    def _wait(self, steps: int) -> None:
        if steps:
            self._timer = self._loop.call_later(self._step, self._wait, steps - 1)
        else:
            self._deadline.reschedule(self._loop.time())

    def end(self) -> None:
        self._timer.cancel()


async def _closing(idle: list[Any]) -> AsyncGenerator[None, None]:
    """A loop closes its started generators as it shuts down; it offers no other such hook."""
    try:
        yield
    finally:
        await _disconnect(idle)


async def _disconnect(idle: list[Any]) -> None:
    while idle:
        await idle.pop().disconnect(nowait=True)
