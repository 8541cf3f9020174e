"""What `suggest` returns: the drafted config, and how a draft fared in a test."""

from dataclasses import asdict, dataclass
from typing import Any

from semcache.declaring.config import Config
from semcache.evaluation.suggest.doubts import Doubt
from semcache.evaluation.suggest.draft import Draft


@dataclass
class Score:
    """The hits of one tool, or of all, in a replay."""

    reads: int
    hits: int
    stale: int
    unchecked: int  # hits that a cache answered in the trace too, so they can't be judged


@dataclass
class Holdout:
    """The test of a draft: fitted on the start of the trace, and replayed on the rest."""

    fitted_calls: int
    tested_calls: int
    total: Score
    tools: dict[str, Score]
    before: Score | None  # the existing policy, on the same calls
    tenant_scope: dict[str, Score]  # for tools whose users got equal results, if they shared


@dataclass
class Suggestion:
    """A drafted config, with the evidence for it and the doubts about it."""

    toml: str  # the config file
    config: Config  # the same, ready for `replay` and `check`
    draft: Draft
    trial: Holdout
    doubts: list[Doubt]
    changes: list[str] | None  # a unified diff from the existing policy
    has_users: bool  # the trace or the existing policy says who calls

    def as_dict(self) -> dict[str, Any]:
        """Return what `semcache suggest --json` prints."""
        tools = {
            name: {
                "kind": tool.kind,
                "why": tool.why,
                "sure": tool.sure,
                "calls": tool.calls,
                "settings": tool.settings,
                "offers": {key: line.value for key, line in tool.offers.items()},
            }
            for name, tool in self.draft.tools.items()
        }
        return {
            "toml": self.toml,
            "tools": tools,
            "reaches": [asdict(reach) for reach in self.draft.reaches],
            "trial": asdict(self.trial),
            "doubts": [doubt._asdict() for doubt in self.doubts],
            "changes": self.changes,
        }
