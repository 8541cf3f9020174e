"""The proxy as a process: it lives as long as its server, and ends the same way."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Collection, Sequence
from typing import NoReturn

from semcache.declaring.config import Config
from semcache.integrations.mcp.connection import fingerprint
from semcache.integrations.mcp.pipes import Server, Stdin, Stdout
from semcache.integrations.mcp.relay import Relay

_FORWARDED = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")


def run_proxy(
    config: Config, command: Sequence[str], server_id: str | None, ignore_meta: Collection[str]
) -> NoReturn:
    name = server_id or fingerprint(command)  # before a library can change the environment
    _exit_as(asyncio.run(_serve(config, command, name, ignore_meta)))


async def _serve(
    config: Config, command: Sequence[str], name: str, ignore_meta: Collection[str]
) -> int:
    server = Server()
    relay = Relay(config, name, Stdout().write, server.write, ignore_meta)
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
