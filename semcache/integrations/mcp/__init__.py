"""`semcache proxy` and `semcache init`: a cache between an MCP client and an MCP server.

`proxy.py` starts the process. `relay.py` passes messages both ways and picks out the tool calls,
which `answering.py` takes through the cache in `server_cache.py`. On stdio this is plain JSON-RPC,
with no MCP library. `network/` adds HTTP on either side.
"""
