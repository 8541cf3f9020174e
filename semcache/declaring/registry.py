"""A cache's tools, by name."""

import inspect
from collections.abc import Iterable
from typing import Any

from semcache.declaring.tools import WORKFLOW_TTL, Kind, Tool
from semcache.errors import ConfigError
from semcache.options import Options
from semcache.policy import Policy
from semcache.values.codec import Codec


class Registry(dict[str, Tool]):
    def __init__(self, options: Options, codec: Codec) -> None:
        self._options, self._codec = options, codec
        self._instances: dict[str, object] = {}  # whose bound method each name wraps

    def __missing__(self, name: str) -> Tool:
        """A tool with no policy is a write to everything."""
        return self.make(name, "write", Policy())

    def make(self, name: str, kind: Kind, policy: Policy, function: Any = None) -> Tool:
        """A checked tool, which is not yet declared."""
        if kind == "workflow" and policy.kind == "write":
            policy = policy.model_copy(update={"ttl": WORKFLOW_TTL})
        elif kind == "write" and policy.read_if:
            kind = "read"
        return Tool(name, kind, policy, self._options, function, values=self._codec)

    def wrapping(self, name: str, function: Any, ignore: Iterable[str]) -> Tool:
        """The tool for one more function under the policy that a name has."""
        known = self[name]
        if known.kind != "write" and inspect.ismethod(function):
            instance = function.__self__
            if self._instances.setdefault(name, instance) is not instance:
                raise ConfigError(
                    f"{name!r} already wraps a method of another instance, and the two "
                    "would share results; give each its own name=..."
                )
        policy = known.policy.model_copy(update={"ignore": (*known.policy.ignore, *ignore)})
        return Tool(name, known.kind, policy, self._options, function, known.namesakes, self._codec)
