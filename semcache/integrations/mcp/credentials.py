"""Which forwarded credentials the server has lately accepted, and for which tools.

The gateway can't judge credentials that are meant for the server, and a server may check them
only when a tool is called. So a hit needs a recent answer from that very tool.
"""

import time
from collections.abc import MutableMapping

from cachetools import TTLCache

ACCEPTED_SECONDS = 300.0
MAX_CREDENTIALS = 100_000


class Acceptances:
    """Remembers when each tool last answered a caller with given credentials.

    In each method, `credentials` is a hash of the forwarded headers, or None for a caller who sent
    none.
    """

    def __init__(self) -> None:
        self._tools: MutableMapping[str | None, dict[str, float]]  # when each last answered
        self._tools = TTLCache(MAX_CREDENTIALS, ACCEPTED_SECONDS)

    def allows_hit(self, credentials: str | None, tool: str) -> bool:
        """Return True if this tool has lately accepted these credentials.

        Callers with none share only each other's entries, so they may hit until one of them is
        refused.
        """
        if (tools := self._tools.get(credentials)) is None:
            return credentials is None
        return tool in tools and time.monotonic() - tools[tool] < ACCEPTED_SECONDS

    def accepted(self, credentials: str | None, tool: str) -> None:
        """Note that the tool has just answered a caller with these credentials."""
        if credentials is not None:  # setting it anew keeps it from expiring
            self._tools[credentials] = self._tools.get(credentials, {})
        self._tools.get(credentials, {})[tool] = time.monotonic()

    def refused(self, credentials: str | None) -> None:
        """Forget every acceptance of these credentials, which the server has just refused."""
        self._tools[credentials] = {}
