"""Tests a draft by replaying recorded calls through a cache that has its policies."""

from collections.abc import Iterable, Mapping
from typing import Any

from semcache.declaring.config import Config
from semcache.evaluation.replay.player import HitCounts, play
from semcache.evaluation.suggest.draft import Draft, DraftLine
from semcache.evaluation.suggest.results import Holdout, Score
from semcache.evaluation.traces.records import Record
from semcache.policy import Policy
from semcache.support.words import counted


def as_config(
    draft: Draft, before: Config | None, changes: Mapping[str, dict[str, Any]] | None = None
) -> Config:
    """Return the draft as a config, with the options of `before`, and `changes` by tool."""
    policies = {
        name: Policy.of(name, tool.settings | (changes or {}).get(name, {}))
        for name, tool in draft.tools.items()
    }
    return Config(before.store if before else None, before.options if before else {}, policies)


def holdout(draft: Draft, fitted_calls: int, later: list[Record], before: Config | None) -> Holdout:
    """Replay a draft on the `later` calls, which it was not fitted on."""
    played = play(later, as_config(draft, before))
    tenant_scope = {}
    if sharing := [name for name, tool in draft.tools.items() if "scope" in tool.offers]:
        config = as_config(draft, before, {name: {"scope": "tenant"} for name in sharing})
        shared = play(_concerning(sharing, draft, later), config).tools
        tenant_scope = {name: _score(shared[name]) for name in sharing if name in shared}
    return Holdout(
        fitted_calls=fitted_calls,
        tested_calls=len(later),
        total=_score(played.total),
        tools={name: _score(counts) for name, counts in sorted(played.tools.items())},
        before=_score(play(later, before).total) if before else None,
        tenant_scope=tenant_scope,
    )


def measure_empty_reads(draft: Draft, records: list[Record], before: Config | None) -> None:
    """Say in each offer of `reads = []` what it would gain. One that gains nothing is dropped."""
    offers = {name: tool.offers.get("reads") for name, tool in draft.tools.items()}
    offered = {name: offer for name, offer in offers.items() if offer and offer.value == []}
    if not offered:
        return
    records = _concerning(offered, draft, records)
    now = play(records, as_config(draft, before)).tools
    then = play(records, as_config(draft, before, {name: {"reads": []} for name in offered})).tools
    for name, offer in offered.items():
        if (gain := then[name].hits - now[name].hits) > 0:
            why = f"{offer.why}; {counted(gain, 'more hit')}, {then[name].wrong:,} stale"
            draft.tools[name].offers["reads"] = DraftLine([], why)
        else:
            del draft.tools[name].offers["reads"]


def _score(counts: HitCounts) -> Score:
    return Score(
        reads=counts.reads, hits=counts.hits, stale=counts.wrong, unchecked=counts.unchecked
    )


def _concerning(tools: Iterable[str], draft: Draft, records: list[Record]) -> list[Record]:
    """Return the calls that decide the hits of these tools: their own, and all that may write."""
    idle = {name for name, tool in draft.tools.items() if tool.kind == "read"} - set(tools)
    return [record for record in records if record.tool not in idle]
