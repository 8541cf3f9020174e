"""Time a call through `semcache proxy`, against the same MCP server with no proxy.

The server answers at once, over stdio. Direct calls, misses, hits and writes take turns, so that
all meet the same noise. It prints the round trips as JSON, in milliseconds.
"""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from benchmarks.commands import parser_for

WARM_UP = 200
SERVER = """
import json, sys
result = {"content": [{"type": "text", "text": "x" * int(sys.argv[1])}]}
for line in sys.stdin:
    reply = {"jsonrpc": "2.0", "id": json.loads(line)["id"], "result": result}
    print(json.dumps(reply), flush=True)
"""
CONFIG = """
store = {store}
tools.get.ttl = 3600
tools.get.reads = ["orders/{{id}}"]
tools.put.writes = ["orders/{{id}}"]
"""


def round_trip(process, id, tool, order):
    """Send one tool call, and return the milliseconds until its reply."""
    params = {"name": tool, "arguments": {"id": order}, "_meta": {"progressToken": id}}
    request = {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}
    data = json.dumps(request).encode() + b"\n"
    began = perf_counter()
    process.stdin.write(data)
    process.stdin.flush()
    reply = process.stdout.readline()
    seconds = perf_counter() - began
    assert "result" in json.loads(reply), reply
    return 1000 * seconds


def measure(direct, proxied, calls):
    turns = {
        "direct": (direct, "get"),
        "miss": (proxied, "get"),
        "hit": (proxied, "get"),
        "write": (proxied, "put"),
    }
    times = {name: [] for name in turns}
    for order in range(WARM_UP + calls):
        for name, (process, tool) in turns.items():
            times[name].append(round_trip(process, f"{name}{order}", tool, order))
    return {name: summary(values[WARM_UP:]) for name, values in times.items()}


def summary(values):
    return {"p50": statistics.median(values), "p99": statistics.quantiles(values, n=100)[98]}


def main():
    parser = parser_for("speed.proxy", __doc__)
    parser.add_argument("--calls", type=int, default=3000)
    parser.add_argument("--result-bytes", type=int, default=1000)
    parser.add_argument("--store", default="memory://", help="a store URL, or sqlite")
    settings = parser.parse_args()
    server = [sys.executable, "-c", SERVER, str(settings.result_bytes)]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = f"sqlite:///{folder}/cache.db" if settings.store == "sqlite" else settings.store
        config = folder / "semcache.toml"
        config.write_text(CONFIG.format(store=json.dumps(store)))
        proxy = [sys.executable, "-m", "semcache", "proxy", "--config", config, "--", *server]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        ends = [stack.enter_context(subprocess.Popen(end, **pipes)) for end in (server, proxy)]
        figures = measure(*ends, settings.calls)
    added = figures["miss"]["p50"] - figures["direct"]["p50"]
    workload = {"calls": settings.calls, "result_bytes": settings.result_bytes}
    print(json.dumps({**workload, **figures, "added_to_a_miss_p50": added}, indent=2))


if __name__ == "__main__":
    main()
