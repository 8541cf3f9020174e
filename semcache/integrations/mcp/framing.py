"""Reading and writing the stdio transport's messages, one to a line, in bounded memory."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple

MAX_LINE = 16 * 2**20  # a longer line is passed on in pieces, unread

Write = Callable[[bytes], Awaitable[None]]


class MessageLine(NamedTuple):
    """One JSON-RPC message as bytes. A very long one arrives in pieces."""

    head: bytes  # all of it with its newline, unless there is a rest
    rest: AsyncIterator[bytes] | None = None


async def lines(reader: asyncio.StreamReader) -> AsyncIterator[MessageLine]:
    """Yield the lines of a stream. One that is past the reader's limit comes with a `rest`."""
    while True:
        head, more = await _piece(reader)
        if not head:
            return
        rest = _rest(reader) if more else None
        yield MessageLine(head, rest)
        if rest:
            async for _ in rest:  # skip what the caller left, which is not a new line
                pass


async def _piece(reader: asyncio.StreamReader) -> tuple[bytes, bool]:
    """Read up to a newline or the reader's limit. Also return whether the line goes on."""
    try:
        return await reader.readuntil(b"\n"), False
    except asyncio.IncompleteReadError as end:
        return end.partial, False
    except asyncio.LimitOverrunError as overrun:
        return await reader.readexactly(overrun.consumed), True


async def _rest(reader: asyncio.StreamReader) -> AsyncIterator[bytes]:
    more = True
    while more:
        piece, more = await _piece(reader)
        yield piece


class Outlet:
    """Lets several tasks send lines to one peer without mixing them."""

    def __init__(self, write: Write) -> None:
        self._write = write
        self._lock = asyncio.Lock()

    async def send(self, line: MessageLine, on_start: Callable[[], None] | None = None) -> None:
        """Send a whole line. `on_start` is called once cancelling can no longer hold it back."""
        async with self._lock:
            if on_start:
                on_start()
            await self._write(line.head)
            if line.rest:
                async for piece in line.rest:
                    await self._write(piece)
