"""Noticing a restart or a failover on servers whose scripts may not call INFO.

Every value carries a server id, which must change whenever deleted keys may have come back (see
`scripts.py`). Usually that id comes from INFO, and this file makes one up where it can't.

The script cache is emptied by a restart or a promotion, and keys are not. So the id is kept in a
key, and holds only while a script that is named after it is still in that cache. It is written
into each script, so that a worker with an outdated id finds its script gone.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from redis.exceptions import NoScriptError, RedisError

from semcache.driver import Driver
from semcache.stores.redis.node import Argument, Node
from semcache.stores.redis.router import Router, Script
from semcache.stores.redis.scripts import ALWAYS, ID_LENGTH, SERVER_ID

RECHECK_SECONDS = 5.0  # if the key was evicted, workers agree on its successor within this
_LIFETIME = 30 * 86_400  # of the id's key, in seconds

# Set the id to ARGV[2] if it is ARGV[1], and return what it then is.
_SWAP = Script(f"""{ALWAYS}
local id = redis.call('GET', KEYS[1]) or ''
if id == ARGV[1] then id = ARGV[2] end
redis.call('SET', KEYS[1], id, 'EX', {_LIFETIME})
return id
""")
# Never run. With an id written into it, its presence in the script cache shows that the id holds.
_CANARY = Script(f"{SERVER_ID}return id")


@lru_cache(maxsize=256)
def _with_id(script: Script, server_id: bytes) -> Script:
    """Return a copy of a script that has this id written into it, in place of the call of INFO."""
    assignment = f"local id = '{server_id.hex()[:ID_LENGTH]}'\n"
    return Script(script.source.decode().replace(SERVER_ID, assignment), loads=False)


class ServerIds:
    """Runs scripts with the id that the workers have agreed on for each server."""

    def __init__(self, router: Router, prefix: str) -> None:
        self._router, self._prefix = router, prefix
        self._known: dict[Node, tuple[bytes, float]] = {}  # each id, and when to check it again

    async def run(
        self, io: Driver, script: Script, keys: Sequence[str], arguments: Sequence[Argument] = ()
    ) -> Any:
        """Run a script as `Router.run` does."""
        if SERVER_ID.encode() not in script.source:
            return await self._router.run(io, script, keys, arguments)
        server_id, until = self._known.get(self._router.node_for(keys[0]), (b"", 0.0))
        if time.monotonic() < until:
            with suppress(NoScriptError):
                return await self._router.run(io, _with_id(script, server_id), keys, arguments)
        await self._router.is_sharded(io)  # which brings the topology up to date
        node = self._router.node_for(keys[0])
        script = _with_id(script, await self._agree(io, node))
        await node.send(io, ["SCRIPT", "LOAD", script.source])
        return await self._router.run(io, script, keys, arguments)

    async def _agree(self, io: Driver, node: Node) -> bytes:
        """Return the id that a node holds, or give it a new one if it has lost its scripts."""
        # Try hash tags until one of them leads to this node.
        keys = (f"{self._prefix}:{{{tag}}}:id" for tag in range(2**18))
        key = next((key for key in keys if self._router.node_for(key) is node), None)
        if key is None:
            raise RedisError("the cluster's slots have just moved")
        held: bytes = await self._router.run(io, _SWAP, [key], ["", ""])
        if await node.send(io, ["SCRIPT", "EXISTS", _with_id(_CANARY, held).sha]) != [1]:
            fresh = os.urandom(ID_LENGTH // 2)
            await node.send(io, ["SCRIPT", "LOAD", _with_id(_CANARY, fresh).source])
            held = await self._router.run(io, _SWAP, [key], [held, fresh])
        self._known[node] = held, time.monotonic() + RECHECK_SECONDS
        return held
