"""The proxy over HTTP, on the official SDK's transports. It needs the `gateway` extra.

A client's request goes from `gateway.py` through a `channel.py` to the relay, and from there
through `transport.py` to one of the servers in `upstreams.py`.
"""
