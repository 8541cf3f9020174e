"""Asking a server for its name and tools, on either protocol, for `semcache init`."""

import asyncio
import contextlib
import itertools
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import NamedTuple

from semcache.errors import InputError
from semcache.integrations.mcp import messages
from semcache.integrations.mcp.framing import MAX_LINE, Write, lines
from semcache.integrations.mcp.messages import Json, Unreadable, as_list, as_object
from semcache.integrations.mcp.pipes import Server

MAX_PAGES = 1000
_METHOD_NOT_FOUND = -32601


class Listing(NamedTuple):
    """A server's name and its tools."""

    server: str | None
    tools: list[Json]  # each has a name of its own


async def list_tools(command: Sequence[str], timeout: float) -> Listing:
    """Start a stdio server, list its tools and stop it. Raises `InputError`."""
    server = Server()
    await server.start(command)
    try:
        return await _list(server.reader, server.write, timeout)
    except _Ended as ended:
        code = await server.process.wait()
        raise InputError(f"the server exited with code {code} before it answered {ended}") from None
    finally:
        await _stop(server)


async def list_remote_tools(url: str, headers: Mapping[str, str], timeout: float) -> Listing:
    """List an HTTP server's tools. Raises `InputError`."""
    from semcache.integrations.mcp.network.transport import ReconnectingTransport
    from semcache.integrations.mcp.network.upstreams import Remote

    transport = ReconnectingTransport(Remote(url, headers, timeout + 1))
    try:
        return await _list(transport.reader, transport.write, timeout)
    finally:
        await transport.close()


class _Ended(Exception):
    """The server's output ended before the reply to this method."""


async def _list(reader: asyncio.StreamReader, write: Write, timeout: float) -> Listing:
    try:
        async with asyncio.timeout(timeout):
            return await _Client(reader, write).listing()
    except TimeoutError:
        raise InputError(
            f"the server listed no tools in {timeout:g} s; does it speak MCP? "
            "If it is slow to start, raise --timeout"
        ) from None
    except Unreadable:
        raise InputError(
            f"the server sent a line over {MAX_LINE:,} bytes, or one nested too deeply"
        ) from None


async def _stop(server: Server) -> None:
    """Close the server's input, and terminate or kill it if it doesn't exit."""
    for step in (server.end_input, server.process.terminate, server.process.kill):
        with contextlib.suppress(ProcessLookupError):
            step()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(server.process.wait(), 2)
            return


class _Client:
    """The least of an MCP client that can shake hands and list tools."""

    def __init__(self, reader: asyncio.StreamReader, write: Write) -> None:
        self._write, self._lines, self._ids = write, lines(reader), itertools.count(1)

    async def listing(self) -> Listing:
        info, common = await self._greet()
        tools: dict[str, Json] = {}
        page: Json = {}
        for _ in range(MAX_PAGES):
            result = _result(await self._ask("tools/list", {**common, **page}), "list its tools")
            for tool in map(as_object, as_list(result.get("tools"))):
                if isinstance(tool.get("name"), str):
                    tools.setdefault(tool["name"], tool)
            if result.get("nextCursor") is None:
                name = info.get("name")
                return Listing(name if isinstance(name, str) else None, list(tools.values()))
            page = {"cursor": result["nextCursor"]}
        raise InputError(f"the server's list of tools goes on past {MAX_PAGES:,} pages")

    async def _greet(self) -> tuple[Json, Json]:
        """Shake hands. Return the server's description, and what each later request must carry."""
        me = {"name": "semcache", "version": version("semcache-tools")}
        offer = {"protocolVersion": messages.OLDER_PROTOCOL, "capabilities": {}, "clientInfo": me}
        reply = await self._ask("initialize", offer)
        if "result" in reply:
            await self._send({"method": "notifications/initialized"})
            return messages.server_info(as_object(reply["result"])), {}
        meta = {
            messages.PROTOCOL_META: messages.NEWER_PROTOCOL,
            "io.modelcontextprotocol/clientInfo": me,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        result = _result(await self._ask("server/discover", {"_meta": meta}), "connect")
        return messages.server_info(result), {"_meta": meta}

    async def _send(self, message: Json) -> None:
        await self._write(messages.line_of(**message).head)

    async def _ask(self, method: str, params: Json) -> Json:
        """Send a request and return its reply. Meanwhile, answer pings and refuse the rest."""
        id = next(self._ids)
        await self._send({"id": id, "method": method, "params": params})
        async for line in self._lines:
            message = as_object(messages.parse(line))
            if "method" not in message and message.get("id") == id:
                return message
            if "method" in message and "id" in message:
                refusal = {"error": {"code": _METHOD_NOT_FOUND, "message": "Method not found"}}
                answer: Json = {"result": {}} if message["method"] == "ping" else refusal
                await self._send({"id": message["id"], **answer})
        raise _Ended(method)


def _result(reply: Json, action: str) -> Json:
    if "result" not in reply:
        cause = as_object(reply.get("error")).get("message")
        raise InputError(f"the server would not {action}: {cause!r}")
    return as_object(reply["result"])
