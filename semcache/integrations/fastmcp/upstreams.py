"""Keeping track of writes on the connections that a FastMCP proxy holds open to other servers.

A write may switch such a connection's project or page for every caller who shares it, but it
invalidates only its own tenant's entries. So a connection that has been written to has a random
label, which is part of its reads' context. Changing the label makes earlier entries miss.
"""

import inspect
import os
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from fastmcp.client.transports import SSETransport, StreamableHttpTransport

from semcache.cache import Cache

ClientFactory = Callable[[], Any]  # gives the proxy's client, and stands for its connection


class _Labels(NamedTuple):
    """A connection's labels: one for the tenant that wrote last, and one for all the others."""

    last_writer: str | None
    for_last_writer: str
    for_others: str

    def for_tenant(self, tenant: str | None) -> str:
        return self.for_last_writer if tenant == self.last_writer else self.for_others


class Upstreams:
    """The labels of the upstream connections that have been written to."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._labels: dict[ClientFactory, _Labels] = {}

    async def write(
        self, factory: ClientFactory, run: Callable[[], Awaitable[Any]], has_paths: bool
    ) -> Any:
        """Run a write, and change the connection's label before and after it.

        The writer's own tenant keeps its label if the write `has_paths`, since those say what to
        invalidate. A connection's first write gives every tenant a label.
        """
        is_known = factory in self._labels
        if not is_known and not await _outlasts_a_call(factory):
            return await run()
        spare_writer = is_known and has_paths
        self._relabel(factory, spare_writer)
        try:
            return await run()
        finally:
            self._relabel(factory, spare_writer)

    def context(self, factory: ClientFactory | None) -> dict[str, Any]:
        """Return the field to add to a read's context, which no other process shares."""
        if factory is None or (labels := self._labels.get(factory)) is None:
            return {}
        label = labels.for_tenant(self._cache.current_session.tenant)
        return {"upstream_connection": (label, os.getpid())}

    def _relabel(self, factory: ClientFactory, spare_writer: bool) -> None:
        tenant, new = self._cache.current_session.tenant, os.urandom(16).hex()
        own = self._labels[factory].for_tenant(tenant) if spare_writer else new
        self._labels[factory] = _Labels(last_writer=tenant, for_last_writer=own, for_others=new)


async def _outlasts_a_call(factory: ClientFactory) -> bool:
    """Return True unless the client connects over HTTP anew for each call."""
    client = factory()
    if inspect.isawaitable(client):
        client = await client
    is_http = isinstance(client.transport, StreamableHttpTransport | SSETransport)
    return bool(client.is_connected()) or not is_http
