"""Tracking what an MCP result may depend on besides its arguments.

That is which server it is, what the handshake agreed, the client's roots and the tool's schemas.
"""

import os
import platform
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from semcache.integrations.mcp.messages import (
    Json,
    as_list,
    as_object,
    keyed_meta,
    server_info,
)
from semcache.support.hashing import json_digest

HANDSHAKES = ("initialize", "server/discover")

# These differ between two starts of one server, and select no account. Any other variable may.
_INCIDENTAL = frozenset(
    {"_", "OLDPWD", "PWD", "SHLVL", "TERM", "COLORTERM", "COLUMNS", "LINES", "WINDOWID"}
    | {"TERM_SESSION_ID", "ITERM_SESSION_ID", "WT_SESSION", "TMUX", "TMUX_PANE", "SSH_TTY"}
    | {"SSH_CLIENT", "SSH_CONNECTION", "XDG_SESSION_ID", "INVOCATION_ID", "JOURNAL_STREAM"}
)


def command_id(command: Sequence[str]) -> str:
    """Return an id for the stdio server that this process would start with a command.

    It covers the folder, environment, machine and account, since any of those may choose what the
    server sees.
    """
    environment = {name: value for name, value in os.environ.items() if name not in _INCIDENTAL}
    account = os.getuid() if hasattr(os, "getuid") else None
    return json_digest([list(command), os.getcwd(), environment, platform.node(), account])


class Listed(NamedTuple):
    """What `tools/list` said of a tool."""

    schemas: str  # a hash of its input and output schemas
    annotations: Json | None


class Connection:
    """What the client and the server have told each other on one connection."""

    def __init__(self, server: str, ignore_meta: Collection[str] = ()) -> None:
        self.tools: dict[str, Listed] = {}
        self._ignored = frozenset(ignore_meta)
        self._facts = {"server": server}
        # The hashes and names of the tools in the list that is arriving, page by page.
        self._pages: list[str] = []
        self._names: set[str] = set()
        self._listed: str | None = None  # a hash of the last whole list

    def vary(self, meta: Json) -> str:
        """Return the connection's part of a call's key, given the call's `_meta`."""
        return json_digest([self._facts, keyed_meta(meta, self._ignored)])

    def agreed(self, request: Json, result: Json) -> None:
        """Take in a handshake's request and result."""
        client = [request.get("capabilities"), request.get("clientInfo")]
        self._facts["handshake"] = json_digest(
            [result.get("protocolVersion"), server_info(result), client]
        )

    def rooted(self, result: Any) -> None:
        """Take in the client's roots, which some servers use in place of their arguments."""
        self._facts["roots"] = json_digest(as_object(result).get("roots"))

    def listed(self, request: Json, result: Json) -> bool:
        """Take in a page of tools. Return True if it ends a list that differs from the last."""
        if request.get("cursor") is None:
            self._pages, self._names = [], set()
        for tool in map(as_object, as_list(result.get("tools"))):
            self._pages.append(json_digest(tool))
            if isinstance(name := tool.get("name"), str):
                schemas = json_digest([tool.get("inputSchema"), tool.get("outputSchema")])
                self.tools[name] = Listed(schemas, as_object(tool.get("annotations")) or None)
                self._names.add(name)
        if result.get("nextCursor") is not None:
            return False
        self.tools = {name: self.tools[name] for name in self._names}
        before, self._listed = self._listed, json_digest(sorted(set(self._pages)))
        return before not in (None, self._listed)
