"""Shows what a config would have done on recorded calls: `semcache replay`.

`player` puts the calls through a real cache and scores its hits, by `verdicts` and `labels`.
`stale_hits` explains the stale ones, `remedies` drafts the lines that prevent them, and `payoff`
reckons time and money.
"""

import os
from collections.abc import Callable, Mapping
from typing import Any

from semcache.declaring.config import Config, load_config
from semcache.errors import ConfigError, ModelError
from semcache.evaluation.replay import payoff
from semcache.evaluation.replay.player import PROBES, Player
from semcache.evaluation.replay.player import HitCounts as HitCounts
from semcache.evaluation.replay.results import Replay
from semcache.evaluation.replay.stale_hits import Blame as Blame
from semcache.evaluation.replay.stale_hits import blame
from semcache.evaluation.replay.variants import Memo, with_semantic
from semcache.evaluation.traces.files import Paths
from semcache.evaluation.traces.reading import read_calls
from semcache.evaluation.traces.records import Record
from semcache.semantic.items import look_ranked
from semcache.support.validation import suggestion

_NO_EXTRAS = {"max_error": None, "judge": None, "verifier": None, "calibrated_on": None}
_PLAIN = {**_NO_EXTRAS, "search": False}
# The modes that are set beside the configured one. Search is tried on ranked lists alone.
BASELINES: dict[str, dict[str, Any]] = {
    "guard": {**_PLAIN, "threshold": 0.92, "guard": True},
    "search": {**_NO_EXTRAS, "search": True, "guard": True},
    "cosine 0.92": {**_PLAIN, "threshold": 0.92, "guard": False},
    "cosine 0.80": {**_PLAIN, "threshold": 0.80, "guard": False},
}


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
    """Show what a config would have done on recorded calls: its hits, and its wrong hits.

    The calls are played through a real cache in memory, with and without the semantic tier. No
    tool is called. A hit is wrong if it differs from the result that the trace has for that call.

    Args:
        trace: A file or folder of recorded calls, or several.
        config: The config file, or a loaded config.
        semantic: Settings to try on every semantic tool, such as `{"threshold": 0.8}`.
        baselines: Also play the guard, search mode and plain cosine similarity, to compare.
        latency: Seconds per call by tool, in place of the recorded durations. "*" is every other
            tool.
        yearly_calls: Project the savings to this many calls a year.
        progress: Called after each call with the number played so far, and their total.

    Returns:
        The counts of each mode in `exact` and `semantic`, and in `blame` the causes of stale
        hits, with the lines that would prevent them.

    Raises:
        InputError: If the trace can't be read, or holds no calls.
        ConfigError: If the config or a setting is invalid.

    Example:
        ```python
        outcome = replay("calls.jsonl", "semcache.toml", semantic={"threshold": 0.9})
        print(outcome.semantic.total.hits, outcome.semantic.total.wrong)
        ```
    """
    config = config if isinstance(config, Config) else load_config(config)
    config, latency = with_semantic(config, semantic or {}), latency or {}
    for tool in latency.keys() - {payoff.ANY_TOOL, *config.tools}:
        raise ConfigError(f"a latency is given for {tool!r}{suggestion(tool, config.tools)}")
    records = read_calls(trace)
    outcome = _with_players(config, records, baselines)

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
            progress(outcome.calls, len(records))
    for player in players:
        player.finish()

    outcome.blame = blame(outcome.exact.played, config)
    outcome.unprobed = [
        tool for tool in outcome.exact.tools if config.tools[tool].given().keys() & PROBES
    ]
    _add_savings(outcome, config, payoff.Latency(latency, records), yearly_calls)
    return outcome


def _with_players(config: Config, records: list[Record], baselines: bool) -> Replay:
    """Return an outcome with a player for each mode, none of which has played yet."""
    memo = Memo()
    exact = Player(config, memo=memo)
    outcome = Replay(exact=exact, semantic=exact, baselines={})
    if not any(policy.semantic for policy in config.tools.values()):
        return outcome
    configured = Player(config, served=config, memo=memo)
    try:
        configured.cache.load_models()
    except ModelError as error:
        outcome.model_error = str(error)
        return outcome
    outcome.semantic = configured
    for name, (scored_by, served) in _variants(config, records).items():
        if _settings(served) == _settings(config):
            outcome.mode = name
        elif baselines:
            outcome.baselines[name] = Player(scored_by, served=served, memo=memo, baseline=True)
            outcome.baselines[name].cache.load_models()
            outcome.search_scored_apart |= scored_by is not config
    return outcome


def _add_savings(
    outcome: Replay, config: Config, times: payoff.Latency, yearly_calls: int | None
) -> None:
    """Work out the time that each mode saves, and whether semantic matching pays for itself."""
    outcome.durations = times.recorded
    for tool, policy in config.tools.items():
        if (
            policy.semantic
            and outcome.semantic is not outcome.exact
            and tool in outcome.exact.tools
        ):
            outcome.payoffs[tool] = payoff.payoff(tool, outcome.exact, outcome.semantic, times)
    for name, player in outcome.baselines.items():
        if (saved := times.saved(player)) is not None:
            outcome.seconds_saved[name] = saved
    for name, player in outcome.modes.items():
        if (saved := times.saved(player)) is not None:
            outcome.seconds_saved[name] = saved
        if yearly_calls:
            outcome.yearly_calls = yearly_calls
            scale = yearly_calls / outcome.calls
            outcome.projections[name] = payoff.projection(player, saved, scale)


def _variants(config: Config, records: list[Record]) -> dict[str, tuple[Config, Config]]:
    """Return two configs for each baseline: the one that scores its hits, and the one played."""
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
    """Return the settings that decide each semantic tool's hits."""
    every = [dict(policy.semantic) for policy in config.tools.values() if policy.semantic]
    return [settings | {"calibrated_on": None} for settings in every]
