"""Connecting to the two kinds of server, HTTP and stdio, with the SDK's transport for each."""

import contextlib
import json
import os
import shutil
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import LAST_EVENT_ID, MCP_SESSION_ID, streamable_http_client

from semcache.errors import InputError
from semcache.integrations.mcp.connection import command_id
from semcache.integrations.mcp.messages import LISTEN
from semcache.integrations.mcp.network.notifications import MAX_EVENT, NotificationStream
from semcache.support.hashing import json_digest

CONNECT_SECONDS = 10.0


class HttpRefusal(NamedTuple):
    """An HTTP error status, and whether it means that the server has forgotten the session."""

    status: int
    session_gone: bool


class Wire:
    """State that the transport shares with its HTTP client, which the SDK's messages can't hold."""

    def __init__(self) -> None:
        self.credentials: Mapping[str, str] = {}  # the latest, for what belongs to no message
        self.refusals: dict[Any, HttpRefusal] = {}  # by request id
        self.has_session = False  # whether the server has given a session's id, or a cookie


class Remote:
    """A Streamable HTTP server. Its URL and headers may hold secrets."""

    def __init__(self, url: str, headers: Mapping[str, str], timeout: float) -> None:
        self._url, self.headers = url, headers
        self._timeout = httpx2.Timeout(timeout, connect=CONNECT_SECONDS)
        self._tls = httpx2.create_ssl_context()  # slow to make, so made once
        self.id = json_digest(url)

    @contextlib.asynccontextmanager
    async def connect(self, wire: Wire) -> AsyncIterator[Any]:
        # A client of its own, so that no cookie goes from one caller to another.
        client = _Client(
            wire,
            headers=self.headers,
            verify=self._tls,
            timeout=self._timeout,
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
        )
        transport = streamable_http_client(
            self._url,
            http_client=client,
            max_sse_event_size=MAX_EVENT,
            keep_open_on_network_error=True,
        )
        async with client, transport as streams:
            yield streams


class _Client(httpx2.AsyncClient):
    """The HTTP client under the SDK's transport, which sees what the SDK's messages leave out."""

    def __init__(self, wire: Wire, **settings: Any) -> None:
        super().__init__(**settings)
        self._wire = wire
        self._endpoint: httpx2.URL | None = None  # after the redirects that the SDK has followed
        self._notifications: NotificationStream | None = None  # of the current session

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method == "POST":
            return await self._post(request, **options)
        # The SDK sees no event id on a notification stream, so a GET with one resumes a call.
        if request.method == "GET" and LAST_EVENT_ID not in request.headers:
            return self._notification_stream(request)
        request.headers.update(self._wire.credentials)
        return await super().send(request, **options)

    async def _post(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Send a message, and note on the wire what the response's status and headers say."""
        if "mcp-protocol-version" not in request.headers:  # a handshake starts afresh
            request.headers.pop(MCP_SESSION_ID, None)
            if self._notifications:
                self._notifications.wanted, self._notifications = False, None
        elif request.headers.get("mcp-method") == LISTEN:
            self._allow_silence(request)
        response = await super().send(request, **options)
        self._wire.has_session |= MCP_SESSION_ID in response.headers or bool(self.cookies)
        if response.is_success:
            self._endpoint = request.url
        elif response.is_error:
            message = json.loads(await request.aread())
            if "method" in message and "id" in message:
                gone = MCP_SESSION_ID in request.headers and await _disowns(response)
                self._wire.refusals[message["id"]] = HttpRefusal(response.status_code, gone)
        return response

    def _notification_stream(self, request: httpx2.Request) -> httpx2.Response:
        """Give the SDK a stream of notifications that reconnects by itself."""
        if self._notifications:  # ours has ended, and 405 keeps the SDK from asking again
            return httpx2.Response(405, request=request)
        send = super().send

        async def get(headers: dict[str, str]) -> httpx2.Response:
            attempt = self.build_request("GET", self._endpoint or request.url)
            own = {k: v for k, v in request.headers.items() if k.startswith(("mcp-", "accept"))}
            attempt.headers.update({**own, **self._wire.credentials, **headers})
            self._allow_silence(attempt)
            return await send(attempt, stream=True)

        self._notifications = NotificationStream(get)
        events, kind = self._notifications.events(), {"content-type": "text/event-stream"}
        return httpx2.Response(200, headers=kind, content=events, request=request)

    def _allow_silence(self, request: httpx2.Request) -> None:
        """Remove the read time-out, since a stream of notifications may be silent for days."""
        request.extensions["timeout"] = {**self.timeout.as_dict(), "read": None}


async def _disowns(response: httpx2.Response) -> bool:
    """Return True if a response says that the session is gone.

    The protocol asks for 404, but many servers answer 400.
    """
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
        self.id = command_id(command)

    def connect(self, wire: Wire) -> contextlib.AbstractAsyncContextManager[Any]:
        return stdio_client(self._parameters)


Upstream = Remote | Command
