"""The proxy over HTTP, on the official SDK's transports. It needs the `gateway` extra."""
