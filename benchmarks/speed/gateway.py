"""Time what the HTTP gateway adds to a miss, against what FastMCP's proxy with no cache adds.

One MCP server answers at once. The official client calls it directly and through each proxy in
turn, so that all meet the same noise. Each is a process of its own, on loopback. It prints the
round trips as JSON, in milliseconds.
"""

import asyncio
import contextlib
import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from mcp import Client, StdioServerParameters

from benchmarks.commands import parser_for
from benchmarks.speed.proxy import CONFIG, summary

WARM_UP = 30
SERVER = """
import sys
from mcp.server.mcpserver import MCPServer
server = MCPServer("shop", log_level="ERROR")
@server.tool()
async def get(id: int) -> str:
    return "x" * int(sys.argv[1])
server.run("streamable-http", port=int(sys.argv[2])) if sys.argv[2:] else server.run()
"""
PLAIN_PROXY = """
import sys
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy
port, first, *rest = sys.argv[1:]
proxy = create_proxy(StdioTransport(first, rest) if rest else first, name="plain")
proxy.run("http", port=int(port), show_banner=False, log_level="ERROR")
"""


async def start(stack, command_for):
    """Run a command on a free port, and return its URL once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = stack.enter_context(subprocess.Popen([sys.executable, *command_for(str(port))]))
    stack.callback(process.terminate)
    while process.poll() is None:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return f"http://127.0.0.1:{port}/mcp"
        await asyncio.sleep(0.1)
    raise SystemExit(f"a process ended with code {process.returncode}")


async def measure(clients, calls):
    direct, plain, gateway = clients
    turns = {"direct": direct, "plain_proxy": plain, "miss": gateway, "hit": gateway}
    times = {name: [] for name in turns}
    for order in range(WARM_UP + calls):
        for name, client in turns.items():
            began = perf_counter()
            result = await client.call_tool("get", {"id": order})
            times[name].append(1000 * (perf_counter() - began))
            assert not result.is_error, result
    return {name: summary(values[WARM_UP:]) for name, values in times.items()}


async def compare(settings):
    async with contextlib.AsyncExitStack() as stack:
        config = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "semcache.toml"
        config.write_text(CONFIG.format(store=json.dumps(settings.store)))
        server = ["-c", SERVER, str(settings.result_bytes)]
        if settings.upstream == "http":
            direct = await start(stack, lambda port: [*server, port])
            target, flag = [direct], "--url"
        else:
            direct = StdioServerParameters(command=sys.executable, args=server)
            target, flag = [sys.executable, *server], "--"
        plain = await start(stack, lambda port: ["-c", PLAIN_PROXY, port, *target])
        proxy = ["-m", "semcache", "proxy", "--config", str(config), "--listen"]
        gateway = await start(stack, lambda port: [*proxy, port, flag, *target])
        clients = [
            await stack.enter_async_context(Client(end, mode=settings.mode))
            for end in (direct, plain, gateway)
        ]
        for client in clients:
            await client.list_tools()
        return await measure(clients, settings.calls)


def main():
    parser = parser_for("speed.gateway", __doc__)
    parser.add_argument("--calls", type=int, default=300)
    parser.add_argument("--result-bytes", type=int, default=1000)
    parser.add_argument("--store", default="memory://")
    parser.add_argument("--mode", choices=["auto", "legacy"], default="auto", help="the protocol")
    parser.add_argument("--upstream", choices=["http", "stdio"], default="http")
    settings = parser.parse_args()
    figures = asyncio.run(compare(settings))
    ours, theirs = (
        figures[name]["p50"] - figures["direct"]["p50"] for name in ("miss", "plain_proxy")
    )
    added = {"added_by_gateway": ours, "added_by_plain_proxy": theirs, "ratio": ours / theirs}
    workload = {key: value for key, value in vars(settings).items() if key != "store"}
    print(json.dumps({**workload, **figures, **added}, indent=2))


if __name__ == "__main__":
    main()
