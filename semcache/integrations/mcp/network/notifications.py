"""Keeping a session's notification stream open for as long as the session lasts.

A server reports changes on this GET stream, and they invalidate entries. The SDK gives up on it
after two failures, so it is handed a stream of ours, which reconnects behind its back.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable

import httpx2
from mcp.client.streamable_http import LAST_EVENT_ID

from semcache.integrations.mcp.framing import MAX_LINE
from semcache.integrations.mcp.messages import TOOLS_CHANGED, line_of

MAX_EVENT = 4 * MAX_LINE  # bytes of one server-sent event
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.5, 15.0

_WORTH_A_RETRY = (401, 403, 408, 409, 429, 500, 502, 503, 504)  # HTTP statuses
# Stands for whatever the server said while we were not listening.
_MISSED = b"data: %b\n" % line_of(method=TOOLS_CHANGED).head

log = logging.getLogger("semcache")


class NotificationStream:
    """One session's events, as bytes. `get` sends a GET request with the given extra headers."""

    def __init__(self, get: Callable[[dict[str, str]], Awaitable[httpx2.Response]]) -> None:
        self.wanted = True  # until a new session replaces this one
        self._get = get
        self._last_id: str | None = None
        self._asked_wait = 0.0  # seconds, from the server's `retry` field
        self._was_open = False
        self._failures = 0  # attempts in a row that opened no stream

    async def events(self) -> AsyncIterator[bytes]:
        """Yield server-sent events, and reconnect whenever the stream breaks.

        If some may have been missed, a made-up `tools/list_changed` event invalidates the server's
        entries.
        """
        while self.wanted:
            began = time.monotonic()
            try:
                response = await self._get({LAST_EVENT_ID: self._last_id} if self._last_id else {})
            except httpx2.HTTPError as error:
                await self._back_off(type(error).__name__)
                continue
            async with contextlib.aclosing(response):
                if is_open := _is_stream(response):
                    async for event in self._read(response):
                        yield event
            if is_open:
                until_retry = FIRST_RETRY_SECONDS - (time.monotonic() - began)
                await asyncio.sleep(max(self._asked_wait, until_retry))
            elif response.status_code in _WORTH_A_RETRY:
                await self._back_off(f"HTTP {response.status_code}")
            elif self._last_id:  # the server may only have forgotten that event
                self._last_id, self._failures = None, self._failures + 1
            else:  # it offers no stream, or the session is gone
                if self.wanted and self._was_open and response.status_code != 405:
                    yield _MISSED
                return

    async def _read(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        if self._failures and self.wanted:
            yield _MISSED
        self._was_open, self._failures = True, 0
        with contextlib.suppress(httpx2.HTTPError, httpx2.StreamError):  # it broke off
            async for event in httpx2.EventSource(response, max_event_size=MAX_EVENT):
                self._last_id = event.id or self._last_id
                if event.retry is not None:
                    self._asked_wait = min(event.retry, 1000 * LAST_RETRY_SECONDS) / 1000
                if event.event == "message" and event.data:
                    yield b"data: %b\n\n" % event.data.encode().replace(b"\n", b"\ndata: ")

    async def _back_off(self, cause: str) -> None:
        """Wait before another attempt, twice as long after each failure."""
        if not self._failures:
            log.warning("the server's notifications can't be reached (%s); trying again", cause)
        wait = FIRST_RETRY_SECONDS * 2 ** min(self._failures, 10)
        self._failures += 1
        await asyncio.sleep(min(wait, LAST_RETRY_SECONDS))


def _is_stream(response: httpx2.Response) -> bool:
    kind = response.headers.get("content-type", "").lower()
    return response.is_success and kind.startswith("text/event-stream")
