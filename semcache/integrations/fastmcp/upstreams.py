"""The state of the connections that a FastMCP proxy keeps open to other servers.

A write may switch the project or page of such a connection, for all the callers who share it.
"""

import inspect
import os
from collections.abc import Awaitable, Callable
from typing import Any

from fastmcp.client.transports import SSETransport, StreamableHttpTransport

Factory = Callable[[], Any]  # gives the proxy's client


class Upstreams:
    def __init__(self) -> None:
        self._states: dict[Factory, str] = {}

    async def write(
        self, factory: Factory, run: Callable[[], Awaitable[Any]], reaches_all: bool
    ) -> Any:
        """Run a write, from which on this connection shares its reads with no other.

        A write with no paths also ends those of other tenants, which it would not invalidate.
        """
        is_known = factory in self._states
        if not (reaches_all if is_known else await _outlasts_a_call(factory)):
            return await run()
        self._states[factory] = os.urandom(16).hex()
        try:
            return await run()
        finally:
            self._states[factory] = os.urandom(16).hex()

    def context(self, factory: Factory | None) -> dict[str, Any]:
        state = self._states.get(factory) if factory else None
        return {"upstream_connection": (state, os.getpid())} if state else {}


async def _outlasts_a_call(factory: Factory) -> bool:
    """Only a client that connects over HTTP for each call is known to start afresh."""
    client = factory()
    if inspect.isawaitable(client):
        client = await client
    is_http = isinstance(client.transport, StreamableHttpTransport | SSETransport)
    return bool(client.is_connected()) or not is_http
