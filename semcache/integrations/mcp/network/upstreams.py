"""The two kinds of server, each reached through the SDK's transport for it."""

import contextlib
import json
import os
import shutil
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from semcache.errors import InputError
from semcache.integrations.mcp.connection import fingerprint
from semcache.integrations.mcp.framing import MAX_LINE
from semcache.integrations.mcp.messages import digest

MAX_EVENT = 4 * MAX_LINE  # bytes of one server-sent event
CONNECT_SECONDS = 10.0


class Refusal(NamedTuple):
    status: int
    session_gone: bool


class Wire:
    """What a link and its HTTP client tell each other, where the SDK's messages have no room."""

    def __init__(self) -> None:
        self.credentials: Mapping[str, str] = {}  # the latest, for what belongs to no message
        self.refusals: dict[Any, Refusal] = {}  # by request id


class Remote:
    """A Streamable HTTP server. Its URL and headers may hold secrets."""

    def __init__(self, url: str, headers: Mapping[str, str], timeout: float) -> None:
        self._url, self.headers = url, headers
        self._timeout = httpx2.Timeout(timeout, connect=CONNECT_SECONDS)
        self._tls = httpx2.create_ssl_context()  # slow to make, so made once
        self.id = digest(url)

    @contextlib.asynccontextmanager
    async def connect(self, wire: Wire) -> AsyncIterator[Any]:
        async def before(request: httpx2.Request) -> None:
            if request.method == "GET":  # a session's own stream may be silent for good
                request.extensions["timeout"] = {**self._timeout.as_dict(), "read": None}
            if request.method != "POST":
                request.headers.update(wire.credentials)
            elif "mcp-protocol-version" not in request.headers:  # a handshake starts afresh
                request.headers.pop(MCP_SESSION_ID, None)

        async def after(response: httpx2.Response) -> None:
            request = response.request
            if response.is_error and request.method == "POST":
                message = json.loads(await request.aread())
                if "method" in message and "id" in message:
                    gone = MCP_SESSION_ID in request.headers and await _disowns(response)
                    wire.refusals[message["id"]] = Refusal(response.status_code, gone)

        # A client of its own, so that no cookie goes from one caller to another.
        client = httpx2.AsyncClient(
            headers=self.headers,
            verify=self._tls,
            timeout=self._timeout,
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
            event_hooks={"request": [before], "response": [after]},
        )
        transport = streamable_http_client(
            self._url,
            http_client=client,
            max_sse_event_size=MAX_EVENT,
            keep_open_on_network_error=True,
        )
        async with client, transport as streams:
            yield streams


async def _disowns(response: httpx2.Response) -> bool:
    """The protocol says 404 for a session that is gone, but many servers say 400."""
    if response.status_code == 400:
        return b"session" in (await response.aread()).lower()
    return response.status_code == 404


class Command:
    """A stdio server. It gets our environment, but for the variables that are `withheld`."""

    def __init__(self, command: Sequence[str], withheld: Collection[str] = ()) -> None:
        if not shutil.which(command[0]):
            raise InputError(f"can't start {command[0]!r}: there is no such program")
        environment = {name: value for name, value in os.environ.items() if name not in withheld}
        self._parameters = StdioServerParameters(
            command=command[0], args=list(command[1:]), env=environment
        )
        self.headers: Mapping[str, str] = {}
        self.id = fingerprint(command)

    def connect(self, wire: Wire) -> contextlib.AbstractAsyncContextManager[Any]:
        return stdio_client(self._parameters)


Upstream = Remote | Command
