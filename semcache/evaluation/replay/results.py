"""What `replay` returns: the hits and wrong hits of each mode, and what they are worth."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

import msgspec

from semcache.evaluation.replay import payoff
from semcache.evaluation.replay.player import HitCounts, Player
from semcache.evaluation.replay.stale_hits import Blame

_NEED_LABELS = (
    "worse",
    "better",
    "semantic_worse",
    "semantic_better",
    "labelled",
    "useful",
    "useful_uncached",
)


@dataclass
class Replay:
    """The outcome of a replay. Each mode has its counts in `total`, and by tool in `tools`."""

    exact: Player  # with every tool matched exactly
    semantic: Player  # as configured; the same as `exact` if no tool is semantic
    baselines: dict[str, Player]  # other modes of matching, by name
    mode: str = "configured"  # the name of the baseline that the config's settings amount to
    search_scored_apart: bool = False  # the search baseline has its own comparator
    calls: int = 0
    unanswered: int = 0  # calls whose result is not in the log: such reads are left out
    undeclared: Counter[str] = field(default_factory=Counter)  # these counted as writes
    recorded_hits: int = 0  # calls that a cache answered as they were recorded
    hashed: int = 0  # results that were recorded only as hashes
    unprobed: list[str] = field(default_factory=list)  # tools played without `probe` or `files`
    units: dict[str, str] = field(default_factory=dict)  # each file, and what its `line` counts
    durations: dict[str, float] = field(default_factory=dict)  # each tool's recorded mean
    seconds_saved: dict[str, float] = field(default_factory=dict)  # by mode, if times are known
    blame: list[Blame] = field(default_factory=list)
    model_error: str | None = None  # why the embedding model could not be loaded
    payoffs: dict[str, payoff.Payoff] = field(default_factory=dict)
    yearly_calls: int | None = None
    projections: dict[str, payoff.Projection] = field(default_factory=dict)

    @property
    def modes(self) -> dict[str, Player]:
        return {"exact": self.exact, "semantic": self.semantic}

    def as_dict(self) -> dict[str, Any]:
        """Return what `semcache replay --json` prints."""
        modes = self.modes.items()
        return {
            "modes": {name: _counts(player.total) for name, player in modes},
            "tools": {
                tool: {name: _counts(player.tools[tool]) for name, player in modes}
                for tool in sorted(self.exact.tools)
            },
            "baselines": {name: _counts(player.total) for name, player in self.baselines.items()},
            "mode": self.mode,
            "calls": self.calls,
            "unanswered": self.unanswered,
            "undeclared": dict(self.undeclared),
            "recorded_hits": self.recorded_hits,
            "unprobed": self.unprobed,
            "durations": self.durations,
            "seconds_saved": self.seconds_saved,
            "blame": [group.as_dict() for group in self.blame],
            "reasons": dict(self.semantic.reasons.most_common()),
            "wrong_hits": [asdict(hit) for hit in sorted(self.semantic.wrong_hits, reverse=True)],
            "refusals": [asdict(miss) for miss in sorted(self.semantic.refusals, reverse=True)],
            "judges": msgspec.to_builtins(self.semantic.cache.judges()),
            "payoff": {tool: asdict(found) for tool, found in self.payoffs.items()},
            "projection": {mode: asdict(found) for mode, found in self.projections.items()},
            "differ_only_in_scores_or_order": dict(self.semantic.cosmetic),
            "incomparable": self.semantic.incomparable,
            "model_error": self.model_error,
        }


def _counts(counts: HitCounts) -> dict[str, Any]:
    """Return counts for JSON. Those that need labels are left out if the trace has none."""
    table = {**asdict(counts), "error_rate": counts.error_rate}
    if not counts.labelled:
        return {key: value for key, value in table.items() if key not in _NEED_LABELS}
    shares = {key: table[key] / counts.labelled for key in ("useful", "useful_uncached")}
    return table | shares
