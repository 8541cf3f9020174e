"""Makes variants of a config to compare, and holds the slow work that their replays share."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from semcache.declaring.config import Config
from semcache.semantic.settings import Semantic


def with_semantic(
    config: Config, changes: Mapping[str, Any], tools: Collection[str] | None = None
) -> Config:
    """Return a config in which these semantic tools, or all, have some settings replaced."""
    policies = dict(config.tools)
    for name, policy in config.tools.items():
        if policy.semantic and (tools is None or name in tools):
            semantic = changed(policy.semantic, changes)
            policies[name] = policy.model_copy(update={"semantic": semantic})
    return replace(config, tools=policies)


def as_a_memo(config: Config) -> Config:
    """Return the config with the same reads and lifetimes, but with no invalidation by writes."""
    reads = {name: policy for name, policy in config.tools.items() if policy.kind == "read"}
    blind = {name: policy.model_copy(update={"reads": ()}) for name, policy in reads.items()}
    return replace(config, tools=config.tools | blind)


def changed(settings: Semantic, changes: Mapping[str, Any]) -> Semantic:
    """Return a checked copy of the settings, with these changes.

    If search mode is turned on or off, the threshold and whatever else was chosen for the other
    mode go back to their defaults.
    """
    given = settings.given()
    if changes.get("search", settings.search) != settings.search:
        for name in ("threshold", "calibrated_on", "items", "judge"):
            given.pop(name, None)
    return Semantic(**{**given, **changes})


@dataclass
class Memo:
    """Slow work that depends on the trace alone, kept for every replay of it."""

    vectors: dict[Any, dict[str, Any]] = field(default_factory=dict)  # by model, then by text
    verdicts: dict[tuple[int, ...], bool] = field(default_factory=dict)

    def lend(self, settings: dict[str, Any], *, reuse: bool) -> dict[str, Any]:
        """Return a tool's semantic settings, with a model that keeps its vectors in this memo.

        With `reuse`, the model also answers from them. A replay that is timed must not.
        """
        from semcache.semantic.models.embedders import Remembering

        model, device = settings.get("model"), settings.get("device")
        vectors = self.vectors.setdefault(model if isinstance(model, str) else id(model), {})
        return {**settings, "model": Remembering(model, device, vectors, reuse=reuse)}
