"""Letting web pages of the allowed origins call the gateway, by CORS."""

import re
from collections.abc import Collection

from starlette.applications import Starlette
from starlette.middleware.cors import CORSMiddleware


def allow_origins(app: Starlette, origins: Collection[str]) -> None:
    """Answer preflights ahead of the check of the token, since a browser sends them without it."""
    if origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origin_regex="(?i)" + "|".join(map(_pattern, origins)),
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],  # a tool's schema can name headers of its own
            allow_private_network=True,
            expose_headers=["mcp-session-id", "mcp-protocol-version", "www-authenticate"],
        )


def _pattern(origin: str) -> str:
    """Turn an allowed origin into a regular expression, with the SDK's two wildcards.

    Those are any port, and any host of a scheme other than http and https.
    """
    if origin.endswith(":*"):
        return re.escape(origin[:-1]) + r"\d+"
    if origin.endswith("://*") and not origin.lower().startswith(("http:", "https:")):
        return re.escape(origin[:-1]) + ".*"
    return re.escape(origin)
