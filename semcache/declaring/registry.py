"""A cache's tools, by name."""

from collections.abc import Iterable
from typing import Any

from semcache.declaring.fingerprints.namesakes import Namesakes
from semcache.declaring.tools import WORKFLOW_TTL, Kind, Tool
from semcache.options import Options
from semcache.policy import Policy
from semcache.values.codec import Codec


class Registry(dict[str, Tool]):
    def __init__(self, options: Options, codec: Codec, is_shared: bool) -> None:
        self._options, self._codec, self._is_shared = options, codec, is_shared

    def __missing__(self, name: str) -> Tool:
        """A tool with no policy is a write to everything."""
        return self.make(name, "write", Policy())

    def make(self, name: str, kind: Kind, policy: Policy, function: Any = None) -> Tool:
        """A checked tool, which is not yet declared."""
        if kind == "workflow" and policy.kind == "write":
            policy = policy.model_copy(update={"ttl": WORKFLOW_TTL})
        elif kind == "write" and policy.read_if:
            kind = "read"
        namesakes = Namesakes(self._options.ignore_settings, self._is_shared)
        return Tool(name, kind, policy, self._options, function, namesakes, self._codec)

    def wrapping(self, name: str, function: Any, ignore: Iterable[str]) -> Tool:
        """The tool for one more function under the policy that a name has."""
        known = self[name]
        policy = known.policy.model_copy(update={"ignore": (*known.policy.ignore, *ignore)})
        return Tool(name, known.kind, policy, self._options, function, known.namesakes, self._codec)
