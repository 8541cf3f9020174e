"""The proxy over HTTP, on the official SDK's transports. It needs the `gateway` extra."""

from semcache.integrations.extras import require

with require("gateway"):
    import mcp  # noqa: F401
