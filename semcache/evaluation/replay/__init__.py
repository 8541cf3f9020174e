"""What would this cache have done on my traffic?"""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import msgspec

from semcache.declaring.config import Config, load_config
from semcache.errors import ConfigError, ModelError
from semcache.evaluation.replay import payoff
from semcache.evaluation.replay.player import PROBES, HitCounts, Player
from semcache.evaluation.replay.stale_hits import Blame, blame
from semcache.evaluation.replay.variants import Memo, with_semantic
from semcache.evaluation.traces.files import Paths
from semcache.evaluation.traces.reading import read_calls
from semcache.evaluation.traces.records import Record
from semcache.semantic.items import look_ranked
from semcache.support.validation import suggestion

_FIXED = {"max_error": None, "judge": None, "verifier": None, "calibrated_on": None}
_PLAIN = {**_FIXED, "search": False}
# The modes that are set beside the configured one. Search is tried on ranked lists alone.
BASELINES: dict[str, dict[str, Any]] = {
    "guard": {**_PLAIN, "threshold": 0.92, "guard": True},
    "search": {**_FIXED, "search": True, "guard": True},
    "cosine 0.92": {**_PLAIN, "threshold": 0.92, "guard": False},
    "cosine 0.80": {**_PLAIN, "threshold": 0.80, "guard": False},
}
_LABEL_COUNTS = ("worse", "better", "semantic_worse", "semantic_better")


@dataclass
class Replay:
    exact: Player
    semantic: Player
    baselines: dict[str, Player]
    mode: str = "configured"  # the name of the baseline that the config's settings amount to
    search_scored_apart: bool = False  # the search baseline has its own comparator
    calls: int = 0
    unanswered: int = 0  # calls whose result is not in the log: such reads are left out
    undeclared: Counter[str] = field(default_factory=Counter)  # these counted as writes
    recorded_hits: int = 0  # calls that a cache answered as they were recorded
    hashed: int = 0
    unprobed: list[str] = field(default_factory=list)  # tools played without `probe` or `files`
    units: dict[str, str] = field(default_factory=dict)  # each file, and what its `line` counts
    durations: dict[str, float] = field(default_factory=dict)  # each tool's recorded mean
    seconds_saved: dict[str, float] = field(default_factory=dict)  # by mode, if times are known
    blame: list[Blame] = field(default_factory=list)
    model_error: str | None = None
    payoffs: dict[str, payoff.Payoff] = field(default_factory=dict)
    yearly_calls: int | None = None
    projections: dict[str, payoff.Projection] = field(default_factory=dict)

    @property
    def modes(self) -> dict[str, Player]:
        return {"exact": self.exact, "semantic": self.semantic}

    def as_dict(self) -> dict[str, Any]:
        """What `semcache replay --json` prints."""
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
    table = {**asdict(counts), "error_rate": counts.error_rate}
    if not counts.labelled:
        unknown = (*_LABEL_COUNTS, "labelled", "useful", "useful_uncached")
        return {key: value for key, value in table.items() if key not in unknown}
    shares = {key: table[key] / counts.labelled for key in ("useful", "useful_uncached")}
    return table | shares


def _variants(config: Config, records: list[Record]) -> dict[str, tuple[Config, Config]]:
    """Each baseline's config, after the config whose comparators score its hits."""
    ranked = [
        name
        for name, policy in config.tools.items()
        if policy.semantic and len(policy.semantic.fields) == 1
        if policy.semantic.search or look_ranked(r.result for r in records if r.tool == name)
    ]
    variants = {}
    for name, changes in BASELINES.items():
        if not changes["search"]:
            variants[name] = config, with_semantic(config, changes)
        elif ranked:
            served = with_semantic(config, changes, ranked)
            # By equality nearly every search hit would be wrong.
            own = [config.tools[tool].semantic for tool in ranked]
            is_fair = all(each and (each.search or each.same_result) for each in own)
            variants[name] = config if is_fair else served, served
    return variants


def _settings(config: Config) -> list[dict[str, Any]]:
    """What decides each semantic tool's hits."""
    every = [dict(policy.semantic) for policy in config.tools.values() if policy.semantic]
    return [settings | {"calibrated_on": None} for settings in every]


def replay(
    trace: Paths,
    config: str | os.PathLike[str] | Config,
    *,
    semantic: Mapping[str, Any] | None = None,
    baselines: bool = False,
    latency: Mapping[str, float] | None = None,
    yearly_calls: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Replay:
    """Play a trace through the real cache, in memory, with and without the semantic tier.

    `trace` is one or more files or folders. `semantic` overrides settings of every semantic tool,
    such as `{"threshold": 0.8}`. `baselines` also plays the guard, search mode and plain cosine.
    `latency` gives seconds per call by tool, with "*" for the rest,
    in place of the recorded durations.
    """
    config = config if isinstance(config, Config) else load_config(config)
    config, latency = with_semantic(config, semantic or {}), latency or {}
    for tool in latency.keys() - {payoff.ANY_TOOL, *config.tools}:
        raise ConfigError(f"a latency is given for {tool!r}{suggestion(tool, config.tools)}")
    records = read_calls(trace)
    total = len(records)

    memo = Memo()
    exact = Player(config, None, memo)
    outcome = Replay(exact, exact, {})
    semantic_tools = [name for name, policy in config.tools.items() if policy.semantic]
    if semantic_tools:
        player = Player(config, config, memo)
        try:
            player.cache.load_models()
            outcome.semantic = player
        except ModelError as error:
            outcome.model_error, semantic_tools = str(error), []
    for name, (scored_by, served) in _variants(config, records).items() if semantic_tools else ():
        if _settings(served) == _settings(config):
            outcome.mode = name
        elif baselines:
            outcome.baselines[name] = Player(scored_by, served, memo, baseline=True)
            outcome.baselines[name].cache.load_models()
            outcome.search_scored_apart |= scored_by is not config

    players = dict.fromkeys([*outcome.modes.values(), *outcome.baselines.values()])
    for record in records:
        outcome.calls += 1
        outcome.unanswered += not record.answered
        outcome.recorded_hits += record.hit
        outcome.hashed += record.hashed
        outcome.units[record.file] = record.unit
        if record.tool not in config.tools:
            outcome.undeclared[record.tool] += 1
        for player in players:
            player.play(record)
        if progress:
            progress(outcome.calls, total)

    for player in players:
        player.finish()

    outcome.blame = blame(outcome.exact.played, config)
    outcome.unprobed = [
        tool for tool in outcome.exact.tools if config.tools[tool].given().keys() & PROBES
    ]
    times = payoff.Latency(latency, records)
    outcome.durations = times.recorded
    for tool in semantic_tools:
        if tool in outcome.exact.tools:
            outcome.payoffs[tool] = payoff.payoff(tool, outcome.exact, outcome.semantic, times)
    for name, player in outcome.baselines.items():
        if (saved := times.saved(player)) is not None:
            outcome.seconds_saved[name] = saved
    for name, player in outcome.modes.items():
        if (saved := times.saved(player)) is not None:
            outcome.seconds_saved[name] = saved
        if yearly_calls:
            outcome.yearly_calls = yearly_calls
            outcome.projections[name] = payoff.projection(player, saved, yearly_calls / total)
    return outcome
