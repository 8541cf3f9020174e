"""The table of a cache's declared tools."""

from collections.abc import Iterable
from typing import Any

from semcache.declaring.fingerprints.namesakes import Namesakes
from semcache.declaring.tools import WORKFLOW_TTL, Kind, Tool
from semcache.options import Options
from semcache.policy import Policy
from semcache.values.codec import Codec


class Registry(dict[str, Tool]):
    """A cache's tools by name. Looking up an unknown name gives a tool, and adds nothing."""

    def __init__(self, options: Options, codec: Codec, is_shared: bool) -> None:
        self._options, self._codec, self._is_shared = options, codec, is_shared

    def __missing__(self, name: str) -> Tool:
        """Treat a tool with no policy as a write that may change anything."""
        return self.make(name, "write", Policy())

    def make(self, name: str, kind: Kind, policy: Policy, function: Any = None) -> Tool:
        """Check a policy and return its tool, without adding that to the registry."""
        if kind == "workflow" and policy.kind == "write":
            policy = policy.model_copy(update={"ttl": WORKFLOW_TTL})
        elif kind == "write" and policy.read_if:
            kind = "read"
        namesakes = Namesakes(self._options.ignore_settings, self._is_shared)
        return Tool(
            name, kind, policy, self._options, function, namesakes=namesakes, values=self._codec
        )

    def wrapping(self, name: str, function: Any, ignore: Iterable[str]) -> Tool:
        """Return a tool for one more function under the policy that `name` already has."""
        known = self[name]
        policy = known.policy.model_copy(update={"ignore": (*known.policy.ignore, *ignore)})
        return Tool(
            name,
            known.kind,
            policy,
            self._options,
            function,
            namesakes=known.namesakes,
            values=self._codec,
        )
