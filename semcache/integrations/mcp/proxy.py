"""Running the proxy as a process, in its three forms.

`run_proxy` has stdio on both sides. `run_bridge` serves an HTTP server to a stdio client.
`run_gateway` listens on HTTP, in front of either kind of server.
"""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Collection, Sequence
from typing import NoReturn

from semcache.declaring.config import Config
from semcache.integrations.mcp import settings
from semcache.integrations.mcp.connection import command_id
from semcache.integrations.mcp.pipes import Server, Stdin, Stdout
from semcache.integrations.mcp.relay import Relay
from semcache.integrations.mcp.settings import ProxySettings
from semcache.support.hashing import json_digest

LAST_REPLIES_SECONDS = 60.0  # to wait for a remote server once the client has finished

# The signals that are passed on to a stdio server.
_FORWARDED = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")


def run_proxy(
    config: Config, command: Sequence[str], server_id: str | None, ignore_meta: Collection[str]
) -> NoReturn:
    """Start a stdio server and serve it on stdio. Exit when it does, with its exit code."""
    name = server_id or command_id(command)  # before a library can change the environment
    _exit_as(asyncio.run(_serve(config, command, name, ignore_meta)))


def run_bridge(
    config: Config,
    table: ProxySettings,
    url: str,
    headers: dict[str, str],
    server_id: str | None,
    ignore_meta: Collection[str],
) -> NoReturn:
    """Serve an HTTP server on stdio. Exit when the client closes its end or sends a signal."""
    from semcache.integrations.mcp.network.transport import ReconnectingTransport
    from semcache.integrations.mcp.network.upstreams import Remote

    async def serve() -> None:
        transport = ReconnectingTransport(remote)
        relay = Relay(
            config,
            server_id or remote.id,
            to_client=Stdout().write,
            to_server=transport.write,
            ignore_meta=ignore_meta,
            credentials=json_digest(headers) if headers else None,
            keeps_state=transport.keeps_state,
        )

        async def upstream() -> None:
            await relay.from_client(Stdin().reader)
            await transport.finish(LAST_REPLIES_SECONDS)

        pump = asyncio.create_task(relay.from_server(transport.reader))
        feeding = asyncio.create_task(upstream())
        if sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, feeding.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            await feeding
        await transport.close()
        await pump
        await relay.close()

    remote = Remote(url, headers, table.timeout)
    asyncio.run(serve())
    _exit_as(0)


def run_gateway(
    config: Config,
    table: ProxySettings,
    listen: str,
    server: Sequence[str] | str,
    headers: dict[str, str],
    server_id: str | None,
    ignore_meta: Collection[str],
) -> NoReturn:
    """Listen on HTTP in front of `server`, which is a URL or a command, until a signal."""
    from semcache.integrations.mcp.network.gateway import Gateway
    from semcache.integrations.mcp.network.serving import ListenAddress, serve
    from semcache.integrations.mcp.network.upstreams import Command, Remote

    address = ListenAddress.parse(listen, verified=table.auth is not None)
    upstream: Remote | Command
    if isinstance(server, str):
        upstream = Remote(server, headers, table.timeout)
    else:
        secrets = settings.variables((table.auth and table.auth.key) or "")
        upstream = Command(server, withheld=secrets)
    serve(Gateway(config, table, upstream, server_id, ignore_meta), address)
    _exit_as(0)


async def _serve(
    config: Config, command: Sequence[str], name: str, ignore_meta: Collection[str]
) -> int:
    """Relay between our standard streams and a child process, and return its exit code."""
    server = Server()
    relay = Relay(
        config, name, to_client=Stdout().write, to_server=server.write, ignore_meta=ignore_meta
    )
    await server.start(command)
    _forward_signals(server.process)

    async def upstream() -> None:
        await relay.from_client(Stdin().reader)
        server.end_input()

    async with asyncio.TaskGroup() as group:
        feeding = group.create_task(upstream())
        await relay.from_server(server.reader)
        code = await server.process.wait()
        feeding.cancel()
    await relay.close()
    return code


def _forward_signals(process: asyncio.subprocess.Process) -> None:
    """Pass the signals that this process gets on to the server."""

    def forward(number: int) -> None:
        if process.returncode is not None:  # we are only waiting for the client to read
            _exit_as(-number)
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, number)

    if sys.platform != "win32":
        for number in (getattr(signal, name) for name in _FORWARDED):
            asyncio.get_running_loop().add_signal_handler(number, forward, number)


def _exit_as(code: int) -> NoReturn:
    """Exit with a child's return code, which is negative if a signal ended it."""
    sys.stderr.flush()
    if code < 0:
        with contextlib.suppress(OSError):  # SIGKILL takes no handler
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    # A model may still be loading, and native code can abort in an interpreter that shuts down.
    os._exit(code if code >= 0 else 128 - code)
