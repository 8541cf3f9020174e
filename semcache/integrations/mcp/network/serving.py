"""Running the gateway on a port."""

import contextlib
import ipaddress
import signal
import socket
import sys
from typing import NamedTuple

import uvicorn

from semcache.errors import ConfigError, InputError
from semcache.integrations.mcp.network.gateway import Gateway

STOP_SECONDS = 5  # for the calls in flight


class ListenAddress(NamedTuple):
    """The host and port that the gateway listens on."""

    host: str  # as in a URL
    port: int

    @classmethod
    def parse(cls, text: str, verified: bool) -> "ListenAddress":
        """Parse `--listen`. Only a loopback address is allowed unless tokens are `verified`."""
        host, _, port = text.rpartition(":")
        if not (port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 2**16):
            raise ConfigError(f"--listen must be like 127.0.0.1:8000, not {text!r}")
        address = cls(host or "127.0.0.1", int(port))
        if not verified and not address.is_loopback:
            raise ConfigError(
                f"anyone who can reach {text} could use the server; listen on 127.0.0.1, or have "
                "tokens verified with a [proxy.auth] table in the config"
            )
        return address

    @property
    def is_loopback(self) -> bool:
        with contextlib.suppress(ValueError):
            return ipaddress.ip_address(self.host.strip("[]")).is_loopback
        return self.host.lower() == "localhost"

    def listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listener = socket.create_server((self.host.strip("[]"), self.port), family=family)
        except OSError as error:
            raise InputError(f"can't listen on {self.host}:{self.port}: {error.strerror}") from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
        return listener


def web_server(gateway: Gateway, host: str) -> uvicorn.Server:
    """Return a uvicorn server for the gateway, which is not yet running."""
    return uvicorn.Server(
        uvicorn.Config(
            gateway.app(host),
            log_config=None,
            access_log=False,
            ws="none",
            timeout_keep_alive=75,  # longer than a load balancer's, which would see resets
            timeout_graceful_shutdown=STOP_SECONDS,
        )
    )


def serve(gateway: Gateway, address: ListenAddress) -> None:
    """Listen and serve until SIGINT or SIGTERM."""
    with contextlib.closing(gateway), address.listen() as listener:
        server = web_server(gateway, address.host)
        for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises them again at its end
            signal.signal(number, server.handle_exit)
        url = f"http://{address.host}:{listener.getsockname()[1]}/mcp"
        print(f"semcache: listening on {url}", file=sys.stderr, flush=True)
        server.run([listener])
