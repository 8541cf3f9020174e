"""The two ends of the proxy: its own standard streams, and the server's process."""

import asyncio
import contextlib
import os
import select
import shutil
import sys
import threading
from asyncio.subprocess import PIPE, Process, SubprocessStreamProtocol
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from semcache.errors import InputError
from semcache.integrations.mcp.framing import MAX_LINE

LINGER_SECONDS = 1.0  # for the server's last output, if a child of its own holds the pipe open


def _block(descriptor: int) -> None:
    """Put a descriptor in blocking mode, whatever mode the parent process left it in."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.set_blocking(descriptor, True)


class Stdin(asyncio.ReadTransport):
    """Standard input as an asyncio `reader`.

    A thread reads it, since the event loop can't watch a file, or any pipe on Windows.
    """

    def __init__(self) -> None:
        super().__init__()
        self.reader = asyncio.StreamReader(MAX_LINE)
        self.reader.set_transport(self)
        self._loop = asyncio.get_running_loop()
        self._wanted = threading.Event()  # cleared while the reader's buffer is full
        self._taken = threading.Semaphore(16)  # bounds the chunks that wait for the loop
        self._wanted.set()
        _block(0)
        threading.Thread(target=self._read, name="semcache-stdin", daemon=True).start()

    def pause_reading(self) -> None:
        self._wanted.clear()

    def resume_reading(self) -> None:
        self._wanted.set()

    def _read(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            with contextlib.suppress(OSError):
                while self._wanted.wait() and (data := os.read(0, 2**16)):
                    self._taken.acquire()
                    self._loop.call_soon_threadsafe(self._feed, data)
            self._loop.call_soon_threadsafe(self.reader.feed_eof)

    def _feed(self, data: bytes) -> None:
        self.reader.feed_data(data)
        self._taken.release()


class Stdout:
    """Takes over standard output for the protocol. Anything else printed goes to standard error."""

    def __init__(self) -> None:
        sys.stdout.flush()
        self._descriptor = os.dup(1)
        os.dup2(2, 1)  # native libraries don't go through sys.stdout
        sys.stdout = sys.stderr
        _block(self._descriptor)
        self._thread = ThreadPoolExecutor(1, "semcache-stdout")
        self._last: Future[None] | None = None

    async def write(self, data: bytes) -> None:
        """Write at once if that can't block, or else on a thread."""
        if (self._last is None or self._last.done()) and self._has_room(len(data)):
            return self._write(memoryview(data))
        # The client may not read until it has finished writing, so the loop must stay free.
        self._last = self._thread.submit(self._write, memoryview(data))
        await asyncio.shield(asyncio.wrap_future(self._last))

    def _has_room(self, size: int) -> bool:
        if sys.platform == "win32" or size > select.PIPE_BUF:
            return False
        return bool(select.select([], [self._descriptor], [], 0)[1])

    def _write(self, data: memoryview) -> None:
        with contextlib.suppress(OSError):  # the client has gone, and our input ends next
            while data:
                data = data[os.write(self._descriptor, data) :]


class _Protocol(SubprocessStreamProtocol):
    """Closes a child's pipes soon after it exits, even if a grandchild holds them open."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._close = transport.close

    def process_exited(self) -> None:
        super().process_exited()
        asyncio.get_running_loop().call_later(LINGER_SECONDS, self._close)


class Server:
    """A stdio MCP server as a child process, which shares our standard error."""

    process: Process
    reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter

    async def start(self, command: Sequence[str]) -> None:
        loop = asyncio.get_running_loop()
        program = shutil.which(command[0]) or command[0]  # on Windows, npx is npx.cmd
        try:
            transport, protocol = await loop.subprocess_exec(
                lambda: _Protocol(MAX_LINE, loop),
                *(program, *command[1:]),
                stdin=PIPE,
                stdout=PIPE,
                stderr=None,
            )
        except OSError as error:
            raise InputError(f"can't start {command[0]!r}: {error.strerror}") from None
        self.process = Process(transport, protocol, loop)
        assert protocol.stdin and protocol.stdout
        self._writer, self.reader = protocol.stdin, protocol.stdout

    async def write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            with contextlib.suppress(OSError):  # it has exited, and we follow
                self._writer.write(data)
                await self._writer.drain()

    def end_input(self) -> None:
        self._writer.close()
