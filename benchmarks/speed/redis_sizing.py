"""Count what a miss, a hit and a write cost a Redis server: round trips, bytes and memory.

It makes 2,000 calls of each kind, with an 825-byte result and one resource, against a server of its
own. It reads the server's statistics, and prints the means for one call as JSON.
"""

import json
import tempfile

from benchmarks.commands import parser_for
from benchmarks.fixtures.redis_servers import PATIENT, Server
from semcache import Cache

CALLS = 2000
RESULT = "x" * 825


def counters(client):
    """Return the server's totals since its statistics were reset."""
    info, commands = client.info(), client.info("commandstats")
    del commands["cmdstat_config|resetstat"]
    return {
        "round_trips": commands["cmdstat_evalsha"]["calls"],
        "commands_in_scripts": sum(row["calls"] for row in commands.values())
        - commands["cmdstat_evalsha"]["calls"],
        "bytes_in": info["total_net_input_bytes"],
        "bytes_out": info["total_net_output_bytes"],
        "server_us": commands["cmdstat_evalsha"]["usec"],
    }


def measure(client, call):
    """Return the mean cost of one call."""
    memory = client.info()["used_memory"]
    client.config_resetstat()
    for number in range(CALLS):
        call(number)
    totals = counters(client) | {"memory": client.info()["used_memory"] - memory}
    return {name: round(total / CALLS) for name, total in totals.items()}


def main():
    parser_for("speed.redis_sizing", __doc__).parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder) as server,
        Cache(server.url + PATIENT, tenant="acme", user="u42") as cache,
    ):
        get_order = cache.read(name="get_order", ttl=300, reads=["orders/{n}"])(lambda n: RESULT)
        cancel = cache.write(name="cancel_order", writes=["orders/{n}"])(lambda n: None)
        get_order(-1)  # loads the scripts
        cancel(-1)
        steps = {"miss": get_order, "hit": get_order, "write": cancel}
        print(json.dumps({name: measure(server.client, call) for name, call in steps.items()}))


if __name__ == "__main__":
    main()
