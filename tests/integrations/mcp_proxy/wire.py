"""A relay in this process, with the test playing both the client and the server."""

import asyncio
import itertools
import json

from semcache.declaring.config import Config
from semcache.integrations.mcp.framing import MAX_LINE
from semcache.integrations.mcp.relay import Relay
from semcache.policy import Policy

TOOLS = {
    "get": {"ttl": 600, "reads": ["orders/{id}"]},
    "pi": {"ttl": 600, "reads": []},
    "rates": {"ttl": 600, "scope": "public"},
    "put": {"writes": ["orders/{id}"]},
    "think": {"writes": []},
}


def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


def line(**message):
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"


def call_line(id, name, arguments=None, **params):
    params = {"name": name, "arguments": arguments or {}, **params}
    return line(id=id, method="tools/call", params=params)


class Wire:
    def __init__(self, tools=TOOLS, store=None, server="s", limit=MAX_LINE, ignore=(), **options):
        policies = {name: Policy.of(name, table) for name, table in tools.items()}
        config = Config(store, {"store_timeout": 10, **options}, policies)
        self.client, self.server = asyncio.StreamReader(limit), asyncio.StreamReader(limit)
        self._arrived = asyncio.Queue()
        self._ids = itertools.count(1000)
        self.relay = Relay(config, server, self._at("client"), self._at("server"), ignore)

    def _at(self, peer):
        async def write(data):
            self._arrived.put_nowait((peer, data))
            await asyncio.sleep(0)

        return write

    async def __aenter__(self):
        self._pumps = [
            asyncio.create_task(self.relay.from_client(self.client)),
            asyncio.create_task(self.relay.from_server(self.server)),
        ]
        return self

    async def __aexit__(self, *_):
        for pump in self._pumps:
            if not pump.cancel():
                pump.result()
        await self.relay.close()

    async def next(self):
        """Who got the next bytes, and what they were."""
        return await asyncio.wait_for(self._arrived.get(), 30)

    async def finish(self):
        """End both streams, and give all that each peer has yet to take."""
        self.client.feed_eof()
        self.server.feed_eof()
        await asyncio.gather(*self._pumps)
        await self.relay.close()
        rest = {"client": b"", "server": b""}
        while not self._arrived.empty():
            peer, data = self._arrived.get_nowait()
            rest[peer] += data
        return rest

    async def up(self, data):
        """The client sends a line, which must reach the server as it is."""
        self.client.feed_data(data)
        assert await self.next() == ("server", data)

    async def down(self, data):
        self.server.feed_data(data)
        assert await self.next() == ("client", data)

    async def ask(self, method, result, **params):
        id = next(self._ids)
        await self.up(line(id=id, method=method, params=params))
        await self.down(line(id=id, result=result))

    async def hits(self, name, arguments=None, reply=None, **params):
        """Make a call, playing the server if it gets there. Says whether it didn't."""
        id = next(self._ids)
        request = call_line(id, name, arguments, **params)
        self.client.feed_data(request)
        peer, data = await self.next()
        if peer == "client":
            self.result = json.loads(data)["result"]
            assert json.loads(data)["id"] == id
            return True
        assert data == request
        await self.down(line(id=id, **(reply or {"result": text(f"answer {id}")})))
        return False

    async def caches(self, name, arguments=None, **params):
        """Whether a call is a hit at least the second time."""
        await self.hits(name, arguments, **params)
        return await self.hits(name, arguments, **params)
