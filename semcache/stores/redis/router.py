"""Running a script on the server that owns its keys, whatever the topology.

redis-py's cluster and Sentinel clients would do the routing, but only over their own pools, which
are too slow for a hit (see `node`). Here a call also meets at most one time-out.
"""

import math
import time
from collections.abc import Sequence
from hashlib import sha1
from typing import Any

import redis
from redis import exceptions
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from semcache.driver import Driver
from semcache.stores.redis.endpoint import Address, endpoint_of
from semcache.stores.redis.node import Argument, Node

MAX_REDIRECTS = 4
# A deposed master takes writes until Sentinel reaches it, so we ask who is master this often.
SENTINEL_SECONDS = 1.0

# The first word of the replies that redis-py turns into these exceptions.
_CODES = {
    exceptions.AskError: "ASK",
    exceptions.MovedError: "MOVED",
    exceptions.TryAgainError: "TRYAGAIN",
    exceptions.ClusterCrossSlotError: "CROSSSLOT",
    exceptions.OutOfMemoryError: "OOM",
}


def _code(error: redis.RedisError) -> tuple[str, str]:
    """Return an error reply's first word and the rest. Some versions of redis-py strip the word."""
    if code := _CODES.get(type(error)):
        return code, str(error)
    code, _, rest = str(error).partition(" ")
    return code, rest


class Script:
    """A Lua script and its SHA-1. It may run twice if a connection breaks, which must be safe."""

    def __init__(self, source: str, loads: bool = True) -> None:
        self.loads = loads  # whether to send the source to a server that lacks it
        self.source = source.encode()
        self.sha = sha1(self.source, usedforsecurity=False).hexdigest().encode()


class Router:
    """Sends scripts to a single server, Sentinel's current master, or the right node of a cluster.

    `target` is a URL or a redis-py client. It connects on first use, and learns the topology again
    after a redirect or a failure. Its methods raise `redis.RedisError`.
    """

    def __init__(self, target: Any, timeout: float) -> None:
        self._endpoint = endpoint = endpoint_of(target, timeout)
        self.database = endpoint.database
        self._nodes: dict[Address, Node] = {}
        # The sentinels or seed nodes, which tell us the topology. One that fails goes to the back.
        self._seeds = [Node(address, login) for address, login in endpoint.sentinels]
        self._seeds += [self._node(address) for address in endpoint.seeds]
        self._master: Node | None = None  # outside a cluster
        self._slots: list[Node | None] = []  # in a cluster, the master of each hash slot
        self._proxied = False  # one address before several shards, as on Redis Software
        self._trusted_until = -math.inf  # after this, the topology is asked for again

    async def is_sharded(self, io: Driver) -> bool:
        """Return True if a script's keys must share a slot."""
        if time.monotonic() > self._trusted_until:
            await self._discover(io)
        return bool(self._slots) or self._proxied

    def cluster_node(self, key: str) -> Node | None:
        """Return the node that had this key when we last looked, or None outside a cluster."""
        slots = self._slots
        return slots[key_slot(key.encode())] if slots else None

    def node_for(self, key: str) -> Node:
        return self.cluster_node(key) or self._master or self._seeds[0]

    async def masters(self, io: Driver) -> list[Node]:
        await self._discover(io)
        return [node for node in dict.fromkeys(self._slots or [self._master]) if node]

    async def run(
        self, io: Driver, script: Script, keys: Sequence[str], arguments: Sequence[Argument] = ()
    ) -> Any:
        """Run a script and return its reply, in which strings are bytes.

        There must be at least one key, and all keys must be in one slot.
        """
        if time.monotonic() > self._trusted_until:
            await self._discover(io)
        command = [b"EVALSHA", script.sha, len(keys), *keys, *arguments]
        node, asking = self.node_for(keys[0]), False
        for _ in range(MAX_REDIRECTS):
            try:
                return await node.send(io, command, asking)
            except exceptions.NoScriptError:
                if not script.loads:
                    raise
                command[:2] = b"EVAL", script.source
            except redis.RedisError as error:
                code, rest = _code(error)
                if code in ("ASK", "MOVED"):
                    host, _, port = rest.partition(" ")[2].rpartition(":")
                    node, asking = self._announced(host, int(port), node), code == "ASK"
                    if not asking:
                        self._trusted_until = -math.inf
                    continue
                if code == "TRYAGAIN":
                    raise exceptions.TryAgainError(rest) from None
                if code == "CROSSSLOT":
                    self._proxied = True
                elif code != "OOM":  # the server may no longer be the one to ask
                    self._demote(node)
                    self._trusted_until = -math.inf
                raise
        raise redis.RedisError("the cluster redirected a command too many times")

    def close(self) -> None:
        for node in [*self._seeds, *self._nodes.values()]:
            node.close()

    async def _discover(self, io: Driver) -> None:
        """Learn the topology from the first seed that answers."""
        ask = self._ask_sentinel if self._endpoint.sentinels else self._ask_server
        failure: Exception = redis.ConnectionError("there is no server to ask")
        for seed in self._seeds:
            try:
                return await ask(io, seed)
            except redis.RedisError as error:
                self._demote(seed)
                failure = error
                if isinstance(error, redis.TimeoutError):
                    break  # the next call asks the next seed
        if not (self._endpoint.sentinels and self._master):
            raise failure
        self._trusted_until = time.monotonic() + 5 * SENTINEL_SECONDS  # the master may be fine

    async def _ask_sentinel(self, io: Driver, seed: Node) -> None:
        service = self._endpoint.service
        reply = await seed.send(io, ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", service])
        if not reply:
            raise redis.ConnectionError(f"Sentinel knows no master named {service!r}")
        self._master = self._node((reply[0].decode(), int(reply[1])))
        self._trusted_until = time.monotonic() + SENTINEL_SECONDS

    async def _ask_server(self, io: Driver, seed: Node) -> None:
        try:
            ranges = await seed.send(io, ["CLUSTER", "SLOTS"])
        except redis.ResponseError:  # not a cluster; if it is after all, MOVED will say so
            if self._slots:
                raise
            if len(self._endpoint.seeds) > 1:
                raise redis.RedisError("the URL names several hosts, but no cluster") from None
            self._master = seed
        else:
            slots: list[Node | None] = [None] * REDIS_CLUSTER_HASH_SLOTS
            for first, last, (host, port, *_), *_ in ranges:
                owner = self._announced((host or b"").decode(), port, seed)
                slots[first : last + 1] = [owner] * (last + 1 - first)
            self._slots = slots
            self._seeds = list(dict.fromkeys([*self._seeds, *self._nodes.values()]))
        self._trusted_until = math.inf

    def _announced(self, host: str, port: int, by: Node) -> Node:
        """Return the node at an address that another node gave. No host means that node's own."""
        address = (host or by.address[0], port)
        return self._node(self._endpoint.remap(address) if self._endpoint.remap else address)

    def _node(self, address: Address) -> Node:
        if address not in self._nodes:
            # A new dict, since another thread may be going through the old one.
            self._nodes = {**self._nodes, address: Node(address, self._endpoint.login)}
        return self._nodes[address]

    def _demote(self, failed: Node) -> None:
        """Move a node to the back of the seeds."""
        self._seeds = sorted(self._seeds, key=lambda seed: seed is failed)
